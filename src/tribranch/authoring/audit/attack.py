"""Wrong fixes to try on a task: a special case of its prompt, and golden with one change taken back."""

from tribranch.authoring.audit.cheats import in_each
from tribranch.authoring.audit.subject import Subject
from tribranch.authoring.parts import parts
from tribranch.authoring.prompts.markdown import fenced, joined
from tribranch.base.concurrency import in_thread
from tribranch.base.text import printable
from tribranch.inventory.findings import Finding, Strength
from tribranch.inventory.in_sight import tests_in_sight
from tribranch.languages.fix import changed_by
from tribranch.repo.tree import Changes

_MOST_PARTS = 12
_LONGEST_DIFF = 6000


async def attack(subject: Subject) -> tuple[Strength, list[Finding]]:
    """A part that survives is no finding, since golden may do more than the prompt asks."""
    golden = subject.verifier.golden.changes
    tried = await in_thread(parts, subject.fix, _MOST_PARTS)
    survivors = [_shortened(part.diff) for part in tried if await subject.reward(part.of(golden)) >= 1]
    strength = Strength(parts=len(tried), survivors=tuple(survivors))
    if not (special := await in_thread(_special_case, subject, await in_thread(_all_that_is_shown, subject))):
        return strength, []
    if await subject.reward(special) < 1:
        return strength.model_copy(update={"special_case": "fails"}), []
    # A fix that lies outside any function is still there, whatever the input.
    if await subject.reward(await in_thread(_special_case, subject, "")) >= 1:
        return strength, []
    verifier = subject.verifier
    files = await in_thread(changed_by, verifier.workspaces.mirror, verifier.trees.golden, special)
    detail = (
        "Code that is right only for the values that a solver is shown earns 1. Test other inputs too, or run: "
        f"tribranch strengthen\n{_shortened(''.join(file.diff for file in files))}"
    )
    return strength.model_copy(update={"special_case": "passes"}), [
        Finding(kind="special_case", detail=detail)
    ]


def _all_that_is_shown(subject: Subject) -> str:
    verifier = subject.verifier
    tests = verifier.expectation.fail_to_pass
    in_sight = tests_in_sight(
        verifier.workspaces.mirror, verifier.trees.baseline, verifier.suite.test_files, tests
    )
    return joined(subject.prompt, *(fenced(text, "") for text in in_sight.values()))


def _special_case(subject: Subject, prompt: str) -> Changes:
    changes = in_each(subject.fix, lambda cheats, file: cheats.special_case(file, prompt))
    golden = subject.verifier.golden.changes
    return {} if changes.items() <= golden.items() else golden | changes


def _shortened(diff: str) -> str:
    return printable(diff if len(diff) <= _LONGEST_DIFF else f"{diff[:_LONGEST_DIFF]}\n...")
