"""An overridden `run_tests()`, run by a child Python. Its answer counts as one test."""

from tribranch.languages.reports.events import EventRunner
from tribranch.languages.reports.exit_status import ExitStatus
from tribranch.languages.runner import Launch


class Custom(EventRunner):
    name = "custom"
    inside = "python/inside"
    weaker = True
    protected = ExitStatus.protected
    runs_any_language = True

    def launch(self) -> Launch:
        assert self.suite.program
        files = self.programs("channel.py", "offline.py", "run_tests.py") | {
            f"{self.folder}/program": self.suite.program.encode()
        }
        return Launch(f'exec "$(command -v python3 python | head -1)" -I {self.folder}/run_tests.py', files)
