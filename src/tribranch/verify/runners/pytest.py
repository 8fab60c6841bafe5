"""pytest, read through a plugin that only listens. A test's name is its node id."""

from tribranch.verify.report import Report
from tribranch.verify.runners.base import Launch, Runner, prefixed
from tribranch.verify.runners.events import read_events

PYTHON_FILES = (
    *("test_*.py", "*_test.py", "conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "uv.toml", ".python-version"),
    *("sitecustomize*", "usercustomize*", "*.dist-info", "*.egg-info", "*.egg", "*.egg-link"),
)


class Pytest(Runner):
    name = "pytest"
    command_pattern = r"""(?:^|[\s/;&|("']|-m)py\.?test(?:-3)?(?=$|[\s;&|)"'])"""
    protected = PYTHON_FILES
    python_imports = True

    def launch(self) -> Launch:
        plugin = f"_report_{self.secret}"
        command = prefixed(self.command, "PYTHONPATH", f"{self.folder}:")
        command = prefixed(command, "PYTEST_PLUGINS", f"{plugin},")
        files = self.programs("channel.py", "pytest_plugin.py")
        files[f"{self.folder}/{plugin}.py"] = files.pop(f"{self.folder}/pytest_plugin.py")
        return Launch(
            f'export TRIBRANCH_WORKSPACE="$PWD" PYTHONPATH={self.folder}${{PYTHONPATH:+:$PYTHONPATH}} '
            f"PYTEST_PLUGINS={plugin}${{PYTEST_PLUGINS:+,$PYTEST_PLUGINS}}\n"
            + command.replace("{junit_path}", f"{self.folder}/unread.xml"),
            files,
        )

    def read(self, data: bytes, status: int, log: str) -> Report:
        return read_events(data, status)
