"""Telling what a sentence of a commit is about, by its wording. A pattern has an example beside it."""

import re

from tribranch.languages.source import WORD


def any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def _sentences(*openings: str) -> re.Pattern[str]:
    """Matches a sentence that opens in any of these ways, after whatever punctuation."""
    return re.compile(rf"\W*{any_of(*openings)}", re.I)


_CHORE = re.compile(
    any_of(
        r"\[?pre-commit",  # [pre-commit.ci] autoupdate
        r"(\w+ )?chores\b",  # Weekly chores
        r"(chore|ci|docs?|style|build|refactor)(\([^()]*\))?:",  # docs(api): typo
        r"(bump|upgrade|update) (the )?(version|dependenc|requirements|pre-commit)",  # Bump version
        r"(prepare( for)? )?(release|version) (version )?v?\d",  # Prepare for release 2.1
        r"v?\d+(\.\d+)+\W*$",  # v2.1.0
        r"start (version|development)",  # Start version 2.2
        r"drop (support for )?(eol )?python",  # Drop Python 3.8
        r"(apply|run) (black|ruff|isort|pyupgrade|gofmt|rustfmt|prettier)",  # Apply black
        r"reformat\b|fix lint\b",
    ),
    re.I,
)

_ADDING = "(also|and|add|added|adds|adding|update[ds]?|fix(e[ds])?|more|include[ds]?)"
_BY_PRODUCT = any_of(
    "(unit ?)?tests?|coverage|mypy|typing|typos?",
    r"changelog|changes\.\w+|news|docs|documentation|readme|\w+\.rst",
    r"merge conflic\w*",
)
_ABOUT_THE_WORK = _sentences(
    rf"({_ADDING} )+(\S+ ){{0,3}}{_BY_PRODUCT}\b",  # Also add a regression test
    r"(address|apply|code) (\w+ )?(review|suggestion|comment|feedback)",  # Address review comments
    r"update \S+\.\w+$",  # Update core.py
    r"tests?(\(\w+\))?:",  # test(cli): cover it
    r"(related|follow-up (on|to)|see also)\b",  # Follow-up to the last one
    r".*\bimports\W*$",  # Sort imports
    r"merge (branch|pull|commit)|(this )?reverts?\b",  # This reverts commit
    r"thanks?\b|(patch|contributed|reported) by|credits?( goes)?( to\b|:)|generated with",  # Patch by Ann
    r"(tests?( it)?|notes|(other )?changes( for users)?)\W*$",  # Notes:
)
_ABOUT_THE_MEANS = _sentences(
    r"(the|this) (\w+ )?(fix|patch|solution|commit)\b",  # The simplest fix is
    r"fix(ed)? (this|it)\b|instead\b|we now\b",  # Instead, we keep a list
    r"(use|reuse|replace|refactor|rewrite|switch|call|move|wrap|mark)\b",  # Use a set
    r"(check|validate|declare|store|cache|compute)\b",  # Cache the result
    r".*\b(mypy|ruff|the (existing )?tests?|test_\w+)\b",  # That upsets mypy
    r".*(\bself\.\w| [=!]= )",  # Only if self.width == 0
)
_IMPERATIVE = any_of(
    "emit|remove|drop|delete|gate|anchor|guard|skip|relax|reorder|rearrange|extract|convert|coerce|pass|set",
    "change|copy|compare|match|track|restrict|require|initiali[sz]e|normali[sz]e|split|strip|catch|apply",
    "update|make",
)
_AN_ORDER = _sentences(rf"((so|now|only|just|simply|also|then),? )?{_IMPERATIVE}\b")  # So strip it first

_BEFORE_A_PURPOSE = re.compile(r"(?i).* (?:to (?=avoid|fix|prevent|allow|support|handle)|so (?:that )?)")
_BY_DOING = re.compile(r" by \w+ing\b.*")
_AS_CODE = re.compile(
    any_of(
        r"`[^`]*`",
        r"\w*_\w*",  # snake_case
        r"\w+(?=\()",  # called()
        r"\w+(?:\.\w+)+",  # dotted.name
        r"\w*[a-z][A-Z]\w*",  # camelCase
    )
)
_FILLER = re.compile(
    any_of(
        "wip|fix(es|ed|up)?|update[ds]?|changes?|cleanup|tidy|todo|tmp|oops|describe|make|pass|work",
        "minor|misc|more|some|small|bugs?|issue|problem|tests?|stuff|things|code",
        "something|is|are|wrong|missing|broken|here|an?|the|it|this|that|and|for|of|to|in|up|please",
    )
)


def is_chore(sentence: str) -> bool:
    """Whether it announces housekeeping."""
    return bool(_CHORE.match(sentence))


def says_nothing(sentence: str) -> bool:
    """Whether it is about the work that was done, and not about the code's behaviour."""
    return is_chore(sentence) or bool(_ABOUT_THE_WORK.match(sentence)) or not content_words(sentence)


def is_about_the_means(sentence: str) -> bool:
    return bool(_ABOUT_THE_MEANS.match(sentence))


def is_an_order(sentence: str) -> bool:
    """Below its subject, a commit's message gives the cure so. A subject or a changelog may put behaviour so."""
    return bool(_AN_ORDER.match(sentence))


def purpose_of(sentence: str) -> str:
    """Of "Sort the keys to avoid a crash", "avoid a crash"."""
    return _BEFORE_A_PURPOSE.sub("", sentence)


def without_the_means(sentence: str) -> str:
    """Of "Avoid a crash by sorting the keys", "Avoid a crash"."""
    return _BY_DOING.sub("", sentence)


def names_in(sentence: str) -> list[str]:
    """The words that are written as code."""
    return WORD.findall(" ".join(_AS_CODE.findall(sentence)))


def content_words(text: str) -> list[str]:
    return [word for word in WORD.findall(text.lower()) if not _FILLER.fullmatch(word)]
