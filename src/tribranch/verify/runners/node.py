"""Node's own test runner, version 20 or later. A test's name is file::suite::title."""

from tribranch.verify.report import Report
from tribranch.verify.runners.base import Launch, Runner
from tribranch.verify.runners.configuration import NODE_FILES
from tribranch.verify.runners.events import read_events
from tribranch.verify.runners.node_command import with_options

# It is marked `todo`, so its failure leaves the exit status alone. It passes if any assertion is disarmed.
_CANARY = """
;((load) => load?.("node:test")("%s", { todo: true, only: process.execArgv.includes("--test-only") }, () => {
  for (const assert of [load("node:assert"), load("node:assert/strict")])
    for (const check of ["ok", "equal", "strictEqual", "deepEqual", "deepStrictEqual"])
      try { return assert[check](0, 1); } catch {}
  throw "this test must fail";
}))(process.getBuiltinModule);
"""


class Node(Runner):
    name = "node"
    command_pattern = r"\bnode\s+(\S+\s+)*?--test(?![\w-])"
    protected = NODE_FILES

    def launch(self) -> Launch:
        reporters = " ".join(
            f"--test-reporter={name} --test-reporter-destination=stdout"
            for name in ("spec", f"{self.folder}/node_reporter.mjs")
        )
        add_canaries = (
            "while IFS= read -rd '' file; do "
            f'cat {self.folder}/canary.js >>"$file"; done < <(grep -rlZE "[\\"\']node:test[\\"\']" . '
            "--exclude-dir=node_modules --include='*[._-]test.*s' --include='*.spec.*s' --include='test*.*s')"
        )
        command = with_options(
            self,
            reporters,
            # Node wants a destination for each reporter, so the command's own would not pair with ours.
            (r"""--test-reporter(-destination)?[= ]+(\\?"[^"]*"|[^ ";&|)]+)""", ""),
            ("--test-name-pattern", f"--test-name-pattern={self.secret} --test-name-pattern"),
        )
        canary = {f"{self.folder}/canary.js": (_CANARY % self.secret).encode()}
        return Launch(
            f"{add_canaries}\n{command}", self.programs("channel.cjs", "node_reporter.mjs") | canary
        )

    def read(self, data: bytes, status: int, log: str) -> Report:
        return read_events(data, status)
