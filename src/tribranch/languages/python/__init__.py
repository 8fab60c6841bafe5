"""Python."""

import builtins

from tribranch.languages.language import Language
from tribranch.languages.prompts import Symptom
from tribranch.languages.python import doctests, tracebacks
from tribranch.languages.python.cheats import PythonCheats
from tribranch.languages.python.syntax import Module
from tribranch.languages.source import Source, WrittenTest


class Python(Language):
    name = "python"
    suffixes = (".py", ".pyx")
    comment = "#"
    builtins = frozenset(vars(builtins))
    index_file = "__init__"
    cheats = PythonCheats()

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
