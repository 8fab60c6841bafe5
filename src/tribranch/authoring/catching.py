"""Which test is the first to catch each small change to golden. This is the measure of a fair task.

If only a hidden test tells golden from code that is nearly the same, the solver has to guess.
So every test that is the first to catch a change is shown.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from tribranch.authoring.dropped import Dropped
from tribranch.base.text import tail
from tribranch.languages.runner import RunOptions
from tribranch.languages.source import Swap
from tribranch.repo.tree import REGULAR, File
from tribranch.task.report import Report
from tribranch.verify.trial import Trial

_PLAN = ".swaps.json"
_SECONDS_EACH = 2
"""For each change, on average. The run itself ends a change that hangs, so this can allow for a slow machine."""


@dataclass(frozen=True)
class Catch:
    test: str
    where: str = ""
    """The frames of its traceback."""


def catches(
    trial: Trial,
    golden: Report,
    tests_for: Mapping[Swap, Sequence[str]],
    in_sight: Mapping[Swap, Sequence[str]] | None = None,
) -> dict[Swap, list[Catch]]:
    """For each swap, the first of its tests that fails. A test that cannot be tried counts as catching it too.

    With `in_sight`, the aim is to have few catchers. Those tests and the earlier catchers then go before any other.
    """
    if not any(tests_for.values()):
        return {swap: [] for swap in tests_for}
    tests = list(dict.fromkeys(chain(*tests_for.values(), *(in_sight or {}).values())))
    number_of = {test: number for number, test in enumerate(tests)}.__getitem__
    swaps = []
    for swap, own in tests_for.items():
        others = list(map(number_of, in_sight[swap])) if in_sight else None
        swaps.append(vars(swap) | {"tests": list(map(number_of, own)), "in_sight": others})
    plan = File(REGULAR, json.dumps({"tests": tests, "swaps": swaps}).encode())
    options = RunOptions(
        only=tuple(trial.runner.by_family(tests)),
        swaps=_PLAN,
        terse=True,
        seconds=golden.ample_seconds + _SECONDS_EACH * len(swaps),
    )
    report = trial.run(trial.golden.changes, golden, options, {_PLAN: plan})
    if report.broken:
        detail = f"The run that tries small changes to golden {report.broken}.\n{tail(report.log)}"
        raise Dropped("has tests whose demands cannot be measured", detail)
    untried = set(report.unfit).union(set(tests).difference(report.having("passed")))
    found = {}
    for number, (swap, own) in enumerate(tests_for.items()):
        first = [Catch(*report.caught[number])] if number in report.caught else []
        found[swap] = [*first, *(Catch(test) for test in own if test in untried)]
    return found
