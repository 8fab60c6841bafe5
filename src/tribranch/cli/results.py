"""Commands that show runs."""

from pathlib import Path

from tribranch.cli.app import Dataset, run_async


def view(
    *runs: Path, tasks: bool = False, dataset: Dataset = None, html: Path | None = None, port: int = 8766
) -> None:
    """Show runs on a local page, which follows them while they go. With several, each is compared with the first.

    Parameters
    ----------
    runs
        Run directories. By default, the newest under runs/.
    tasks
        Show the project's tasks instead, with pass rates from these runs, or from all under runs/.
    html
        Write one self-contained file instead of serving.
    port
        The port on loopback. With 0, a free one is picked.
    """
    import asyncio

    from tribranch.base.output import check_output, replacing
    from tribranch.errors import UsageError
    from tribranch.inventory.listing import inventory
    from tribranch.loading import load
    from tribranch.runs.store import Run
    from tribranch.viewer.data import Runs
    from tribranch.viewer.page import write_self_contained
    from tribranch.viewer.tasks import Tasks

    stored = sorted((dataset or Path()).glob("runs/*/run.json"), key=lambda path: path.stat().st_mtime)
    folders = [path.parent for path in stored]
    shown: Runs | Tasks
    if tasks:
        env = load(dataset or ".")
        shown = Tasks(env, run_async(inventory(env)), [Run.open(path) for path in runs or folders])
    elif runs or stored:
        shown = Runs([Run.open(path) for path in runs or folders[-1:]])
    else:
        raise UsageError(
            "There is no run under runs/. Name a run directory, or make one with: tribranch eval"
        )
    if html:
        check_output(html, folder=False)
        with replacing(html) as file:
            write_self_contained(shown, file)
        print(f"Wrote {html}.")
    else:
        from tribranch.viewer.server import serve

        asyncio.run(serve(shown, port))


def compare(a: Path, b: Path, /) -> None:
    """Compare two runs' rewards on the tasks that both graded, and list those that only one solved.

    Parameters
    ----------
    a
        A run directory.
    b
        Another. The difference is B minus A.
    """
    from tribranch.base.text import some
    from tribranch.cli.display import say, table
    from tribranch.errors import UsageError
    from tribranch.runs import compare
    from tribranch.runs.store import Run

    found = compare.compare(list(Run.open(a).short_results()), list(Run.open(b).short_results()))
    if found is None:
        raise UsageError("No task is graded in both runs.")
    if found.flipped:
        table(
            ("flipped task", "A", "B"),
            ((flip.task, f"{flip.a:.2f}", f"{flip.b:.2f}") for flip in found.flipped),
        )
        say()
    say(f"A: {found.mean_a:.3f} ({a})\nB: {found.mean_b:.3f} ({b})")
    say("B - A: {:+.3f} (95% interval {:+.3f} to {:+.3f})".format(found.difference, *found.interval))
    say(f"{found.shared} shared tasks, {len(found.flipped)} flipped; {found.unpaired} graded in one run only")
    if found.changed:
        say(f"These tasks were changed between the runs: {some(list(found.changed))}")
