"""From the lines of one list to its dependencies, through all the files, groups and extras that it includes."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from posixpath import basename, dirname, join

from packaging.utils import canonicalize_name

from tribranch.languages.python.recipes import requirements
from tribranch.languages.python.recipes.dependency import Dependency, Indexes, is_remote, path_of
from tribranch.languages.python.recipes.manifests import Declared
from tribranch.languages.python.recipes.sources import from_options
from tribranch.languages.registries import without_logins
from tribranch.repo.tree import ancestors


def read(declared: Declared, lines: Iterable[str]) -> list[Dependency]:
    """As with pip, an index that any line names serves the whole list."""
    listing = _Listing(declared)
    listing.add(lines, "")
    found = [replace(dependency, indexes=listing.indexes) for dependency in listing.found]
    return [listing.checked(declared.sources.place(dependency)) for dependency in found]


class _Listing:
    def __init__(self, declared: Declared) -> None:
        self._declared = declared
        self._seen: set[tuple[str, str, bool]] = set()
        self.found: list[Dependency] = []
        self.indexes = Indexes()

    def add(self, lines: Iterable[str], file: str, *, as_constraints: bool = False) -> None:
        """With no `file`, they are the lines of a manifest."""
        for line in requirements.logical_lines("\n".join(lines)):
            if (file, line, as_constraints) in self._seen:
                continue
            self._seen.add((file, line, as_constraints))
            try:
                self._add_line(line, file, as_constraints)
            except ValueError:
                self._note(f"`{without_logins(line)}` cannot be understood", file)

    def checked(self, dependency: Dependency) -> Dependency:
        """A path that leads nowhere still says that a package of its name is not for the default index."""
        path = dependency.path
        if "${" in dependency.url:
            problem = f"the address {dependency.url} depends on a variable"
        elif path and path not in self._declared.commit.tree and path not in self._declared.commit.folders:
            problem = f"{path} is not in the repository"
        else:
            return dependency
        return Dependency(dependency.name or canonicalize_name(basename(path or "")), problem=problem)

    def _note(self, problem: str, file: str) -> None:
        self.found.append(Dependency("", problem=f"in {file}, {problem}" if file else problem))

    def _add_line(self, line: str, file: str, as_constraints: bool) -> None:
        text, options = requirements.split_line(line)
        self._add_options(options, file, as_constraints)
        named = [requirements.parse(text, self._start(text, file))] if text else []
        for location in options.editable:
            named.append(requirements.parse(location, self._start(location, file), is_location=True))
        for dependency in named:
            self.found.append(replace(dependency, is_constraint=as_constraints))
            if self._declared.is_itself(dependency):
                for extra in dependency.extras:
                    self.add(self._declared.extra(extra), "")

    def _add_options(self, options: argparse.Namespace, file: str, as_constraints: bool) -> None:
        declared = self._declared
        folder = dirname(file) if file else declared.folder
        start = self._start("".join(options.find_links[:1]), file)
        self.indexes |= from_options(
            options.index_url, options.extra_index_url, options.find_links, options.no_index, file, start
        )
        for group in options.group:
            self.add(declared.groups.get(group, ()), "")
        for name in (*options.requirement, *options.constraint):
            path = path_of(name, folder)
            if is_remote(name) or path not in declared.commit.tree:
                self._note(f"{without_logins(name)} is not in the repository", file)
            else:
                lines = declared.commit.text(path).splitlines()
                self.add(lines, path, as_constraints=as_constraints or name in options.constraint)

    def _start(self, location: str, file: str) -> str:
        """pip takes a path from where it is run, which a file does not say. That is the nearest folder that has it."""
        declared = self._declared
        path = location.rpartition(" @ ")[2].partition("[")[0]
        for folder in (declared.folder, dirname(file), *ancestors(join(declared.folder, "")), ""):
            found = path_of(path, folder)
            if not found or found in declared.commit.tree or found in declared.commit.folders:
                return folder
        return declared.folder
