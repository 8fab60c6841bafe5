"""Playing episodes on a Ray cluster, through the same `play`.

Workers share no disk with the driver. They get the project and its repositories from Ray's object
store, and send an episode's files back as they change. Only the driver writes the run, so an episode that Ray
has to run twice is still recorded once.
"""

import asyncio
import io
import logging
import os
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tribranch import __version__
from tribranch.agents.retries import Refused
from tribranch.agents.trajectory import ModelUsage
from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.concurrency import in_thread
from tribranch.base.logs import log
from tribranch.errors import SandboxError, UsageError
from tribranch.project.environment import Environment
from tribranch.runs.play import EpisodeJob
from tribranch.runs.records import EpisodeFailure, EpisodeResult
from tribranch.runs.redaction import Redact
from tribranch.runs.store import AttemptFolder, write_record
from tribranch.runs.worker import Loader, News, Shipment, Worker, files_of, save
from tribranch.sandbox.pins import Pins
from tribranch.task.task import Task

# Under `uv run`, Ray would upload the whole working folder and build a new environment from it.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
try:
    import ray
except ImportError:
    raise UsageError("--remote needs Ray. Add it, here and on every node: uv pip install ray") from None

_NOT_SENT = {".git", ".venv", ".tribranch", ".ci", "__pycache__", "node_modules"}
_MODEL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENROUTER_API_KEY",
    "OPENROUTER_BASE_URL",
)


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

    async def play(self, job: EpisodeJob, folder: AttemptFolder) -> EpisodeResult:
        folder.path.mkdir(parents=True, exist_ok=True)
        self._episodes += 1
        try:
            await self._on_a_worker(job, folder)
        except ray.exceptions.RayError as error:
            await in_thread(_record_failure, job, folder, self._redact(str(getattr(error, "cause", error))))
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

    async def _on_a_worker(self, job: EpisodeJob, folder: AttemptFolder, tries: int = 4) -> None:
        """An episode whose worker dies goes on from its files on another, as it would when a run is resumed."""
        worker = await self._seat()
        try:
            async for sent in worker.play.remote(*self._sent, job, files_of(folder)):
                news: News = await sent
                await in_thread(save, folder, news.files)
                if news.refusal:
                    raise Refused(news.refusal)
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError:
            # Any error that our code did not raise is the worker's end, be it a dead node or the memory monitor.
            self._dismiss(worker)
            if tries == 1:
                raise
            await self._on_a_worker(job, folder, tries - 1)
        finally:
            self._free.put_nowait(worker)

    def _dismiss(self, worker: Any) -> None:
        if worker in self._workers:
            self._workers.remove(worker)
            ray.kill(worker)
            self._hire()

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
            self._workers.add(worker := ray.remote(num_cpus=1)(Worker).remote())
            self._hiring.add(asyncio.create_task(seat(worker)))


@contextmanager
def connect(
    env: Environment, tasks: list[Task], pins: Pins, load: Loader, uses_model: bool
) -> Iterator[Cluster]:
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
        shipment, mirrors = _pack(env, tasks, pins, load, uses_model)
        with closing(Cluster(shipment, mirrors, uses_model, env.settings.redact)) as cluster:
            yield cluster
    finally:
        ray.shutdown()


def _pack(
    env: Environment, tasks: list[Task], pins: Pins, load: Loader, uses_model: bool
) -> tuple[Shipment, bytes]:
    settings = env.settings
    name = Path(env.repositories.mirror().name).name if settings.repo else None
    repositories = {task.repo for task in tasks if task.repo is not None}
    with cache.scratch() as folder:
        env.repositories.ship({None, *repositories} if name else {*repositories}, folder)
        stamp = cache.key(
            [(path.parent.name, path.read_bytes()) for path in sorted(folder.glob("*/packed-refs"))]
        )
        mirrors = on_host("tar", "-c", ".", cwd=folder).stdout.data
    chosen = settings.model_dump(exclude_defaults=True, exclude={"repo", "toolchains"})
    keys = {}
    if uses_model:
        keys = {key: value for key in _MODEL_VARIABLES if (value := settings.secret(key))}
    backend = env.sandboxes.backend.name
    _pin_images(env, tasks)
    project = _archive(settings.root)
    return Shipment(__version__, project, chosen, backend, pins.images, load, name, stamp, keys), mirrors


def _pin_images(env: Environment, tasks: list[Task]) -> None:
    """An image that cannot be found costs only its own episodes."""
    for image in {task.runtime.image for task in tasks if task.runtime.image}:
        try:
            env.sandboxes.pin_ahead(image)
        except SandboxError as error:
            log.warning("The tasks on this image cannot run.", image=image, why=error)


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


def _record_failure(job: EpisodeJob, folder: AttemptFolder, cause: str) -> None:
    trajectory = folder.trajectory()
    result = EpisodeResult(
        task=job.name,
        attempt=job.attempt,
        reward=None,
        error=EpisodeFailure(boundary=SandboxError.boundary, message=f"On the cluster: {cause}"[:2000]),
        usage=folder.abandoned_usage() + (trajectory.usage if trajectory else ModelUsage()),
    )
    folder.keep("result.json")
    write_record(folder.path / "result.json", result)
