"""A package's inferred runtimes are named for their month, so that the commits near one can share it."""

import fnmatch
import re
from collections.abc import Iterator
from itertools import islice

from packaging.specifiers import SpecifierSet

from tribranch.inference.projects import Projects
from tribranch.runtime.catalog import Catalog, digest_of
from tribranch.task.runtime import Runtime

_MOST_NEIGHBOURS = 2
_MOST_MONTHS_APART = 24


class Neighbours:
    def __init__(self, catalog: Catalog, projects: Projects) -> None:
        self._catalog = catalog
        self._projects = projects
        self._ecosystem = projects.main
        words = re.findall(r"[a-z0-9]+", projects.main.name.lower())
        self.package = "-".join(words)[:60] or "project"
        """What their names start with."""

    def worth_trying(self) -> Iterator[Runtime]:
        """The nearest that hold what the task declares."""
        distances = self._months_apart()
        near = [name for name, months in distances.items() if months <= _MOST_MONTHS_APART]
        runtimes = map(self._catalog.get, sorted(near, key=distances.__getitem__))
        return islice(filter(self._suits, runtimes), _MOST_NEIGHBOURS)

    def _suits(self, runtime: Runtime) -> bool:
        for name, allowed in self._ecosystem.tools().items():
            series = runtime.tools.get(name, "*")
            if series != "*" and not any(SpecifierSet(allowed).filter([series, f"{series}.999"])):
                return False
        return self._projects.suits(runtime)

    def named(self, runtime: Runtime) -> Runtime:
        """The same runtime of any month, if one is stored, and else this one under a new name."""
        digest = digest_of(runtime)
        if same := fnmatch.filter(self._catalog.names(), f"{self.package}-????-??-{digest}"):
            return self._catalog.get(same[0])
        return runtime.model_copy(update={"name": f"{self.package}-{self._ecosystem.date:%Y-%m}-{digest}"})

    def _months_apart(self) -> dict[str, int]:
        date = self._ecosystem.date
        distances = {}
        for name in self._catalog.names():
            if when := re.fullmatch(rf"{self.package}-(?P<year>\d{{4}})-(?P<month>\d\d)-\w+", name):
                years = int(when["year"]) - date.year
                distances[name] = abs(12 * years + int(when["month"]) - date.month)
        return distances
