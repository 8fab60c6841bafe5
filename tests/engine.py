"""Helpers for tests on a real Docker engine."""

import shutil
import socket
import subprocess
import tomllib
import uuid
from contextlib import contextmanager

from support import base_image, need, sh, until


def building():
    return f"--build-arg=BASE_IMAGE={base_image()}", "--build-network=host", "--sandbox=docker"


@contextmanager
def tagged(prefix=""):
    name = f"{prefix}tribranch-test-{uuid.uuid4().hex[:8]}"
    try:
        yield name
    finally:
        sh("docker", "rmi", "--no-prune", name, check=False)


@contextmanager
def registry(folder, extra=""):
    need(shutil.which("docker-registry"), "docker-registry is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    configuration = f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/blobs}}}}\nhttp: {{addr: '{address}'}}\n"
    (folder / "registry.yml").write_text(configuration + extra)
    with subprocess.Popen(
        ["docker-registry", "serve", folder / "registry.yml"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            until(lambda: socket.socket().connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0)
            yield address
        finally:
            server.terminate()


def as_harbor_does(task, image, work):
    """The health check passes, the agent works, and then tests/ is uploaded and run in the same container."""
    container = sh("docker", "run", "-d", "--rm", "--init", "--network=none", image, "sleep", "600")
    try:
        if check := tomllib.loads((task / "task.toml").read_text())["environment"].get("healthcheck"):
            sh("docker", "exec", container, "bash", "-c", check["command"])
        sh("docker", "cp", task / "solution", f"{container}:/solution")
        sh("docker", "exec", container, "mkdir", "-pm777", "/logs/verifier")
        sh("docker", "exec", "-u", "1000", container, "bash", "-ec", work)
        sh("docker", "cp", task / "tests", f"{container}:/tests")
        sh("docker", "exec", container, "/tests/test.sh")
        return sh("docker", "exec", container, "sh", "-c", "cat /logs/verifier/reward.*")
    finally:
        sh("docker", "rm", "-f", container)
