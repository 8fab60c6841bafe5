"""Trying faults in an order that a seed decides, and writing those that the tests catch as task files."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path
from random import Random
from typing import Literal, get_args

import anyio

from tribranch import languages
from tribranch.agents.providers import Endpoint
from tribranch.authoring.dropped import Dropped
from tribranch.authoring.evidence import Evidence
from tribranch.authoring.history import under
from tribranch.authoring.mutate import hiding
from tribranch.authoring.mutate.known import KnownBugs, mark_of
from tribranch.authoring.mutate.survey import Survey
from tribranch.authoring.prompts import drafts
from tribranch.authoring.prompts.brief import Brief
from tribranch.base import cache
from tribranch.base.concurrency import Crew, each
from tribranch.base.output import write
from tribranch.inventory.facts import facts_of
from tribranch.languages.edits import apply
from tribranch.languages.runner import RunOptions
from tribranch.languages.source import Fault, Source
from tribranch.project.environment import Environment
from tribranch.project.task_files import TaskFile
from tribranch.repo import patches
from tribranch.repo.tree import Changes
from tribranch.task.report import Report
from tribranch.task.runtime import DEFAULT
from tribranch.task.task import Trees
from tribranch.task.test_id import TestId
from tribranch.verify.expectation import Expectation
from tribranch.verify.trial import Trial
from tribranch.verify.twins.written import Written

Kind = Literal["fault", "faults", "function"]
MOST_FAILURES = 30
_ROUND, _COMBINED_PER_ROUND = 24, 8
_QUICK_SUITE_SECONDS = 60
_HANGS, _TOO_MANY = "hangs or crashes the test run", f"fails more than {MOST_FAILURES} tests"
_HEADER = "# A draft, made by injecting a bug. Golden is the repository as it was.\n"


@dataclass(frozen=True)
class Mutant:
    kind: Kind
    path: str
    functions: tuple[str, ...]
    faults: tuple[Fault, ...]
    tests: tuple[str, ...]
    """The families of tests that reach it."""


@dataclass(frozen=True)
class _Made:
    task: TaskFile
    brief: Brief
    files: dict[str, bytes]


@dataclass
class Mutator:
    env: Environment
    repo: str | None = None
    """None for the project's own."""
    ref: str = "HEAD"
    seed: int = 0
    limit: int = 100
    kinds: Sequence[Kind] = get_args(Kind)
    paths: Sequence[str] = ()
    test_command: str | None = None
    timeout: float | None = None
    endpoint: Endpoint | None = None
    restore: bool = False
    """Whether to write tasks again that were deleted."""
    written: list[Path] = field(default_factory=list)
    existing: list[Path] = field(default_factory=list)
    """Tasks of this seed that the project has already. They count towards the limit."""
    deleted: int = 0
    """How many of this seed's tasks the project has had. They count towards the limit too."""
    dropped: Counter[str] = field(default_factory=Counter)

    async def run(
        self,
        max_parallel: int | None = None,
        advance: Callable[[str], object] = id,
        seconds: float | None = None,
    ) -> None:
        """Rounds have a fixed size and are written in order, so the tasks depend on neither timing nor the limit."""
        crew, dice, caught = Crew(), Random(self.seed), list[Mutant]()
        with crew, anyio.move_on_after(seconds):
            promising = filter(self._is_promising, await crew.run(self._prepare, crew, dice))
            singles = filter(self._is_new_bug, promising)
            while self._room and (batch := [*islice(singles, _ROUND), *self._combined(caught, dice)]):
                caught += await self._round(batch, crew, self.env.sandboxes.at_once(max_parallel), advance)

    def _is_promising(self, mutant: Mutant) -> bool:
        """A function is left alone after two of its faults broke too much: nearly every test relies on it."""
        return self._wrecks[mutant.path, mutant.functions] < 2

    def _is_new_bug(self, mutant: Mutant) -> bool:
        """Two faults can come to the same change."""
        broken = self._broken(mutant)[mutant.path]
        assert broken
        mark = mark_of(mutant.kind, self._written.source(mutant.path), broken.data)
        if mark in self._marks.values():
            return False
        self._marks[mutant] = mark
        return True

    def _broken(self, mutant: Mutant) -> Changes:
        return apply((edit for fault in mutant.faults for edit in fault.edits), self._written.read)

    def _is_known(self, mutant: Mutant) -> bool:
        mark = self._marks[mutant]
        is_deleted = mark in self._known.deleted and not self.restore
        return is_deleted or mark in self._known.present or self._path(mutant).exists()

    @property
    def _room(self) -> int:
        return self.limit - len(self.written) - len(self.existing) - self.deleted

    def _prepare(self, crew: Crew, dice: Random) -> Iterator[Mutant]:
        """Every function gets its first mutant before any gets a second, and every operator likewise.

        Lines that many tests run come last: a fault there is slow to try, and mostly breaks too much.
        """
        workspaces = self.env.workspaces.of(self.repo)
        workspaces.mirror.refresh()
        self._commit = workspaces.mirror.resolve(self.ref)
        self._survey = Survey(workspaces, self._commit, self.test_command, self.timeout, crew.stop)
        self._written = Written(self._survey.trial, self._survey.report)
        self._known = KnownBugs(workspaces)
        self._marks: dict[Mutant, str] = {}
        self._wrecks: Counter[object] = Counter()
        paths = [
            p
            for p in self._survey.source_files()
            if not self.paths or any(under(p, top) for top in self.paths)
        ]
        places = [found for path in paths for found in self._of_file(self._written.source(path), dice)]
        many = len(self._survey.report.traced) / 4
        narrow, broad = (
            [[m for m in place if (len(m.tests) > many) == is_broad] for place in places]
            for is_broad in (False, True)
        )
        return chain(_in_turn(narrow, dice), _in_turn(broad, dice))

    def _of_file(self, source: Source, dice: Random) -> Iterator[list[Mutant]]:
        if source.data.decode(errors="replace").encode() != source.data:
            return  # Its offsets are not those of UTF-8.
        for function in source.definitions():
            by_operator: dict[str, list[Mutant]] = {}
            found: list[tuple[Kind, Fault | None]] = []
            if {"fault", "faults"} & {*self.kinds}:
                found += [("fault", fault) for fault in source.faults(function)]
            if "function" in self.kinds and function.documentation:
                found.append(("function", source.stub(function)))
            for kind, fault in found:
                if fault and (tests := self._survey.reaching(source.path, fault.lines)):
                    by_operator.setdefault(fault.operator, []).append(
                        Mutant(kind, source.path, (function.name,), (fault,), tests)
                    )
            yield list(_in_turn([dice.sample(same, len(same)) for same in by_operator.values()], dice))

    def _combined(self, caught: list[Mutant], dice: Random) -> list[Mutant]:
        """Two or three faults of one file, in different functions. The tests have caught each alone."""
        singles, found = [mutant for mutant in caught if mutant.kind == "fault"], list[Mutant]()
        if "faults" not in self.kinds or not singles:
            return []
        for _ in range(4 * _COMBINED_PER_ROUND):
            path = dice.choice(singles).path
            shuffled = dice.sample(singles, len(singles))
            near = list({one.functions: one for one in shuffled if one.path == path}.values())
            parts = sorted(near[: dice.choice((2, 2, 3))], key=lambda one: one.faults[0].lines.start)
            tests = tuple(sorted({test for one in parts for test in one.tests}))
            both = Mutant(
                "faults",
                path,
                tuple(one.functions[0] for one in parts),
                tuple(one.faults[0] for one in parts),
                tests,
            )
            if len(parts) > 1 and len(found) < _COMBINED_PER_ROUND and self._is_new_bug(both):
                found.append(both)
        return found

    async def _round(
        self, batch: list[Mutant], crew: Crew, at_once: int, advance: Callable[[str], object]
    ) -> list[Mutant]:
        room, found = self._room, dict[Mutant, _Made | None]()

        dropped: set[Mutant] = set()

        def wanted() -> list[Mutant]:
            return [mutant for mutant in batch if mutant in found and mutant.kind in self.kinds]

        async def one(mutant: Mutant) -> None:
            if len(wanted()) >= room:
                return
            try:
                made = None if self._is_known(mutant) else await crew.run(self._try, mutant)
            except Dropped as why:
                dropped.add(mutant)
                self.dropped[why.reason] += 1
                if why.reason in (_HANGS, _TOO_MANY):
                    self._wrecks[mutant.path, mutant.functions] += 1
                return
            if made and mutant.kind in self.kinds:
                prompt = await drafts.polished(
                    self.endpoint, made.brief, made.task.prompt, self.env.settings.redact
                )
                made = _Made(drafts.with_prompt(made.task, prompt), made.brief, made.files)
            found[mutant] = made
            if mutant.kind in self.kinds and len(wanted()) <= room:
                advance(self._path(mutant).stem + (" was made before" if not made else ""))

        try:
            await each(batch, one, at_once)
        finally:
            # What follows a mutant that a fault left undecided might not have been among the tasks.
            decided = set(takewhile({*found, *dropped}.__contains__, batch))
            for mutant in filter(decided.__contains__, wanted()[:room]):
                self._write(mutant, found[mutant])
        return [mutant for mutant in batch if mutant in found]

    def _path(self, mutant: Mutant) -> Path:
        """The task's file. Its name is a hash, so that the task's id does not say where the bug is."""
        edits = [
            (edit.path, edit.start, edit.end, edit.texts[0])
            for fault in mutant.faults
            for edit in fault.edits
        ]
        return self.env.settings.root / f"tasks/{mutant.kind}-{cache.key(self._commit, edits)[:10]}.toml"

    def _write(self, mutant: Mutant, made: _Made | None) -> None:
        mark = self._marks[mutant]
        path = self._known.present.get(mark, self._path(mutant))
        if made:
            for name, data in {**made.files, path.name: made.task.toml(_HEADER).encode()}.items():
                write(path.parent / name, data, durable=False)
            self.written.append(path)
            self._known.add(path, mark)
        elif path.exists():
            self.existing.append(path)
        else:
            self.deleted += 1

    def _control(self, mutant: Mutant, report: Report) -> None:
        """A mutant may end its own run. If the machine is ending runs, this raises."""
        if report.disturbance:
            trial = self._survey.trial
            trial.run(trial.golden.changes, self._survey.report, RunOptions(only=mutant.tests))

    def _try(self, mutant: Mutant) -> _Made:
        survey, trial = self._survey, self._survey.trial
        broken = self._broken(mutant)
        if not all(file and languages.parse(path, file.data).is_parsed for path, file in broken.items()):
            raise Dropped("is not valid code")
        options = RunOptions(
            only=mutant.tests, most_failures=MOST_FAILURES + 1, seconds=3 + 2 * survey.seconds
        )
        report = trial.run(broken, survey.report, options, control=partial(self._control, mutant))
        self._control(mutant, report)
        if report.broken:
            raise Dropped(_HANGS)
        if len(report.having("failed")) > MOST_FAILURES:
            raise Dropped(_TOO_MANY)
        reached, family = {*mutant.tests}, trial.runner.family
        expected = (
            test for test in survey.report.results if test in survey.sound and family(test) in reached
        )
        results = {test: report.result(test, survey.report) for test in expected}
        failing = [test for test, result in results.items() if result.status != "passed"]
        if not failing:
            raise Dropped("is caught by no test")
        if mutant.kind == "fault" and all(_is_on_the_spot(mutant, results[test].detail) for test in failing):
            raise Dropped("crashes on its own line, which gives the place away")
        hidden = hiding.without(self._written, failing)
        if not hidden or not report.results.keys() >= {*failing}:
            raise Dropped("is caught by a test that cannot be hidden")
        return self._as_task(mutant, broken, hidden, report, failing)

    def _as_task(
        self, mutant: Mutant, broken: Changes, hidden: Changes, report: Report, failing: list[str]
    ) -> _Made:
        survey, whole = self._survey, self._survey.trial
        mirror, golden = whole.workspaces.mirror, whole.trees.golden
        baseline = patches.keep(mirror, golden, broken | hidden)
        trees = Trees(
            baseline,
            patches.keep(mirror, baseline, {path: self._written.read(path) for path in hidden}),
            golden,
        )
        files = whole.suite.test_files
        if survey.seconds > _QUICK_SUITE_SECONDS and "{test_files}" in whole.suite.test_command:
            near = {*hidden, *(TestId(test).container for test in mutant.tests)}
            files = tuple(path for path in files if path in near)
        brief = Brief(
            Evidence(
                Trial(whole.workspaces, trees, whole.suite),
                Expectation(survey.report, report, failing, [], []),
            )
        )
        stem, runtime = f"patches/{self._path(mutant).stem}", whole.workspaces.runtime.name
        task = TaskFile(
            **facts_of(mirror, trees, brief.evidence.fix).model_dump(exclude={"kind"}),
            kind=mutant.kind,
            repo=self.repo,
            baseline=self._commit,
            baseline_patch=f"{stem}.baseline.diff",
            test_patch=f"{stem}.test.diff",
            golden=self._commit,
            runtime=None if runtime == DEFAULT else runtime,
            prompt=brief.of_injected(mutant.kind),
            test_files=files,
            test_command=whole.suite.test_command,
            timeout=self.timeout,
            ignore_tests=survey.aside,
        )
        diffs = {
            "baseline": patches.between(mirror, golden, baseline),
            "test": patches.between(mirror, baseline, trees.test),
        }
        return _Made(task, brief, {f"{stem}.{name}.diff": diff for name, diff in diffs.items()})


def _is_on_the_spot(mutant: Mutant, failure: str) -> bool:
    """Whether a traceback ends in the changed line, with the error of code that could never have run."""
    if not (place := languages.symptom(failure).broken_line):
        return False
    path, line = place
    return path.endswith(mutant.path) and line in mutant.faults[0].lines


def _in_turn(groups: list[list[Mutant]], dice: Random) -> Iterator[Mutant]:
    """One from each group, then another from each, with the groups shuffled once."""
    return filter(None, chain.from_iterable(zip_longest(*dice.sample(groups, len(groups)))))
