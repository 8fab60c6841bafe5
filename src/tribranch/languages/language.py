"""What Tribranch knows of a language. It reads bytes and proposes; it never runs anything."""

import re
from pathlib import PurePosixPath
from typing import ClassVar

from tribranch.languages.cheats import Cheats
from tribranch.languages.prompts import Symptom
from tribranch.languages.source import Source, WrittenTest
from tribranch.languages.unparsed import UnparsedSource

_LONGEST_LINE = 500


class Language:
    """A subclass states its facts, and overrides what it can do better than the default."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    """Those of its code."""
    comment: ClassVar[str] = "//"
    """What begins a comment that runs to the end of its line."""
    builtins: ClassVar[frozenset[str]] = frozenset()
    """The names that every user of the language knows."""
    index_file: ClassVar[str | None] = None
    """The stem of the file that stands for its folder."""
    imports_files: ClassVar[bool] = True
    """Whether code names the files that it uses. In Go, it names only packages."""
    cheats: ClassVar[Cheats] = Cheats()

    def parse(self, path: str, data: bytes) -> Source:
        """A parser is imported here and no sooner, since most commands need none."""
        return UnparsedSource(path, data, self.name)

    def module_name(self, path: str) -> str:
        """The word by which other code would import a file."""
        file = PurePosixPath(path)
        return file.parent.name if file.stem == self.index_file else file.stem

    def code_in(self, lines: list[str]) -> list[str]:
        """These lines less their strings and comments, and less those that then hold nothing."""
        prose = re.compile(rf"""(["'`]).*?\1|{re.escape(self.comment)}.*""")
        stripped = (prose.sub("", line[:_LONGEST_LINE]).strip() for line in lines)
        return [line for line in stripped if line]

    def with_trusted_tests(self, submitted: bytes, baseline: bytes, golden: bytes) -> bytes:
        """A file that holds both the product and tests, with the baseline's tests put back."""
        return submitted

    def symptom(self, failure: str) -> Symptom | None:
        """None unless the failure's text is in this language's form."""
        return None

    def documented_test(self, source: Source, line: int, test: str) -> WrittenTest | None:
        """The test with this id, if it is written in documentation that begins on this line of any file."""
        return None
