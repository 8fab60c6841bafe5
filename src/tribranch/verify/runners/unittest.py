"""`python -m unittest`. A test's name is module::Class::method."""

import re

from tribranch.verify.report import Report
from tribranch.verify.runners.base import Launch, Runner
from tribranch.verify.runners.events import read_events
from tribranch.verify.runners.pytest import PYTHON_FILES


class Unittest(Runner):
    name = "unittest"
    command_pattern = r"-m\s*unittest\b"
    protected = (*PYTHON_FILES, "tests.py")
    python_imports = True

    def launch(self) -> Launch:
        command = re.sub(self.command_pattern, f"{self.folder}/unittest_main.py", self.command)
        return Launch(command, self.programs("channel.py", "unittest_main.py"))

    def read(self, data: bytes, status: int, log: str) -> Report:
        return read_events(data, status)
