"""Python's interpreters, uv and pip."""

import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from posixpath import basename, dirname
from typing import ClassVar

from tribranch.languages.ecosystem import Commit
from tribranch.languages.python import interpreters
from tribranch.languages.registries import RegistrySettings
from tribranch.languages.toolchain import OutageSigns, Toolchain
from tribranch.repo.tree import Tree, matching
from tribranch.task.runtime import Runtime

_START_UP = ("*.pth", "*.egg-link", "__editable__*", "_editable*", "sitecustomize*", "usercustomize*")


class PythonToolchain(Toolchain):
    etc = ("python3*",)
    setup_etc = ("pip.conf", "uv/uv.toml")
    variables: ClassVar[Mapping[str, str]] = {"PYTHONHASHSEED": "0"}
    offline_variables: ClassVar[Mapping[str, str]] = {"UV_NO_SYNC": "1"}
    package_folders_script = "python3 -c 'import sys; print(*sys.path, sep=chr(10))' | grep -e -packages"
    setup_inputs = (
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "*requirements*.txt",
        "*constraints*.txt",
        "Pipfile",
    )
    kept: ClassVar[Mapping[str, str]] = {".venv": "bin"}
    certificate_variables = ("REQUESTS_CA_BUNDLE", "PIP_CERT")
    outage_signs = OutageSigns(
        unreached=(
            "HTTP status server error",
            r"too many 5\d\d error",
            r"Request failed after \d+ retr",
            "error sending request",
            "error decoding response body",
            "response body error",
            "end of file before message length",
        )
    )
    signs_of_lack = ("No module named", r"fixture '\w+' not found", "not natively supported")
    caches = ("__pycache__", ".pytest_cache")
    compiled_suffixes = (".so",)
    built_in_place = ("*.so", "*.egg-info/*", "version.py", "_version.py", "__version__.py")
    common_files = ("setup.*",)

    def interpreter(self, runtime: Runtime) -> Path | None:
        return interpreters.home_of(runtime.python)

    def is_spare(self, path: str) -> bool:
        return path.endswith((".a", "/test", "/share")) or "/site-packages/" in path

    def packages_to_hide(self, shown: Path) -> list[Path]:
        if (shown / "pyvenv.cfg").exists():  # An agent's own virtual environment, which needs its packages.
            return []
        return sorted({path.resolve() for path in shown.glob("lib/python3*/site-packages")})

    def releases_in(self, shown: Path, commit: Commit) -> list[Path]:
        """A package is a release if it has most of the repository's modules of that name."""
        tops = ("", "src", "lib")
        lone_modules = [path for path in matching(commit.tree, ["*.py"]) if dirname(path) in tops]
        found = []
        for installed in shown.glob("lib/python3*/site-packages") if (shown / "pyvenv.cfg").exists() else ():
            found += [
                installed / basename(path) for path in lone_modules if (installed / basename(path)).exists()
            ]
            for package in self.packages(commit.tree):
                release = installed / basename(package)
                modules = matching(commit.tree, [f"{package}/*.py"]) if release.is_dir() else []
                shared = [path for path in modules if (release / path.removeprefix(f"{package}/")).exists()]
                if 2 * len(shared) > len(modules):
                    found.append(release)
        return found

    def bare_variables(self, tree: Tree, workdir: str) -> dict[str, str]:
        if has_src_layout(tree) and not _src_hides_standard_library(tree):
            return {"PYTHONPATH": f"{workdir}/src"}
        return {}

    def registry_settings(self) -> RegistrySettings:
        from tribranch.languages.python import registries

        return registries.of_machine()

    def default_setup(self, runtime: Runtime) -> str | None:
        return "uv pip install -q pytest" if runtime.python else None

    def before_setup(self, runtime: Runtime) -> str:
        if not runtime.python:
            return ""
        return f"export UV_PYTHON={runtime.python} UV_VENV_CLEAR=1; [ -e .venv ] || uv venv -q"

    def outage(self, output: str) -> str | None:
        if "/cpython-" in output and "Failed to download" in output:
            return "Python could not be downloaded. UV_PYTHON_DOWNLOADS=never keeps to the installed ones"
        return None

    def products(self, tree: Tree) -> list[str]:
        return ["*.py[co]"]

    def source_of(self, product: str) -> str | None:
        """`fast.cpython-311.so` is imported in place of `fast.py`."""
        if not product.endswith(".so"):
            return None
        path = PurePosixPath(product)
        module = path.name.partition(".")[0]
        return str(path.with_name(f"{module}.py"))

    def runs_at_start(self, path: str, data: bytes) -> bool:
        is_plugin = path.endswith("entry_points.txt") and b"pytest11" in data
        return is_plugin or bool(matching([path], _START_UP))

    def packages(self, tree: Tree) -> list[str]:
        folders = [dirname(path) for path in tree if path.endswith("/__init__.py")]
        at_top = [folder for folder in folders if dirname(folder) in ("", "src", "lib")]
        return [folder for folder in at_top if basename(folder) not in ("test", "tests")]

    def holds_packages(self, folder: str) -> bool:
        return folder.endswith("-packages")


def has_src_layout(tree: Tree) -> bool:
    if "src/__init__.py" in tree:
        return False
    return any(path.startswith("src/") and path.endswith(".py") for path in tree)


def _src_hides_standard_library(tree: Tree) -> bool:
    """A `src/types.py` on PYTHONPATH would break Python itself."""
    return any(
        f"src/{name}.py" in tree or f"src/{name}/__init__.py" in tree for name in sys.stdlib_module_names
    )
