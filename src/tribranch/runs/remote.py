"""Playing episodes on a Ray cluster, through the same `play`.

Workers share no disk with the driver. They get the project and its repositories from Ray's object
store, and send an episode's files back. Only the driver writes the run, so an episode that Ray
has to run twice is still recorded once.
"""

import asyncio
import io
import logging
import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tribranch import __version__
from tribranch.agents import Agent, resolve
from tribranch.agents.retries import Refused
from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.errors import SandboxError, TribranchError, UsageError
from tribranch.project.discovery import is_project
from tribranch.project.environment import Environment
from tribranch.runs.play import Job, play
from tribranch.runs.records import EpisodeResult, Failure
from tribranch.runs.redaction import Redact
from tribranch.runs.store import AttemptFolder, write_record
from tribranch.task.task import Task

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
Loader = Callable[..., Environment]
Files = dict[str, bytes]


@dataclass(frozen=True)
class Shipment:
    version: str
    project: bytes
    settings: dict[str, Any]
    load: Loader
    repository: str | None
    """The name of the project's own, if it is not the sample."""
    mirrors_key: str
    keys: dict[str, str]
    """For the model. They live in the workers' memory, and reach no disk or sandbox."""


class Cluster:
    """A worker takes one processor, and has a seat for each episode that it can hold.

    A worker is asked for whenever episodes wait. One for which there is no room yet is what an autoscaler sees.
    """

    def __init__(self, shipment: Shipment, mirrors: bytes, uses_model: bool, redact: Redact) -> None:
        self._redact = redact
        # The mirrors are wrapped in a list, so that Ray fetches them only when a worker asks for them.
        self._sent = ray.put(shipment), [ray.put(mirrors)]
        # An episode with a model mostly waits.
        self._seats_each = 16 if uses_model else 2
        self._free: asyncio.Queue[Any] = asyncio.Queue()
        self._workers: set[Any] = set()
        self._hiring: set[asyncio.Task[None]] = set()
        self._started: set[Any] = set()
        self._episodes = 0

    @property
    def capacity(self) -> int:
        """How many episodes to offer at once: more than there are seats for, so that the cluster can grow."""
        return max(256, 2 * self._seats_each * int(ray.cluster_resources().get("CPU", 1)))

    async def play(self, job: Job, folder: AttemptFolder) -> EpisodeResult:
        folder.path.mkdir(parents=True, exist_ok=True)
        self._episodes += 1
        try:
            files, refusal = await self._on_a_worker(job, folder)
        except ray.exceptions.RayError as error:
            cause = self._redact(str(getattr(error, "cause", error)))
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
        finally:
            self._episodes -= 1
        result = folder.result()
        assert result
        return result

    def close(self) -> None:
        """Let each worker run the project's `shutdown` hook. Ray ends them when the driver leaves."""
        for task in self._hiring:
            task.cancel()
        if closes := [worker.close.remote() for worker in self._workers & self._started]:
            ray.wait(closes, num_returns=len(closes), timeout=60)

    async def _on_a_worker(self, job: Job, folder: AttemptFolder, tries: int = 4) -> tuple[Files, str | None]:
        """An episode whose worker dies starts again on another."""
        worker = await self._seat()
        try:
            played: tuple[Files, str | None] = await worker.play.remote(*self._sent, job, _files(folder))
        except ray.exceptions.RayActorError:
            self._workers.discard(worker)
            self._hire()
            if tries == 1:
                raise
            return await self._on_a_worker(job, folder, tries - 1)
        finally:
            self._free.put_nowait(worker)
        return played

    async def _seat(self) -> Any:
        self._hire()
        while (worker := await self._free.get()) not in self._workers:
            pass
        return worker

    def _hire(self) -> None:
        async def seat(worker: Any) -> None:
            # One that cannot start is seated too, so that its episodes learn why.
            with suppress(ray.exceptions.RayError):
                await worker.ready.remote()
            self._started.add(worker)
            for _ in range(self._seats_each):
                self._free.put_nowait(worker)

        while len(self._workers) * self._seats_each < self._episodes:
            self._workers.add(worker := ray.remote(num_cpus=1)(_Worker).remote())
            self._hiring.add(asyncio.create_task(seat(worker)))


@contextmanager
def connect(env: Environment, tasks: list[Task], load: Loader, uses_model: bool) -> Iterator[Cluster]:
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
        with closing(
            Cluster(*_pack(env, tasks, load, uses_model), uses_model, env.settings.redact)
        ) as cluster:
            yield cluster
    finally:
        ray.shutdown()


def _pack(env: Environment, tasks: list[Task], load: Loader, uses_model: bool) -> tuple[Shipment, bytes]:
    settings = env.settings
    name = Path(env.repositories.mirror().name).name if settings.repo else None
    with cache.scratch() as folder:
        env.repositories.ship({None, *(task.repo for task in tasks)} - (set() if name else {None}), folder)
        stamp = cache.key(
            [(path.parent.name, path.read_bytes()) for path in sorted(folder.glob("*/packed-refs"))]
        )
        mirrors = on_host("tar", "-c", ".", cwd=folder).stdout.data
    chosen = settings.model_dump(exclude_defaults=True, exclude={"repo", "toolchains"})
    keys = {key: value for key in _MODEL_VARIABLES if uses_model and (value := settings.secret(key))}
    return Shipment(__version__, _archive(settings.root), chosen, load, name, stamp, keys), mirrors


def _archive(folder: Path) -> bytes:
    """Without keys, runs or repositories."""

    def wanted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = folder / member.name
        is_apart = path != folder and any((path / sign).exists() for sign in (".git", "run.json"))
        return None if is_apart or path.name in _NOT_SENT or path.name.startswith(".env") else member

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


class _Worker:
    """It loads the project once, for all the episodes that it holds."""

    def __init__(self) -> None:
        self._lifetime, self._loading = AsyncExitStack(), asyncio.Lock()
        self._loaded: tuple[Environment, Agent] | None = None

    async def ready(self) -> None:
        """Answers once Ray has found room for this worker."""

    async def play(
        self, shipment: Shipment, mirrors: list[Any], job: Job, earlier: Files
    ) -> tuple[Files, str | None]:
        if shipment.version != __version__:
            raise TribranchError(
                f"A node has Tribranch {__version__}, and the driver {shipment.version}. Install the same."
            )
        async with self._loading:
            if self._loaded is None:
                env = await in_thread(
                    _unpack, shipment, mirrors[0], self._lifetime.enter_context(cache.scratch())
                )
                await self._lifetime.enter_async_context(env.running())
                self._loaded = env, resolve(job.config, env.settings)
        with cache.scratch() as path:
            folder, refusal = AttemptFolder(path), None
            _save(folder, earlier)
            try:
                await play(self._loaded[0], job, self._loaded[1], folder)
            except Refused as error:
                refusal = str(error)
            return _files(folder), refusal

    async def close(self) -> None:
        await self._lifetime.aclose()


def _unpack(shipment: Shipment, mirrors: Any, root: Path) -> Environment:
    settings = dict(shipment.settings)
    if settings.get("sandbox") != "modal":
        settings.setdefault("max_test_runs", 1)
    _extract(shipment.project, root)
    settings["mirrors"] = str(_received(shipment.mirrors_key, mirrors))
    if (name := shipment.repository) and not is_project(root):
        # A dataset knows its repository by the folder that holds a .git.
        (root / name).mkdir(exist_ok=True)
        (root / name / ".git").symlink_to(Path(settings["mirrors"], cache.key(None)))
    env = shipment.load(root, **settings)
    env.settings.add_secrets(shipment.keys)
    return env


def _received(name: str, mirrors: Any) -> Path:
    """One copy for each node. It has no seal, since a mirror gains the commits that tasks make."""
    path = cache.folder("shipped") / name
    with cache.locked(path), cache.scratch() as draft:
        if not path.exists():
            _extract(ray.get(mirrors), draft)
            draft.rename(path)
    return path


def _extract(data: bytes, folder: Path) -> None:
    on_host("tar", "-x", "--no-same-owner", "-C", folder, input=data)
