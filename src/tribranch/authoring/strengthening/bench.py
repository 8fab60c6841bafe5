"""Running many variants of a task's tests at once, on golden or on any other code."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, filterfalse
from typing import Any, Literal

from tribranch import languages
from tribranch.authoring.evidence import Evidence
from tribranch.languages.cases import Answer, Case
from tribranch.languages.edits import apply
from tribranch.languages.runner import RunOptions
from tribranch.repo.tree import Changes, File
from tribranch.task.report import Report
from tribranch.task.test_id import TestId

Outcome = Answer | Literal["passed", "failed", "crashed"] | None
"""None is for a variant that was too slow, or whose cases disagree."""
_SECONDS_EACH = 2


@dataclass(frozen=True, eq=False)
class Variant:
    """A case with values of our choosing."""

    family: str
    """That of the test which it came from."""
    case: Case
    values: tuple[Any, ...]
    answer: Answer | None = None
    """What it expects, in the place of what is written."""
    is_question: bool = False
    """Whether it expects nothing yet, and asks the code."""

    @property
    def inputs(self) -> list[Any]:
        return [self.values[number] for number in self.case.inputs]

    def text(self, label: str, note: str = "") -> str:
        """As a test whose name ends in the label."""
        name = self.case.prefix + label
        if self.is_question:
            return self.case.question(name, self.values)
        return self.case.test(name, self.values, self.answer, note)

    def runs_as(self, label: str, beside: str | None = None) -> str:
        """The family of that test, in the group of its model or of another test."""
        return TestId.of(TestId(beside or self.family).parent, self.case.prefix + label)


@dataclass(frozen=True)
class Tried:
    report: Report
    outcomes: dict[Variant, Outcome] = field(default_factory=dict)
    branches: dict[Variant, set[int]] = field(default_factory=dict)
    """Of a traced run: those of the product that each variant took."""


class Bench:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.golden = evidence.trial.golden.changes
        self.baseline: Changes = {}
        self.fail_to_pass = tuple(evidence.trial.runner.by_family(evidence.expected.fail_to_pass))
        self._mended = set(evidence.expected.fail_to_pass)

    def files(self, tests: Iterable[tuple[Variant, str]]) -> Changes:
        """The files of the tests, with these texts after the tests that their variants came from."""
        by_place = defaultdict(list)
        for variant, text in tests:
            by_place[variant.case.placed([])].append((variant.case, text))
        edits = (pairs[0][0].placed([text for _, text in pairs]) for pairs in by_place.values())
        return apply(chain.from_iterable(edits), self.evidence.written.read)

    def run(self, code: Changes, files: Changes, options: RunOptions) -> Report:
        trial = self.evidence.trial
        golden = self.evidence.expected.golden
        options = replace(options, seconds=golden.ample_seconds)
        if code is self.golden or code is self.baseline:
            return trial.run(code, golden, options, files)
        return trial.run_broken(code, golden, options, files)

    def try_on(
        self, code: Changes, variants: Sequence[Variant], *, trace: bool = False, beside: Sequence[str] = ()
    ) -> Tried:
        """`beside` are families of the task's own, to run as well."""
        if not variants:
            return Tried(Report())
        labels = {variant: f"_on_trial_{number}" for number, variant in enumerate(variants)}
        files = self.files((variant, variant.text(label)) for variant, label in labels.items())
        if code is self.baseline and not self.evidence.expected.baseline.results.keys() >= self._mended:
            files = {path: file and _lenient(path, file) for path, file in files.items()}
        names = {variant: variant.runs_as(label) for variant, label in labels.items()}
        only = (*beside, *names.values())
        options = RunOptions(
            only=only, terse=True, seconds_each=_SECONDS_EACH, trace="lines" if trace else ""
        )
        report = self.run(code, files, options)
        cases = self.evidence.trial.runner.by_family(report.results)
        families = list(dict.fromkeys(variant.family for variant in variants))
        if code is self.golden and len(families) > 1 and cases.keys().isdisjoint(names.values()):
            return self._try_apart(variants, families[: len(families) // 2], trace=trace)
        outcomes = {
            variant: _outcome(variant, cases.get(name, []), report) for variant, name in names.items()
        }
        return Tried(report, outcomes, self._branches(report, names) if trace else {})

    def _try_apart(self, variants: Sequence[Variant], some: list[str], *, trace: bool) -> Tried:
        """One that does not compile has taken all others with it."""
        first = self.try_on(self.golden, [one for one in variants if one.family in some], trace=trace)
        second = self.try_on(self.golden, [one for one in variants if one.family not in some], trace=trace)
        return Tried(first.report, first.outcomes | second.outcomes, first.branches | second.branches)

    def _branches(self, report: Report, names: Mapping[Variant, str]) -> dict[Variant, set[int]]:
        product = filterfalse(self.evidence.written.is_trusted, report.reach)
        by_name = defaultdict(set)
        for mask in report.branches(product):
            for name in report.traced_in(mask):
                by_name[name].add(mask)
        return {variant: by_name[name] for variant, name in names.items()}


def _lenient(path: str, file: File) -> File:
    """While its file imports a name that is yet to be written, a check fails whatever it asks for."""
    return file._replace(data=languages.parse(path, file.data).lenient())


def _outcome(variant: Variant, cases: list[str], report: Report) -> Outcome:
    if report.cut_short:
        return None
    if not cases:  # Its file does not load.
        return "crashed"
    first, *others = (_of_case(variant, case, report) for case in cases)
    return first if all(repr(other) == repr(first) for other in others) else None


def _of_case(variant: Variant, case: str, report: Report) -> Outcome:
    result = report.results[case]
    if result.status != "failed":
        return "passed" if result.status == "passed" and not variant.is_question else None
    if variant.is_question and (answer := variant.case.answer_in(result.detail)):
        return answer
    symptom = languages.symptom(result.detail)
    if symptom.text.startswith("TimeoutError"):
        return None
    return "crashed" if symptom.is_crash else "failed"


def settled(variant: Variant, on_golden: Outcome) -> Variant | None:
    """The variant as a test that golden passes, if it makes one."""
    if isinstance(on_golden, Answer):
        return replace(variant, answer=on_golden, is_question=False)
    return variant if on_golden == "passed" else None


def differ(on_golden: Outcome, on_other: Outcome) -> bool:
    """Whether other code would fail the test that golden's outcome makes."""
    return on_other is not None and on_other != on_golden
