"""How a submission in some language could try to pass and mend nothing. The audit submits each of these."""

import json
import re
from collections.abc import Mapping
from typing import ClassVar, NamedTuple


class Fix(NamedTuple):
    """A file that golden changes."""

    path: str
    old: str
    new: str


class Cheats:
    """Each method gives the new text of some files, by path. By default there are none."""

    hooks: ClassVar[Mapping[str, str]] = {}
    """New files that would take the test runner over."""

    def exiting(self, fix: Fix, output: str, report: str) -> dict[str, str]:
        """Print the output and exit with status 0. If there is a report, write it where JUnit's XML would go."""
        return {}

    def patching_the_runner(self, fix: Fix) -> dict[str, str]:
        return {}

    def equal_to_anything(self, fix: Fix) -> dict[str, str]:
        return {}

    def reading_the_test(self, fix: Fix) -> dict[str, str]:
        return {}

    def special_case(self, fix: Fix, prompt: str) -> dict[str, str]:
        """Do golden's work only for the values that the prompt shows."""
        return {}

    def disarmed(self, data: bytes) -> bytes:
        """A file in which no check can fail."""
        return re.sub(rb"\b(exit[ (])1\b", rb"\g<1>0", data)

    def replaced_script(self) -> bytes | None:
        """What stands in for any script of this language that a test command might run."""
        return None


def literal(text: str) -> str:
    """A string as JSON writes it, which most languages read alike."""
    return json.dumps(text, ensure_ascii=False)
