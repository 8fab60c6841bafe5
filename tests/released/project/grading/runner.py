"""The runner that AgentPatchGrader uses."""

from tribranch import BaseRunner


class GradingRunner(BaseRunner):
    """Runs the test command on the submission and the hidden tests, and reads each test's result.

    For tests that are more than a command, define `run_tests(self) -> tuple[bool, dict]`, here or in a
    subclass. It runs in the test sandbox, and its one answer replaces the results of single tests.
    """
