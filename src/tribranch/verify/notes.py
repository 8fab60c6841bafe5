"""What a task's author should know of how it is graded. No note changes a result."""

from tribranch import languages
from tribranch.base.text import some
from tribranch.task.report import Report
from tribranch.verify.building import frozen_builds
from tribranch.verify.expectation import Expectation
from tribranch.verify.trial import Trial


def notes_on(trial: Trial, expected: Expectation) -> tuple[str, ...]:
    notes = []
    if missing := uninstalled_modules(trial, expected.baseline, expected.fail_to_pass):
        notes.append(
            f"The baseline fails only because {some(missing)} is not installed, so a stub of that name would pass. "
            "Install it with `setup`."
        )
    if expected.golden.borrowed:
        notes.append(
            f"Only the tests use {some(list(expected.golden.borrowed))}, so they get golden's version. "
            "If that is part of the fix, add it to `unprotect`."
        )
    if expected.set_aside:
        notes.append(
            f"{some(expected.set_aside, 10)} did not pass on golden, or may fail, and so will not count."
        )
    exposed = set(trial.unprotected(expected.golden)) - expected.golden.doctests.keys()
    if incidental := [test for test in expected.if_present if test not in exposed]:
        notes.append(
            f"{some(incidental, 10)} came from golden's own source, so a submission need not have them."
        )
    if files := sorted(set(map(expected.golden.file_of, exposed))):
        notes.append(
            f"The tests in {some(files)} are unprotected: they share files with the source. "
            "An agent can edit them, and any that only golden has are not required."
        )
    if frozen := frozen_builds(trial.workspaces.layout(trial.trees.baseline, trial.stop)):
        notes.append(
            f"`setup` compiled {some(frozen)} once, so a fix in its source is never built. Compile it in `build`."
        )
    return tuple(notes)


def uninstalled_modules(trial: Trial, baseline: Report, tests: list[str]) -> list[str]:
    """The modules that are not installed, if the baseline fails these tests for nothing but their absence."""
    missing = {languages.symptom(baseline.result(test, baseline).detail).missing_module for test in tests}
    if "" in missing:
        return []
    for path in trial.workspaces.mirror.tree(trial.trees.golden):
        if any(part.partition(".")[0] in missing for part in path.split("/")):
            return []
    return sorted(missing)
