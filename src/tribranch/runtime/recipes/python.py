"""Python. Whatever tool a project uses, uv resolves its requirements as of the commit's date, into one lock."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import PurePosixPath
from posixpath import commonpath, join

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from tribranch.repo.git import git
from tribranch.repo.tree import ancestors, differing
from tribranch.runtime import interpreters
from tribranch.runtime.install import matching
from tribranch.runtime.recipes.base import Ecosystem, Evidence, Recipe, Recipes, timestamp
from tribranch.runtime.recipes.python_manifests import Declared
from tribranch.runtime.recipes.python_repairs import lacking
from tribranch.task.runtime import Runtime

_NO_PYTHON = re.compile(r"No interpreter found|Failed to download\s+\S*python")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPILED = (
    "*.[ch]",
    "*.[ch]pp",
    "*.cc",
    "*.cxx",
    "*.pyx",
    "*.px[di]",
    "*.rs",
    "*.f",
    "*.f90",
    "*.*.in",
    "*.tp",
)
_BUILD_FILES = ("Cargo.toml", "meson.build", "CMakeLists.txt", "*_build.py", "build.py")
_NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|flake8|pylint|types|tox|pre-commit|mypy|jupyter|pytest-(mypy|pylint|sugar|codspeed))(-.*)?|.*-stubs"
    r"|ruff|black|isort|pyright|ty|nox|twine|build|pip|uv|poetry|pdm|hatch|flit|codecov|coveralls|towncrier|furo|ipython"
    r"|ipdb|autoflake|pyupgrade|bandit|cibuildwheel|bump.*version|.*sphinx.*|prek"
)
_BUILD_TOOLS = (
    *("setuptools", "wheel", "editables", "flit-core", "poetry-core", "hatchling", "hatch-vcs", "pdm-pep517"),
    "atomicwrites",  # its old files were uploaded again in 2022. Without them, an old date gives a far older pytest
)
_EDITABLE_SINCE = datetime(2022, 12, 1, tzinfo=UTC)
"""Build tools are never older than this, by when all of them could make an editable install."""
_VERSION_VARIABLES = {
    r"scm|vcs": "SETUPTOOLS_SCM_PRETEND_VERSION",
    r"pdm": "PDM_BUILD_SCM_VERSION",
    r"pbr": "PBR_VERSION",
    r"poetry-dynamic": "POETRY_DYNAMIC_VERSIONING_BYPASS",
    r"uv-dynamic": "UV_DYNAMIC_VERSIONING_BYPASS",
}
"""A workspace has no tags, so the build tools that read them are told the version."""
_SETUP = "uv pip install -q --no-deps --compile-bytecode -r ~/runtime.lock"
# Where an extension is optional, the last build's copy would hide C that no longer compiles.
_CLEAN = "git ls-files -oz -x .venv -- '*.so' | xargs -0 rm -f\n"
_CYTHON = "git ls-files -coz -x .venv -- '*.pyx' | xargs -0 cython -3\n"
_INSTALLS = {
    "editable": _CLEAN
    + "{version}uv pip install -q --no-config --offline --no-deps --no-build-isolation --reinstall -e {folder}\n",
    "develop": _CLEAN
    + "(cd {folder} && {version}python setup.py -q build_ext --inplace --force develop --no-deps)\n",
    "path": """\
packages=$(echo .venv/lib/*/site-packages)
echo "$PWD"/{source} >"$packages/workspace.pth"
mkdir -p "$packages"/{name}-0.dist-info
printf 'Metadata-Version: 2.1\\nName: %s\\nVersion: %s\\n' {name} {number} >"$packages"/{name}-0.dist-info/METADATA
""",
}


@dataclass(frozen=True)
class Plan:
    python: str
    tests: tuple[str, ...]
    """Requirements beside the package's own."""
    locked: bool = True
    """Whether the repository's lock file, and the exact versions that it gives its test tools, are followed."""
    dated: bool = True
    install: str = "editable"
    cython: bool = False
    """Whether the C files must first be generated, since the build expects them and does not make them."""
    added: tuple[str, ...] = ()


class Python(Ecosystem):
    @cached_property
    def _folder(self) -> str:
        """The project's folder. In a repository of several, it is the nearest that holds the tests and the fix."""
        changed = [path for path in differing(self.baseline.tree, self.golden.tree) if path.endswith(".py")]
        common = commonpath([*self.test_files, *changed] or [""])
        above = (folder for folder in ancestors(f"{common}/") if not re.search(r"(^|/)tests?$", folder))
        return next(
            (f for f in above if any(f"{f}/{name}" in self.golden.tree for name in _MANIFESTS[:2])), ""
        )

    @cached_property
    def _declared(self) -> tuple[Declared, Declared]:
        return Declared(self.baseline, self._folder), Declared(self.golden, self._folder)

    @property
    def name(self) -> str:
        return canonicalize_name(self._declared[1].name) or super().name

    @property
    def _is_package(self) -> bool:
        return bool(self._declared[1].name) or join(self._folder, "setup.py") in self.golden.tree

    @cached_property
    def _own_modules(self) -> set[str]:
        """Any name under which a file of the repository might be imported."""
        code = (path for path in self.golden.tree if path.endswith((".py", ".pyx", ".c")))
        return {part for path in code for part in PurePosixPath(path).with_suffix("").parts}

    def needs_runtime(self) -> bool:
        """A folder of scripts needs none, if they import only each other, the standard library and pytest."""
        if self._is_package or self._needs or self._for_tests:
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
        return bool(imported - self._own_modules - sys.stdlib_module_names - {"pytest", "_pytest"})

    @cached_property
    def _needs(self) -> list[Requirement]:
        """Golden's requirements, and those that only the baseline has."""
        old, new = ([*declared.requirements(declared.needs)] for declared in self._declared)
        return new + [requirement for requirement in old if _name(requirement) not in set(map(_name, new))]

    @cached_property
    def _for_tests(self) -> list[Requirement]:
        """The lists named for tests, or else those for development. Linters and builders of docs are left out."""
        declared = self._declared[1]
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
                if not _NOT_FOR_TESTS.fullmatch(_name(r))
            ]
            if found:
                return found
        return []

    @cached_property
    def _pythons(self) -> list[str]:
        """The newest that was half a year old at the commit's date, then older ones. Installed ones come first."""
        wanted = max(7, self.date.year - 2012 - (self.date.month < 4))
        listed = re.findall(r"Python :: 3\.(\d+)", "".join(map(self._declared[1].text, _MANIFESTS)))
        wanted = min(wanted, max([7, *map(int, listed)])) if listed else wanted
        allowed = [f"3.{minor}" for minor in (*range(wanted, 5, -1), *range(wanted + 1, wanted + 9))]
        allowed = list(filter(self._allows, allowed)) or allowed
        at_hand = [version for version in allowed if version in interpreters.installed()]
        near = [version for version in at_hand if wanted - 2 <= int(version[2:]) <= wanted]
        return list(dict.fromkeys([*near[:1], *allowed[: not near], *at_hand]))

    def _allows(self, version: str) -> bool:
        with suppress(InvalidSpecifier):
            return any(f"{version}.{patch}" in SpecifierSet(self._declared[1].python) for patch in (0, 99))
        return True

    def suits(self, runtime: Runtime) -> bool:
        locked = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", runtime.lock or ""))
        if not (runtime.python and self._allows(runtime.python)) or self.name in locked:
            return False
        machine = {
            "python_version": runtime.python,
            "python_full_version": f"{runtime.python}.99",
            "extra": "",
        }
        wanted = (
            r
            for r in (*self._needs, *map(Requirement, self._build_tools()))
            if not r.marker or r.marker.evaluate(machine)
        )
        return all(
            _name(r) in locked and r.specifier.contains(locked[_name(r)], prereleases=True) for r in wanted
        )

    def recipes(self) -> Recipes:
        """What one try is seen to lack is kept for the later ones, unless it cannot be installed."""
        tried, added = set(), tuple[str, ...]()
        absent: set[str] = set()
        for first in self._plans(absent):
            plan: Plan | None = replace(first, added=added)
            while (
                plan
                and (recipe := self._recipe(plan))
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
        tests = tuple(map(str, self._for_tests))
        plan = Plan(self._pythons[0], tests, install="editable" if self._is_package else "path")
        yield plan
        best, *others = pythons = [
            python for python in self._pythons if python not in absent
        ] or self._pythons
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
        declared = self._declared[1]
        lists = [*declared.extras.values(), *declared.groups.values()]
        names = {_name(requirement) for lines in lists for requirement in declared.requirements(lines)}
        own = {self.name, *map(canonicalize_name, self._top_modules)}
        if new := [
            name for name in lacking(evidence.text, names) if name not in (*plan.added, *own, *self._refused)
        ]:
            return replace(plan, added=(*plan.added, *new))
        missing = re.findall(r"([\w/]+)\.c(?:pp)?\b.{0,3}No such file", evidence.text)
        if not plan.cython and any(join(self._folder, f"{stem}.pyx") in self.golden.tree for stem in missing):
            return replace(plan, cython=True)
        if evidence.stage == "build" and plan.install != "path":
            has_script = join(self._folder, "setup.py") in self.golden.tree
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
            tuple(line for line in lines if _name(Requirement(line)) not in culprits)
            for lines in (plan.tests, plan.added)
        )
        return replace(plan, tests=tests, added=added) if (tests, added) != (plan.tests, plan.added) else None

    @cached_property
    def _source(self) -> str:
        """The folder that holds the project's packages."""
        places = (join(self._folder, name) for name in ("src", "lib"))
        tree = self.golden.tree
        found = (
            f
            for f in places
            if f"{f}/__init__.py" not in tree
            and any(p.startswith(f"{f}/") and p.endswith(".py") for p in tree)
        )
        return next(found, self._folder)

    @cached_property
    def _top_modules(self) -> set[str]:
        inside = (
            path.removeprefix(f"{self._source}/")
            for path in self.golden.tree
            if path.startswith(self._source)
        )
        return {match[1] for path in inside if (match := re.fullmatch(r"(\w+)(\.(pyx?|c)|/.*\.py)", path))}

    def _recipe(self, plan: Plan) -> Recipe:
        tools = [*self._build_tools(), *["cython"] * plan.cython] * (plan.install != "path")
        tests = [line if plan.locked else _unpinned(line) for line in plan.tests]
        wanted = [*map(str, self._needs), *tests, *plan.added, "pytest", *tools]
        pins = self._declared[1].pins() if plan.locked else {}
        files = {
            "wanted": wanted,
            "pins": [f"{name}=={version}" for name, version in pins.items() if name not in _BUILD_TOOLS],
            "own": [self.name] * bool(self._declared[1].name),
        }
        script = [f"printf '%s\\n' {shlex.join(lines)} >/tmp/{name}.txt" for name, lines in files.items()]
        command = "uv pip compile -q --no-header --no-annotate /tmp/wanted.txt -c /tmp/pins.txt --excludes /tmp/own.txt"
        if plan.dated:
            late = timestamp(max(self.date, _EDITABLE_SINCE))
            command += f" --exclude-newer {timestamp(self.date)}"
            command += "".join(f" --exclude-newer-package {name}={late}" for name in _BUILD_TOOLS)
        variables = self._declared[1].variables
        inputs = (
            *_MANIFESTS,
            *(glob for glob in (*_COMPILED, *_BUILD_FILES) if matching(self.golden.tree, [glob])),
        )
        runtime = Runtime(
            python=plan.python,
            setup=_SETUP,
            setup_inputs=(),
            build=self._build(plan),
            build_inputs=inputs,
            variables=variables,
        )
        return Recipe(_about(plan), runtime, "\n".join([*script, f"{command} -o ~/runtime.lock"]))

    def _build_tools(self) -> list[str]:
        """They go into the same environment, since the build has no network."""
        if not self._is_package:
            return []
        declared = self._declared[1]
        tools = [
            re.sub(r"^poetry\b(?![-_]).*", "poetry-core", str(r))
            for r in declared.requirements(declared.build)
        ]
        is_setuptools = (
            not tools or any("setuptools" in tool for tool in tools) or not declared.text("pyproject.toml")
        )
        return [
            *tools,
            *["setuptools", "wheel"] * is_setuptools,
            *["editables"] * bool(re.search("hatch|pdm", str(tools))),
        ]

    def _build(self, plan: Plan) -> str:
        tools = " ".join(self._declared[1].build)
        version = "".join(
            f"{name}={self._version} " for sign, name in _VERSION_VARIABLES.items() if re.search(sign, tools)
        )
        words = {
            "folder": f"./{self._folder}",
            "source": self._source or ".",
            "name": self.name.replace("-", "_"),
        }
        install = _INSTALLS[plan.install].format(
            version=version, number=self._version, **{key: shlex.quote(word) for key, word in words.items()}
        )
        packages = [
            join(self._source, name)
            for name in sorted(self._top_modules)
            if not re.match("test|doc|example", name)
        ]
        compiled = [folder for folder in packages if f"{folder}/__init__.py" in self.golden.tree]
        return (
            _CYTHON * (plan.cython and plan.install != "path")
            + install
            + f"python -m compileall -qq {shlex.join(compiled)} || true\n" * bool(compiled)
        )

    @cached_property
    def _version(self) -> str:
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


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _unpinned(line: str) -> str:
    requirement = Requirement(line)
    requirement.specifier = SpecifierSet()
    return str(requirement)


def _about(plan: Plan) -> str:
    parts = [
        f"Python {plan.python}",
        "the declared test tools" if plan.tests else "pytest alone",
        *["unpinned"] * (not plan.locked),
        "as of the commit's date" if plan.dated else "as of today",
        *[f"plus {', '.join(plan.added)}"] * bool(plan.added),
        *["through Cython"] * plan.cython,
        *{"editable": [], "develop": ["by setup.py develop"], "path": ["with nothing compiled"]}[
            plan.install
        ],
    ]
    return ", ".join(parts)
