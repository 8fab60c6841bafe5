"""Installing from the machine's registries: its settings are followed, its logins stay secret, and an outage decides nothing."""

import sys
import tomllib
from pathlib import Path

import pytest

from package_index import HANG_UP, package_index
from support import BROKEN, MENDED, Project, repository, write_files
from tribranch import SandboxError, TaskError
from tribranch.base.command import CommandResult, Exit, Printed
from tribranch.inference import tries
from tribranch.inference.search import runtime_for
from tribranch.inference.trying import NoRuntime
from tribranch.languages import registries, toolchains
from tribranch.languages.python import interpreters
from tribranch.runtime import outages
from tribranch.runtime.catalog import Catalog, digest_of
from tribranch.sandbox.base import Quotas
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Suite
from tribranch.task.task import Trees

pytestmark = pytest.mark.anyio
TEST = "from plane import area\ndef test_it():\n    assert area(2, 5) == 10\n"
USES_AUTH = "import team_auth\nassert team_auth.ORIGIN == 'ours'\n" + TEST
PASSWORD = "a-long-password"
OURS = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no settings for any registry."""
    for name in ("XDG_CONFIG_HOME", "PIP_CONFIG_FILE", "NETRC", "NPM_CONFIG_USERCONFIG", "GOENV"):
        monkeypatch.delenv(name, raising=False)
    for name in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS"):
        monkeypatch.delenv(f"PIP_{name}", raising=False)
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "NPM_CONFIG_REGISTRY", "GOPRIVATE"):
        monkeypatch.delenv(name, raising=False)
    interpreters.installed()
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture
def index(home, monkeypatch):
    """The default index, which has a stranger's package. Only this Python is installed."""
    prefix = interpreters.installed()[OURS]
    monkeypatch.setattr(interpreters, "installed", lambda: {OURS: prefix})
    with package_index() as index:
        index.add("team-auth", "ORIGIN = 'a stranger'", version="9")
        for name, value in index.variables.items():
            monkeypatch.setenv(name, value)
        yield index


class Task:
    def __init__(self, path, files, test, **settings):
        start = {"plane.py": BROKEN} | files
        repo = repository(path / "repo", start, test={"tests/test_it.py": test}, golden={"plane.py": MENDED})
        self.project = Project(path / "project", repo=str(repo), runtime="auto", **settings)
        self.project.write(
            {"tasks/t.toml": 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "-"'}
        )
        self.env = self.project.load()
        self.runtimes = self.project.path / "runtimes"

    def infer(self, **suite):
        workspaces = self.env.workspaces
        trees = workspaces.trees("main", "test", "golden")
        return runtime_for(workspaces, trees, None, [Suite(test_files=["tests/test_it.py"], **suite)])

    def written(self):
        return "".join(path.read_text() for path in self.runtimes.iterdir())


def uv_settings():
    return tomllib.loads(toolchains.registries().files[f"{registries.FOLDER}/uv/uv.toml"])


def test_pips_settings_reach_uv_in_pips_order(home, monkeypatch):
    write_files(home, {".pip/pip.conf": "[global]\nindex-url = http://old/\ntrusted-host = team"})
    write_files(home, {".config/pip/pip.conf": "\ufeff[install]\r\nindex_url = http://team/\r\n"})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://a/ http://b/")
    settings = uv_settings()
    assert (settings["index-url"], settings["allow-insecure-host"]) == ("http://team/", ["team"])
    assert settings["extra-index-url"] == ["http://a/", "http://b/"]
    monkeypatch.setenv("PIP_INDEX_URL", "http://variable/")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://default/")
    assert uv_settings()["extra-index-url"] == ["http://a/", "http://b/", "http://variable/"]


def test_only_the_logins_of_the_users_own_registries_are_passed_on(home, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://team/simple")
    npmrc = (
        "@team:registry=http://npm/a\n//npm/:_authToken=for-installing\n//other/:_authToken=for-publishing"
    )
    netrc = f"machine team login me password {PASSWORD}\nmachine forge login me password for-pushing"
    write_files(home, {".npmrc": npmrc, ".netrc": netrc, ".config/go/env": "GOPRIVATE=team/*\nGOBIN=/x"})
    machine = toolchains.registries()
    passed = "".join(machine.files.values())
    assert all(
        text in passed for text in ("@team:registry=", "for-installing", PASSWORD, "GOPRIVATE='team/*'")
    )
    assert not any(text in passed for text in ("for-publishing", "for-pushing", "GOBIN"))
    assert machine.redacted(f"{PASSWORD} for-installing http://a:b@c/") == "**** **** http://c/"


@pytest.mark.parametrize("place", ["pip.conf", "requirements.txt"])
async def test_a_private_index_is_used_and_its_login_stays_secret(index, home, tmp_path, capfd, place):
    with package_index(with_pytest=False, login=f"me:{PASSWORD}", uploaded=None) as team:
        team.add("team-auth", "ORIGIN = 'ours'")
        url = team.url.replace("//", f"//me:{PASSWORD}@")
        if place == "pip.conf":
            write_files(home, {".config/pip/pip.conf": f"[global]\nindex-url = {url}"})
        option = f"--index-url {url}\n" if place == "requirements.txt" else ""
        task = Task(tmp_path, {"requirements.txt": f"{option}team-auth"}, USES_AUTH)
        assert "team-auth==1.0" in task.infer().lock
    assert "team-auth" not in index.asked
    assert PASSWORD not in task.written() + capfd.readouterr().err
    search = f"env | grep {PASSWORD}; grep -rls {PASSWORD} ~ /tmp . --exclude=requirements.txt; pip list"
    async with task.env.episode("t") as episode:
        listed = await episode.call_tool("bash", command=search)
    assert listed.startswith("Package") and "team-auth" in listed


async def test_a_setup_that_keeps_a_login_is_refused(project, home, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:pw@team/simple")
    with pytest.raises(TaskError, match="left the login of a package index in home/kept"):
        async with project.load(setup="echo $PIP_INDEX_URL > ~/kept").episode("shapes") as episode:
            await episode.call_tool("bash", command="true")


@pytest.mark.slow
def test_an_undeclared_module_is_not_sought(index, tmp_path):
    task = Task(tmp_path, {}, USES_AUTH)
    with pytest.raises(NoRuntime, match="No module named 'team_auth'"):
        task.infer()
    assert "team-auth" not in index.asked


def test_an_outage_at_any_step_decides_nothing(index, tmp_path):
    index.add("tidy-words")
    task = Task(
        tmp_path, {"requirements.txt": "tidy-words"}, TEST + "def test_more():\n    import tidy_words\n"
    )
    for how, after in [(503, 0), (401, 0), (HANG_UP, 5), (429, 22)]:
        index.fail(how, after=after)
        with pytest.raises(SandboxError, match="Nothing was decided"):
            task.infer()
        assert not task.runtimes.exists()
    index.recover()
    assert "tidy-words==1.0" in task.infer().lock


@pytest.mark.parametrize(
    ("status", "output", "cause"),
    [
        (Exit.TIMED_OUT, "", "timed out"),
        (137, "", "killed"),
        (2, "cause: No space left on device (os error 28)", "disk is full"),
        (1, "gcc: fatal error: Killed signal terminated program cc1", "killed"),
        (1, "npm error code E503", "is down"),
        (1, "npm error code E401", "refused the login"),
        (1, "npm error code ECONNRESET", "is down"),
        (1, "go: a@v1: reading http://proxy/a/@v/v1.mod: 502 Bad Gateway", "is down"),
        (1, 'go: a@v1: Get "http://proxy/a/@v/v1.mod": EOF', "is down"),
        (101, "failed to get successful HTTP response from `http://a/` (127.0.0.1), got 503", "is down"),
        (1, "fatal: unable to access 'http://a/b.git/': Could not resolve host: a", "is down"),
        (2, "error: Failed to download `http://a/1/cpython-3.14.1.tar.gz`", "UV_PYTHON_DOWNLOADS=never"),
        (1, "Because a was not found in the package registry", None),
        (1, "npm error code E404", None),
        (1, "Failed to build `a==503`\nsetup.py:502: E501 line too long", None),
        (139, "Segmentation fault", None),
    ],
)
def test_an_outage_is_told_from_a_failure(status, output, cause):
    found = outages.cause_of(CommandResult(status, Printed.of(output.encode())), Quotas())
    assert cause in found if cause else found is None


@pytest.mark.slow
def test_a_listed_test_that_golden_skips_gets_a_runtime_in_which_it_runs(index, tmp_path):
    index.add("fast-path")
    manifest = '[project.optional-dependencies]\nfast = ["fast-path"]\ntest = ["pytest"]'
    test = TEST + "import pytest\ndef test_fast():\n    pytest.importorskip('fast_path')\n"
    task = Task(tmp_path, {"pyproject.toml": manifest}, test)
    assert "fast-path==1.0" in task.infer(fail_to_pass=["tests/test_it.py::test_fast"]).lock


@pytest.mark.slow
def test_a_run_that_does_not_end_is_named_and_not_tried_on_other_recipes(index, tmp_path, capfd):
    test = TEST + "def test_waits():\n    import time\n    time.sleep(600)\n"
    task = Task(tmp_path, {"requirements.txt": "pytest>1"}, test)
    with pytest.raises(
        NoRuntime, match=r"timed out after 8 s. It was held up by tests/test_it.py::test_waits"
    ):
        task.infer(timeout=8)
    assert capfd.readouterr().err.count("Trying a runtime") == 1
    assert not task.runtimes.exists()


def test_a_slow_run_that_fails_is_not_tried_on_other_recipes(index, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(tries, "SLOW_SECONDS", 0)
    test = TEST + "def test_downloads():\n    import time\n    time.sleep(2.1)\n    assert False\n"
    Task(tmp_path, {"requirements.txt": "pytest>1"}, test).infer()
    said = capfd.readouterr().err
    assert said.count("Trying a runtime") == 1 and "tests/test_it.py::test_downloads (" in said


def test_a_runtimes_name_does_not_change_with_a_new_field():
    class Later(Runtime):
        packages: tuple[str, ...] = ()

    values = {"python": "3.9", "setup": "é'x\n", "setup_inputs": (), "keep": ("a",), "variables": {"A": "b"}}
    assert (
        digest_of(Runtime(**values, lock="x==1\n")) == digest_of(Later(**values, lock="x==1\n")) == "d8cc50"
    )
    assert digest_of(Later(packages=("a",))) != digest_of(Later())


def test_a_look_up_does_not_list_the_runtimes(env, monkeypatch):
    catalog = Catalog(env.settings)
    trees = Trees("a" * 40, "b" * 40, "c" * 40)
    catalog.save(Runtime(name="mine", setup="true"), "")
    write_files(catalog.folder, {"chosen.txt": "# A line that an editor left open"})
    catalog.choose(trees, "mine")
    monkeypatch.setattr(catalog, "files", lambda: pytest.fail("the folder was listed"))
    assert catalog.get(catalog.chosen(trees)).setup == "true"
