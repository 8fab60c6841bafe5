"""Finding the tests whose ids are made from the clock or by chance, and a name that sets each aside for good.

Two runs cannot show that, since both may fall in one second, or draw the same lot.
"""

import re
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from itertools import product
from os.path import commonprefix

from tribranch.languages.runner import RunOptions
from tribranch.repo import grep
from tribranch.task.report import Report
from tribranch.task.test_id import TestId
from tribranch.verify.trial import Trial

_MOST_DRAWS = 10
_MAY_BE_MADE = re.compile(r"[\[\d]")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%b %d %Y", "%d %b %Y")


def varying(trial: Trial, golden: Report) -> dict[str, str]:
    """Those of the tests in a new report of golden, each with its lasting name."""
    made = [test for test in golden.results if _MAY_BE_MADE.search(TestId(test).qualified_name)]
    if not made:
        return {}
    if trial.runner.moves_clock:
        return _named_later(trial, golden)
    return _spelling_today(trial, made) | _named_in_the_next_minute(trial, golden, made)


def lasting_name(test: str, family: Callable[[str], str], others: Iterable[str]) -> str:
    """`test_token[9f3a]` goes as `test_token`. A test with no family goes as a glob that fits its `others` too."""
    if family(test) != test:
        return family(test)
    shared = max((commonprefix([test, other]) for other in others), key=len, default="")  # noqa: RUF071
    stem = re.sub(r"[^\W_]*$", "", shared)
    # The digits before the first that differs belong to the same date, and will change in their turn.
    name = re.sub(r"\d[\W\d_T]*$", "", TestId(stem).name)
    is_too_wide = name.lower().strip("_ ") in ("", "test")
    return test if is_too_wide else f"{stem.removesuffix(TestId(stem).name)}{name}*"


def _renamed(trial: Trial, golden: Report, other: Report) -> dict[str, str]:
    """A file that did not load in the other run says nothing of its tests."""
    if other.broken:
        return {}
    loaded = {TestId(test).container for test in other.results if not TestId(test).is_container}
    gone = [test for test in golden.results.keys() - other.results if TestId(test).container in loaded]
    new = other.results.keys() - golden.results
    return {test: lasting_name(test, trial.runner.family, new) for test in gone}


def _named_later(trial: Trial, golden: Report) -> dict[str, str]:
    found: dict[str, str] = {}
    for _ in range(_MOST_DRAWS):
        later = trial.run(trial.golden.changes, options=RunOptions(later=True, seconds=golden.ample_seconds))
        found |= _renamed(trial, golden, later)
        if not later.drew_lots:
            break
    return found


def _spelling_today(trial: Trial, tests: list[str]) -> dict[str, str]:
    """Where the clock cannot be moved: ids that hold today's date, in any time zone, though no file does."""
    days = [datetime.now(UTC) + timedelta(hours=hours) for hours in (-14, 0, 14)]
    found: dict[str, str] = {}
    for date in {day.strftime(form) for day, form in product(days, _DATES)}:
        dated = [test for test in tests if date in test]
        if dated and not grep.texts_in(trial.workspaces.mirror, trial.trees.golden, [date]):
            for test in dated:
                found[test] = lasting_name(test, trial.runner.family, [test.partition(date)[0]])
    return found


def _named_in_the_next_minute(trial: Trial, golden: Report, tests: list[str]) -> dict[str, str]:
    """Where the clock cannot be moved: if an id seems to hold the time, wait until that has changed."""
    now = int(time.time())
    moments = range(now, now - 120 - int(3 * golden.seconds), -60)
    signs = {time.strftime(":%M", time.gmtime(moment)) for moment in moments}
    signs |= {str(moment)[:6] for moment in moments}
    if not any(sign in test for test, sign in product(tests, signs)):
        return {}
    trial.stop.wait(61 - now % 60)
    return _renamed(trial, golden, trial.run(trial.golden.changes))
