"""A run keeps the images that it began with, wherever their tags move."""

import json
import shutil
from pathlib import Path

import pytest

from engine import registry, tagged
from support import QUIET, base_image, need, read_json, sh, write_files
from tribranch import SandboxError
from tribranch.agents import resolve
from tribranch.agents.config import AgentConfig
from tribranch.runs.evaluate import Evaluation, evaluate, regrade
from tribranch.runs.store import Run
from tribranch.sandbox.backends.images import Image
from tribranch.sandbox.choose import Sandboxes
from tribranch.sandbox.pins import Pin, Pins
from tribranch.settings import Settings

pytestmark = pytest.mark.anyio
TASK = """
from env import env
from tribranch.episode.episode import current_episode
from tribranch.task.runtime import Runtime

@env.scenario()
async def which():
    episode = current_episode()
    episode.workspaces = episode.workspaces.of(None, Runtime(image="oci:images:latest"))
    yield "Nothing is asked."
    yield float(episode.workspaces.backend.pin.digest == (env.settings.root / "first").read_text())
"""


@pytest.fixture
def images(tmp_path):
    """An OCI layout with one small image, `latest`."""
    need(shutil.which("skopeo") and shutil.which("umoci"), "skopeo or umoci is not installed")
    write_files(tmp_path / "root", {"bin/bash": "", "etc/name": str(tmp_path)})
    sh("umoci", "init", "--layout", layout := tmp_path / "images")
    sh("umoci", "new", "--image", f"{layout}:latest")
    sh("umoci", "insert", "--rootless", "--image", f"{layout}:latest", tmp_path / "root", "/")
    return layout


def move_tag(images):
    sh("umoci", "config", "--image", f"{images}:latest", "--config.env", "NEWER=1")


async def test_a_run_goes_on_with_its_first_image_until_it_is_graded_again(project, images):
    (project.path / "images").symlink_to(images)
    first = Image.find("oci:images:latest", project.path).pin
    project.write({"tasks/which.py": TASK, "first": first.digest})
    run, agent = Run(project.path / "run"), AgentConfig(name="noop")

    async def rewards(group):
        env = project.load()
        await evaluate(
            env, run, Evaluation({"which": env("which")}, agent, group), resolve(agent, env), QUIET
        )
        return [result.reward for result in run.results()]

    assert await rewards(1) == [1]
    assert run.manifest.images == {"oci:images:latest": first}

    # A run that was stored with no digests takes those of the day.
    stored = read_json(run.path / "run.json")
    del stored["images"]
    (run.path / "run.json").write_text(json.dumps(stored))
    assert await rewards(2) == [1, 1]

    move_tag(images)
    assert await rewards(3) == [1, 1, 1]
    assert (await regrade(project.load(), run, None, QUIET)).mean_reward == 0
    assert await rewards(4) == [0, 0, 0, 0]


def test_an_image_that_is_gone_is_not_replaced_by_its_tag(images):
    first = Image.find(f"oci:{images}:latest", Path()).pin
    move_tag(images)
    with pytest.raises(SandboxError, match="does not have that one"):
        Image.find(f"oci:{images}:latest", Path(), first).unpacked()


def test_a_worker_fetches_the_drivers_image_after_the_tag_has_moved(images, tmp_path):
    driver, worker, pins = Sandboxes(Settings(sandbox="bwrap")), Sandboxes(Settings()), Pins({})
    with registry(tmp_path) as address:
        name = f"{address}/box:latest"
        push = ("skopeo", "copy", "--dest-tls-verify=false", f"oci:{images}:latest", f"docker://{name}")
        sh(*push)
        with driver.pinned(pins):
            driver.pin_ahead(name)
        move_tag(images)
        sh(*push)
        assert Image.find(name, Path()).pin != pins.images[name]
        with worker.pinned(Pins(pins.images, backend="bwrap")):
            assert "NEWER" not in Image.find(name, Path(), worker.on(name).pin).variables
            with pytest.raises(SandboxError, match="drives the run cannot find"):
                worker.on(f"{address}/other")


@pytest.mark.slow
def test_docker_keeps_the_image_whose_tag_was_moved():
    def build(tag):
        sh("docker", "build", "-qt", tag, "-", input=f"FROM {base_image()}\nENV MADE_AS={tag}")

    with tagged() as name, tagged() as kept:
        build(kept)
        sh("docker", "tag", kept, name)
        sandboxes = Sandboxes(Settings(sandbox="docker", image=name))
        with sandboxes.pinned(pins := Pins({})):
            first = [sandboxes.on(image).identity for image in (name, None)]
        build(name)
        worker = Sandboxes(Settings(image=name))
        assert worker.on(name).identity not in first
        with worker.pinned(Pins(pins.images, backend="docker")):
            assert [worker.on(image).identity for image in (name, None)] == first
        lost = Pins({name: Pin(digest="sha256:" + "0" * 64)})
        with sandboxes.pinned(lost), pytest.raises(SandboxError, match="does not have that one"):
            sandboxes.on(name)


def test_layers_that_are_compressed_with_zstd_are_unpacked(images, tmp_path):
    sh("skopeo", "copy", "--dest-compress-format=zstd", f"oci:{images}:latest", f"oci:{tmp_path}/zstd:latest")
    assert "tar+zstd" in sh("skopeo", "inspect", "--raw", f"oci:{tmp_path}/zstd:latest")
    root = Image.find("oci:zstd:latest", tmp_path).unpacked() / "rootfs"
    assert (root / "etc/name").read_text() == str(tmp_path)
