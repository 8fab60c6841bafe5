"""What the tests do not guard, and a prompt that says nothing. No submission is needed to see these."""

from collections.abc import AsyncIterator, Iterator

from tribranch.authoring.audit.subject import Subject
from tribranch.base.concurrency import in_thread
from tribranch.base.text import some
from tribranch.inventory.findings import Finding
from tribranch.languages import main_tests
from tribranch.repo import grep
from tribranch.repo.tree import within
from tribranch.verify.notes import uninstalled_modules
from tribranch.verify.protection.protect import named_paths
from tribranch.verify.protection.split import Split


async def findings(subject: Subject) -> AsyncIterator[Finding]:
    for check in (_no_twin, _missing_package, _left_out, _empty_prompt, _unshown_probe):
        for finding in await in_thread(list[Finding], check(subject)):
            yield finding


def _no_twin(subject: Subject) -> Iterator[Finding]:
    for verifier in subject.telling:
        if verifier.suite.twins and not verifier.twinned:
            detail = (
                f"No fail-to-pass test of `{verifier.suite.command}` has a twin, so code that the runner imports "
                "could fake a pass. Let a test compare a result with a literal."
            )
            yield Finding(kind="no_twin", severity="warning", detail=detail)


def _missing_package(subject: Subject) -> Iterator[Finding]:
    for verifier in subject.verifiers:
        expected = verifier.expectation
        if missing := uninstalled_modules(verifier, expected.baseline, expected.fail_to_pass):
            detail = (
                f"The baseline fails only because {some(missing)} is not installed, so a stub of that name would pass. "
                "Add it to the runtime."
            )
            yield Finding(kind="missing_package", detail=detail)


def _left_out(subject: Subject) -> Iterator[Finding]:
    """Only a command that names its test files can leave some out by accident."""
    named: set[str] = set()
    for verifier in subject.verifiers:
        suite = verifier.suite
        if "{test_files}" not in suite.test_command or not suite.test_files:
            return
        for file in suite.test_files:
            named.update(named_paths(file, suite.script))
    if "." in named:
        return
    if older := [path for path in _tests_that_use_the_fix(subject) if not within(path, named)]:
        detail = (
            f"The tests in {some(older)} use what golden changes and are not run, so a fix may break them. "
            "Add them to `test_files`, or run: tribranch strengthen"
        )
        yield Finding(kind="left_out", severity="warning", detail=detail)


def _tests_that_use_the_fix(subject: Subject) -> list[str]:
    modules = {fixed.language.module_name(fixed.path) for fixed in subject.fix} - {""}
    if not modules:
        return []
    mirror = subject.verifier.workspaces.mirror
    test_ref = subject.verifier.trees.test
    users = grep.files_with_words(mirror, [test_ref], modules)
    _, tests = main_tests(filter(Split(mirror, test_ref).is_test, users))
    return tests


def _empty_prompt(subject: Subject) -> Iterator[Finding]:
    if subject.briefs[0].is_empty(subject.prompt):
        detail = "The prompt does not say what is wrong. Describe the behaviour, or run: tribranch redraft"
        yield Finding(kind="empty_prompt", detail=detail)


def _unshown_probe(subject: Subject) -> Iterator[Finding]:
    for code in subject.briefs[0].left_out_of(subject.prompt):
        detail = f"A generated test asks for this, and the prompt does not show it. Put it back:\n{code}"
        yield Finding(kind="unstated_example", detail=detail)
