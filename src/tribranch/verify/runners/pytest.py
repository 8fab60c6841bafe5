"""pytest, read through a plugin that only listens. A test's name is its node id."""

import re

from tribranch.verify.report import Report
from tribranch.verify.runners.base import Launch, Runner, inside
from tribranch.verify.runners.events import read_events

PYTHON_FILES = (
    *("test_*.py", "*_test.py", "conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "uv.toml", ".python-version"),
    *("sitecustomize*", "usercustomize*", "*.dist-info", "*.egg-info", "*.egg", "*.egg-link"),
)


def prefixed(command: str, variable: str, prefix: str) -> str:
    """A command that sets the variable itself would otherwise drop what the reporter needs in it."""
    return re.sub(rf"(?<![\w$]){variable}=", lambda match: match[0] + prefix, command)


class Pytest(Runner):
    name = "pytest"
    command_pattern = r"""(?:^|[\s/;&|("']|-m)py\.?test(?:-3)?(?=$|[\s;&|)"'])"""
    protected = PYTHON_FILES
    python_imports = True

    def launch(self) -> Launch:
        plugin = f"_report_{self.secret}"
        command = prefixed(self.suite.command, "PYTHONPATH", f"{self.folder}:")
        command = prefixed(command, "PYTEST_PLUGINS", f"{plugin},")
        return Launch(
            f'export TRIBRANCH_WORKSPACE="$PWD" PYTHONPATH={self.folder}${{PYTHONPATH:+:$PYTHONPATH}} '
            f"PYTEST_PLUGINS={plugin}${{PYTEST_PLUGINS:+,$PYTEST_PLUGINS}}\n{command}",
            files={f"{self.folder}/{plugin}.py": inside("pytest_plugin.py")},
        )

    def read(self, data: bytes, status: int) -> Report:
        return read_events(data, status)
