"""What a commit's authors wrote about its behaviour: in its message, its changelog and its manual."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tribranch import languages
from tribranch.authoring.evidence import Evidence
from tribranch.authoring.prompts import cleaning
from tribranch.authoring.prompts.behaviour import Behaviour
from tribranch.authoring.prompts.markdown import fenced
from tribranch.authoring.prompts.phrases import any_of, content_words
from tribranch.languages.fix import changed_files
from tribranch.languages.source import WORD
from tribranch.repo.messages import message_of
from tribranch.repo.mirror import Mirror
from tribranch.task.task import Trees

_LONGEST_MESSAGE = 20_000
_LONGEST_ENTRY = 20
_LONGEST_MANUAL = 50
_CHANGELOG = re.compile(
    any_of(
        r"(^|/)(change|news|history|release|whatsnew)[^/]*(\.(rst|md|txt)$|/)",  # docs/changes.rst, news/12.bugfix
        r"^(change|news|history)\w*$",  # CHANGES
    ),
    re.I,
)
_HEADING = re.compile(
    r"\s*"
    + any_of(
        r"#|[-=~^*]{3}",  # Markdown's, and the rule under reStructuredText's
        r"\W*(unreleased|version \S+|v?\d[\w.]*( \W.*)?)\W*$",  # 2.1.0 (2024-01-31)
        r"\W*(added|fixe[ds]|features|bug ?fixes)\W*$",
        r"\W*(nothing|none|no changes)( yet)?\W*$",  # under a new "Unreleased"
        r"\[.*\]: ",  # where a link leads
    ),
    re.I,
)


@dataclass(frozen=True)
class Account:
    text: str
    behaviour: Callable[[str], str]
    """Keeps of any other text what was kept of the authors'."""


def of_commit(mirror: Mirror, commit: str) -> str:
    """The commit's message, less all that points at people or at the fix."""
    message = cleaning.without_trailers(message_of(mirror, commit)[:_LONGEST_MESSAGE])
    return (cleaning.tidy(cleaning.without_pointers(message)) or "Describe the problem here.") + "\n"


def account(evidence: Evidence, commit: str, stated: set[str], *, is_shown: bool) -> Account:
    """`stated` are the new names that a prompt may use. A changelog's entry replaces the message's body.

    One sentence can give all of a small fix away: "Check for Mapping, not dict". If the prompt shows an example,
    it can spare any sentence that might.
    """
    behaviour = Behaviour(evidence, stated)
    is_wary = is_shown and behaviour.is_small_fix
    subject, _, body = cleaning.without_labels(of_commit(evidence.mirror, commit)).partition("\n")
    entry, manual = _added_documentation(evidence.mirror, commit)

    title = behaviour.of(subject, is_subject=True, is_wary=is_wary)
    description = behaviour.of(entry, is_wary=is_wary) or behaviour.of(body, is_wary=True)
    said = set(content_words(title))
    paragraphs = [text for text in description.split("\n\n") if not said.issuperset(content_words(text))]
    if stated.isdisjoint(WORD.findall(manual)) or behaviour.quotes_the_fix(manual):
        manual = ""
    manual = manual and "For the manual:\n\n" + fenced(cleaning.tidy(manual, keep_spaces=True), "text")
    return Account("\n\n".join(filter(None, [title, *paragraphs, manual])), behaviour.of)


def _added_documentation(mirror: Mirror, commit: str) -> tuple[str, str]:
    """What a commit adds to the changelog, and to the manual. More than one change's worth counts as nothing."""
    entry: list[str] = []
    manual: list[str] = []
    for file in changed_files(mirror, Trees(mirror.resolve(f"{commit}^"), commit, commit), _is_documentation):
        if _CHANGELOG.search(file.path):
            entry += [line for line in file.added if not _HEADING.match(line)]
        else:
            manual += file.added
    return (
        cleaning.without_pointers("".join(entry)) if len(entry) <= _LONGEST_ENTRY else "",
        "".join(manual) if len(manual) <= _LONGEST_MANUAL else "",
    )


def _is_documentation(path: str) -> bool:
    return languages.is_documentation(path) or bool(_CHANGELOG.search(path))
