"""Which failing tests ask for something of their own, so that a prompt has to show them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from tribranch import languages
from tribranch.authoring.catching import Catch, catches
from tribranch.authoring.evidence import Evidence
from tribranch.languages.runner import RunOptions
from tribranch.languages.source import Swap

_MOST_CASES = 400
_MOST_SWAPS = 1500
_MOST_UNMEASURED_ROWS = 5


def demands(evidence: Evidence, order: list[str]) -> dict[str, list[Catch]]:
    """By case. Of several that ask for the same, the first in this order stands for all."""
    swaps = list(dict.fromkeys(_swaps(evidence)))
    sampled = swaps[:: 1 + len(swaps) // _MOST_SWAPS]
    caught = catches(evidence.trial, evidence.expected.golden, dict.fromkeys(sampled, order[:_MOST_CASES]))
    found = defaultdict(list)
    for catch in dict.fromkeys(chain.from_iterable(caught.values())):
        found[catch.test].append(catch)
    for case in _unmeasured(evidence, order, set(map(evidence.trial.runner.family, found))):
        found[case].append(Catch(case))
    return dict(found)


def _swaps(evidence: Evidence) -> Iterator[Swap]:
    """Each hunk of golden taken back, and each small change to a line that it adds."""
    for fixed in evidence.fix:
        faults = chain(map(fixed.undoing, fixed.hunks), fixed.after.small_changes(fixed.added_at))
        yield from filter(None, map(fixed.after.swap, faults))


def _unmeasured(evidence: Evidence, order: list[str], catching: set[str]) -> Iterator[str]:
    """No swap reaches a test of golden's data, such as a template, nor one that runs its code in another process."""
    trial = evidence.trial
    golden = evidence.expected.golden
    families = trial.runner.by_family(order)
    code = {path: file for path, file in trial.golden.changes.items() if languages.is_code(path)}
    if code == trial.golden.changes and catching == families.keys():
        return
    options = RunOptions(only=tuple(families), trace="lines", terse=True, seconds=30 + 10 * golden.seconds)
    report = trial.run_broken(code, golden, options)
    reaching = set(catching)
    for fixed in evidence.fix:
        reaching |= report.traced_in(report.running(fixed.path, report.reach.get(fixed.path, ())))
    for family, cases in families.items():
        unmeasured = [case for case in cases if family not in reaching or case not in report.passed]
        yield from unmeasured[:_MOST_UNMEASURED_ROWS]
