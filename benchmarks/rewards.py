"""How many real tasks have a twin, whether honest work is ever punished, and what the guards cost.

    python benchmarks/rewards.py PROJECT...

Each project holds mined tasks. Golden is graded on each, and so are up to three later commits that change the
same source: the next, the middle one and the newest. A later commit is "punished" if it passes the required tests
and earns 0 all the same. Prints a table for docs/measurements.md.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import tribranch
from tribranch.languages import is_code
from tribranch.languages.runner import RunOptions
from tribranch.repo.git import git
from tribranch.repo.tree import Changes
from tribranch.task.report import Report
from tribranch.verify import control
from tribranch.verify.verdict import Verdict
from tribranch.verify.verifier import Verifier
from tribranch.workspace.submission import Submission, without_ignored

GROUP = 16
COLUMNS = {
    "tasks": "Tasks",
    "twinned": "With a twin",
    "mended": "Fail-to-pass tests",
    "twins": "With a twin",
    "golden": "Golden earns 1",
    "later": "Later commits that pass",
    "punished": "Punished",
}


class Timed(Verifier):
    """Adds up the seconds of its runs, by what each was for."""

    spent: Counter[str]

    def run(
        self,
        submitted: Changes,
        seen: Report | None = None,
        options: RunOptions | None = None,
        twins: Changes | None = None,
        *,
        control: Callable[[Report], object] | None = None,
    ) -> Report:
        began = time.monotonic()
        report = super().run(submitted, seen, options, twins, control=control)
        kind = "twins" if twins else "control" if submitted is self.golden.changes else "tests"
        self.spent[kind] += time.monotonic() - began
        return report

    def timed(self, *submissions: Submission) -> tuple[Verdict, Counter[str]]:
        self.spent = Counter()
        return [self.grade(submission) for submission in submissions][-1], self.spent


def later_commits(verifier: Verifier) -> list[str]:
    source = [f":(literal){path}" for path in verifier.golden.changes if is_code(path)]
    span = ("--ancestry-path", "--reverse", f"{verifier.trees.golden}..HEAD")
    commits = git(verifier.workspaces.mirror.path, "rev-list", *span, "--", *source).decode().split()
    return list(dict.fromkeys(commits[at] for at in (0, len(commits) // 2, -1))) if commits else []


def measure(verifier: Timed, name: str, *, with_group: bool) -> Counter[str]:
    def submission(changes: Changes) -> Submission:
        return without_ignored(verifier.workspaces.snapshot(verifier.trees.baseline), dict(changes))

    verifier.spent = Counter()
    has_twin = bool(verifier.twinned)
    golden, spent = verifier.timed(submission(verifier.golden.changes))
    found = Counter(tasks=1, twinned=int(has_twin), golden=int(golden.passed))
    found.update(mended=len(golden.fail_to_pass), twins=len(golden.twinned))
    found.update({"passing": spent["tests"], "twin seconds": spent["twins"]})
    print(name, golden.reason, f"{len(golden.twinned)} of {len(golden.fail_to_pass)}", file=sys.stderr)
    for commit in later_commits(verifier):
        verdict = verifier.grade(
            submission(verifier.workspaces.mirror.changes(verifier.trees.baseline, commit))
        )
        passes = all(r.status == "passed" for r in (verdict.fail_to_pass | verdict.pass_to_pass).values())
        found.update(later=int(passes), punished=int(passes and not verdict.passed))
        print(" ", commit[:10], verdict.reason[:200], file=sys.stderr)
    if with_group:
        control._known.clear()  # as in a process that has not calibrated the task itself
        spent = verifier.timed(*[Submission()] * GROUP)[1]
        found.update({"failing": spent["tests"], "control seconds": spent["control"]})
    return found


def row(name: str, found: Counter[str]) -> str:
    shares = (found["twin seconds"] / found["passing"], found["control seconds"] / found["failing"])
    return f"| {' | '.join([name, *(str(found[key]) for key in COLUMNS), *(f'{s:.0%}' for s in shares)])} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("projects", nargs="+", type=Path)
    headings = ["Project", *COLUMNS.values(), "Twins add", f"Controls add to {GROUP} failures"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for project in parser.parse_args().projects:
        env = tribranch.load(project)
        total = Counter[str]()
        for name, scenario in env.scenarios.items():
            if scenario.source:
                (verifier,) = Timed.all_of(env.workspaces, scenario.source.resolve(env.workspaces))
                total.update(measure(verifier, name, with_group=not total))
        print(row(project.name, total), flush=True)
