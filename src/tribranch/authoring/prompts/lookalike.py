"""A case like a task's only tested one, for a prompt that must show what is wanted and cannot show that case.

A language proposes such cases by changing a word of the test. That is only a guess, so each is run. It is shown if
golden passes it and the baseline does not.
"""

import re
from dataclasses import replace
from itertools import islice

from tribranch.authoring.evidence import Evidence, Failing, short_example
from tribranch.languages.prompts import Example
from tribranch.languages.runner import RunOptions
from tribranch.languages.source import WrittenTest
from tribranch.repo.tree import Changes, File

MAX_TRIES = 3


def lookalike(evidence: Evidence, failing: Failing) -> Example | None:
    if not failing.written or not (original := evidence.example(failing)):
        return None
    # A word that the fix spells out is likely to be a keyword, such as the name of a format.
    added = "".join(line for fixed in evidence.fix for line in fixed.added)
    keywords = set(re.findall(r"\w+", added.lower()))
    for alike in islice(failing.written.lookalikes(keywords), MAX_TRIES):
        if (detail := _failure_that_golden_mends(evidence, failing.family, alike)) is None:
            continue
        shown = short_example(alike, replace(evidence.failure(failing), detail=detail))
        if shown and shown.code != original.code:
            return shown
    return None


def _failure_that_golden_mends(evidence: Evidence, family: str, test: WrittenTest) -> str | None:
    """How the baseline fails this version of a test. None unless it does, and golden passes."""
    trial = evidence.trial
    golden = evidence.expected.golden
    options = RunOptions(only=(family,), seconds=30 + 5 * golden.seconds)
    files: Changes = {test.path: File(evidence.written.read(test.path).mode, test.source.data)}
    after = trial.run(trial.golden.changes, golden, options, files)
    cases = [case for case in after.results if trial.runner.family(case) == family]
    if after.broken or not cases or not after.passed.issuperset(cases):
        return None
    before = trial.run({}, golden, options, files)
    results = (before.result(case, after) for case in cases)
    failures = [result.detail for result in results if result.status != "passed"]
    return failures[0] if failures and not before.broken else None
