"""What a commit's authors wrote about its behaviour: in its message, its changelog and its manual."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tribranch.authoring import leaks
from tribranch.authoring.evidence import Evidence
from tribranch.languages.source import WORD
from tribranch.repo.git import git
from tribranch.repo.mirror import Mirror
from tribranch.verify.fix import changed_files

_TRAILER = re.compile(
    r"(?im)^\s*(\w+(-\w+)+|fixes|closes|resolves|refs?|cc|link|bug|issue|pr): .*$|^\(cherry picked .*$"
)
_POINTER = re.compile(
    r"<?(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+>?|<?\b(?:https?://|www\.)\S+"
    r"|(?<!\w)\(?(?:(?i:fix(?:es)?|closes?|resolves?|see) )?#\d+\)?"
    r"|\b(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{7,64}\b"
)
_LEFT_BEHIND = re.compile(
    r"""(\ by\ )?[:{](issue|pr|user|gh\w*|cve)[:}]`[^`]*` | [:{](func|class|meth|attr|exc|data|mod)[:}](?=`)
    | (\ by)?\ \[@[\w-]+\](\ in\ \[\])? | \[\](\(\))? | (?<=[(\s])(?i:issue|pr|gh-)\ ?\d+\b | ^[\s-]*\|$
    | \ \((?i:by\ |thanks,?\ (to\ )?)?@[\w-]+(?i:\W+(thx|thanks))?\) | ^([-*]\ )?:\ | [,;]\Z""",
    re.X | re.M,
)
_LABEL = re.compile(r"(?im)^([-*] )?(\[[^\]]*\] *|(fix|feat|bug|bugfix|enh|perf)(\([^()]*\))?!?: *)")
CHORE = re.compile(
    r"""\[?pre-commit | (\w+\ )?chores\b | (chore|ci|docs?|style|build|refactor)(\([^()]*\))?:
    | (bump|upgrade|update)\ (the\ )?(version|dependenc|requirements|pre-commit)
    | (prepare(\ for)?\ )?(release|version)\ (version\ )?v?\d | v?\d+(\.\d+)+\W*$ | start\ (version|development)
    | drop\ (support\ for\ )?(eol\ )?python
    | (apply|run)\ (black|ruff|isort|pyupgrade|gofmt|rustfmt|prettier) | reformat\b | fix\ lint\b""",
    re.I | re.X,
)
"""A subject that announces housekeeping."""
_ABOUT_THE_WORK = re.compile(
    r"""\W*( ((also|and|add|added|adds|adding|update[ds]?|fix(e[ds])?|more|include[ds]?)\ )+(\S+\ ){0,3}
        ((unit\ ?)?tests?|changelog|changes\.\w+|news|docs|documentation|readme|coverage|mypy|typing|typos?
        |\w+\.rst|merge\ conflic\w*)\b
    | (address|apply|code)\ (\w+\ )?(review|suggestion|comment|feedback) | update\ \S+\.\w+$
    | tests?(\(\w+\))?: | (related|follow-up\ (on|to)|see\ also)\b | .*\bimports\W*$
    | merge\ (branch|pull|commit) | (this\ )?reverts?\b | thanks?\b
    | (patch|contributed|reported)\ by | credits?(\ goes)?(\ to\b|:) | generated\ with
    | (tests?(\ it)?|notes|(other\ )?changes(\ for\ users)?)\W*$ )""",
    re.I | re.X,
)
_PURPOSE = re.compile(r"(?i).* (?:to (?=avoid|fix|prevent|allow|support|handle)|so (?:that )?)")
_BY_DOING = re.compile(r" by \w+ing\b.*")
_ABOUT_THE_MEANS = re.compile(
    r"""\W*( (the|this)\ (\w+\ )?(fix|patch|solution|commit)\b | fix(ed)?\ (this|it)\b | instead\b | we\ now\b
    | (use|reuse|replace|refactor|rewrite|switch|call|move|wrap|mark|check|validate|declare|store|cache|compute)\b )
    | .*( \b(mypy|ruff|the\ (existing\ )?tests?|test_\w+)\b | \bself\.\w | \ [=!]=\  )""",
    re.I | re.X,
)
_AN_ORDER = re.compile(
    r"""\W*((so|now|only|just|simply|also|then),?\ )?
    (emit|remove|drop|delete|gate|anchor|guard|skip|relax|reorder|rearrange|extract|convert|coerce|pass|set|change
    | copy|compare|match|track|restrict|require|initiali[sz]e|normali[sz]e|split|strip|catch|apply|update|make)\b""",
    re.I | re.X,
)
"""Below its subject, a commit's message gives the cure as an order. A subject or a changelog may put behaviour so."""
_AS_CODE = re.compile(r"`[^`]*`|\w*_\w*|\w+(?=\()|\w+(?:\.\w+)+|\w*[a-z][A-Z]\w*")
_CALL_OR_TYPE = re.compile(r"\b[A-Za-z]\w+(?=\()|\b[A-Z][a-z]\w+")
_SMALL_FIX = 10
_CHANGELOG = re.compile(
    r"(?i)(^|/)(change|news|history|release|whatsnew)[^/]*(\.(rst|md|txt)$|/)|^(change|news|history)\w*$"
)
_HEADING = re.compile(
    r"(?i)\s*(#|[-=~^*]{3}|\W*(unreleased|version \S+|v?\d[\w.]*( \W.*)?"
    r"|added|fixe[ds]|features|bug ?fixes)\W*$|\[.*\]: )"
)
_MANUAL = re.compile(r"(?i)\.(rst|md)$")
_FILLER = re.compile(
    r"wip|fix(es|ed|up)?|update[ds]?|changes?|minor|misc|more|some|small|bugs?|issue|problem|tests?|stuff|things"
    r"|cleanup|tidy|todo|tmp|oops|describe|here|an?|the|it|this|that|and|for|of|to|in|up|please|code|work|make|pass"
)


@dataclass(frozen=True)
class Account:
    title: str
    description: str
    manual: str
    behaviour: Callable[[str], str]
    """Keeps of any other text what these have kept of theirs."""


def content_words(text: str) -> list[str]:
    return [word for word in WORD.findall(text.lower()) if not _FILLER.fullmatch(word)]


def of_commit(mirror: Mirror, commit: str) -> str:
    """The commit's message, less all that points at people or at the fix. A merge speaks through what it merges."""
    parents, _, message = (
        git(mirror.path, "log", "-1", "--format=%P%n%B", commit).decode(errors="replace").partition("\n")
    )
    if " " in parents and message.startswith("Merge "):
        messages = git(
            mirror.path, "log", "--no-merges", "--reverse", "-10", "--format=%B", f"{commit}^..{commit}"
        )
        message = message.partition("\n")[2].strip() or messages.decode(errors="replace")
    return (
        _tidy(_POINTER.sub("", _TRAILER.sub("", message[:20_000]))) or "Describe the problem here."
    ) + "\n"


def account(evidence: Evidence, commit: str, stated: set[str], *, is_shown: bool) -> Account:
    """`stated` are the new names that a prompt may use. A changelog's entry replaces the message's body.

    One sentence can give all of a small fix away: "Check for Mapping, not dict". If the prompt shows an example,
    it can spare any sentence that might.
    """
    behaviour, trees = _Behaviour(evidence, stated), evidence.trial.trees
    is_wary = is_shown and _code_of_small_fix(evidence) is not None
    texts = changed_files(
        evidence.mirror, trees, lambda path: bool(_CHANGELOG.search(path) or _MANUAL.search(path))
    )
    entries = [
        line
        for text in texts
        if _CHANGELOG.search(text.path)
        for line in text.added
        if not _HEADING.match(line)
    ]
    notes = behaviour.of(_POINTER.sub("", "".join(entries)), is_wary=is_wary) if len(entries) <= 20 else ""
    subject, _, body = _LABEL.sub(r"\1", of_commit(evidence.mirror, commit)).partition("\n")
    manual = "".join(line for text in texts if not _CHANGELOG.search(text.path) for line in text.added)
    is_on_topic = not stated.isdisjoint(WORD.findall(manual)) and manual.count("\n") <= 50
    title = behaviour.of(subject, is_subject=True, is_wary=is_wary)
    paragraphs = (notes or behaviour.of(body, is_wary=True)).split("\n\n")
    return Account(
        title,
        "\n\n".join(text for text in paragraphs if not {*content_words(text)} <= {*content_words(title)}),
        _tidy(manual, keep_spaces=True) if is_on_topic and not behaviour.quotes_the_fix(manual) else "",
        behaviour.of,
    )


class _Behaviour:
    """Keeps the sentences that say what. A cure follows its problem, so it stops at the first that says how."""

    def __init__(self, evidence: Evidence, stated: set[str]) -> None:
        self._lines = leaks.telling_lines(evidence.trial)
        source = {word for fixed in evidence.fix for word in WORD.findall("".join([*fixed.old, *fixed.new]))}
        tests = b"\n".join(map(evidence.written.content, evidence.written.hidden))
        public = {word for word in WORD.findall(tests.decode(errors="replace")) if word[0] != "_"}
        builtins = {name for fixed in evidence.fix for name in fixed.language.builtins}
        self._inner = source - public - stated - evidence.usage.words - builtins - {"_"}
        """The names that a user of the code would not know."""
        changed = {fixed.place_of(hunk).rpartition(".")[2] for fixed in evidence.fix for hunk in fixed.hunks}
        private = ([part for part in name.split("_") if len(part) > 3] for name in changed if name[:1] == "_")
        self._private = [parts for parts in private if len(parts) > 2]
        """The private functions that golden changes, as words. "Recompile list breaks" names `_compile_list_break`."""
        used = {*_CALL_OR_TYPE.findall(_code_of_small_fix(evidence) or "")} - evidence.usage.words - stated
        self._means = {word.lower() for word in used}
        """What a small fix calls or names, and its tests do not."""

    def quotes_the_fix(self, text: str) -> bool:
        return bool(leaks.in_prompt(self._lines, text))

    def of(self, text: str, *, is_subject: bool = False, is_wary: bool = False) -> str:
        kept: list[list[str]] = []
        for part in re.split(r"\n\s*\n|\n(?=\s*[-*] )", _LEFT_BEHIND.sub("", text)):
            is_code = "```" in part or ">>> " in part
            kept.append([])
            for sentence in (
                [part] if is_code else re.split(r"(?<=[.!?])\s+(?=[A-Z`_])", " ".join(part.split()))
            ):
                if not is_code:
                    sentence = _BY_DOING.sub(
                        "", re.sub(r"^[-*] +| \([\s,]*\)| (?=[.,:](\s|$))", "", sentence)
                    )
                if is_subject and self._is_how(sentence, is_wary):
                    sentence = _PURPOSE.sub("", sentence)
                if CHORE.match(sentence) or _ABOUT_THE_WORK.match(sentence) or not content_words(sentence):
                    continue
                if self._is_how(sentence, is_wary):
                    return _paragraphs(kept)
                kept[-1].append(
                    sentence[0].upper() + sentence[1:] if re.match(r"[a-z]+ ", sentence) else sentence
                )
        return _paragraphs(kept)

    def _is_how(self, sentence: str, is_wary: bool) -> bool:
        if is_wary and (
            _AN_ORDER.match(sentence) or self._means.intersection(WORD.findall(sentence.lower()))
        ):
            return True
        names = WORD.findall(" ".join(_AS_CODE.findall(sentence)))
        if any(all(part[:5] in sentence.lower() for part in parts) for parts in self._private):
            return True
        return bool(
            _ABOUT_THE_MEANS.match(sentence) or self._inner.intersection(names)
        ) or self.quotes_the_fix(sentence)


def _code_of_small_fix(evidence: Evidence) -> str | None:
    """The code that golden adds, if it changes only a few lines."""
    added = [code for fixed in evidence.fix for code in fixed.language.code_in(fixed.added)]
    removed = [code for fixed in evidence.fix for code in fixed.language.code_in(fixed.removed)]
    return "\n".join(added) if len(added) + len(removed) <= _SMALL_FIX else None


def _paragraphs(sentences: list[list[str]]) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, map(" ".join, sentences))))[:3000]


def _tidy(text: str, *, keep_spaces: bool = False) -> str:
    lines = (
        (line if keep_spaces else re.sub(r"(?<=\S) +", " ", line)).rstrip() for line in text.splitlines()
    )
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip().encode(errors="replace").decode()
