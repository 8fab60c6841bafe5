"""Tests that exist only because of how golden is written, and that a right fix may therefore lack.

A test that runs over all modules gains the case `test_style[_fold.py]` if golden adds that module.
"""

import re
from collections.abc import Callable
from posixpath import basename

from tribranch.languages.fix import changed_product
from tribranch.task.report import Report
from tribranch.task.test_id import TestId
from tribranch.verify.trial import Trial

_PRIVATE_NAME = re.compile(r"\b(?:\w*_)?_[A-Za-z]\w*")
"""A word that is a private name, or that was put together from one."""


def of_goldens_source(trial: Trial, golden: Report, baseline: Report) -> set[str]:
    """If no other test can tell the fix, the new ones are what the task is about, and are not among these."""
    protection = trial.protection(golden)
    is_written = protection.readers.tests_mention
    mended = golden.passed - baseline.passed
    absent = mended - baseline.results.keys()
    new = _new_cases(absent, baseline, trial.runner.family)
    if others := absent - new:
        source = changed_product(
            trial.workspaces.mirror, trial.trees, lambda path: not protection.covers(path)
        )
        names = set().union(*(file.defined for file in source))
        names |= {basename(file.path) for file in source if not file.old}
        new |= named_after(others, names, is_written)
    if new == mended and not trial.suite.is_one_of_several:
        new = set()
    # The same goes for an older test of a private name, which a right fix may rename or remove.
    for test in golden.passed - mended:
        private = _PRIVATE_NAME.findall(TestId(test).qualified_name)
        if not all(map(is_written, private)):
            new.add(test)
    return new


def _new_cases(absent: set[str], baseline: Report, family: Callable[[str], str]) -> set[str]:
    """Cases of a test that the baseline runs to its end without them."""
    if baseline.broken:
        return set()
    failed_whole = {test for test in baseline.having("failed") if family(test) == test}
    sound = set(map(family, baseline.results)) - failed_whole
    return {test for test in absent if family(test) in sound}


def named_after(tests: set[str], names: set[str], is_written: Callable[[str], bool]) -> set[str]:
    """The tests whose titles hold one of these names, where no test's text could have put it there.

    The name is a word of the title, or ends one that was put together, such as `test_style_fold`.
    """
    titles = "\n".join(TestId(test).qualified_name for test in tests)
    found = set()
    for name in names:
        if len(name) < 2 or name not in titles or is_written(name):
            continue
        holding = re.compile(rf"\b(?:\w*_)?{re.escape(name)}\b|\b\w+(?=_){re.escape(name)}\b")
        for test in tests:
            word = holding.search(TestId(test).qualified_name)
            if word and not is_written(word[0]):
                found.add(test)
    return found
