"""unittest, started by `-m unittest` or by a script. A test's name is module::Class::method."""

import re
from typing import ClassVar

from tribranch.languages.python.runners.command import INTERPRETER, shared_programs, split_dash_m
from tribranch.languages.python.runners.configuration import PROTECTED
from tribranch.languages.reports.events import EventRunner
from tribranch.languages.reports.exit_status import ExitStatus, whole_command
from tribranch.languages.runner import Launch, Precedence
from tribranch.task.report import Report

_PYTHON = rf"(?:{INTERPRETER}|\b(?:coverage|uv)\s+run(?:\s+--?[a-ln-z][^\s;&|]*)*)\s+"
_COMMAND_START = r"""(?:^|[;&|(\n])\s*(?:(?:\w+=(?:"[^"]*"|'[^']*'|[^\s"'])*|exec|env|time)\s+)*"""
_END = r"""(?=$|[\s;&|)"'])"""
_SCRIPT = rf"[\w./-]+\.py{_END}"
_DRIVER = (
    rf"(?:[\w./-]*/)?(?:(?:(?:run|all|unit)?[_-]?tests?(?:[_-]\w+|runner|suite)?|\w+_tests?)\.py{_END}"
    rf"|(?:manage|setup)\.py(?=\s+test{_END}))"
)
_DJANGO = rf"(?:-m\s*django|(?<![\w/.-])django-admin)(?=\s+test{_END})"


class Unittest(EventRunner):
    name = "unittest"
    inside = "python/inside"
    command_pattern = rf"-[A-Za-z]*m\s*unittest\b|{_DJANGO}"
    protected: ClassVar[tuple[str, ...]] = (*PROTECTED, "tests.py")
    selects_by_name = True
    traces = True
    moves_clock = True

    def launch(self) -> Launch:
        main = f"{self.folder}/unittest_main.py"
        command = split_dash_m(self.command)
        command = re.sub(rf"(?<![\w/.-])django-admin(?=\s+test{_END})", "python -m django", command)
        # If the command shows no sign of unittest, the task named this runner, so any script is the driver.
        known = re.search(f"{Unittest.command_pattern}|{UnittestScript.command_pattern}", command)
        script = _DRIVER if known else _SCRIPT
        command = re.sub(rf"({_PYTHON})(?={script})", rf"\1{main} ", command)
        command = re.sub(rf"({_COMMAND_START})({script})", rf"\1$(sed -n '1s/^#!//p' \2) {main} \2", command)
        command = re.sub(rf"-m\s*(unittest\b|django(?=\s+test{_END}))", rf"{main} -m \1", command)
        return Launch(command, self.programs(*shared_programs(self.options), "unittest_main.py"))


class UnittestScript(Unittest):
    """A script whose name suggests that it drives unittest. If it does not, its exit status counts."""

    command_pattern = rf"(?:{_PYTHON}|{_COMMAND_START}){_DRIVER}"
    precedence = Precedence.GUESS
    protected = (*ExitStatus.protected, *Unittest.protected)
    runs_any_language = True

    def read(self, data: bytes, status: int, log: str) -> Report:
        report = super().read(data, status, log)
        return report if report.results else whole_command(status)
