"""One way to set a Python project up, and the commands that carry it out."""

import re
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime
from posixpath import join

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tribranch.runtime.install import matching
from tribranch.runtime.recipes.base import Recipe, timestamp
from tribranch.runtime.recipes.python.project import MANIFESTS, Project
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


def recipe_of(project: Project, plan: Plan) -> Recipe:
    tools = [*project.build_tools(), *(["cython"] if plan.cython else [])] if plan.install != "path" else []
    tests = [line if plan.locked else _unpinned(line) for line in plan.tests]
    wanted = [*map(str, project.needs), *tests, *plan.added, "pytest", *tools]
    pins = project.declared.pins() if plan.locked else {}
    files = {
        "wanted": wanted,
        "pins": [f"{name}=={version}" for name, version in pins.items() if name not in _BUILD_TOOLS],
        "own": ([project.name] if project.declared.name else []),
    }
    script = [f"printf '%s\\n' {shlex.join(lines)} >/tmp/{name}.txt" for name, lines in files.items()]
    command = (
        "uv pip compile -q --no-header --no-annotate /tmp/wanted.txt -c /tmp/pins.txt --excludes /tmp/own.txt"
    )
    if plan.dated:
        late = timestamp(max(project.date, _EDITABLE_SINCE))
        command += f" --exclude-newer {timestamp(project.date)}"
        command += "".join(f" --exclude-newer-package {name}={late}" for name in _BUILD_TOOLS)
    variables = project.declared.variables
    inputs = (
        *MANIFESTS,
        *(glob for glob in (*_COMPILED, *_BUILD_FILES) if matching(project.golden.tree, [glob])),
    )
    runtime = Runtime(
        python=plan.python,
        setup=_SETUP,
        setup_inputs=(),
        build=_build(project, plan),
        build_inputs=inputs,
        variables=variables,
    )
    return Recipe(_about(plan), runtime, "\n".join([*script, f"{command} -o ~/runtime.lock"]))


def _build(project: Project, plan: Plan) -> str:
    tools = " ".join(project.declared.build)
    version = "".join(
        f"{name}={project.version} " for sign, name in _VERSION_VARIABLES.items() if re.search(sign, tools)
    )
    words = {
        "folder": f"./{project.folder}",
        "source": project.source or ".",
        "name": project.name.replace("-", "_"),
    }
    install = _INSTALLS[plan.install].format(
        version=version, number=project.version, **{key: shlex.quote(word) for key, word in words.items()}
    )
    packages = [
        join(project.source, name)
        for name in sorted(project.top_modules)
        if not re.match("test|doc|example", name)
    ]
    compiled = [folder for folder in packages if f"{folder}/__init__.py" in project.golden.tree]
    return (
        _CYTHON * (plan.cython and plan.install != "path")
        + install
        + (f"python -m compileall -qq {shlex.join(compiled)} || true\n" if compiled else "")
    )


def _unpinned(line: str) -> str:
    requirement = Requirement(line)
    requirement.specifier = SpecifierSet()
    return str(requirement)


def _about(plan: Plan) -> str:
    parts = [
        f"Python {plan.python}",
        "the declared test tools" if plan.tests else "pytest alone",
        *(["unpinned"] if not plan.locked else []),
        "as of the commit's date" if plan.dated else "as of today",
        *([f"plus {', '.join(plan.added)}"] if plan.added else []),
        *(["through Cython"] if plan.cython else []),
        *{"editable": [], "develop": ["by setup.py develop"], "path": ["with nothing compiled"]}[
            plan.install
        ],
    ]
    return ", ".join(parts)
