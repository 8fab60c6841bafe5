"""A command with no known report format. The whole of it counts as one test."""

from tribranch.verify.report import Report, Result
from tribranch.verify.runners.base import Launch, Runner
from tribranch.verify.runners.node import NODE_FILES
from tribranch.verify.runners.pytest import PYTHON_FILES

WHOLE = "the test command"
_NOT_FOUND = (126, 127)


class ExitStatus(Runner):
    name = "exit-status"
    weaker = True
    protected = (*PYTHON_FILES, *NODE_FILES, "*_test.*", "go.mod", "go.work", "Cargo.toml", ".cargo")
    python_imports = True

    def launch(self) -> Launch:
        return Launch(self.command)

    def read(self, data: bytes, status: int, log: str) -> Report:
        result = Result(
            status="failed" if status else "passed", detail=f"exit code {status}" if status else ""
        )
        crashed = status in _NOT_FOUND or status > 128
        return Report(results={WHOLE: result}, broken=f"ended with exit code {status}" if crashed else None)
