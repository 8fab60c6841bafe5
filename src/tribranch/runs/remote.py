"""Playing episodes on a Ray cluster, through the same `play`.

Workers share no disk with the driver. They get the project and its repository from Ray's object
store, and send an episode's files back. Only the driver writes the run, so an episode that Ray
has to run twice is still recorded once.
"""

import asyncio
import atexit
import io
import logging
import os
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tribranch
from tribranch import __version__
from tribranch.agents import Agent, resolve
from tribranch.agents.retries import Refused
from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.errors import SandboxError, TribranchError, UsageError
from tribranch.project.environment import Environment
from tribranch.project.loader import is_project
from tribranch.repo.mirror import STAMP
from tribranch.runs.play import Job, play
from tribranch.runs.records import EpisodeResult, Failure
from tribranch.runs.store import AttemptFolder, write_record

# Under `uv run`, Ray would upload the whole working folder and build a new environment from it.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
try:
    import ray
except ImportError:
    raise UsageError("--remote needs Ray. Add it, here and on every node: uv pip install ray") from None

_NOT_SENT = {".git", ".venv", ".tribranch", ".ci", "__pycache__", "node_modules"}
_MODEL_VARIABLES = [
    f"{name}_{part}" for name in ("ANTHROPIC", "OPENAI", "OPENROUTER") for part in ("API_KEY", "BASE_URL")
]
_LAST_WRITTEN = ("submission.json", "result.json")
Files = dict[str, bytes]


@dataclass(frozen=True)
class Shipment:
    version: str
    project: bytes
    settings: dict[str, Any]
    repository: str | None
    """Its name, if it is not the sample."""
    repository_key: str
    keys: dict[str, str]
    """For the model. They live in the workers' memory, and reach no disk or sandbox."""


class Cluster:
    def __init__(self, env: Environment, uses_model: bool) -> None:
        # The repository is wrapped in a list, so that Ray fetches it only when a worker asks for it.
        shipment, repository = _pack(env, uses_model)
        self._sent = ray.put(shipment), [ray.put(repository)]
        # An episode with a model mostly waits.
        self._share = 0.25 if uses_model else 1
        self._episode = ray.remote(num_cpus=self._share, max_retries=3)(_work)

    @property
    def capacity(self) -> int:
        return max(1, int(ray.cluster_resources().get("CPU", 1) / self._share))

    async def play(self, job: Job, folder: AttemptFolder) -> EpisodeResult:
        folder.path.mkdir(parents=True, exist_ok=True)
        pending = self._episode.remote(*self._sent, job, _files(folder))
        try:
            files, refusal = await pending
        except asyncio.CancelledError:
            ray.cancel(pending, force=True)
            raise
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            failure = Failure(boundary=SandboxError.boundary, message=f"On the cluster: {cause}"[:2000])
            folder.keep("result.json")
            write_record(
                folder.path / "result.json",
                EpisodeResult(task=job.name, attempt=job.attempt, reward=None, error=failure),
            )
        else:
            await in_thread(_save, folder, files)
            if refusal:
                raise Refused(refusal)
        result = folder.result()
        assert result
        return result


@contextmanager
def connect(env: Environment, uses_model: bool) -> Iterator[Cluster]:
    address = env.settings.secret("RAY_ADDRESS")
    if not address:
        raise UsageError(
            "--remote needs a cluster. Set RAY_ADDRESS to that of its head, such as 10.0.0.1:6379."
        )
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise SandboxError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield Cluster(env, uses_model)
    finally:
        ray.shutdown()


def _pack(env: Environment, uses_model: bool) -> tuple[Shipment, bytes]:
    settings, root = env.settings, env.settings.root
    name, repository = None, b""
    if settings.repo:
        mirror = env.workspaces.mirror
        mirror.refresh()
        name, repository = Path(mirror.name).name, _archive(mirror.path)
    chosen = settings.model_dump(exclude_defaults=True, exclude={"repo", "toolchains"})
    keys = {key: value for key in _MODEL_VARIABLES if uses_model and (value := settings.secret(key))}
    stamp = cache.key((env.workspaces.mirror.path / STAMP).read_bytes()) if name else ""
    return Shipment(__version__, _archive(root), chosen, name, stamp, keys), repository


def _archive(folder: Path) -> bytes:
    """Without keys, runs or other repositories. A mirror goes without its stamp, as an ordinary source."""

    def wanted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = folder / member.name
        is_apart = path != folder and any((path / sign).exists() for sign in (".git", "run.json"))
        is_ref = member.name.startswith("./refs/")
        unwanted = (
            is_apart or path.name in _NOT_SENT or path.name.startswith(".env") or path == folder / STAMP
        )
        return None if unwanted and not is_ref else member

    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(folder, ".", filter=wanted)
    return data.getvalue()


def _files(folder: AttemptFolder) -> Files:
    return {path.name: path.read_bytes() for path in folder.path.glob("[!.]*") if path.is_file()}


def _save(folder: AttemptFolder, files: Files) -> None:
    """The files that say how far an episode got are written last, as a local run writes them."""
    for name in sorted(files, key=lambda name: _LAST_WRITTEN.index(name) if name in _LAST_WRITTEN else -1):
        write(folder.path / Path(name).name, files[name])


# On a worker.

_loaded: dict[str, tuple[asyncio.Runner, Environment, Agent]] = {}
"""Ray gives each run worker processes of its own, and each loads the project once."""


def _work(shipment: Shipment, repository: list[Any], job: Job, earlier: Files) -> tuple[Files, str | None]:
    if shipment.version != __version__:
        raise TribranchError(
            f"A node has Tribranch {__version__}, and the driver {shipment.version}. Install the same."
        )
    if not _loaded:
        _loaded["project"] = _unpack(shipment, repository[0], job)
    runner, env, agent = _loaded["project"]
    with cache.scratch() as path:
        folder, refusal = AttemptFolder(path), None
        _save(folder, earlier)
        try:
            runner.run(play(env, job, agent, folder))
        except Refused as error:
            refusal = str(error)
        return _files(folder), refusal


def _unpack(shipment: Shipment, repository: Any, job: Job) -> tuple[asyncio.Runner, Environment, Agent]:
    lifetime = ExitStack()
    atexit.register(lifetime.close)
    root, settings = lifetime.enter_context(cache.scratch()), dict(shipment.settings)
    _extract(shipment.project, root)
    if name := shipment.repository:
        entry = cache.entry(
            "shipped",
            cache.key(name, shipment.repository_key),
            lambda path: _extract(ray.get(repository), path / name),
        )
        settings["repo"] = str(entry / name)
        if not is_project(root):
            (root / name).mkdir(exist_ok=True)
            (root / name / ".git").symlink_to(entry / name)
    env = tribranch.load(root, **settings)
    env.settings.add_secrets(shipment.keys)
    runner, running = lifetime.enter_context(asyncio.Runner()), env.running()
    runner.run(running.__aenter__())
    lifetime.callback(lambda: runner.run(running.__aexit__(None, None, None)))
    return runner, env, resolve(job.config, env.settings)


def _extract(data: bytes, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    on_host("tar", "-x", "--no-same-owner", "-C", folder, input=data)
