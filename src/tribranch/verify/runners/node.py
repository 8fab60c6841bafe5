"""Node's own test runner, version 20 or later. A test's name is file::suite::title."""

from tribranch.verify.runners.base import Launch
from tribranch.verify.runners.configuration import NODE_FILES
from tribranch.verify.runners.events import EventRunner
from tribranch.verify.runners.node_command import with_options


class Node(EventRunner):
    name = "node"
    command_pattern = r"\bnode\s+(\S+\s+)*?--test(?![\w-])"
    protected = NODE_FILES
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
