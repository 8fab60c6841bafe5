"""One way to set a Python project up, and the commands that carry it out."""

import re
import shlex
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from posixpath import join

from packaging.utils import canonicalize_name

from tribranch.base.text import some
from tribranch.languages.ecosystem import Recipe, timestamp
from tribranch.languages.python.recipes.dependency import Dependency
from tribranch.languages.python.recipes.installer import Installer
from tribranch.languages.python.recipes.manifests import Declared
from tribranch.languages.python.recipes.project import MANIFESTS, Project
from tribranch.languages.python.recipes.selection import Sourcing
from tribranch.repo.tree import matching
from tribranch.task.runtime import Runtime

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
_BUILD_TOOLS = (
    "setuptools",
    "wheel",
    "editables",
    "flit-core",
    "poetry-core",
    "hatchling",
    "hatch-vcs",
    "pdm-pep517",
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
# Where an extension is optional, the last build's copy would hide C that no longer compiles.
_CLEAN = "git ls-files -oz -x .venv -- '*.so' | xargs -0 rm -f\n"
_CYTHON = "git ls-files -coz -x .venv -- '*.pyx' | xargs -0 cython -3\n"
_INSTALLS = {
    "editable": (
        "{version}uv pip install -q --no-config --offline --no-deps --no-build-isolation --reinstall -e {folder}\n"
    ),
    "develop": "(cd {folder} && {version}python setup.py -q build_ext --inplace --force develop --no-deps)\n",
    "path": """\
packages=$(echo .venv/lib/*/site-packages)
echo "$PWD"/{source} >"$packages"/{pth}
mkdir -p "$packages"/{name}-0.dist-info
printf 'Metadata-Version: 2.1\\nName: %s\\nVersion: %s\\n' {name} {number} >"$packages"/{name}-0.dist-info/METADATA
""",
}


@dataclass(frozen=True)
class Plan:
    python: str
    tests: tuple[Dependency, ...]
    """Requirements beside the package's own."""
    locked: bool = True
    """Whether the repository's lock file, and the exact versions that it gives its test tools, are followed."""
    dated: bool = True
    install: str = "editable"
    cython: bool = False
    """Whether the C files must first be generated, since the build expects them and does not make them."""
    added: tuple[Dependency, ...] = ()
    undated: tuple[str, ...] = ()
    """Packages whose index does not say when their files were uploaded."""
    asks_build: bool = False
    """Whether the package's build is run to learn what it needs."""


def select(project: Project, plan: Plan) -> Sourcing:
    selection = Sourcing(project)
    selection.add(project.needs)
    for dependency in (*plan.tests, *plan.added):
        selection.add([dependency if plan.locked else replace(dependency, specifier="")])
    selection.add([Dependency("pytest")])
    if plan.install != "path":
        selection.add_build_tools()
        selection.add([Dependency("cython")] if plan.cython else [])
    return selection


def recipe_of(project: Project, plan: Plan) -> Recipe:
    declared = project.declared
    selection = select(project, plan)
    manifest = join(project.folder, "setup.py" if declared.has("setup.py") else "pyproject.toml")
    computed = Dependency("", path=manifest, indexes=project.indexes) if plan.asks_build else None
    installer = Installer(selection.wanted, project.golden.tree, computed)
    compiled = [glob for glob in (*_COMPILED, *_BUILD_FILES) if matching(project.golden.tree, [glob])]
    runtime = Runtime(
        python=plan.python,
        setup=installer.setup(),
        setup_inputs=installer.inputs,
        build=_build(project, plan, selection),
        build_inputs=(*MANIFESTS, *compiled),
        variables=declared.variables,
    )
    constraints = _constraints(project, selection) if plan.locked else []
    resolve = installer.resolve(constraints, selection.excluded, _dates(project, plan))
    problems = list(dict.fromkeys(selection.problems))
    if declared.is_computed and not plan.asks_build:
        problems.append(f"{manifest} computes some requirements, and could not be run to tell them")
    return Recipe(_about(plan), runtime, resolve, reads_tree=plan.asks_build, left_out=tuple(problems))


def _constraints(project: Project, selection: Sourcing) -> list[str]:
    """A package that comes from a path or a URL has whatever version is found there."""
    pins = [Dependency(name, specifier=f"=={version}") for name, version in project.declared.pins().items()]
    free = {*_BUILD_TOOLS, *(dependency.name for dependency in selection.wanted if dependency.url)}
    return [str(pin) for pin in (*pins, *selection.constraints) if canonicalize_name(pin.name) not in free]


def _dates(project: Project, plan: Plan) -> str:
    if not plan.dated:
        return ""
    late = timestamp(max(project.date, _EDITABLE_SINCE))
    exceptions = dict.fromkeys(_BUILD_TOOLS, late) | dict.fromkeys(plan.undated, "false")
    options = "".join(f" --exclude-newer-package {name}={date}" for name, date in exceptions.items())
    return f" --exclude-newer {timestamp(project.date)}{options}"


def _install(project: Project, package: Declared, how: str) -> str:
    if not package.is_package:
        how = "path"
    elif how == "develop" and not package.has("setup.py"):
        how = "editable"
    tools = " ".join(package.build)
    version = "".join(
        f"{name}={project.version} " for sign, name in _VERSION_VARIABLES.items() if re.search(sign, tools)
    )
    is_main = package is project.declared
    name = project.name if is_main else canonicalize_name(package.name or package.folder.replace("/", "-"))
    words = {
        "folder": f"./{package.folder}",
        "source": package.source or ".",
        "name": name.replace("-", "_"),
        "pth": "workspace.pth" if is_main else f"workspace-{name}.pth",
    }
    quoted = {key: shlex.quote(word) for key, word in words.items()}
    command = _INSTALLS[how].format(version=version, number=project.version, **quoted)
    # The fix itself may add or remove another package.
    return command if is_main else f"if [ -d {quoted['folder']} ]; then\n{command}fi\n"


def _build(project: Project, plan: Plan, selection: Sourcing) -> str:
    steps = [_CYTHON] if plan.cython and plan.install != "path" else []
    steps += [_CLEAN] if plan.install != "path" else []
    for package in (*selection.members.values(), project.declared):
        steps.append(_install(project, package, plan.install))
    packages = [
        join(project.declared.source, name)
        for name in sorted(project.top_modules)
        if not re.match("test|doc|example", name)
    ]
    compiled = [folder for folder in packages if f"{folder}/__init__.py" in project.golden.tree]
    if compiled:
        steps.append(f"python -m compileall -qq {shlex.join(compiled)} || true\n")
    return "".join(steps)


def _about(plan: Plan) -> str:
    parts = [
        f"Python {plan.python}",
        "the declared test tools" if plan.tests else "pytest alone",
        *(["unpinned"] if not plan.locked else []),
        "as of the commit's date" if plan.dated else "as of today",
        *([f"plus {some([found.name or str(found) for found in plan.added])}"] if plan.added else []),
        *(["through Cython"] if plan.cython else []),
        *{"editable": [], "develop": ["by setup.py develop"], "path": ["with nothing compiled"]}[
            plan.install
        ],
    ]
    return ", ".join(parts)
