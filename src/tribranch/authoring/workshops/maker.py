"""A worker of a Ray cluster that screens candidates, completes them and audits tasks. It writes nothing that lasts."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tribranch.authoring.audit import audit
from tribranch.authoring.dropped import Dropped, broken_tasks_as_drops
from tribranch.authoring.finishing import finished
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.ledger import KnownTasks, MadeBefore
from tribranch.authoring.sources import NewTask, Order
from tribranch.base.concurrency import in_thread
from tribranch.base.output import write
from tribranch.errors import SandboxError, TaskError, TribranchError, UsageError, decides_nothing
from tribranch.inventory import findings
from tribranch.project.environment import Environment
from tribranch.project.task_files import FileSource, TaskFile
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.worker import Shipment, opened

Files = dict[str, bytes]
"""By their paths from the top of the project."""


@dataclass(frozen=True)
class Commission:
    """All that a worker has to know of a job."""

    order: Order
    known: KnownTasks
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Dropped | TribranchError | None = None
    files: Files = field(default_factory=dict)
    """The runtimes that it has inferred, and what an audit has stored."""


def save(root: Path, files: Files) -> None:
    """A runtime's locks come before it, since it is taken to be whole once its file is there."""
    for name in sorted(files, key=lambda name: name.endswith(".toml")):
        write(root / name, files[name], durable=False)


def new_runtimes(env: Environment, shared: set[str]) -> Files:
    """Those whose paths are not yet among the `shared`, which they then join."""
    root = env.settings.root
    paths = {str(path.relative_to(root)) for path in env.workspaces.catalog.files()} - shared
    shared |= paths
    return {path: (root / path).read_bytes() for path in paths}


class _Work:
    """One job, as far as this worker has had a part in it."""

    def __init__(self, env: Environment, commission: Commission) -> None:
        self.job = Job(env, **commission.options)
        self.job.known = commission.known
        self._source = commission.order.source(self.job)
        self._rounds: Iterator[Sequence[Candidate]] = self._source.rounds()
        self._screened: dict[str, Any] = {}
        self._rounds_given = 0

    def round(self, heard: list[dict[str, str | None]]) -> Sequence[Candidate] | None:
        """The one after those that were heard of. A worker that takes over goes through them all."""
        while True:
            for candidate, reason in heard[self._rounds_given - 1].items() if self._rounds_given else ():
                self._source.hear(candidate, reason)
            candidates = next(self._rounds, None)
            self._rounds_given += 1
            if self._rounds_given > len(heard):
                return candidates

    def screen(self, candidate: Candidate) -> Candidate | MadeBefore | None:
        """What screening found stays here, and the candidate stands for it."""
        with broken_tasks_as_drops():
            screened = self._source.screen(candidate)
        if screened is None or isinstance(screened, MadeBefore):
            return screened
        self._screened[candidate.id] = screened
        return candidate

    def complete(self, candidate: Candidate) -> NewTask:
        with broken_tasks_as_drops():
            screened = self._screened.pop(candidate.id, None) or self._source.screen(candidate)
            return replace(finished(self._source.complete(screened)), draft=None)


class Maker:
    def __init__(self) -> None:
        self._lifetime = AsyncExitStack()
        self._loading = asyncio.Lock()
        self._env: Environment | None = None
        self._shared: set[str] = set()
        self._work: dict[int, _Work] = {}

    async def step(
        self,
        shipment: Shipment,
        mirrors: list[Any],
        files: Files,
        job: int,
        commission: list[Any],
        name: str,
        argument: Any,
    ) -> Reply:
        """Run the method of `_Work` that has this name. The commission is in a list, and so is fetched only once."""
        env = await self._load(shipment, mirrors[0], files)
        if job not in self._work:
            self._work[job] = _Work(env, await commission[0])
        reply = await _replying(in_thread(getattr(self._work[job], name), argument))
        return replace(reply, files=new_runtimes(env, self._shared))

    async def audit(
        self, shipment: Shipment, mirrors: list[Any], files: Files, task: ScenarioCall, repeat: int
    ) -> Reply:
        """`files` begin with the task's own, if it has one."""
        env = await self._load(shipment, mirrors[0], files)
        root = env.settings.root
        if task.scenario not in env.scenarios:
            path = root / next(iter(files))
            env.add_task(TaskFile.read(path).source(path))
        reply = await _replying(audit(env, task, repeat))
        source = env.find(task.scenario).source
        paths = [
            findings.path_of(root, task.scenario),
            *([source.measured] if isinstance(source, FileSource) else []),
        ]
        stored = {str(path.relative_to(root)): path.read_bytes() for path in paths if path.exists()}
        return replace(reply, files=new_runtimes(env, self._shared) | stored)

    async def end(self, job: int) -> None:
        if work := self._work.pop(job, None):
            work.job.crew.stop.set()

    async def close(self) -> None:
        await self._lifetime.aclose()

    async def _load(self, shipment: Shipment, mirrors: Any, files: Files) -> Environment:
        async with self._loading:
            if self._env is None:
                self._env = await opened(shipment, mirrors, self._lifetime)
                new_runtimes(self._env, self._shared)
        save(self._env.settings.root, files)
        self._shared.update(files)
        return self._env


async def _replying(work: Awaitable[Any]) -> Reply:
    """An error travels as one of the plain kinds, since those can be made again from their message."""
    try:
        return Reply(await work)
    except Dropped as why:
        return Reply(error=why)
    except (TribranchError, OSError) as error:
        kind = (
            SandboxError
            if decides_nothing(error)
            else UsageError
            if isinstance(error, UsageError)
            else TaskError
        )
        return Reply(error=kind(str(error)))
