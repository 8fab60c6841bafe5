"""A task whose golden is the surveyed commit, and whose baseline is that commit with something broken."""

from collections.abc import Sequence

from tribranch.authoring.evidence import Evidence
from tribranch.authoring.sources.survey import Survey
from tribranch.inventory.facts import facts_of
from tribranch.languages import inline
from tribranch.project.task_files import TaskFile
from tribranch.repo import patches
from tribranch.repo.tree import Changes
from tribranch.task.runtime import DEFAULT
from tribranch.task.task import Trees
from tribranch.verify.trial import Trial


def trial_of(survey: Survey, broken: Changes, hidden: Changes) -> Trial:
    """For a baseline that has the `broken` source, and the `hidden` files with some tests cut out."""
    whole = survey.trial
    mirror = whole.workspaces.mirror
    baseline = patches.keep(mirror, whole.trees.golden, inline.laid_over(broken, hidden))
    uncut = inline.laid_over(broken, {path: survey.written.read(path) for path in hidden})
    test = patches.keep(mirror, baseline, {path: uncut[path] for path in hidden})
    return Trial(whole.workspaces, Trees(baseline, test, whole.trees.golden), whole.suite, whole.stop)


def task_file(
    survey: Survey, task: str, evidence: Evidence, kind: str, unrequired: Sequence[str] = ()
) -> tuple[TaskFile, dict[str, bytes]]:
    """With no prompt yet, and with the patches that it names."""
    mirror = evidence.mirror
    trees = evidence.trial.trees
    diffs = {
        f"patches/{task}.baseline.diff": patches.between(mirror, trees.golden, trees.baseline),
        f"patches/{task}.test.diff": patches.between(mirror, trees.baseline, trees.test),
    }
    baseline_patch, test_patch = diffs
    workspaces = survey.trial.workspaces
    file = TaskFile(
        **facts_of(mirror, trees, evidence.fix).model_dump(exclude={"kind"}),
        **survey.trial.suite.model_dump(include={"test_files", "test_command", "root", "timeout"}),
        kind=kind,
        repo=workspaces.repo,
        baseline=survey.commit,
        baseline_patch=baseline_patch,
        test_patch=test_patch,
        golden=survey.commit,
        runtime=None if workspaces.runtime.name == DEFAULT else workspaces.runtime.name,
        prompt="-",
        ignore_tests=(*survey.aside, *unrequired),
    )
    return file, diffs
