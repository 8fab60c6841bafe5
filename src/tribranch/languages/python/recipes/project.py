"""What a Python project is, as far as its commit says: its folder, its packages and what they need."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath
from posixpath import basename, commonpath, dirname, join

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from tribranch.base.lazy import cached_property
from tribranch.languages.ecosystem import Ecosystem
from tribranch.languages.packages import is_prop
from tribranch.languages.python import interpreters
from tribranch.languages.python.conventions import is_uv_workspace
from tribranch.languages.python.recipes import listing
from tribranch.languages.python.recipes.dependency import Dependency, Indexes
from tribranch.languages.python.recipes.manifests import Declared
from tribranch.repo.ancestry import last_version_tag
from tribranch.repo.tree import ancestors, differing, seen_from

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|flake8|pylint|types|tox|pre-commit|mypy|jupyter|pytest-(mypy|pylint|sugar|codspeed))(-.*)?|.*-stubs"
    r"|ruff|black|isort|pyright|ty|nox|twine|build|pip|uv|poetry|pdm|hatch|flit|codecov|coveralls|towncrier|furo|ipython"
    r"|ipdb|autoflake|pyupgrade|bandit|cibuildwheel|bump.*version|.*sphinx.*|prek"
)
_FOR_TESTS = r"(tox-|hatch-)*(unit-?)?test(s|ing)?"
_FOR_DEVELOPMENT = r"(hatch-)?dev(el(op(ment)?)?)?|tests?[_/-]\w+"


class Project(Ecosystem):
    @cached_property
    def folder(self) -> str:
        """The project's folder. In a repository of several, it is the nearest that holds the tests."""
        changed = [path for path in differing(self.baseline.tree, self.golden.tree) if path.endswith(".py")]
        paths = self.test_files[:1] if len(self.packages) > 1 else [*self.test_files, *changed]
        common = commonpath(paths or [""])
        above = [folder for folder in ancestors(f"{common}/") if not re.search(r"(^|/)tests?$", folder)]
        for names in (MANIFESTS[:2], ("requirements.txt", "Pipfile")):
            for folder in (*above, ""):
                if any(join(folder, name) in self.golden.tree for name in names):
                    return folder
        return ""

    @cached_property
    def of_other_packages(self) -> list[Dependency]:
        """The task's other packages, from the workspace, and what their tests need. So too a workspace's own tools."""
        found = []
        workspaces = [
            folder for folder in (*ancestors(self.folder), "") if is_uv_workspace(self.golden, folder)
        ]
        for folder in dict.fromkeys([*self.packages, *workspaces]):
            if folder != self.folder:
                other = type(self)(self.mirror, self.trees, [])
                other.folder = folder
                is_built = other.declared.is_package and folder in self.packages
                found += [Dependency(other.name, path=folder)] if is_built else []
                found += other.declared_for_tests
        return [dependency for dependency in found if not self.declared.is_itself(dependency)]

    @cached_property
    def declared(self) -> Declared:
        return Declared(self.golden, self.folder)

    @cached_property
    def _declared_before(self) -> Declared:
        return Declared(self.baseline, self.folder)

    @property
    def name(self) -> str:
        return canonicalize_name(self.declared.name) or super().name

    @cached_property
    def top_modules(self) -> set[str]:
        inside = seen_from(self.declared.source, self.golden.tree)
        return {match[1] for path in inside if (match := re.fullmatch(r"(\w+)(\.(pyx?|c)|/.*\.py)", path))}

    @cached_property
    def own_modules(self) -> set[str]:
        """Any name under which a file of the repository might be imported."""
        code = (path for path in self.golden.tree if path.endswith((".py", ".pyx", ".c")))
        return set(chain.from_iterable(PurePosixPath(path).with_suffix("").parts for path in code))

    def needs_runtime(self) -> bool:
        """A folder of scripts needs none, if they import only each other, the standard library and pytest."""
        if self.declared.is_package or self.needs or self.for_tests:
            return True
        code = {path: entry for path, entry in self.golden.tree.items() if path.endswith(".py")}
        files = self.mirror.read(code).values() if len(code) <= 500 else ()
        texts = [
            *(file.data for file in files),
            *(self.hidden.text(path).encode() for path in self.test_files),
        ]
        imported = {name.decode() for name in re.findall(rb"(?m)^(?:from|import) (\w+)", b"\n".join(texts))}
        return bool(imported - self.own_modules - sys.stdlib_module_names - {"pytest", "_pytest"})

    @cached_property
    def needs(self) -> list[Dependency]:
        """Golden's requirements, and those that only the baseline has."""
        baseline = self._declared_before
        new = listing.read(self.declared, self.declared.needs)
        names = {dependency.name for dependency in new}
        old = [
            dependency
            for dependency in listing.read(baseline, baseline.needs)
            if dependency.name not in names
        ]
        return [replace(dependency, indexes=dependency.indexes | self.indexes) for dependency in new + old]

    @cached_property
    def indexes(self) -> Indexes:
        """Where the package's own needs are looked for. Its manifest may leave that to whatever installs it."""
        found = self.declared.sources.indexes
        for dependency in self._in_lists(".*"):
            if self.declared.is_itself(dependency):
                found |= dependency.indexes
        if self.declared.has("requirements.txt"):
            found |= listing.read(self.declared, [".", "-r requirements.txt"])[0].indexes
        in_ci = [dependency.indexes for dependency in self._in_ci if self.declared.is_itself(dependency)]
        # An index that only some jobs use is for nightly builds.
        return found | in_ci[0] if in_ci and all(indexes.own for indexes in in_ci) else found

    @cached_property
    def for_tests(self) -> list[Dependency]:
        return list(dict.fromkeys([*self.declared_for_tests, *self.new_options, *self.of_other_packages]))

    @cached_property
    def new_options(self) -> list[Dependency]:
        """What golden adds to the extras. Without it, the tests of the new code would be skipped, or fail."""
        known = {dependency.name for dependency in _of_extras(self._declared_before)}
        return self._useful(one for one in _of_extras(self.declared) if one.name not in known)

    @cached_property
    def declared_for_tests(self) -> list[Dependency]:
        """The lists named for tests, or else those for development, or else CI's."""
        for found in (self._in_lists(_FOR_TESTS), self._in_lists(_FOR_DEVELOPMENT), self._in_ci):
            useful = self._useful(found)
            if any(not dependency.problem for dependency in useful):
                return list(dict.fromkeys([*self._of_application, *useful]))
        return self._useful(self._in_lists(f"{_FOR_TESTS}|{_FOR_DEVELOPMENT}"))

    @property
    def _of_application(self) -> list[Dependency]:
        """What is no package has no other place for its needs than requirements.txt."""
        if self.declared.is_package or not self.declared.has("requirements.txt"):
            return []
        return self._useful(listing.read(self.declared, ["-r requirements.txt"]))

    @cached_property
    def for_development(self) -> list[Dependency]:
        return self._useful(self._in_lists(f"{_FOR_TESTS}|{_FOR_DEVELOPMENT}|base|common|main|prod(uction)?"))

    @cached_property
    def offered(self) -> dict[str, Dependency]:
        """By name, all that the repository declares or builds, and that a repair may therefore add."""
        found = {name: Dependency(name, is_member=True) for name in self.siblings}
        for dependency in (*self._in_ci, *self._in_lists(".*")):
            if dependency.name and not dependency.is_constraint:
                found[dependency.name] = replace(dependency, marker="")
        return found

    @cached_property
    def places(self) -> dict[str, list[Dependency]]:
        """By name, the declarations that say where a package comes from. That holds in every other list too."""
        found = defaultdict(list)
        for dependency in (*self.declared.sources.placed.values(), *self.needs, *self._in_lists(".*")):
            if dependency.name and (dependency.is_placed or dependency.indexes.own):
                found[dependency.name].append(dependency)
        return dict(found)

    @cached_property
    def built(self) -> dict[str, str]:
        """The folder of each package that has a manifest in the repository."""
        folders = {dirname(path) for path in self.golden.tree if basename(path) in MANIFESTS}
        found: dict[str, str] = {}
        for folder in sorted(folders, key=lambda folder: (is_prop(folder), len(folder), folder)):
            if name := Declared(self.golden, folder).name:
                found.setdefault(canonicalize_name(name), folder)
        return found

    @cached_property
    def siblings(self) -> dict[str, str]:
        """The other packages that the repository builds."""
        others = {name: folder for name, folder in self.built.items() if folder != self.folder}
        return {name: folder for name, folder in others.items() if not is_prop(folder)}

    @cached_property
    def _lists(self) -> list[tuple[str, list[Dependency]]]:
        lists = [*self.declared.extras.items(), *self.declared.groups.items()]
        return [(name, listing.read(self.declared, lines)) for name, lines in lists]

    def _in_lists(self, pattern: str) -> list[Dependency]:
        lists = [found for name, found in self._lists if re.fullmatch(pattern, name, re.I)]
        return list(chain.from_iterable(lists))

    @cached_property
    def _in_ci(self) -> list[Dependency]:
        lists = [listing.read(self.declared, lines) for lines in self.declared.commands]
        return list(chain.from_iterable(lists))

    def _useful(self, dependencies: Iterable[Dependency]) -> list[Dependency]:
        """Without linters, builders of docs and the project itself."""
        for_tests = [
            dependency for dependency in dependencies if not _NOT_FOR_TESTS.fullmatch(dependency.name)
        ]
        return [dependency for dependency in for_tests if not self.declared.is_itself(dependency)]

    @cached_property
    def pythons(self) -> list[str]:
        """The newest that was half a year old at the commit's date, then older ones, then newer ones.

        An installed one comes first, so that no choice depends on whether a download works.
        """
        year = self.date.year if self.date.month >= 4 else self.date.year - 1
        wanted = max(7, year - 2012)
        listed = re.findall(r"Python :: 3\.(\d+)", "".join(map(self.declared.text, MANIFESTS)))
        wanted = min(wanted, max([7, *map(int, listed)])) if listed else wanted
        allowed = [f"3.{minor}" for minor in (*range(wanted, 5, -1), *range(wanted + 1, wanted + 9))]
        allowed = list(filter(self.allows, allowed)) or allowed
        at_hand = [version for version in allowed if version in interpreters.installed()]
        near = [version for version in at_hand if wanted - 2 <= int(version[2:]) <= wanted]
        to_download = [] if near else allowed[:1]
        return list(dict.fromkeys([*at_hand[:1], *to_download, *at_hand]))

    def allows(self, version: str) -> bool:
        with suppress(InvalidSpecifier):
            return any(f"{version}.{patch}" in SpecifierSet(self.declared.python) for patch in (0, 99))
        return True

    @cached_property
    def version(self) -> str:
        """That of the last tag before the baseline."""
        found = re.search(r"\d+(\.\d+)+", last_version_tag(self.mirror, self.trees.baseline), re.ASCII)
        return found[0] if found else "0.1"


def _of_extras(declared: Declared) -> list[Dependency]:
    lists = [listing.read(declared, lines) for lines in declared.extras.values()]
    return list(chain.from_iterable(lists))
