"""Python."""

import builtins
import re
from pathlib import PurePosixPath

from tribranch.languages.ecosystem import Commit, Ecosystem
from tribranch.languages.language import Language
from tribranch.languages.prompts import Symptom
from tribranch.languages.python import doctests, tracebacks
from tribranch.languages.python.cheats import PythonCheats
from tribranch.languages.python.conventions import PythonConventions
from tribranch.languages.python.runners import configuration, usual
from tribranch.languages.python.runners.pytest import Pytest
from tribranch.languages.python.runners.unittest import Unittest, UnittestScript
from tribranch.languages.python.syntax import Module
from tribranch.languages.python.toolchain import PythonToolchain
from tribranch.languages.source import Source, WrittenTest
from tribranch.repo.tree import Tree


class Python(Language):
    name = "python"
    suffixes = (".py", ".pyx")
    comment = "#"
    builtins = frozenset(vars(builtins))
    index_file = "__init__"
    cheats = PythonCheats()
    conventions = PythonConventions()
    test_files = re.compile(r"(^|/)(tests?_[^/]*|[^/]*_tests?|tests?)\.py$")
    manifests = ("pyproject.toml", "setup.cfg", "setup.py")
    runners = (Pytest, Unittest, UnittestScript)
    protected = configuration.PROTECTED
    inline_test_sign = r"^ *(async )?def test_"
    toolchain = PythonToolchain()

    def ecosystem(self) -> type[Ecosystem]:
        from tribranch.languages.python.recipes.search import PythonEcosystem

        return PythonEcosystem

    def parse(self, path: str, data: bytes) -> Source:
        from tribranch.languages.python.source import PythonSource

        if path.endswith(".py") and (module := Module(path, data)).is_parsed:
            return PythonSource(module)
        return super().parse(path, data)

    def with_trusted_tests(self, submitted: bytes, baseline: bytes, golden: bytes) -> bytes:
        from tribranch.languages.python import docstrings

        return docstrings.restored(submitted, baseline, golden)

    def symptom(self, failure: str) -> Symptom | None:
        return tracebacks.symptom(failure)

    def documented_test(self, source: Source, line: int, test: str) -> WrittenTest | None:
        return doctests.doctest_at(source, line, test)

    def runs_from_top(self, commit: Commit, root: str) -> bool:
        """pytest finds the root of the files that it is given."""
        return True

    def usual_command(self, commit: Commit, root: str, files: list[str]) -> str:
        return usual.django_command(commit, files) or usual.pytest_command(commit.tree)

    def doctest_command(self, tree: Tree) -> str:
        return f"{usual.pytest_command(tree)} --doctest-modules"

    def with_test_modules(self, command: str, files: list[str]) -> str:
        script = re.search(UnittestScript.command_pattern, command)
        if script is None:
            return command
        folder = PurePosixPath(script[0].split()[-1]).parent
        return command.replace("{test_files}", usual.dotted_names(files, f"{folder}/"))
