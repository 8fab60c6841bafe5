"""What a Python project is, as far as its commit says: its folder, its packages and what they need."""

import re
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from posixpath import commonpath, join

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from tribranch.repo.git import git
from tribranch.repo.tree import ancestors, differing
from tribranch.runtime import interpreters
from tribranch.runtime.recipes.base import Ecosystem
from tribranch.runtime.recipes.python.manifests import Declared

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|flake8|pylint|types|tox|pre-commit|mypy|jupyter|pytest-(mypy|pylint|sugar|codspeed))(-.*)?|.*-stubs"
    r"|ruff|black|isort|pyright|ty|nox|twine|build|pip|uv|poetry|pdm|hatch|flit|codecov|coveralls|towncrier|furo|ipython"
    r"|ipdb|autoflake|pyupgrade|bandit|cibuildwheel|bump.*version|.*sphinx.*|prek"
)


class Project(Ecosystem):
    @cached_property
    def folder(self) -> str:
        """The project's folder. In a repository of several, it is the nearest that holds the tests and the fix."""
        changed = [path for path in differing(self.baseline.tree, self.golden.tree) if path.endswith(".py")]
        common = commonpath([*self.test_files, *changed] or [""])
        above = (folder for folder in ancestors(f"{common}/") if not re.search(r"(^|/)tests?$", folder))
        return next(
            (f for f in above if any(f"{f}/{name}" in self.golden.tree for name in MANIFESTS[:2])), ""
        )

    @cached_property
    def declared(self) -> Declared:
        return Declared(self.golden, self.folder)

    @property
    def name(self) -> str:
        return canonicalize_name(self.declared.name) or super().name

    @property
    def is_package(self) -> bool:
        return bool(self.declared.name) or join(self.folder, "setup.py") in self.golden.tree

    @cached_property
    def source(self) -> str:
        """The folder that holds the project's packages."""
        places = (join(self.folder, name) for name in ("src", "lib"))
        tree = self.golden.tree
        found = (
            f
            for f in places
            if f"{f}/__init__.py" not in tree
            and any(p.startswith(f"{f}/") and p.endswith(".py") for p in tree)
        )
        return next(found, self.folder)

    @cached_property
    def top_modules(self) -> set[str]:
        inside = (
            path.removeprefix(f"{self.source}/") for path in self.golden.tree if path.startswith(self.source)
        )
        return {match[1] for path in inside if (match := re.fullmatch(r"(\w+)(\.(pyx?|c)|/.*\.py)", path))}

    @cached_property
    def own_modules(self) -> set[str]:
        """Any name under which a file of the repository might be imported."""
        code = (path for path in self.golden.tree if path.endswith((".py", ".pyx", ".c")))
        return {part for path in code for part in PurePosixPath(path).with_suffix("").parts}

    def needs_runtime(self) -> bool:
        """A folder of scripts needs none, if they import only each other, the standard library and pytest."""
        if self.is_package or self.needs or self.for_tests:
            return True
        code = {path: entry for path, entry in self.golden.tree.items() if path.endswith(".py")}
        files = self.mirror.read(code).values() if len(code) <= 500 else ()
        texts = [
            *(file.data for file in files),
            *(self.mirror.content(self.trees.test, path) for path in self.test_files),
        ]
        imported = {
            name.decode() for text in texts for name in re.findall(rb"(?m)^(?:from|import) (\w+)", text)
        }
        return bool(imported - self.own_modules - sys.stdlib_module_names - {"pytest", "_pytest"})

    @cached_property
    def needs(self) -> list[Requirement]:
        """Golden's requirements, and those that only the baseline has."""
        both = (Declared(self.baseline, self.folder), self.declared)
        old, new = ([*declared.requirements(declared.needs)] for declared in both)
        return new + [
            requirement for requirement in old if name_of(requirement) not in set(map(name_of, new))
        ]

    @cached_property
    def for_tests(self) -> list[Requirement]:
        """The lists named for tests, or else those for development. Linters and builders of docs are left out."""
        declared = self.declared
        for pattern in (
            r"(tox-|hatch-)*(unit-?)?test(s|ing)?",
            r"(hatch-)?dev(el(op(ment)?)?)?|tests?[_/-]\w+",
            "ci",
        ):
            lists = (
                lines
                for table in (declared.extras, declared.groups)
                for name, lines in table.items()
                if re.fullmatch(pattern, name, re.I)
            )
            found = [
                r
                for lines in lists
                for r in declared.requirements(lines)
                if not _NOT_FOR_TESTS.fullmatch(name_of(r))
            ]
            if found:
                return found
        return []

    def build_tools(self) -> list[str]:
        """They go into the same environment, since the build has no network."""
        if not self.is_package:
            return []
        declared = self.declared
        tools = [
            re.sub(r"^poetry\b(?![-_]).*", "poetry-core", str(r))
            for r in declared.requirements(declared.build)
        ]
        is_setuptools = (
            not tools or any("setuptools" in tool for tool in tools) or not declared.text("pyproject.toml")
        )
        return [
            *tools,
            *(["setuptools", "wheel"] if is_setuptools else []),
            *(["editables"] if re.search("hatch|pdm", str(tools)) else []),
        ]

    @cached_property
    def pythons(self) -> list[str]:
        """The newest that was half a year old at the commit's date, then older ones. Installed ones come first."""
        wanted = max(7, self.date.year - 2012 - (self.date.month < 4))
        listed = re.findall(r"Python :: 3\.(\d+)", "".join(map(self.declared.text, MANIFESTS)))
        wanted = min(wanted, max([7, *map(int, listed)])) if listed else wanted
        allowed = [f"3.{minor}" for minor in (*range(wanted, 5, -1), *range(wanted + 1, wanted + 9))]
        allowed = list(filter(self.allows, allowed)) or allowed
        at_hand = [version for version in allowed if version in interpreters.installed()]
        near = [version for version in at_hand if wanted - 2 <= int(version[2:]) <= wanted]
        return list(dict.fromkeys([*near[:1], *allowed[: not near], *at_hand]))

    def allows(self, version: str) -> bool:
        with suppress(InvalidSpecifier):
            return any(f"{version}.{patch}" in SpecifierSet(self.declared.python) for patch in (0, 99))
        return True

    @cached_property
    def version(self) -> str:
        """That of the last tag before the baseline."""
        tag = git(
            self.mirror.path,
            "describe",
            "--tags",
            "--abbrev=0",
            "--match=*[0-9].[0-9]*",
            self.trees.baseline,
            allow=128,
        )
        found = re.search(rb"\d+(\.\d+)+", tag)
        return found[0].decode() if found else "0.1"


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)
