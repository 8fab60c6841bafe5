"""Running a project's `setup` command, and saving the part of its work that may survive."""

import os
from pathlib import Path

from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.logs import log
from tribranch.base.text import tail
from tribranch.errors import TaskError
from tribranch.sandbox.base import Layout, Sandbox
from tribranch.sandbox.process import run

# How the machine reaches its package indexes. `setup` gets these; the agent and the tests do not.
_PASSED_ON = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL"),
    *("NPM_CONFIG_REGISTRY", "GOPROXY"),
)
CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO")


def network_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in (*_PASSED_ON, *CERTIFICATES) if name in os.environ}


def run_setup(sandbox: Sandbox) -> None:
    command = sandbox.layout.runtime.setup
    log.info("Installing the repository's dependencies, once.", setup=command)
    done = run(
        sandbox, ["/bin/bash", "-ec", f"exec 2>&1\n{command}"], timeout=sandbox.layout.limits.setup_timeout
    )
    sandbox.end_processes()
    if done.status != 0:
        how = "timed out" if done.status is None else f"failed with exit code {done.status}"
        raise TaskError(f"The `setup` command {how}: {command}\n{tail(done.stdout)}")


def save(home: Path, workspace: Path, layout: Layout, destination: Path) -> None:
    """Move the kept paths to `destination`/workspace, and HOME without its caches to `destination`/home."""
    kept = destination / "workspace"
    kept.mkdir()
    for name in layout.runtime.keep:
        source = workspace / name
        if source.exists() and source.parent.resolve().is_relative_to(workspace.resolve()):
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            on_host("mv", "-T", source, kept / name)
    cache.remove(home / ".cache")
    cache.remove(home / Path(layout.workdir).name)
    on_host("mv", "-T", home, destination / "home")
