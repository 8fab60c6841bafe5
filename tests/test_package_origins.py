"""Where inference takes each package from.

The packages are served on loopback, where the default index has a stranger's under every private name.
"""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from package_index import package_index, wheel
from recipes import NEEDS, POETRY_NEEDS, ecosystem
from support import need
from tribranch.languages.ecosystem import Shortfall
from tribranch.languages.go.recipes import GoEcosystem
from tribranch.languages.python.recipes.search import PythonEcosystem


@pytest.fixture(scope="module")
def servers():
    with package_index(with_pytest=False) as default, package_index(with_pytest=False) as team:
        for name in ("team-auth", "team-core"):
            default.add(name, "ORIGIN = 'a stranger'", version="9")
        for name in ("pytest", "setuptools", "wheel"):
            default.add(name)
        default.add("plain", "ORIGIN = 'public'")
        default.add("plugin", requires=["team-auth"])
        team.add("team-auth", "ORIGIN = 'ours'")
        team.add("team-app", requires=["team-core"])
        team.add("team-core", "ORIGIN = 'ours'")
        yield SimpleNamespace(default=default, team=team)


@pytest.fixture
def install(servers, tmp_path, monkeypatch):
    """Runs the first recipe's own commands on this machine's uv, and gives the origin of each installed module."""

    def run(files):
        files = {
            name: text.replace("TEAM", servers.team.url) if isinstance(text, str) else text
            for name, text in files.items()
        }
        recipe = next(ecosystem(PythonEcosystem, tmp_path / "r", files).recipes())
        servers.default.requests.clear()
        (tmp_path / "home").mkdir()
        script = f"uv venv -q --no-project -p {sys.executable}\n{recipe.resolve}\n{recipe.runtime.setup}"
        script = script.replace(" --compile-bytecode", "").replace("/tmp/", f"{tmp_path}/")
        for name, value in (servers.default.variables | {"HOME": str(tmp_path / "home")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("VIRTUAL_ENV", raising=False)
        done = subprocess.run(["bash", "-ec", script], cwd=tmp_path / "r", capture_output=True, text=True)
        assert not servers.default.asked & {"team-auth", "team-core", "team-app"}
        modules = (tmp_path / "r").glob(".venv/lib/*/site-packages/*.py")
        origins = {path.stem: path.read_text().partition("ORIGIN = ")[2] for path in modules}
        return {name: origin.strip("'") for name, origin in origins.items() if origin} or done.stderr

    return run


UV_INDEX = '[[tool.uv.index]]\nname = "team"\nurl = "TEAM"\n'
UV_PINNED = UV_INDEX + 'explicit = true\n[tool.uv.sources]\nteam-auth = {index = "team"}\n'
POETRY_SOURCE = '[[tool.poetry.source]]\nname = "team"\nurl = "TEAM"\n'
WHEEL, WHEEL_BYTES = wheel("team-auth", "1.0", {"team_auth.py": "ORIGIN = 'ours'"})
SOURCES = {
    "--index-url": {"requirements.txt": "-i TEAM\nteam-auth", "requirements-test.txt": "plain"},
    "--extra-index-url": {"requirements.txt": "plain\nteam-auth\n--extra-index-url=TEAM"},
    "an included file": {
        "requirements.txt": "-c pins.txt\nplain\nteam-auth",
        "pins.txt": "--extra-index-url TEAM",
    },
    "a list that is not for tests": {
        "pyproject.toml": NEEDS + '[dependency-groups]\ntest = ["pytest"]',
        "requirements.txt": "--extra-index-url TEAM",
    },
    "--find-links": {"requirements.txt": "-f ./wheels\nplain\nteam-auth", f"wheels/{WHEEL}": WHEEL_BYTES},
    "--no-index": {
        "requirements.txt": "--no-index\n--find-links wheels\nteam-auth",
        "requirements-test.txt": "plain",
        f"wheels/{WHEEL}": WHEEL_BYTES,
    },
    "a wheel": {"requirements.txt": f"vendor/{WHEEL}\nplain\nplugin", f"vendor/{WHEEL}": WHEEL_BYTES},
    "a URL": {"requirements.txt": f"plain\nplugin\nteam-auth @ TEAM/../files/team-auth/{WHEEL}"},
    "dependency_links": {
        "setup.py": f"setup(install_requires=['plain', 'team-auth'], dependency_links=['TEAM/../files/team-auth/{WHEEL}#egg=team-auth-1.0'])"
    },
    "uv's index": {"pyproject.toml": NEEDS + UV_INDEX},
    "uv's source": {"pyproject.toml": NEEDS.replace('"plain"', '"plain", "plugin"') + UV_PINNED},
    "uv.toml": {"pyproject.toml": NEEDS, "uv.toml": 'extra-index-url = ["TEAM"]'},
    "uv.lock": {
        "pyproject.toml": NEEDS,
        "uv.lock": '[[package]]\nname = "team-auth"\nsource = {registry = "TEAM"}',
    },
    "Poetry's index": {"pyproject.toml": POETRY_NEEDS + 'team-auth = "*"\n' + POETRY_SOURCE},
    "Poetry's source": {
        "pyproject.toml": POETRY_NEEDS
        + 'team-auth = {source = "team"}\n'
        + POETRY_SOURCE
        + 'priority = "explicit"'
    },
    "PDM": {
        "pyproject.toml": NEEDS
        + '[[tool.pdm.source]]\nname = "a b"\nurl = "TEAM"\ninclude_packages = ["team-*"]'
    },
    "pip.conf": {"pyproject.toml": NEEDS, "pip.conf": "[global]\nextra-index-url = TEAM"},
    "tox": {
        "pyproject.toml": NEEDS,
        "tox.ini": "[testenv]\ndeps = -e .\nsetenv = PIP_EXTRA_INDEX_URL = TEAM",
    },
    "CI": {"pyproject.toml": NEEDS, ".travis.yml": "- pip install --extra-index-url TEAM .\n- pytest"},
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_package_comes_from_where_it_is_declared(install, name):
    assert install(SOURCES[name]) == {"team_auth": "ours", "plain": "public"}


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "--index-url TEAM\nteam-app"},
        {"Pipfile": '[[source]]\nname = "team"\nurl = "TEAM"\n[packages]\nteam-app = "==1.0"'},
        {"pyproject.toml": '[project]\ndependencies = ["team-app"]\n' + UV_INDEX + "default = true"},
    ],
)
def test_an_index_in_the_defaults_place_also_supplies_what_its_packages_need(install, files):
    assert install(files) == {"team_core": "ours"}


@pytest.mark.parametrize("name", ["--index-url", "uv's source", "Poetry's source", "PDM"])
def test_a_name_that_its_own_index_lacks_is_sought_nowhere_else(install, servers, monkeypatch, name):
    monkeypatch.delitem(servers.team.packages, "team-auth")
    assert "team-auth was not found" in " ".join(install(SOURCES[name]).split())


def test_a_private_name_that_only_another_package_needs_is_not_sought(install):
    manifest = NEEDS.replace('"team-auth"', '"plugin"') + UV_PINNED
    assert install({"pyproject.toml": manifest}) == {"plain": "public"}


def test_go_looks_up_no_module_for_an_import(tmp_path, servers, monkeypatch):
    need(shutil.which("go"), "go is not installed")
    files = {"go.mod": "module shapes\ngo 1.20\n", "a.go": 'package a\nimport _ "team.invalid/auth"\n'}
    recipes = ecosystem(GoEcosystem, tmp_path / "r", files).recipes()
    next(recipes)
    runtime = recipes.send(Shortfall("tests", "missing go.sum entry")).runtime
    servers.default.requests.clear()
    variables = {"GOFLAGS": runtime.variables["GOFLAGS"], "GOPROXY": servers.default.url, "GOSUMDB": "off"}
    script = runtime.setup.replace("go build std", "")
    subprocess.run(["bash", "-ec", script], cwd=tmp_path / "r", env=os.environ | variables, check=True)
    assert servers.default.requests == []
