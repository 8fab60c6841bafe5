"""Sorting what a plan wants by where it comes from: the workspace, somewhere else, or nowhere."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import chain

from packaging.utils import canonicalize_name

from tribranch.languages.python.recipes import listing
from tribranch.languages.python.recipes.dependency import Dependency
from tribranch.languages.python.recipes.manifests import Declared
from tribranch.languages.python.recipes.project import Project


class Sourcing:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._seen: set[Dependency] = set()
        self._places = {name: list(found) for name, found in project.places.items()}
        self._wanted: list[Dependency] = []
        self.members: dict[str, Declared] = {}
        """By their folders, the repository's other packages that are needed."""
        self.constraints: list[Dependency] = []
        self.problems: list[str] = []

    def add(self, dependencies: Iterable[Dependency]) -> None:
        for dependency in map(self._placed, dependencies):
            if dependency in self._seen or self._project.declared.is_itself(dependency):
                continue
            self._seen.add(dependency)
            if dependency.is_constraint:
                self.constraints += [] if dependency.is_placed else [replace(dependency, extras=())]
            elif dependency.problem:
                self.problems.append(dependency.problem)
            elif (folder := self._folder_of(dependency)) is not None:
                self._add_member(folder, dependency)
            elif dependency.is_member:
                self.problems.append(f"no folder of the repository builds the member {dependency.name}")
            else:
                self._wanted.append(dependency)

    def add_build_tools(self) -> None:
        """They go into the same environment, since the build has no network."""
        for package in (self._project.declared, *self.members.values()):
            self.add(_build_tools(package))

    @property
    def wanted(self) -> list[Dependency]:
        """A member that was added later may have said where a package comes from."""
        placed = map(self._placed, self._wanted)
        sound = [found for found in placed if not found.problem]
        return [found for found in sound if self._folder_of(found) is None]

    @property
    def excluded(self) -> list[str]:
        """The names that no index may be asked for, whatever package needs them."""
        project = self._project
        packages = [project.declared, *self.members.values()]
        own = {canonicalize_name(package.name) for package in packages if package.name}
        placed = {name for name, found in self._places.items() if _is_any_placed(found)}
        wanted = {dependency.name for dependency in self.wanted}
        built = set(project.siblings)
        if project.declared.is_package and not project.declared.name:  # Its setup.py computes the name.
            built.update(canonicalize_name(name) for name in project.top_modules if name[0] != "_")
        return sorted(own | ((placed | built) - wanted))

    def _placed(self, dependency: Dependency) -> Dependency:
        return reduce(Dependency.placed_like, self._places.get(dependency.name, ()), dependency)

    def _folder_of(self, dependency: Dependency) -> str | None:
        if dependency.path is not None:
            return None if dependency.is_archive else dependency.path
        built = self._project.built if dependency.is_member else self._project.siblings
        return built.get(dependency.name)

    def _add_member(self, folder: str, dependency: Dependency) -> None:
        member = self.members.setdefault(folder, Declared(self._project.golden, folder))
        for name, placed in member.sources.placed.items():
            self._places.setdefault(name, []).append(placed)
        extras = chain.from_iterable(map(member.extra, dependency.extras))
        needs = listing.read(member, [*member.needs, *extras])
        self.add(replace(need, indexes=need.indexes | dependency.indexes) for need in needs)


def _build_tools(package: Declared) -> list[Dependency]:
    if not package.is_package:
        return []
    lines = [re.sub(r"^poetry\b(?![-_]).*", "poetry-core", line) for line in package.build]
    declared = " ".join(lines)
    usual = []
    if not lines or "setuptools" in declared or not package.has("pyproject.toml"):
        usual += ["setuptools", "wheel"]
    if re.search("hatch|pdm", declared):
        usual.append("editables")
    return [*listing.read(package, lines), *map(Dependency, usual)]


def _is_any_placed(dependencies: list[Dependency]) -> bool:
    return any(dependency.is_placed for dependency in dependencies)
