"""Python. Whatever tool a project uses, uv resolves its requirements as of the commit's date, into one lock."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from posixpath import join

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tribranch.base.lazy import cached_property
from tribranch.languages.ecosystem import Recipes, Shortfall
from tribranch.languages.python import interpreters
from tribranch.languages.python.recipes.dependency import Dependency
from tribranch.languages.python.recipes.installer import PLAIN_SETUP
from tribranch.languages.python.recipes.plan import Plan, recipe_of, select
from tribranch.languages.python.recipes.project import Project
from tribranch.languages.python.recipes.repairs import imported, lacking, missing_modules
from tribranch.task.runtime import Runtime

_UNDATED_FILE = re.compile(r"([\w.-]+?)-\d\S* is missing an upload date")
_BLAMED = re.compile(
    r"Failed to (?:download and )?build `([\w.-]+)|Because ([\w.-]+) was not found|no versions of ([\w.-]+)"
)


class PythonEcosystem(Project):
    def suits(self, runtime: Runtime) -> bool:
        if not (runtime.python and self.allows(runtime.python)):
            return False
        plan = self.first_plan()
        lock = runtime.lock or ""
        locked = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", lock))
        selection = select(self, replace(plan, tests=(*self.new_options, *self.of_other_packages)))
        if not all(shlex.quote(f"./{folder}") in (runtime.build or "") for folder in selection.members):
            return False
        has_own_sources = (setup := recipe_of(self, plan).runtime.setup) != PLAIN_SETUP
        if locked.keys() & selection.excluded or (has_own_sources and runtime.setup != setup):
            return False
        machine = {
            "python_version": runtime.python,
            "python_full_version": f"{runtime.python}.99",
            "extra": "",
        }
        for wanted in selection.wanted:
            if wanted.marker and not Marker(wanted.marker).evaluate(machine):
                continue
            if wanted.url or wanted.is_archive:
                is_held = wanted.name not in locked and (wanted.url or wanted.path or "") in lock
            else:
                versions = SpecifierSet(wanted.specifier, prereleases=True)
                is_held = wanted.name in locked and versions.contains(locked[wanted.name])
            if not is_held:
                return False
        return True

    def recipes(self) -> Recipes:
        """What one try is seen to lack is kept for the later ones, unless it cannot be installed."""
        tried = set()
        starts = list(self._plans())
        learnt = starts[0]
        has_skipped = False
        while starts:
            start = starts.pop(0)
            dated = start.dated and learnt.dated
            plan: Plan | None = replace(start, added=learnt.added, undated=learnt.undated, dated=dated)
            is_repair = has_skipped
            while plan:
                recipe = recipe_of(self, plan)
                if (commands := (plan.python, recipe.resolve, recipe.runtime.build)) in tried:
                    break
                tried.add(commands)
                refused = [f"{name} could not be installed" for name in sorted(self._refused)]
                shortfall = yield replace(recipe, is_repair=is_repair, left_out=(*recipe.left_out, *refused))
                if shortfall.skipped and not has_skipped:
                    starts = list(self._elsewhere(plan))
                    has_skipped = True
                if shortfall.stage in ("resolve", "setup"):
                    learnt = replace(plan, added=learnt.added)
                    plan = self._installable(plan, shortfall.text)
                else:
                    learnt = plan
                    plan = self._repaired(plan, shortfall)
                is_repair = True

    def first_plan(self) -> Plan:
        plan = Plan(self.pythons[0], tuple(self.for_tests), asks_build=self.declared.is_computed)
        return (
            plan if self.declared.is_package or select(self, plan).members else replace(plan, install="path")
        )

    def _plans(self) -> Iterator[Plan]:
        yield (plan := self.first_plan())
        yield replace(plan, locked=False)
        for python in self.pythons[1:2]:
            yield replace(plan, python=python)
        yield replace(plan, tests=(), locked=False)
        newest = max(self._at_hand, key=_minor, default=plan.python)
        yield replace(plan, python=newest, tests=(), locked=False, dated=False)

    @cached_property
    def _at_hand(self) -> list[str]:
        return [python for python in self.pythons if python in interpreters.installed()]

    def _repaired(self, plan: Plan, shortfall: Shortfall) -> Plan | None:
        if new := self._lacking(plan, shortfall):
            return replace(plan, added=(*plan.added, *new))
        missing = re.findall(r"([\w/]+)\.c(?:pp)?\b.{0,3}No such file", shortfall.text)
        if not plan.cython and any(join(self.folder, f"{stem}.pyx") in self.golden.tree for stem in missing):
            return replace(plan, cython=True)
        if shortfall.stage == "build" and plan.install != "path":
            has_script = self.declared.has("setup.py")
            return replace(plan, install="develop" if plan.install == "editable" and has_script else "path")
        return None

    def _elsewhere(self, plan: Plan) -> Iterator[Plan]:
        """For a listed test that was skipped, the same on each other Python, from the next newer one."""
        now = _minor(plan.python)
        for python in sorted(
            self._at_hand, key=lambda other: (_minor(other) < now, abs(_minor(other) - now))
        ):
            if python != plan.python:
                yield replace(plan, python=python)

    def _lacking(self, plan: Plan, shortfall: Shortfall) -> list[Dependency]:
        """A module's name need not be its package's. If it matches none, the lists for development are added."""
        held = {
            dependency.name for dependency in (*self.needs, *plan.tests, *plan.added) if not dependency.marker
        }
        unwanted = {self.name, *map(canonicalize_name, self.top_modules), *self._refused}
        text = f"{shortfall.text}\n{shortfall.skipped}"
        lines = lacking(text, self.offered)
        lines += sorted(
            self.offered.keys() & map(canonicalize_name, re.findall(r"\w[\w-]*", shortfall.skipped))
        )
        named = [self.offered.get(line) or Dependency.of(Requirement(line)) for line in lines]
        found = [dependency for dependency in named if dependency.name not in held | unwanted]
        if missing_modules(text) - self.top_modules:
            more = self._imported(text) if found else self.for_development
            found += [dependency for dependency in more if dependency.name not in held | unwanted]
        return [
            dependency for dependency in dict.fromkeys(found) if dependency not in (*plan.tests, *plan.added)
        ]

    def _imported(self, failure: str) -> list[Dependency]:
        """By the commit's own tests, and by any other file of the suite that the failure names."""
        paths = {*self.test_files, *re.findall(r"[\w./-]+\.py\b", failure)}
        tests = "\n".join(map(self.hidden.text, paths))
        return [self.offered[name] for name in imported(tests, self.offered)]

    @cached_property
    def _refused(self) -> set[str]:
        """Packages that could not be installed."""
        return set()

    def _installable(self, plan: Plan, output: str) -> Plan | None:
        """A test tool that does not exist or does not build may not be needed. If it is, the tests will say so."""
        text = " ".join(output.split())
        if undated := tuple(sorted({canonicalize_name(name) for name in _UNDATED_FILE.findall(text)})):
            is_whole_index = plan.undated or "pytest" in undated
            return replace(plan, dated=False) if is_whole_index else replace(plan, undated=undated)
        culprits = {canonicalize_name("".join(groups)) for groups in _BLAMED.findall(text)}
        self._refused.update(culprits & {dependency.name for dependency in (*plan.tests, *plan.added)})
        tests = tuple(dependency for dependency in plan.tests if dependency.name not in culprits)
        added = tuple(dependency for dependency in plan.added if dependency.name not in culprits)
        if (tests, added) != (plan.tests, plan.added):
            return replace(plan, tests=tests, added=added)
        return replace(plan, asks_build=False) if plan.asks_build else None


def _minor(python: str) -> int:
    return int(python.partition(".")[2])
