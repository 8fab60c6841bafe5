"""Node's own test runner, version 20 or later. A test's name is file::suite::title."""

from shlex import quote

from tribranch.verify.report import Report
from tribranch.verify.runners.base import Launch, Runner, prefixed
from tribranch.verify.runners.events import read_events

NODE_FILES = (
    *(
        "*.test.*s",
        "*.test.*sx",
        "*.spec.*s",
        "*.spec.*sx",
        "*_test.*js",
        "*-test.*js",
        "test-*.*js",
        "test.*js",
        "__tests__",
        "__mocks__",
    ),
    *("__snapshots__", "package.json", "package-lock.json", ".npmrc", "node_modules", "node.config.json"),
)
# It is marked `todo`, so its failure leaves the exit status alone. It passes if any assertion is disarmed.
_CANARY = """
;((load) => load?.("node:test")("%s", { todo: true }, () => {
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
        return Launch(
            f'{add_canaries}\nexport TRIBRANCH_WORKSPACE="$PWD" NODE_OPTIONS="{reporters} $NODE_OPTIONS"\n'
            + prefixed(self.command, "NODE_OPTIONS", quote(f"{reporters} ")),
            self.programs("node_reporter.mjs")
            | {f"{self.folder}/canary.js": (_CANARY % self.secret).encode()},
        )

    def read(self, data: bytes, status: int, log: str) -> Report:
        return read_events(data, status)
