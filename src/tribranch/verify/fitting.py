"""Finding a task's runtime: the one that it names, else the first on which golden's tests run."""

import fnmatch
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.text import tail
from tribranch.errors import TaskError
from tribranch.repo.tree import differing
from tribranch.runtime import install
from tribranch.runtime.catalog import digest_of
from tribranch.runtime.recipes import ECOSYSTEMS
from tribranch.runtime.recipes.base import Ecosystem, Evidence, Recipe
from tribranch.task.runtime import AUTO, DEFAULT, Runtime
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify import conventions
from tribranch.verify.building import BUILD_FAILED
from tribranch.verify.calibration import Calibration
from tribranch.verify.trial import Trial
from tribranch.workspace.workspaces import Workspaces

MAX_TRIES = 12
_NEIGHBOURS, _NEIGHBOUR_MONTHS = 2, 24
_LACKING = re.compile(
    r"No module named|fixture '\w+' not found|Cannot find (module|package)|not natively supported"
)


class NoRuntime(TaskError):
    """No recipe lets golden's tests run."""


def runtime_for(
    workspaces: Workspaces,
    trees: Trees,
    name: str | None = None,
    suite: Suite | None = None,
    stop: threading.Event | None = None,
) -> Runtime:
    """A scenario that is written in Python tells its suite too late, so its hidden tests are run in the usual way."""
    settings, catalog = workspaces.settings, workspaces.catalog
    name = name or (
        None if settings.runtime == AUTO and (settings.setup or settings.build) else settings.runtime
    )
    if name == AUTO:
        name = catalog.chosen(trees) or _inferred(workspaces, trees, suite, stop or threading.Event())
    return _for_task(workspaces, catalog.get(name or DEFAULT), trees)


def _inferred(workspaces: Workspaces, trees: Trees, suite: Suite | None, stop: threading.Event) -> str:
    decided = workspaces.catalog.decided
    if trees not in decided:
        with cache.locked(cache.folder("inferring") / cache.key(workspaces.catalog.folder, trees)):
            try:
                found = decided.get(trees) or workspaces.catalog.chosen(trees)
                decided[trees] = found or _infer(workspaces, trees, suite, stop)
            except NoRuntime as error:
                decided[trees] = error
    if isinstance(name := decided[trees], TaskError):
        raise name
    return name


def _infer(workspaces: Workspaces, trees: Trees, suite: Suite | None, stop: threading.Event) -> str:
    mirror = workspaces.mirror
    hidden = conventions.hidden_files(mirror, trees)
    language, files = conventions.runnable([*(suite.test_files if suite else ()), *hidden])
    if not files:
        language = conventions.runnable(mirror.tree(trees.test))[0]
    if suite is None and files and (command := conventions.usual_command(files, mirror, trees.test)):
        suite = Suite(test_files=tuple(files), test_command=command)
    if suite is None or language not in ECOSYSTEMS:
        return DEFAULT
    ecosystem = ECOSYSTEMS[language](mirror, trees, files)
    if not ecosystem.needs_runtime() or workspaces.backend.abilities.preinstalled:
        return DEFAULT
    name = _Search(workspaces, trees, suite, ecosystem, stop).best()
    workspaces.catalog.choose(trees, name)
    return name


def _for_task(workspaces: Workspaces, runtime: Runtime, trees: Trees) -> Runtime:
    if not runtime.setup_inputs:
        return runtime
    mirror = workspaces.mirror
    baseline, golden = mirror.tree(trees.baseline), mirror.tree(trees.golden)
    paths = install.matching(golden.keys() & differing(baseline, golden), runtime.setup_inputs)
    # A manifest in a new folder is of a package that only golden has the source of.
    folders = {path.rpartition("/")[0] for path in install.matching(baseline, runtime.setup_inputs)}
    files = mirror.read({path: golden[path] for path in sorted(paths) if path.rpartition("/")[0] in folders})
    return runtime.model_copy(
        update={"manifests": {path: file.data.decode(errors="replace") for path, file in files.items()}}
    )


@dataclass(frozen=True)
class _Try:
    about: str
    runtime: Runtime
    evidence: Evidence
    passed: int = 0
    failed: int = 0

    @property
    def is_good(self) -> bool:
        """A few failures are usual, of tests that need the network or a newer machine. A missing package is not."""
        return self.passed > 0 and (
            not self.failed or (self.failed * 9 <= self.passed and not _LACKING.search(self.evidence.text))
        )


class _Search:
    def __init__(
        self, workspaces: Workspaces, trees: Trees, suite: Suite, ecosystem: Ecosystem, stop: threading.Event
    ) -> None:
        self._workspaces, self._trees, self._suite, self._ecosystem, self._stop = (
            workspaces,
            trees,
            suite,
            ecosystem,
            stop,
        )
        self._catalog = workspaces.catalog
        self._package = "-".join(re.findall(r"[a-z0-9]+", ecosystem.name.lower()))[:60] or "project"
        self._tries: list[_Try] = []

    def best(self) -> str:
        """One new runtime is inferred at a time for a package, so that a commit that waited can share it."""
        if not self._tried_neighbours():
            with cache.locked(cache.folder("inferring") / cache.key(self._catalog.folder, self._package)):
                if not self._tried_neighbours():
                    self._try_recipes()
        best = max(self._tries, key=lambda found: found.passed)
        if not best.passed:
            raise self._failure()
        if best.runtime.name != DEFAULT:
            self._catalog.save(
                best.runtime, f"Inferred at {self._trees.golden[:12]}: {best.about}.\nYou may edit it."
            )
        return best.runtime.name

    def _tried_neighbours(self) -> bool:
        for runtime in self._neighbours():
            if (
                all(earlier.runtime.name != runtime.name for earlier in self._tries)
                and self._run(runtime.name, runtime).is_good
            ):
                return True
        return False

    def _neighbours(self) -> Iterator[Runtime]:
        date, distances = self._ecosystem.date, {}
        for name in self._catalog.names():
            if when := re.fullmatch(rf"{self._package}-(\d{{4}})-(\d\d)-\w+", name):
                distances[name] = abs((int(when[1]) - date.year) * 12 + int(when[2]) - date.month)
        near = (
            name
            for name in sorted(distances, key=distances.__getitem__)
            if distances[name] <= _NEIGHBOUR_MONTHS
        )
        return islice(filter(self._ecosystem.suits, map(self._catalog.get, near)), _NEIGHBOURS)

    def _try_recipes(self) -> None:
        """Once most tests pass, only a repair is worth a try. The bare sandbox, which needs no network, comes last."""
        recipes, mostly = self._ecosystem.recipes(), False
        with suppress(StopIteration):
            recipe = next(recipes)
            for _ in range(MAX_TRIES):
                if (found := self._try(recipe)).is_good:
                    return
                mostly = mostly or found.passed > found.failed
                if not (recipe := recipes.send(found.evidence)).is_repair and mostly:
                    return
        if not any(found.passed for found in self._tries):
            self._run("nothing installed", self._catalog.get(DEFAULT))

    def _try(self, recipe: Recipe) -> _Try:
        log.info(f"Trying a runtime for {self._package}: {recipe.about}.")
        try:
            runtime = recipe.runtime.model_copy(update={"lock": self._resolve(recipe)})
        except install.SetupFailed as error:
            return self._note(_Try(recipe.about, recipe.runtime, Evidence("resolve", error.output)))
        digest = digest_of(runtime)
        same = fnmatch.filter(self._catalog.names(), f"{self._package}-????-??-{digest}")
        name = same[0] if same else f"{self._package}-{self._ecosystem.date:%Y-%m}-{digest}"
        return self._run(
            recipe.about, self._catalog.get(name) if same else runtime.model_copy(update={"name": name})
        )

    def _resolve(self, recipe: Recipe) -> str | None:
        if recipe.resolve is None:
            return None
        workspaces = self._workspaces.of(self._workspaces.repo, self._catalog.completed(recipe.runtime))
        golden = workspaces.snapshot(self._trees.golden)
        tree = golden.tree if recipe.runtime.setup_inputs != () else None
        layout = replace(workspaces.layout(None, self._stop), tree=tree)
        return install.resolve(workspaces.backend, layout, recipe.resolve)

    def _run(self, about: str, runtime: Runtime) -> _Try:
        whole = _for_task(self._workspaces, self._catalog.completed(runtime), self._trees)
        trial = Trial(self._workspaces.of(self._workspaces.repo, whole), self._trees, self._suite, self._stop)
        try:
            report = Calibration(trial).lend()
        except install.SetupFailed as error:
            return self._note(_Try(about, runtime, Evidence("setup", error.output)))
        failed = report.having("failed")
        text = "\n".join([*(report.results[test].detail for test in failed[:200]), report.log])
        evidence = Evidence("build" if report.broken == BUILD_FAILED else "tests", text)
        return self._note(
            _Try(about, runtime, evidence, 0 if report.broken else len(report.having("passed")), len(failed))
        )

    def _note(self, found: _Try) -> _Try:
        self._tries.append(found)
        return found

    def _failure(self) -> NoRuntime:
        """The error that counts is that of the first try to get furthest. The bare sandbox is no such try."""
        stages = ("resolve", "setup", "build", "tests")
        furthest = max(self._tries[:-1], key=lambda found: stages.index(found.evidence.stage))
        draft = furthest.runtime.model_copy(update={"name": f"{self._package}-draft"})
        path = self._catalog.save(
            draft, f"Golden's tests at {self._trees.golden[:12]} do not run on this yet."
        )
        tried = "".join(f"\n  {found.about}: failed at {found.evidence.stage}" for found in self._tries)
        return NoRuntime(
            f"No runtime was found on which golden's tests run. These were tried:{tried}\n"
            f"The first error, with {furthest.about}:\n{tail(furthest.evidence.text, 20)}\n"
            f'Edit {path}. Then set runtime = "{draft.name}" in the task, or give `mine` --runtime {draft.name}.'
        )
