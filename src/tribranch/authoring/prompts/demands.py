"""Which failing tests ask for something of their own, so that a prompt has to show them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from tribranch import languages
from tribranch.authoring.catching import Catch, catches
from tribranch.authoring.evidence import Evidence
from tribranch.authoring.traces import Traces, both_ways
from tribranch.languages.runner import RunOptions
from tribranch.languages.source import Swap

_MOST_CASES = 400
_MOST_SWAPS = 1500
_MOST_UNMEASURED_ROWS = 5
_FEW_PAIRS = 3000
"""Of a change and a case. To try so many costs less than to find out which can be spared."""


def demands(evidence: Evidence, order: list[str]) -> dict[str, list[Catch]]:
    """By case. Of several that ask for the same, the first in this order stands for all."""
    tests_for = _tests_for(evidence, order[:_MOST_CASES])
    caught = catches(evidence.trial, evidence.expected.golden, tests_for)
    found = defaultdict(list)
    for catch in dict.fromkeys(chain.from_iterable(caught.values())):
        found[catch.test].append(catch)
    for case in _unmeasured(evidence, order, set(map(evidence.trial.runner.family, found))):
        found[case].append(Catch(case))
    return dict(found)


def _tests_for(evidence: Evidence, cases: list[str]) -> dict[Swap, list[str]]:
    """Each hunk of golden taken back, and each small change to a line that it adds, with the cases to try on it."""
    undone: list[Swap] = []
    small: list[Swap] = []
    for fixed in evidence.fix:
        undone += filter(None, map(fixed.after.swap, map(fixed.undoing, fixed.hunks)))
        small += filter(None, map(fixed.after.swap, fixed.after.small_changes(fixed.added_at)))
    swaps = list(dict.fromkeys(undone + small))
    tests_for = dict.fromkeys(swaps[:: 1 + len(swaps) // _MOST_SWAPS], cases)
    if len(tests_for) * len(cases) > _FEW_PAIRS:
        tests_for |= _narrowed(evidence, tests_for.keys() - set(undone), cases)
    return tests_for


def _narrowed(
    evidence: Evidence, swaps: Iterable[Swap], cases: list[str]
) -> Iterator[tuple[Swap, list[str]]]:
    """A change to a function need not meet the cases that were seen to pass without running it."""
    trial = evidence.trial
    golden = evidence.expected.golden
    only = tuple(trial.runner.by_family(cases))
    options = RunOptions(only=only, trace="cases", terse=True, seconds=2 * golden.ample_seconds)
    forwards, backwards = both_ways(partial(trial.run, trial.golden.changes, golden), options)
    traces = Traces(forwards, backwards, {*forwards.results})
    followed = forwards.passed & backwards.passed & {*forwards.traced} & {*backwards.traced}
    for swap in swaps:
        relying = traces.relying_on(swap.path, swap.noticed_on) if swap.noticed_on else None
        if relying is not None:
            yield swap, [case for case in cases if case in relying or case not in followed]


def _unmeasured(evidence: Evidence, order: list[str], catching: set[str]) -> Iterator[str]:
    """No swap reaches a test of golden's data, such as a template, nor one that runs its code in another process."""
    trial = evidence.trial
    golden = evidence.expected.golden
    families = trial.runner.by_family(order)
    code = {path: file for path, file in trial.golden.changes.items() if languages.is_code(path)}
    if code == trial.golden.changes and catching == families.keys():
        return
    options = RunOptions(only=tuple(families), trace="lines", terse=True, seconds=2 * golden.ample_seconds)
    report = trial.run_broken(code, golden, options)
    passed = report.passed
    reaching = set(catching)
    for fixed in evidence.fix:
        reaching |= report.traced_in(report.running(fixed.path, report.reach.get(fixed.path, ())))
    for family, cases in families.items():
        unmeasured = [case for case in cases if family not in reaching or case not in passed]
        yield from unmeasured[:_MOST_UNMEASURED_ROWS]
