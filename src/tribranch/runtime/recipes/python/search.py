"""Python. Whatever tool a project uses, uv resolves its requirements as of the commit's date, into one lock."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from posixpath import join

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tribranch.runtime.recipes.base import Evidence, Recipes
from tribranch.runtime.recipes.python.plan import Plan, recipe_of
from tribranch.runtime.recipes.python.project import Project, name_of
from tribranch.runtime.recipes.python.repairs import lacking
from tribranch.task.runtime import Runtime

_NO_PYTHON = re.compile(r"No interpreter found|Failed to download\s+\S*python")


class Python(Project):
    def suits(self, runtime: Runtime) -> bool:
        locked = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", runtime.lock or ""))
        if not (runtime.python and self.allows(runtime.python)) or self.name in locked:
            return False
        machine = {
            "python_version": runtime.python,
            "python_full_version": f"{runtime.python}.99",
            "extra": "",
        }
        wanted = (
            r
            for r in (*self.needs, *map(Requirement, self.build_tools()))
            if not r.marker or r.marker.evaluate(machine)
        )
        return all(
            name_of(r) in locked and r.specifier.contains(locked[name_of(r)], prereleases=True)
            for r in wanted
        )

    def recipes(self) -> Recipes:
        """What one try is seen to lack is kept for the later ones, unless it cannot be installed."""
        tried, added = set(), tuple[str, ...]()
        absent: set[str] = set()
        for first in self._plans(absent):
            plan: Plan | None = replace(first, added=added)
            while (
                plan
                and (recipe := recipe_of(self, plan))
                and (plan.python, recipe.resolve, recipe.runtime.build) not in tried
            ):
                tried.add((plan.python, recipe.resolve, recipe.runtime.build))
                evidence = yield replace(recipe, is_repair=plan != replace(first, added=added))
                last, plan = plan, self._repaired(plan, evidence)
                if evidence.stage == "resolve" and _NO_PYTHON.search(evidence.text):
                    absent.add(last.python)
                added = added if plan or evidence.stage in ("resolve", "setup") else last.added

    def _plans(self, absent: set[str]) -> Iterator[Plan]:
        """`absent` gains each Python that turns out to be neither here nor to be had."""
        tests = tuple(map(str, self.for_tests))
        plan = Plan(self.pythons[0], tests, install="editable" if self.is_package else "path")
        yield plan
        best, *others = pythons = [python for python in self.pythons if python not in absent] or self.pythons
        yield (plan := replace(plan, python=best))
        yield replace(plan, locked=False)
        for python in others[:1]:
            yield replace(plan, python=python)
        yield replace(plan, tests=(), locked=False)
        yield replace(
            plan, python=max(pythons, key=lambda v: int(v[2:])), tests=(), locked=False, dated=False
        )

    def _repaired(self, plan: Plan, evidence: Evidence) -> Plan | None:
        if evidence.stage in ("resolve", "setup"):
            return self._without_culprit(plan, evidence.text)
        declared = self.declared
        lists = [*declared.extras.values(), *declared.groups.values()]
        names = {name_of(requirement) for lines in lists for requirement in declared.requirements(lines)}
        own = {self.name, *map(canonicalize_name, self.top_modules)}
        if new := [
            name for name in lacking(evidence.text, names) if name not in (*plan.added, *own, *self._refused)
        ]:
            return replace(plan, added=(*plan.added, *new))
        missing = re.findall(r"([\w/]+)\.c(?:pp)?\b.{0,3}No such file", evidence.text)
        if not plan.cython and any(join(self.folder, f"{stem}.pyx") in self.golden.tree for stem in missing):
            return replace(plan, cython=True)
        if evidence.stage == "build" and plan.install != "path":
            has_script = join(self.folder, "setup.py") in self.golden.tree
            return replace(plan, install="develop" if plan.install == "editable" and has_script else "path")
        return None

    @cached_property
    def _refused(self) -> set[str]:
        """Packages that a repair named, and that could not be installed."""
        return set()

    def _without_culprit(self, plan: Plan, output: str) -> Plan | None:
        """A test tool that does not exist or does not build may not be needed. If it is, the tests will say so."""
        blamed = re.findall(
            r"Failed to (?:download and )?build `([\w.-]+)|Because ([\w.-]+) was not found|no versions of ([\w.-]+)",
            " ".join(output.split()),
        )
        culprits = {canonicalize_name("".join(groups)) for groups in blamed}
        self._refused.update(culprits)
        tests, added = (
            tuple(line for line in lines if name_of(Requirement(line)) not in culprits)
            for lines in (plan.tests, plan.added)
        )
        return replace(plan, tests=tests, added=added) if (tests, added) != (plan.tests, plan.added) else None
