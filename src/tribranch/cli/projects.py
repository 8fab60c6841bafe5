"""Commands that make a project, validate it, serve it and clean up after it."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from tribranch.cli.app import Dataset, Ids, Protocol, Sandbox
from tribranch.cli.flags import NO_HINTS, Hinted


def init(folder: Path, /, *, repo: str | None = None) -> None:
    """Write a new project: env.py, its tools and graders, and sample tasks.

    Parameters
    ----------
    folder
        Where the project goes.
    repo
        Your repository, as a URL or a path. The sample tasks are then left out.
    """
    from tribranch.project import scaffold

    scaffold.init(folder, repo)
    next_step = (
        "then write a task in tasks/, or make some with: tribranch carve, or tribranch mine"
        if repo
        else "then run: tribranch validate"
    )
    print(f"Wrote a project to {folder}. Go there, {next_step}")


def validate(
    *, ids: Ids = None, hinting: Hinted = NO_HINTS, dataset: Dataset = None, sandbox: Sandbox = None
) -> int:
    """Check that an empty submission fails each task, and that its golden fix earns 1."""
    from tribranch.cli.steps import Steps
    from tribranch.loading import load

    steps = Steps(load(dataset or ".", sandbox=sandbox), ids, hinting.wanted)
    steps.validate()
    return steps.status


def serve(
    *,
    http: bool = False,
    scenario: str | None = None,
    hinting: Hinted = NO_HINTS,
    watch: bool = False,
    host: str | None = None,
    port: int = 8765,
    token: str | None = None,
    output: Path | None = None,
    protocol: Protocol = None,
    dataset: Dataset = None,
    sandbox: Sandbox = None,
) -> None:
    """Serve the tasks over MCP: on stdio, or over HTTP to a trainer or an agent of yours.

    Parameters
    ----------
    http
        Serve over HTTP.
    scenario
        Over HTTP, start this task at once, print what an agent needs, and grade it at the end.
    watch
        Reload tasks/ and grading/ when they change.
    host
        The address to listen on. By default, 127.0.0.1.
    port
        The port to listen on. With 0, a free one is picked.
    token
        The token that HTTP clients must send. By default TRIBRANCH_TOKEN, or a new one that is printed.
    output
        Over HTTP, keep the episodes as a run in this folder.
    """
    from tribranch.errors import UsageError
    from tribranch.loading import load
    from tribranch.sandbox.backends.uid import reap_as_process_one

    reap_as_process_one()
    env = load(dataset or ".", sandbox=sandbox, protocol=protocol)
    # In the image, only a port that `docker run -p` publishes can be reached from outside.
    address = host or ("0.0.0.0" if env.sandboxes.abilities.in_server else "127.0.0.1")
    if output and (watch or not (http or scenario)):
        raise UsageError(
            "--output needs --http, and cannot go with --watch, since a run's tasks must not change."
        )
    if hinting.wanted and not (http or scenario):
        raise UsageError("--hints needs --http. On stdio, the client asks for them with `hints_enabled`.")
    if not (http or scenario):
        if env.settings.protocol == "hud-0.6":
            return env.run("hud-0.6", host=address, port=port, watch=watch)
        return env.run(watch=watch)
    from tribranch.cli.reports import show_outcome

    arguments = env.tasks([scenario], hints=hinting.wanted)[0].args if scenario else None
    where = {"host": address, "port": port, "token": token, "output": output, "hints": hinting.wanted}
    return env.run("http", **where, watch=watch, scenario=scenario, arguments=arguments, report=show_outcome)


def doctor(*, dataset: Dataset = None, sandbox: Sandbox = None) -> int:
    """Check that the sandbox starts, isolates and grades, and show which limits hold. It works in any folder."""
    from tribranch.cli.display import problem, table
    from tribranch.loading import load
    from tribranch.project.doctor import examine
    from tribranch.settings import Settings
    from tribranch.workspace.workspaces import Workspaces

    workspaces = (
        load(dataset, sandbox=sandbox).workspaces
        if dataset
        else Workspaces(Settings.load(Path(), sandbox=sandbox))
    )
    checks = list(examine(workspaces))
    table(
        ("the sandbox", "result", "by"), ((c.what, c.result, c.detail * (c.result == "ok")) for c in checks)
    )
    for check in checks:
        if check.result != "ok":
            problem(check.what, check.detail)
    return int(any(check.result == "FAILED" for check in checks))


def clean(*, days: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 14) -> None:
    """Remove leftover containers and scratch folders, and caches that are no longer used.

    Parameters
    ----------
    days
        Keep caches that were used within this many days.
    """
    from tribranch.base import cache
    from tribranch.base.logs import log
    from tribranch.sandbox.backends.engine import NoEngine, remove_leftovers

    try:
        print(f"Removed {remove_leftovers()} containers.")
    except NoEngine:
        log.info("No Docker engine answers, so no containers were looked for.")
    print(f"Removed {cache.sweep()} scratch folders and {cache.remove_unused(days)} cache entries.")
