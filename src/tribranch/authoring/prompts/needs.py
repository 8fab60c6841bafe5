"""What a solver has to be told: the names, keywords, paths and texts that golden brings and the tests rely on."""

import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename
from typing import NamedTuple

from tribranch import languages
from tribranch.authoring.evidence import Evidence
from tribranch.languages.fix import FixedFile
from tribranch.languages.prompts import Need
from tribranch.languages.source import Text

_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[-#0-9.]*[a-zA-Z]|\$\{[^{}]*\}|\n")
"""What a format fills in. A test can spell out only the pieces between."""
_MAX_TEXTS = 200


class _TestedText(NamedTuple):
    path: str
    string: Text
    shared: str
    """The part of it that the tests spell out."""


def needs(evidence: Evidence) -> list[Need]:
    found = list(_paths(evidence))
    for fixed in evidence.fix:
        found += fixed.after.needs(fixed.file(fixed.old).data, evidence.usage)
    known = evidence.in_baseline(need.word for need in found if need.is_guessable)
    found = [replace(need, is_guessable=need.is_guessable and need.word in known) for need in found]
    return list(dict.fromkeys([*found, *_texts(evidence, {need.word for need in found})]))


def _paths(evidence: Evidence) -> Iterator[Need]:
    """New files that the tests import or open by name."""
    trees = evidence.trial.trees
    for path in sorted(
        evidence.mirror.tree(trees.golden).keys() - evidence.mirror.tree(trees.baseline).keys()
    ):
        if not languages.is_code(path):
            word = basename(path)
        elif languages.of(path).imports_files:
            word = languages.of(path).module_name(path)
        else:
            continue
        is_named = re.search(
            rf"(?m)(^\s*(from|import) .*\b|[./\"']|::){re.escape(word)}\b", evidence.usage.text
        )
        protection = evidence.written.protection
        is_listed = languages.is_code(path) and re.search(
            rf"\b{re.escape(basename(path))}\b", evidence.usage.text
        )
        if word and (is_named or is_listed or protection.is_shared(path)) and not protection.covers(path):
            what = "module" if languages.is_code(path) else "file"
            yield Need("path", word, f"There is a new {what}, `{path}`.", path)


def _texts(evidence: Evidence, names: set[str]) -> Iterator[Need]:
    tested = []
    for fixed in evidence.fix:
        for string in _new_strings(fixed)[:_MAX_TEXTS]:
            shared = _shared(string.text, evidence)
            if shared and shared not in names:
                tested.append(_TestedText(fixed.path, string, shared))
    old = evidence.in_baseline((_longest_piece(one.string.text) for one in tested), as_words=False)
    for path, string, shared in tested:
        is_known = _longest_piece(string.text) in old
        shown = f"``{string.text}``" if "`" in string.text else f"`{string.text}`"
        if string.raised and " " in string.text.strip():
            statement = f"`{string.raised}` has the message {shown}"
        elif not is_known:
            statement = f"The exact text {shown} is used."
        else:
            continue
        yield Need("text", shared, statement.replace("\n", "\\n"), path, is_guessable=is_known)


def _new_strings(fixed: FixedFile) -> list[Text]:
    old = {string.text for string in fixed.before.strings()}
    new = {string.text: string for string in fixed.after.strings() if string.text not in old}
    return list(new.values())


def _longest_piece(text: str) -> str:
    return max(map(str.strip, _FIELD.split(text)), key=len)


def _shared(text: str, evidence: Evidence) -> str:
    """The longest run of a text's words that the tests spell out. One word counts only if it is all of a string."""
    if text.isidentifier() and re.search(rf"(\.{text}\b|\b{text}=)", evidence.usage.text):
        return text
    tested = "\n".join(evidence.test_strings)
    best = ""
    for piece in _FIELD.split(text[:1000]):
        is_one_word = len(_word_spans(piece)) == 1
        for run, words in _runs_in(tested, piece):
            is_whole = run in evidence.test_strings or (is_one_word and _is_word_of(run, tested))
            is_telling = len(run) >= 3 if is_whole else len(run) >= 8 and words > 1
            if is_telling:
                best = max(best, run, key=len)
    return best


def _runs_in(tested: str, piece: str) -> Iterator[tuple[str, int]]:
    """Each run of this piece's words that the tested text holds, with the number of words."""
    spans = _word_spans(piece)
    for first, (start, _) in enumerate(spans):
        for words, (_, end) in enumerate(spans[first:], 1):
            run = piece[start:end].strip(".,:;!?'\"")
            if run not in tested:
                break
            yield run, words


def _word_spans(text: str) -> list[tuple[int, int]]:
    return [word.span() for word in re.finditer(r"\S*\w\S*", text)]


def _is_word_of(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))
