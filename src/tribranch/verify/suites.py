"""What holds of a task's suites together. Each is calibrated and graded alone, and all must pass."""

from collections.abc import Sequence
from itertools import chain

from tribranch.errors import TaskError
from tribranch.verify.expectation import NOTHING_TELLS, unknown_names, why_unknown
from tribranch.verify.verifier import Verifier


def telling(verifiers: Sequence[Verifier]) -> list[Verifier]:
    """Those that have a fail-to-pass test. Raises TaskError if none has, or if no suite runs a listed test."""
    unknown = [unknown_names(verifier.suite, verifier.expectation.golden) for verifier in verifiers]
    if names := set.intersection(*unknown):
        tests = chain.from_iterable(verifier.expectation.golden.results for verifier in verifiers)
        raise TaskError(why_unknown(min(names), list(tests)))
    found = [verifier for verifier in verifiers if verifier.expectation.fail_to_pass]
    if not found:
        raise TaskError(NOTHING_TELLS)
    return found
