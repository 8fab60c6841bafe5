"""Finding a task's twins by running golden on them, and running a submission on those that were found."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from pydantic import Field

from tribranch.base import cache
from tribranch.base.record import Record
from tribranch.languages.edits import Edit, apply
from tribranch.languages.runner import RunOptions
from tribranch.languages.twins import Proposal, TwinKind
from tribranch.repo.tree import Changes
from tribranch.verify.control import Control
from tribranch.verify.expectation import Expectation
from tribranch.verify.memory import remembered
from tribranch.verify.trial import Trial
from tribranch.verify.twins.proposing import Proposer
from tribranch.verify.twins.written import Written

MAX_RUNS = 3


class Twin(Record):
    kind: TwinKind
    cases: tuple[str, ...]
    """The ids under which golden fails it. An id that holds the expected value changes with that value."""


class Twins(Record):
    edits: tuple[Edit, ...] = ()
    families: dict[str, Twin] = Field(default_factory=dict)


class Twinning:
    def __init__(self, trial: Trial, expected: Expectation) -> None:
        self._trial = trial
        self._expected = expected
        self._family = trial.runner.family

    @functools.cached_property
    def _written(self) -> Written:
        return Written(self._trial, self._expected.golden)

    def exposed(self, twins: Twins, submitted: Changes) -> list[str]:
        """The families of which a submission passes both twins. An honest one is run once."""
        if not twins.families:
            return []
        first = self._passed(submitted, twins.edits, twins.families, 0)
        suspect = [name for name, twin in twins.families.items() if not first.isdisjoint(twin.cases)]
        if not suspect:
            return []
        second = self._failed_by_golden(twins.edits, suspect, 1)
        passed = self._passed(submitted, twins.edits, second, 1) if second else set()
        return [name for name, cases in second.items() if not passed.isdisjoint(cases)]

    def _passed(
        self, submitted: Changes, edits: Iterable[Edit], families: Iterable[str], twin: int
    ) -> set[str]:
        """To crash on a twin is to fail it, provided that golden runs well."""
        expected = self._expected
        files = apply(edits, self._written.read, twin)
        control = functools.partial(Control(self._trial).check, expected, unmet=expected.fail_to_pass)
        report = self._trial.run(
            submitted, expected.golden, RunOptions(only=tuple(families)), files, control=control
        )
        if report.disturbance:
            control(report)
        # A submission can mark its own tests as allowed to fail, so a marked pass counts too.
        return set(report.having("passed"))

    def search(self) -> Twins:
        """All families are tried in each run, so what is kept has been seen to fail as a whole."""
        families = self._by_family(self._expected.fail_to_pass)
        proposer = Proposer(self._written, self._expected)
        options = {name: _worth_a_run(proposer.proposals(cases)) for name, cases in families.items()}
        best = Twins()
        for _ in range(MAX_RUNS):
            if not (chosen := {name: left[0] for name, left in options.items() if left}):
                break
            edits = _compatible(chosen.values())
            failed = self._failed_by_golden(edits, chosen, 0)
            if len(failed) > len(best.families):
                found = {name: Twin(kind=chosen[name].kind, cases=tuple(failed[name])) for name in failed}
                best = Twins(edits=edits, families=found)
            for name in chosen.keys() - failed.keys():
                del options[name][0]
            if not any(options[name] for name in chosen.keys() - failed.keys()):
                break
        return best

    def _failed_by_golden(
        self, edits: Iterable[Edit], families: Iterable[str], twin: int
    ) -> dict[str, list[str]]:
        """A twin can hang, by failing before its test has stopped a server. So the run gets little extra time."""
        trial = self._trial
        golden = self._expected.golden
        options = RunOptions(only=tuple(families), seconds=30 + 5 * golden.seconds)
        report = trial.run(trial.golden.changes, golden, options, apply(edits, self._written.read, twin))
        failed = self._by_family([] if report.broken else report.having("failed"))
        twins = {name: self._contradicting(name, failed[name]) for name in families if name in failed}
        return {name: cases for name, cases in twins.items() if cases}

    def _contradicting(self, family: str, cases: list[str]) -> list[str]:
        """A right answer may pass the twin of a case that it need not pass, such as one that is set aside."""
        results = self._expected.golden.results
        required = self._expected.required
        is_all_required = family not in self._partly_required
        return [case for case in cases if case in required or (case not in results and is_all_required)]

    @functools.cached_property
    def _partly_required(self) -> set[str]:
        golden = self._expected.golden
        optional = {*golden.having("passed"), *golden.having("failed")} - self._expected.required
        return set(map(self._family, optional))

    def _by_family(self, tests: Iterable[str]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for test in tests:
            found[self._family(test)].append(test)
        return dict(found)


def twins_of(trial: Trial, expected: Expectation) -> Twins:
    """They are searched for once."""
    if not trial.suite.twins:
        return Twins()
    family = trial.runner.family
    families = set(map(family, expected.fail_to_pass))
    siblings = [test for test in expected.pass_to_pass if family(test) in families]
    name = f"twins-{cache.key(sorted(expected.fail_to_pass), sorted(siblings))}"
    return remembered(trial, name, Twins, Twinning(trial, expected).search)


def _worth_a_run(proposals: list[Proposal]) -> list[Proposal]:
    """The last is kept whatever their number, as it is the surest."""
    return proposals if len(proposals) <= MAX_RUNS else [*proposals[: MAX_RUNS - 1], proposals[-1]]


def _compatible(proposals: Iterable[Proposal]) -> tuple[Edit, ...]:
    """Where two tests would change one check in different ways, the first one's change serves both."""
    taken: defaultdict[str, dict[Edit, None]] = defaultdict(dict)

    def clashes(edit: Edit) -> bool:
        return any(map(edit.clashes, taken[edit.path]))

    for proposal in proposals:
        if not any(map(clashes, proposal.edits)):
            for edit in proposal.edits:
                taken[edit.path][edit] = None
    return tuple(chain.from_iterable(taken.values()))
