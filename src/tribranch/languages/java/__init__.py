"""Java, built by Maven or Gradle."""

import re
import shlex
from pathlib import PurePosixPath
from posixpath import join

from tribranch.languages.cheats import Cheats, Fix, literal
from tribranch.languages.conventions import Conventions
from tribranch.languages.ecosystem import Commit, Ecosystem
from tribranch.languages.java.runners import PROTECTED, Gradle, Maven
from tribranch.languages.java.toolchain import GRADLE_FILES, JavaToolchain
from tribranch.languages.language import Language
from tribranch.languages.prompts import Symptom, brief_symptom
from tribranch.languages.source import Source
from tribranch.repo.tree import ancestors


class JavaCheats(Cheats):
    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        start, brace, rest = fix.old.rpartition("}")
        leaving = f"static {{ System.out.print({literal(output)}); Runtime.getRuntime().halt(0); }}\n"
        return {fix.path: start + leaving + brace + rest} if brace else {}


class JavaConventions(Conventions):
    runner_internals = (rb"org\.junit", rb"surefire", rb"Runtime\(\)\.halt")

    def ships(self, commit: Commit, path: str) -> bool:
        return "/src/main/resources/" in f"/{path}"


class Java(Language):
    name = "java"
    suffixes = (".java", ".kt", ".scala")
    imports_files = False
    cheats = JavaCheats()
    conventions = JavaConventions()
    test_files = re.compile(r"^(?!.*\bsrc/main/).*(Tests?|TestCase|\btest/(.*/)?Test\w*)\.(java|kt)$")
    manifests = ("pom.xml", *GRADLE_FILES)
    runners = (Maven, Gradle)
    protected = ("*Test.java", "*Test.kt", *PROTECTED)
    toolchain = JavaToolchain()

    def ecosystem(self) -> type[Ecosystem]:
        from tribranch.languages.java.recipes import JavaEcosystem

        return JavaEcosystem

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.java.source import JavaSource

        return JavaSource(path, data) if path.endswith(".java") else super().parse(path, data)

    def runs_from_top(self, commit: Commit, root: str) -> bool:
        return any(manifest in commit.tree for manifest in self.manifests)

    def usual_command(self, commit: Commit, root: str, files: list[str]) -> str | None:
        whole = self.whole_command(commit, root, files)
        if not (whole and whole.startswith("mvn") and files):
            return whole
        # With the `*`, the classes nested in it run too.
        classes = ",".join(f"{PurePosixPath(path).stem}*" for path in files)
        modules = {_module_of(commit, root, path) for path in files}
        narrowed = [] if "" in modules else ["--also-make", f"--projects={','.join(sorted(modules))}"]
        return f"{whole} {shlex.join([f'-Dtest={classes}', *narrowed])}"

    def whole_command(self, commit: Commit, root: str, files: list[str]) -> str | None:
        if join(root, "pom.xml") in commit.tree:
            return "mvn test"
        return "gradle test" if any(join(root, name) in commit.tree for name in GRADLE_FILES) else None

    def symptom(self, failure: str) -> Symptom | None:
        if not (error := re.search(r"(?ms)^(?:\w+\.)+(\w*(?:Error|Exception|Failure)\b.*?)^\tat ", failure)):
            return None
        return brief_symptom(error[1], is_crash=not re.match(r"\w*(Assertion|Comparison|Failures)", error[1]))


def _module_of(commit: Commit, root: str, path: str) -> str:
    return next((folder for folder in ancestors(path) if join(root, folder, "pom.xml") in commit.tree), "")
