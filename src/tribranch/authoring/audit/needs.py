"""What the hidden tests need of a solution, and no solver could know: an unstated word, or a private part."""

import re
from collections.abc import AsyncIterator
from typing import cast

from tribranch.authoring.audit.subject import Subject
from tribranch.base.concurrency import in_thread
from tribranch.inventory.findings import Finding, FindingKind
from tribranch.languages.prompts import Need
from tribranch.repo.tree import Changes

_MOST_TRIED = 12


async def findings(subject: Subject) -> AsyncIterator[Finding]:
    """A word is needed if golden fails once it is changed."""
    doubtful = await in_thread(_doubtful, subject)
    private = await in_thread(_reworked_privately, subject)
    for need in doubtful[:_MOST_TRIED]:
        if await subject.reward(_with_another_word(need, subject)) >= 1:
            continue
        if not need.is_stated_in(subject.prompt):
            detail = (
                f"The hidden tests need the {need.kind} `{need.word}`, which golden introduces in "
                f"{need.path}, and which the prompt does not give. Add this to the prompt:\n{need.statement}"
            )
            yield Finding(kind=cast(FindingKind, f"unstated_{need.kind}"), detail=detail)
        if need.is_private:
            private.append(need.word)
    for word in private:
        detail = (
            f"The hidden tests use `{word}`, a private part of golden, so a right fix that is built in "
            "another way fails. Test the public behaviour, or add those tests to `ignore_tests`."
        )
        yield Finding(kind="private_part", severity="warning", detail=detail)


def _doubtful(subject: Subject) -> list[Need]:
    by_word = {}
    for brief in subject.briefs:
        for need in brief.needs:
            is_doubtful = need.is_private or not need.is_stated_in(subject.prompt)
            if is_doubtful and not need.is_guessable:
                by_word[need.word] = need
    return list(by_word.values())


def _reworked_privately(subject: Subject) -> list[str]:
    words: set[str] = set()
    for brief in subject.briefs:
        words.update(brief.reworked_privately())
    return sorted(words)


def _with_another_word(need: Need, subject: Subject) -> Changes:
    """Golden, as a solver who chose another word would have written it."""
    golden = subject.verifier.golden.changes
    if need.kind == "text":
        (fixed,) = (fixed for fixed in subject.fix if fixed.path == need.path)
        # A text that runs over several lines is changed in its longest word.
        words = need.word if need.word in "".join(fixed.added) else max(need.word.split(), key=len)
        return golden | {need.path: fixed.replacing(re.escape(words), "other")}
    pattern = rf"\b{re.escape(need.word)}\b"
    other = f"{need.word}X"
    changes = golden | {fixed.path: fixed.replacing(pattern, other) for fixed in subject.fix if fixed.new}
    if need.kind == "path" and need.path in changes:
        changes[re.sub(pattern, other, need.path)] = changes.pop(need.path)
    return changes
