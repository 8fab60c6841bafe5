"""A command with no known report format. The whole of it counts as one test."""

from tribranch.languages.runner import Launch, Runner
from tribranch.task.report import Report, Result

WHOLE = "the test command"
_NOT_FOUND = (126, 127)


class ExitStatus(Runner):
    name = "exit-status"
    weaker = True
    protected = ("*_test.*",)
    runs_any_language = True

    def launch(self) -> Launch:
        return Launch(self.command)

    def read(self, data: bytes, status: int, log: str) -> Report:
        return whole_command(status)


def whole_command(status: int) -> Report:
    result = Result(status="failed" if status else "passed", detail=f"exit code {status}" if status else "")
    crashed = status in _NOT_FOUND or status > 128
    return Report(
        results={WHOLE: result},
        broken=f"ended with exit code {status}" if crashed else None,
        by_exit_status=(WHOLE,),
    )
