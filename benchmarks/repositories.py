"""How often any repository gives tasks with nothing configured. Prints a table for docs/inference.md.

    python benchmarks/repositories.py [--keep FOLDER] REPOSITORY...

For each, it takes ten candidate commits, evenly spread over the last five years of its history. Golden's
tests "run" if the run ends in a whole report in which more tests pass than fail. A task is "valid" if one
of the ten, tried quickest first, is mined and then passes validation.
"""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from pathlib import Path

import tribranch
from tribranch.authoring.job import Candidate, Job
from tribranch.authoring.pipeline import make_tasks
from tribranch.authoring.sources.commits import Commits
from tribranch.authoring.sources.history import CommitFilter, candidates
from tribranch.authoring.validate import validate
from tribranch.base.text import tail
from tribranch.project import scaffold
from tribranch.project.task_files import TaskFile
from tribranch.repo.git import git
from tribranch.repo.mirror import Mirror
from tribranch.verify.calibration import run_golden
from tribranch.verify.verifier import Verifier

COUNT = 10
PERIOD = 5 * 365 * 86_400
TIMEOUT = 300


def spread(mirror: Mirror) -> list[Candidate]:
    """The candidates of the default branch that are nearest to ten evenly spaced dates, newest first."""
    mirror.refresh()
    lines = git(mirror.path, "log", "--format=%H %ct", "HEAD").decode().splitlines()
    dates = {commit: int(date) for commit, date in map(str.split, lines)}
    left = [found for found in candidates(mirror, CommitFilter())[0] if found.id in dates]
    newest = max((dates[found.id] for found in left), default=0)
    chosen = []
    for step in range(min(COUNT, len(left))):
        wanted = newest - PERIOD * step // (COUNT - 1)
        chosen.append(min(left, key=lambda found: abs(dates[found.id] - wanted)))
        left.remove(chosen[-1])
    return chosen


def why_not(env: tribranch.Environment, commit: str) -> str | None:
    """Why golden's tests do not run."""
    try:
        source = TaskFile(commit=commit, prompt="-", timeout=TIMEOUT).source(Path("candidate.toml"))
        verifier, *_ = Verifier.all_of(env.workspaces, source.resolve(env.workspaces))
        report = env.workspaces.catalog.take_report(verifier.key) or run_golden(verifier)
    except tribranch.TribranchError as error:
        return str(error)
    passed = len(report.having("passed"))
    failed = len(report.having("failed"))
    if report.broken or passed <= failed:
        return f"{report.broken or ''} {passed} passed, {failed} failed\n{tail(report.log)}"
    return None


async def has_valid_task(project: Path, chosen: list[Candidate]) -> bool:
    job = Job(tribranch.load(project), limit=1, timeout=TIMEOUT)
    await make_tasks(job, Commits(job, chosen), advance=lambda progress: print_aside(progress.text))
    validations = await tribranch.load(project).each(validate)
    print_aside(*(found.problem or "" for found in validations))
    return any(not found.problem for found in validations)


def print_aside(*words: str) -> None:
    print(*words, file=sys.stderr, flush=True)


def measure(repository: str, folder: Path) -> str:
    name = re.split(r"[/:]", repository.removesuffix("/").removesuffix(".git"))[-1]
    began = time.monotonic()
    project = folder / name
    scaffold.init(project, repository)
    env = tribranch.load(project)
    chosen = spread(env.repositories.mirror())
    running = {}
    for candidate in chosen:
        started = time.monotonic()
        problem = why_not(env, candidate.id)
        print_aside(f"== {name} {candidate.id[:10]}:", problem or "runs")
        if not problem:
            running[candidate] = time.monotonic() - started
    valid = asyncio.run(has_valid_task(project, sorted(running, key=running.__getitem__)))
    runtimes = set(env.workspaces.catalog.decided.values())
    seconds = round(time.monotonic() - began)
    shared = len([runtime for runtime in runtimes if isinstance(runtime, str)])
    cells = (
        name,
        f"{len(running)} of {len(chosen)}",
        "yes" if valid else "no",
        shared,
        seconds,
    )
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("repositories", nargs="+")
    parser.add_argument("--keep", type=Path, help="a folder to leave the projects in")
    options = parser.parse_args()
    print("| Repository | Golden's tests run | A valid task | Runtimes | Seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for source in options.repositories:
            print(measure(source, options.keep or Path(scratch)), flush=True)
