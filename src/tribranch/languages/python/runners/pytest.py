"""pytest, read through a plugin that only listens. A test's name is its node id."""

import re
from collections.abc import Mapping
from typing import ClassVar

from tribranch.languages.python.runners.command import INTERPRETER, shared_programs, split_dash_m
from tribranch.languages.python.runners.configuration import PROTECTED
from tribranch.languages.reports.events import EventRunner
from tribranch.languages.runner import Launch, Precedence, prefixed


class Pytest(EventRunner):
    name = "pytest"
    inside = "python/inside"
    command_pattern = r"""(?:^|[\s/;&|("']|-[A-Z]*m)py\.?test(?:-3)?(?=$|[\s;&|)"'])"""
    precedence = Precedence.IGNORES_REPORT_FILE
    protected = PROTECTED
    selects_by_name = True
    finds_tests = True
    traces = True
    verbose_options: ClassVar[Mapping[str, str]] = {"PYTEST_ADDOPTS": "-rA --continue-on-collection-errors"}
    moves_clock = True

    def launch(self) -> Launch:
        plugin = f"_report_{self.secret}"
        command = prefixed(self.command, "PYTHONPATH", f"{self.folder}:")
        command = prefixed(command, "PYTEST_PLUGINS", f"{plugin},")
        command = re.sub(rf"{INTERPRETER}(?=\s+(?:-m |[^\s-]))", self._with_path, split_dash_m(command))
        if self.options.terse:
            command = f'export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS-}} --assert=plain"\n{command}'
        files = self.programs(*shared_programs(self.options), "pytest_plugin.py")
        files[f"{self.folder}/{plugin}.py"] = files.pop(f"{self.folder}/pytest_plugin.py")
        return Launch(
            f"export PYTHONPATH={self.folder}${{PYTHONPATH:+:$PYTHONPATH}} "
            f"PYTEST_PLUGINS={plugin}${{PYTEST_PLUGINS:+,$PYTEST_PLUGINS}}\n"
            + command.replace("{junit_path}", f"{self.folder}/unread.xml"),
            files,
        )

    def _with_path(self, python: re.Match[str]) -> str:
        """Under -I or -E, Python ignores PYTHONPATH and would not find the plugin."""
        ignores_variables = re.search(r"\s-[bBdOPqsSuv]*[IE]", python[0])
        return f"{python[0]} {self.folder}/python_main.py" if ignores_variables else python[0]
