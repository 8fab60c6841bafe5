"""Where tasks are made and audited: on this machine, or on a Ray cluster. The pipeline itself always runs here."""

from collections.abc import Iterator, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

from tribranch.authoring.audit import Audit, audit
from tribranch.authoring.job import Job
from tribranch.authoring.sources import CandidateSource, Order
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.worker import Loader


class Workshop(Protocol):
    at_once: int
    """How many candidates or audits it has room for."""

    def source(self, job: Job, order: Order) -> AbstractContextManager[CandidateSource[Any, Any]]: ...

    async def audit(self, env: Environment, task: ScenarioCall, repeat: int = 3) -> Audit: ...


class ThisMachine:
    def __init__(self, at_once: int) -> None:
        self.at_once = at_once

    def source(self, job: Job, order: Order) -> AbstractContextManager[CandidateSource[Any, Any]]:
        return nullcontext(order.source(job))

    async def audit(self, env: Environment, task: ScenarioCall, repeat: int = 3) -> Audit:
        return await audit(env, task, repeat)


@contextmanager
def workshop(
    env: Environment, repositories: Set[str | None], at_once: int | None, remote: Loader | None
) -> Iterator[Workshop]:
    """`repositories` are those that a cluster is to be sent. With `remote`, its workers load the project by that."""
    if remote:
        from tribranch.authoring.workshops.cluster import on_cluster

        with on_cluster(env, repositories, at_once, remote) as cluster:
            yield cluster
    else:
        yield ThisMachine(env.sandboxes.at_once(at_once))
