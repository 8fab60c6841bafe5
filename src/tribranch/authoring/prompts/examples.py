"""Running examples as a solver could: with no hidden file but those that the prompt prints."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from posixpath import basename, splitext

from tribranch import languages
from tribranch.authoring.evidence import Evidence, Failing
from tribranch.languages.prompts import Example, Symptom
from tribranch.languages.runner import RunOptions
from tribranch.repo.tree import REGULAR, Changes, File
from tribranch.task.report import Report
from tribranch.task.test_id import TestId

_LONGEST_DATA = 3000


@dataclass(frozen=True)
class Shown:
    """An example that passes on golden and fails on the baseline."""

    test: Failing
    """With the one case that it shows."""
    example: Example
    now: Symptom
    data: tuple[tuple[str, str], ...] = ()
    """The new files that it reads, each with its text."""


class Examples:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.forms: dict[str, list[Shown]] = {}
        """For each case that was tried, its sound examples, the shortest first."""
        self.idle: set[str] = set()
        """Cases that fail on the baseline only because another test keeps their file from loading."""

    def try_out(self, tests: Iterable[Failing]) -> None:
        """Each has one case."""
        written: list[Shown] = []
        for test in tests:
            if test.cases[0] not in self.forms:
                self.forms[test.cases[0]] = []
                written += self._written(test)
        names = {_name(one, number): one for number, one in enumerate(written) if one.example.as_test}
        golden = self._run(self._evidence.trial.golden.changes, names)
        baseline = self._run({}, names)
        sound = golden.passed
        mended = sound - baseline.passed
        for one in written:
            if not one.example.as_test:
                self.forms[one.test.cases[0]].append(one)
        for name, one in names.items():
            if name in mended:
                now = languages.symptom(baseline.result(name, golden).detail)
                self.forms[one.test.cases[0]].append(replace(one, now=now))
            elif name in sound and one.test.is_whole and not one.example.has_every_case:
                self.idle.add(one.test.cases[0])

    def _written(self, test: Failing) -> list[Shown]:
        evidence = self._evidence
        found = {}
        for form in (replace(test, is_whole=False), replace(test, is_whole=True)):
            if example := evidence.example(form):
                now = languages.symptom(evidence.failure(form).detail)
                found[example.code] = Shown(form, example, now, self._data_of(example))
        return list(found.values())

    def _data_of(self, example: Example) -> tuple[tuple[str, str], ...]:
        written = self._evidence.written
        found = []
        for path in written.hidden:
            is_named = splitext(basename(path))[0] in example.code and not languages.is_code(path)
            text = written.content(path).decode(errors="replace") if is_named else ""
            if (
                0 < len(text) <= _LONGEST_DATA
                and "".join(text.split()).isprintable()
                and "\ufffd" not in text
            ):
                found.append((path, text))
        return tuple(found)

    def _run(self, code: Changes, examples: dict[str, Shown]) -> Report:
        if not examples:
            return Report()
        evidence = self._evidence
        golden = evidence.expected.golden
        options = RunOptions(only=tuple(examples), seconds=golden.ample_seconds)
        return evidence.trial.run(code, golden, options, self._files(examples, is_changed=bool(code)))

    def _files(self, examples: dict[str, Shown], *, is_changed: bool) -> Changes:
        """The baseline's tests, with the examples at their ends. Changed code may lack a name that they import."""
        evidence = self._evidence
        baseline = evidence.trial.trees.baseline
        printed = {path for one in examples.values() for path, _ in one.data}
        hidden = evidence.mirror.changes(baseline, evidence.trial.trees.test).keys() - printed
        own = {one.test.written.path for one in examples.values() if one.test.written}
        texts = {path: evidence.mirror.content(baseline, path) for path in hidden | own}
        importing = hidden & own.union(evidence.expected.golden.plugins)
        for path in importing if is_changed else ():
            texts[path] = languages.parse(path, texts[path]).lenient()
        for name, one in examples.items():
            assert one.test.written and one.example.as_test
            path = one.test.written.path
            texts[path] = one.example.as_test(
                texts[path], TestId(TestId(name).parent).name, TestId(name).name
            )
        new = hidden - evidence.mirror.tree(baseline).keys()
        absent = dict.fromkeys(path for path in new if not languages.is_code(path))
        return {**{path: File(REGULAR, text) for path, text in texts.items()}, **absent}


def _name(shown: Shown, number: int) -> str:
    return f"{shown.test.family}_example_{number}"
