"""Node's own test runner, version 20 or later. A test's name is file::suite::title."""

from tribranch.languages.javascript.runners import configuration
from tribranch.languages.javascript.runners.command import with_options
from tribranch.languages.reports.events import EventRunner
from tribranch.languages.runner import Launch


class NodeTest(EventRunner):
    name = "node"
    inside = "javascript/inside"
    command_pattern = r"\bnode\s+(\S+\s+)*?--test(?![\w-])"
    protected = configuration.OF_NODE
    has_cases = False

    def launch(self) -> Launch:
        reporters = " ".join(
            f"--test-reporter={name} --test-reporter-destination=stdout"
            for name in ("spec", f"{self.folder}/node_reporter.mjs")
        )
        command = with_options(
            self,
            reporters,
            # Node wants a destination for each reporter, so the command's own would not pair with ours.
            (r"""--test-reporter(-destination)?[= ]+(\\?"[^"]*"|[^ ";&|)]+)""", ""),
        )
        return Launch(command, self.programs("channel.cjs", "node_reporter.mjs"))
