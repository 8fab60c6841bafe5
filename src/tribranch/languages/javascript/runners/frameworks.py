"""Jest and Mocha, read through reporters of ours. A test's name is file::suite::title."""

from typing import ClassVar

from tribranch.languages.javascript.runners import configuration
from tribranch.languages.javascript.runners.command import with_options
from tribranch.languages.reports.events import EventRunner
from tribranch.languages.runner import Launch


def started_as(program: str) -> str:
    """A pattern for the program by its name or its path, and not for a folder that has its name."""
    by_name = rf"""(?<![^\s;&|("'])(?<!cd ){program}(?:@[\w.^~-]+)?"""
    return rf"""(?:{by_name}|bin/_?{program}(?:\.js)?|/{program}\.mjs)(?=$|[\s;&|)"'])"""


class Framework(EventRunner):
    """A runner whose options `inside/node_preload.cjs` sets."""

    inside = "javascript/inside"
    protected = configuration.OF_FRAMEWORKS
    reporters: ClassVar[tuple[str, ...]] = ()
    has_cases = False

    def launch(self) -> Launch:
        start = f"{self.folder}/start.cjs"
        files = self.programs("channel.cjs", "node_preload.cjs", *self.reporters)
        files[start] = f'require("./node_preload.cjs")("{self.name}");\n'.encode()
        return Launch(with_options(self, f"--require={start}"), files)


class Jest(Framework):
    name = "jest"
    command_pattern = started_as("jest")
    reporters = ("jest_reporter.cjs",)


class Mocha(Framework):
    name = "mocha"
    command_pattern = started_as("_?mocha")
    reporters = ("mocha_reporter.cjs",)
