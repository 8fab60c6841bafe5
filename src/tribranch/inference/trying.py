"""Trying runtimes on golden's tests: first those of its neighbours, then the recipes of its language."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from posixpath import dirname

from tribranch.base import cache
from tribranch.base.logs import log
from tribranch.base.text import printable, tail
from tribranch.errors import TaskError
from tribranch.inference.sharing import Neighbours
from tribranch.inference.tries import Try
from tribranch.languages.ecosystem import Ecosystem, Recipe, Shortfall
from tribranch.repo.tree import differing, matching
from tribranch.runtime import install, tools
from tribranch.task.runtime import DEFAULT, Runtime
from tribranch.task.suite import Suite
from tribranch.task.task import Trees
from tribranch.verify.calibration import run_golden
from tribranch.verify.trial import Trial
from tribranch.workspace.workspaces import Workspaces

MAX_TRIES = 12
_BARE = "nothing installed"


class NoRuntime(TaskError):
    """No recipe lets golden's tests run."""


def with_goldens_manifests(workspaces: Workspaces, runtime: Runtime, trees: Trees) -> Runtime:
    """The runtime as one task has it, in which the fix may add a dependency."""
    if not runtime.setup_inputs:
        return runtime
    mirror = workspaces.mirror
    baseline = mirror.tree(trees.baseline)
    golden = mirror.tree(trees.golden)
    paths = matching(golden.keys() & differing(baseline, golden), runtime.setup_inputs)
    # A manifest in a new folder is of a package that only golden has the source of.
    folders = {dirname(path) for path in matching(baseline, runtime.setup_inputs)}
    files = mirror.read({path: golden[path] for path in sorted(paths) if dirname(path) in folders})
    return runtime.model_copy(
        update={"manifests": {path: file.data.decode(errors="replace") for path, file in files.items()}}
    )


class Search:
    """It writes nothing until it is over, so an outage on the way leaves no trace."""

    def __init__(
        self, workspaces: Workspaces, trees: Trees, suite: Suite, ecosystem: Ecosystem, stop: threading.Event
    ) -> None:
        self._workspaces = workspaces
        self._trees = trees
        self._suite = suite
        self._ecosystem = ecosystem
        self._stop = stop
        self._catalog = workspaces.catalog
        self._neighbours = Neighbours(self._catalog, ecosystem)
        self._package = self._neighbours.package
        self._tries: list[Try] = []

    def best(self) -> str:
        """One new runtime is inferred at a time for a package, so that a commit that waited can share it."""
        if not self._tried_neighbours():
            with cache.locked(cache.folder("inferring") / cache.key(self._catalog.folder, self._package)):
                if not self._tried_neighbours():
                    self._try_recipes()
        best = max(self._tries, key=lambda found: found.worth)
        if not (best.passed or best.skipped):
            raise self._failure()
        for reason in best.recipe.left_out:
            log.warning(f"The runtime {best.recipe.runtime.name} leaves something out: {reason}.")
        if best.recipe.runtime.name != DEFAULT:
            heading = f"Inferred at {self._trees.golden[:12]}: {best.recipe.about}.\nYou may edit it."
            self._catalog.save(best.recipe.runtime, heading + _left_out(best.recipe))
        return best.recipe.runtime.name

    def bare(self) -> Try:
        return self._run(Recipe(_BARE, self._catalog.get(DEFAULT)))

    def _tried_neighbours(self) -> bool:
        for runtime in self._neighbours.worth_trying():
            is_new = all(earlier.recipe.runtime.name != runtime.name for earlier in self._tries)
            was_slow = any(earlier.delay for earlier in self._tries)
            if is_new and not was_slow and self._run(Recipe(runtime.name, runtime)).is_good:
                return True
        return False

    def _try_recipes(self) -> None:
        """Once most tests pass, or a run is slow, only a repair is worth a try. The bare sandbox comes last."""
        recipes = self._ecosystem.recipes()
        only_repairs = False
        with suppress(StopIteration):
            recipe = next(recipes)
            for _ in range(MAX_TRIES):
                if (found := self._try(recipe)).is_good:
                    return
                if found.passed > found.failed or found.delay:
                    only_repairs = True
                recipe = recipes.send(found.shortfall)
                if only_repairs and not recipe.is_repair:
                    return
        if not any(found.passed or found.skipped or found.delay for found in self._tries):
            self.bare()

    def _try(self, recipe: Recipe) -> Try:
        log.info(f"Trying a runtime for {self._package}: {recipe.about}.")
        versions = self._tools | recipe.runtime.tools
        recipe = replace(recipe, runtime=recipe.runtime.model_copy(update={"tools": versions}))
        try:
            runtime = recipe.runtime.model_copy(update={"lock": self._resolve(recipe)})
        except install.SetupFailed as error:
            return self._note(Try(recipe, Shortfall("resolve", error.output)))
        return self._run(replace(recipe, runtime=self._neighbours.named(runtime)))

    @cached_property
    def _tools(self) -> dict[str, str]:
        bare = self._workspaces.of(self._workspaces.repo)
        return tools.chosen(bare.backend, bare.layout(None, self._stop), self._ecosystem.tools())

    def _resolve(self, recipe: Recipe) -> str | None:
        if recipe.resolve is None:
            return None
        workspaces = self._workspaces.of(self._workspaces.repo, self._catalog.completed(recipe.runtime))
        golden = workspaces.snapshot(self._trees.golden)
        tree = golden.tree if recipe.reads_tree or recipe.runtime.setup_inputs != () else None
        layout = replace(workspaces.layout(None, self._stop), tree=tree)
        return install.resolve(workspaces.backend, layout, recipe.resolve)

    def _run(self, recipe: Recipe) -> Try:
        whole = with_goldens_manifests(self._workspaces, self._catalog.completed(recipe.runtime), self._trees)
        trial = Trial(self._workspaces.of(self._workspaces.repo, whole), self._trees, self._suite, self._stop)
        try:
            report = self._catalog.take_report(trial.key) or run_golden(trial)
        except install.SetupFailed as error:
            return self._note(Try(recipe, Shortfall("setup", error.output)))
        self._catalog.leave_report(trial.key, report)
        found = Try.of(recipe, self._suite, report)
        if found.is_timed_out and not any(earlier.passed for earlier in self._tries):
            raise NoRuntime(
                f"{found.delay} No other runtime was tried after {recipe.about}, since it would wait as long. "
                f"Leave those tests out of the test command, or raise `test_timeout`.\n{tail(found.shortfall.text, 5)}"
            )
        if found.delay:
            log.warning(found.delay, runtime=recipe.runtime.name)
        return self._note(found)

    def _note(self, found: Try) -> Try:
        self._tries.append(found)
        return found

    def _failure(self) -> NoRuntime:
        """The error that counts is that of the first try to get furthest. The bare sandbox is no such try."""
        stages = ("resolve", "setup", "build", "tests")
        tries = [found for found in self._tries if found.recipe.about != _BARE]
        furthest = max(tries, key=lambda found: stages.index(found.shortfall.stage))
        draft = furthest.recipe.runtime.model_copy(update={"name": f"{self._package}-draft"})
        path = self._catalog.save(
            draft, f"Golden's tests at {self._trees.golden[:12]} do not run on this yet."
        )
        tried = "".join(
            f"\n  {found.recipe.about}: failed at {found.shortfall.stage}" for found in self._tries
        )
        return NoRuntime(
            f"No runtime was found on which golden's tests run. These were tried:{tried}\n"
            f"The first error, with {furthest.recipe.about}:\n{tail(furthest.shortfall.text, 20)}"
            f"{_left_out(furthest.recipe)}\n"
            f'Edit {path}. Then set runtime = "{draft.name}" in the task, or give `mine` --runtime {draft.name}.'
        )


def _left_out(recipe: Recipe) -> str:
    return "".join(f"\nLeft out: {printable(reason)}." for reason in recipe.left_out)
