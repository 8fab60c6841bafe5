"""A worker of a Ray cluster, and what passes between it and the driver."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tribranch import __version__
from tribranch.agents import Agent, resolve
from tribranch.agents.retries import Refused
from tribranch.base import cache
from tribranch.base.command import on_host
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.errors import TribranchError
from tribranch.project.discovery import is_project
from tribranch.project.environment import Environment
from tribranch.runs.play import EpisodeJob, play
from tribranch.runs.store import AttemptFolder
from tribranch.sandbox.pins import Pin, Pins

Loader = Callable[..., Environment]
_LAST_WRITTEN = ("submission.json", "result.json")
_NEWS_SECONDS = 1
_NEWS_BYTES_A_SECOND = 100_000


@dataclass(frozen=True)
class Shipment:
    version: str
    project: bytes
    settings: dict[str, Any]
    backend: str
    images: dict[str, Pin]
    load: Loader
    repository: str | None
    """The name of the project's own, if it is not the sample."""
    mirrors_key: str
    keys: dict[str, str]
    """For the model. They live in the workers' memory, and reach no disk or sandbox."""


class News(NamedTuple):
    files: dict[str, bytes | None]
    """Those of an episode that have changed, or None for one that is gone."""
    refusal: str | None = None


def files_of(folder: AttemptFolder) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.path.glob("[!.]*") if path.is_file()}


def save(folder: AttemptFolder, files: Mapping[str, bytes | None]) -> None:
    """The files that say how far an episode got are written last, as a local run writes them."""
    for name in sorted(files, key=lambda name: _LAST_WRITTEN.index(name) if name in _LAST_WRITTEN else -1):
        path = folder.path / Path(name).name
        data = files[name]
        if data is None:
            path.unlink(missing_ok=True)
        else:
            write(path, data)


class ChangedFiles:
    """Tells which files of a folder have changed since it was last asked."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen = self._stamps()

    def take(self) -> dict[str, bytes | None]:
        stamps = self._stamps()
        files: dict[str, bytes | None] = dict.fromkeys(self._seen.keys() - stamps.keys())
        for name, stamp in stamps.items():
            if self._seen.get(name) != stamp:
                files[name] = (self._folder / name).read_bytes()
        self._seen = stamps
        return files

    def _stamps(self) -> dict[str, tuple[int, int, int]]:
        stats = {path.name: path.stat() for path in self._folder.glob("[!.]*")}
        return {name: (stat.st_ino, stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}


class Worker:
    """It loads the project once, for all the episodes that it holds."""

    def __init__(self) -> None:
        self._lifetime = AsyncExitStack()
        self._loading = asyncio.Lock()
        self._loaded: tuple[Environment, Agent] | None = None

    async def ready(self) -> None:
        """Answers once Ray has found room for this worker."""

    async def play(
        self, shipment: Shipment, mirrors: list[Any], job: EpisodeJob, earlier: dict[str, bytes]
    ) -> AsyncIterator[News]:
        """The files go back as the episode writes them, so that what was paid for outlives a worker or the driver."""
        env, agent = await self._load(shipment, mirrors[0], job)
        with cache.scratch() as path:
            save(AttemptFolder(path), earlier)
            changes = ChangedFiles(path)
            episode = asyncio.create_task(_refusal_of(env, job, agent, AttemptFolder(path)))
            size = 0
            while True:
                await asyncio.wait([episode], timeout=_NEWS_SECONDS + size / _NEWS_BYTES_A_SECOND)
                if episode.done():
                    break
                files = {}
                with suppress(FileNotFoundError):
                    files = changes.take()
                if files:
                    yield News(files)
                size = sum(len(data or b"") for data in files.values())
            yield News(changes.take(), episode.result())

    async def close(self) -> None:
        await self._lifetime.aclose()

    async def _load(self, shipment: Shipment, mirrors: Any, job: EpisodeJob) -> tuple[Environment, Agent]:
        async with self._loading:
            if self._loaded is None:
                env = await opened(shipment, mirrors, self._lifetime)
                self._loaded = env, resolve(job.config, env)
            return self._loaded


async def opened(shipment: Shipment, mirrors: Any, lifetime: AsyncExitStack) -> Environment:
    """The project, running on this node until the `lifetime` ends."""
    if shipment.version != __version__:
        raise TribranchError(
            f"A node has Tribranch {__version__}, and the driver {shipment.version}. Install the same."
        )
    root = lifetime.enter_context(cache.scratch())
    env = await in_thread(_unpack, shipment, mirrors, root)
    lifetime.enter_context(env.sandboxes.pinned(Pins(shipment.images, backend=shipment.backend)))
    await lifetime.enter_async_context(env.running())
    return env


async def _refusal_of(env: Environment, job: EpisodeJob, agent: Agent, folder: AttemptFolder) -> str | None:
    """Play an episode. A service's refusal ends the whole run, so the driver must hear of it."""
    try:
        await play(env, job, agent, folder)
    except Refused as error:
        return str(error)
    return None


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
    import ray

    path = cache.folder("shipped") / name
    with cache.locked(path), cache.scratch() as draft:
        if not path.exists():
            _extract(ray.get(mirrors), draft)
            draft.rename(path)
    return path


def _extract(data: bytes, folder: Path) -> None:
    on_host("tar", "-x", "--no-same-owner", "-C", folder, input=data)
