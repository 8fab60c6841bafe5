"""Helpers for tests on a real Docker engine."""

import shutil
import socket
import subprocess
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
