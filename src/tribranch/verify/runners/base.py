"""What the grader needs to know of a test runner."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from tribranch.verify.report import Report
from tribranch.verify.suite import Suite


def inside(name: str) -> bytes:
    """The source of a program that runs in the test sandbox."""
    return (Path(__file__).parent.parent / "inside" / name).read_bytes()


@dataclass(frozen=True)
class Launch:
    """A test command, prepared to report."""

    command: str
    files: dict[str, bytes] = field(default_factory=dict)
    """To write first, by absolute path or from the workspace."""
    variables: dict[str, str] = field(default_factory=dict)


class Runner:
    """One instance serves one run. What is written to the pipe `channel` reaches the host at once."""

    name: ClassVar[str]
    command_pattern: ClassVar[str | None] = None
    """Tells this runner from a test command."""
    weaker: ClassVar[bool] = False
    protected: ClassVar[tuple[str, ...]] = ()
    """Globs for the names of tests, and of what configures or extends the runner, in any folder."""
    python_imports: ClassVar[bool] = False
    """Whether a new Python module could stand in for one that the runner or the tests import."""

    def __init__(self, suite: Suite, folder: str, secret: str) -> None:
        self.suite, self.folder, self.secret = suite, folder, secret
        self.channel = f"{folder}/report"

    def launch(self) -> Launch:
        raise NotImplementedError

    def read(self, data: bytes, status: int) -> Report:
        """Parse what came through the channel. Raises ValueError for what no healthy run sends."""
        raise NotImplementedError
