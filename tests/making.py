"""Making tasks in process, as the commands do. Each function returns the job's tally."""

from concurrent.futures import ThreadPoolExecutor

import anyio

from tribranch.authoring.job import Job
from tribranch.authoring.pipeline import make_tasks
from tribranch.authoring.sources.carving.source import CarvedFeatures
from tribranch.authoring.sources.commits import Commits
from tribranch.authoring.sources.imported import ImportedRows
from tribranch.authoring.sources.injected import InjectedFaults
from tribranch.authoring.sources.triage import Triage


async def mine(env, **options):
    job = Job(env, **options)
    await make_tasks(job, Commits(job, Triage(job).choose()), advance=print)
    return job.tally


async def mutate(env, at_once=1, limit=100, restore=False, **options):
    job = Job(env, limit=limit, restore=restore)
    await make_tasks(job, InjectedFaults(job, **options), at_once, advance=print)
    return job.tally


async def carve(env, limit=9, **options):
    job = Job(env, limit=limit)
    await make_tasks(job, CarvedFeatures(job, **options), advance=print)
    return job.tally


def written_by_people(tests):
    return tuple(test for test in tests if "_lookalike_" not in test and "_probe_" not in test)


def import_rows(env, file):
    """On a thread of its own, so that a test may call it with or without a running loop."""
    job = Job(env)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(anyio.run, make_tasks, job, ImportedRows(job, file)).result()
    return job.tally
