"""Commands that find tasks, and find fault with them."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from tribranch.cli.app import Dataset, Ids, MaxParallel, Sandbox, run_async


def mine(
    repo: str | None = None,
    /,
    *,
    since: str | None = None,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    path: list[str] | None = None,
    test_command: str | None = None,
    runtime: str | None = None,
    timeout: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    model: str | None = None,
    max_parallel: MaxParallel = None,
    sandbox: Sandbox = None,
) -> None:
    """Turn a repository's history into task files, in this project's tasks/.

    Parameters
    ----------
    repo
        A URL or a path. By default, the project's repository.
    since
        Only commits after a date (2024-01-31, '6 months ago') or a ref.
    limit
        Stop after this many new tasks.
    path
        Only commits that change source under this path.
    test_command
        How to run {test_files}. By default it follows from their language.
    runtime
        A file in runtimes/, or auto, in place of the `runtime` setting.
    timeout
        Seconds for one test run.
    model
        A model to draft the prompts. Without one, the commit messages are the drafts.
    """
    from tribranch.agents.providers import Endpoint
    from tribranch.authoring.mine import Miner
    from tribranch.cli.display import Meter, problem, say, table
    from tribranch.project.loader import load

    env = load(Path(), sandbox=sandbox, runtime=runtime)
    endpoint = Endpoint.of(model, env.settings) if model else None
    miner = Miner(env, env.repositories.unless_own(repo), test_command, timeout, limit, endpoint)
    chosen = miner.choose(since, path or [])
    with Meter("Mining", len(chosen)) as meter:
        run_async(miner.run(chosen, max_parallel, meter.advance))
    for reason, output in miner.examples.items():
        problem(f"One commit that {reason}", f"\n{output}\n")
    table(
        ("commits dropped", "because each"),
        ((count, reason) for reason, count in miner.dropped.most_common()),
    )
    say(f"\nNew tasks in tasks/: {len(miner.written)}, from {len(chosen)} candidates.")
    if miner.written:
        say("Their prompts are drafts: read them, then run: tribranch audit")
    elif miner.examples:
        say(
            "If the tests need dependencies, give --runtime auto. " * (not env.settings.runtime)
            + "If they run in another way, give --test-command."
        )


def audit(
    folder: Path | None = None,
    /,
    *,
    ids: Ids = None,
    repeat: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 3,
    json: bool = False,
    max_parallel: MaxParallel = None,
    dataset: Dataset = None,
    sandbox: Sandbox = None,
) -> int:
    """Find flaky tests, cheats that work, untested changes, unstated names and leaks.

    Parameters
    ----------
    folder
        A project or a dataset. By default, this folder.
    repeat
        Runs of the baseline and of golden, in the search for flaky tests.
    json
        Print the findings as JSON.
    """
    from json import dumps

    from tribranch.authoring.audit import Audit, audit
    from tribranch.cli.display import Meter
    from tribranch.cli.reports import show_audits
    from tribranch.loading import load

    env = load(folder or dataset or ".", sandbox=sandbox)
    tasks = env.tasks(ids)

    def finished(found: Audit) -> None:
        meter.advance(f"{found.task}: {', '.join(dict.fromkeys(f.kind for f in found.findings)) or 'clean'}")

    with Meter("Auditing", len(tasks)) as meter:
        audits = run_async(env.each(partial(audit, repeat=repeat), tasks, max_parallel, finished))
    if json:
        print(dumps([found.model_dump(mode="json") for found in audits], indent=2))
    else:
        show_audits(audits)
    return int(any(finding.severity != "warning" for found in audits for finding in found.findings))
