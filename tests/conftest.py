import base64
import http.server
import importlib.util
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import fake_modal
from engine import as_harbor_does, tagged
from fake_model import model_service
from support import ROOT, SHAPES_TASK, Project, base_image, git, need, sh, shapes_repository
from tribranch.base import cache
from tribranch.sandbox.backends.images import Image

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all workers of one test run share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_machine(shared):
    """No cache, setting or key of the developer's takes part."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ:
            if (
                name.startswith("TRIBRANCH_")
                or name.endswith(("_API_KEY", "_BASE_URL"))
                or name in ("REPO_URL", "FOLDER_NAME")
            ):
                patch.delenv(name)
        patch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv")))
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        patch.setenv("TRIBRANCH_SANDBOX", "bwrap")
        patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        yield


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return shapes_repository(tmp_path_factory.mktemp("shapes") / "repo")


@pytest.fixture
def project(tmp_path, shapes):
    """A project with one scenario, `shapes`, whose arguments choose refs and grader options."""
    return Project(tmp_path / "project", repo=str(shapes)).write({"tasks/shapes.py": SHAPES_TASK})


@pytest.fixture
def env(project):
    return project.load()


@pytest.fixture
def samples(tmp_path):
    return Project(tmp_path / "samples", samples=True)


@pytest.fixture(scope="session")
def image(shared, own_machine):
    """An image of a project with the `shapes` scenario, built once for all workers."""
    base, name = base_image(), "tribranch-test-shapes"
    with cache.locked(shared / "image"):
        if not (shared / "image-project").exists():
            repo = shapes_repository(shared / "image-repo")
            project = Project(shared / "image-project", repo=str(repo), image=name).write(
                {"tasks/shapes.py": SHAPES_TASK}
            )
            project.cli(
                "imagectl", "-b", f"--build-arg=BASE_IMAGE={base}", "--build-network=host", "--sandbox=docker"
            )
    return name


@pytest.fixture
def modal_on(image, monkeypatch, tmp_path_factory):
    """Puts a stand-in on runc or runsc in the place of Modal's service, and gives the sandboxes that it creates."""

    def install(runtime):
        need(importlib.util.find_spec("modal"), "the modal extra is not installed")
        need(os.geteuid() == 0 and shutil.which(runtime), f"the stand-in for Modal needs root and {runtime}")
        rootfs = Image.find(image, ROOT).unpacked() / "rootfs"
        return fake_modal.install(monkeypatch, runtime, rootfs, tmp_path_factory.mktemp("modal"))

    return install


@pytest.fixture(params=["bwrap", "docker"])
def backend(request):
    """Settings that select each backend that a host can drive."""
    return {
        "sandbox": request.param,
        "image": request.getfixturevalue("image") if request.param == "docker" else None,
    }


@pytest.fixture
def harbor_trial():
    """Exports a task, and gives the reward of each work in its image."""

    def rewards(project, task, works):
        project.cli("tribranch", "export", "harbor", "--output", "out", "--base-image", base_image())
        with tagged() as image:
            sh("docker", "build", "--network=host", "-t", image, project.path / "out" / task / "environment")
            return [as_harbor_does(project.path / "out" / task, image, work) for work in works]

    return rewards


@pytest.fixture
def peer():
    """The Python of another project's own environment, which .ci/run installs."""

    def find(name):
        python = ROOT / ".ci/tools" / name / "bin/python"
        need(python.exists(), f"{name} is not installed (.ci/run does that)")
        need(os.geteuid() == 0 and shutil.which("ip"), "a network namespace needs root and iproute2")
        return python

    return find


@pytest.fixture
def page():
    need(
        shutil.which("chromium") and importlib.util.find_spec("playwright"),
        "Chromium or playwright is not installed",
    )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        nowhere = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[nowhere])
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        yield page
        browser.close()
    assert not problems


@pytest.fixture
def service(monkeypatch):
    with model_service() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def private_url(shapes, tmp_path):
    sh("git", "clone", "-q", "--bare", shapes, tmp_path / "served/repo.git")
    git(tmp_path / "served/repo.git", "update-server-info")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "served")

        def do_GET(self):
            if base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).endswith(
                b":the-secret-token"
            ):
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/repo.git"
        server.shutdown()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    """A test that needs Docker or another project's client is slow too. Each is reported as skipped."""
    for item in items if not config.getoption("--slow") else ():
        values = getattr(getattr(item, "callspec", None), "params", {}).values()
        on_docker = any(value in ("docker", "image", "modal-runc", "modal-runsc") for value in values)
        if on_docker or item.get_closest_marker("slow") or {"image", "peer"} & set(item.fixturenames):
            item.add_marker(pytest.mark.skip("slow: run it with `make test ARGS=--slow`"))
