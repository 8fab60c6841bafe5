"""JavaScript and TypeScript."""

import re
import shlex
from collections.abc import Mapping
from posixpath import basename
from typing import ClassVar

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.conventions import Conventions, matches_any
from tribranch.languages.ecosystem import Commit, Ecosystem, dig
from tribranch.languages.javascript.runners import configuration, scripts
from tribranch.languages.javascript.runners.frameworks import Jest, Mocha
from tribranch.languages.javascript.runners.node import NodeTest
from tribranch.languages.javascript.runners.tap import Tap
from tribranch.languages.javascript.runners.vitest import Vitest
from tribranch.languages.javascript.toolchain import NodeToolchain
from tribranch.languages.language import Language
from tribranch.languages.prompts import Symptom, brief_symptom
from tribranch.languages.source import Source

_BUILT_IN_RUNNER = "node --test"
_WITHOUT_ELEMENTS = (".ts", ".mts", ".cts")


class JavaScriptCheats(Cheats):
    hooks: ClassVar[Mapping[str, str]] = {"package.json": '{"scripts": {"test": "true"}}'}

    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        return {fix.path: f"{fix.old}\n;process.stdout.write({literal(output)}); process.exit(0);\n"}


class JavaScriptConventions(Conventions):
    runner_internals = (rb"node:test\b", rb"NODE_TEST_CONTEXT", rb"JEST_WORKER_ID", rb"\bassert\.\w+ *=[^=]")

    def importing(self, path: str) -> str | None:
        """`ab-test.js` may be a module like any other. `ab.test.js` never is."""
        stem = basename(path).rpartition(".")[0]
        if not re.fullmatch(r"[\w-]+", stem):
            return None
        return rf"""(from|import|require)[ (]*["']\.[^"']*/{stem}(\.[a-z]+)?["']"""

    def ships(self, commit: Commit, path: str) -> bool:
        return matches_any(path, dig(commit.table("package.json"), "files", kind=list))


class JavaScript(Language):
    name = "javascript"
    suffixes = (".js", ".mjs", ".cjs", ".jsx", ".tsx", *_WITHOUT_ELEMENTS)
    index_file = "index"
    cheats = JavaScriptCheats()
    conventions = JavaScriptConventions()
    test_files = configuration.TEST_FILE
    manifests = ("package.json",)
    runners = (NodeTest, Jest, Vitest, Mocha, Tap)
    protected = configuration.OF_FRAMEWORKS
    toolchain = NodeToolchain()

    def ecosystem(self) -> type[Ecosystem]:
        from tribranch.languages.javascript.recipes import NodeEcosystem

        return NodeEcosystem

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.javascript.source import JavaScriptSource, TypeScriptSource

        return (TypeScriptSource if path.endswith(_WITHOUT_ELEMENTS) else JavaScriptSource)(path, data)

    def runs_from_top(self, commit: Commit, root: str) -> bool:
        """Unless the package has a framework of its own, and the top has no runner."""
        if scripts.declared_command(commit, ""):
            return True
        return scripts.declared_command(commit, root) in (None, _BUILT_IN_RUNNER)

    def usual_command(self, commit: Commit, root: str, files: list[str]) -> str:
        program = scripts.declared_command(commit, root) or _BUILT_IN_RUNNER
        if root:
            return f'PATH="$PWD/node_modules/.bin:$PATH" {program} {shlex.join(files)}'
        return f"{program} {{test_files}}"

    def symptom(self, failure: str) -> Symptom | None:
        if not (error := re.search(r"(?ms)^\W*(\w*Error\b.*?)^\s+at ", failure)):
            return None
        missing = re.search(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)", failure)
        is_check = re.match(r"AssertionError|Error: \S*expect", error[1])
        return brief_symptom(error[1], is_crash=not is_check, missing_module=missing[1] if missing else "")

    def scripts_behind(self, command: str, commit: Commit) -> str:
        return scripts.scripts_behind(command, commit, self.runners)
