"""Tests that exist only because of how golden is written, and that a right fix may therefore lack.

A test that runs over all modules gains the case `test_style[_fold.py]` if golden adds that module. One that is
named by a line of the manual gets another id when a fix adds a line above it.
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
_PLACE = re.compile(r"(?<![\w./-])([\w./-]+\.\w+)(?::|\W{1,3}line\W?)\d")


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
    placed = _named_by_line(golden.passed, trial, protection.covers)
    new |= placed & mended
    if new == mended and not trial.suite.is_one_of_several:
        new = set()
    # The same goes for an older test of a private name, which a right fix may rename or remove.
    for test in golden.passed - mended:
        private = _PRIVATE_NAME.findall(TestId(test).qualified_name)
        if test in placed or not all(map(is_written, private)):
            new.add(test)
    return new


def _named_by_line(tests: set[str], trial: Trial, is_protected: Callable[[str], bool]) -> set[str]:
    """Those whose ids hold a line of a file that is the agent's, as `test_example[README.md:36]` does."""
    places = {test: found[1] for test in tests if (found := _PLACE.search(test))}
    tree = trial.workspaces.mirror.tree(trial.trees.golden) if places else {}
    movable = set()
    for file in set(places.values()):
        if not all(is_protected(path) for path in tree if f"/{path}".endswith(f"/{file}")):
            movable.add(file)
    return {test for test, file in places.items() if file in movable}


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
