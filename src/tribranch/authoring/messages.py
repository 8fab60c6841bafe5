"""What a commit's authors wrote about its behaviour: in its message, its changelog and its manual."""

import re
from dataclasses import dataclass

from tribranch.authoring import leaks
from tribranch.authoring.evidence import WORD, Evidence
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
    r"[:{](issue|pr|user|ghuser|gh)[:}]`[^`]*`|[:{](func|class|meth|attr|exc|data|mod)[:}](?=`)"
    r"|\[\]\(|`\s*`_*|\(\s*[,.]?\s*\)|(?<=[(\s])(?i:issue|pr|gh-) ?\d+\b"
)
_LABEL = re.compile(r"(?im)^([-*] )?(\[[^\]]*\] *|(fix|feat|bug|bugfix|enh|perf)(\([^()]*\))?!?: *)")
CHORE = re.compile(
    r"""\[?pre-commit | (chore|ci|docs?|style|build|refactor)(\([^()]*\))?:
    | (bump|upgrade|update)\ (the\ )?(version|dependenc|requirements|pre-commit)
    | (prepare(\ for)?\ )?(release|version)\ (version\ )?v?\d | v?\d+(\.\d+)+\W*$ | start\ (version|development)
    | drop\ (support\ for\ )?(eol\ )?python
    | (apply|run)\ (black|ruff|isort|pyupgrade|gofmt|rustfmt|prettier) | reformat\b | fix\ lint\b""",
    re.I | re.X,
)
"""A subject that announces housekeeping."""
_ABOUT_THE_WORK = re.compile(
    r"""\W*( ((also|and|add|added|adds|adding|update[ds]?|fix(e[ds])?|more|include[ds]?)\ )+(\S+\ ){0,3}
        ((unit\ ?)?tests?|changelog|changes\.\w+|news|docs|documentation|readme|coverage|mypy|typing|typos?)\b
    | (address|apply|code)\ (\w+\ )?(review|suggestion|comment|feedback) | update\ \S+\.\w+$ | merge\ (branch|pull)
    | thanks?\b | (patch|contributed|reported)\ by | generated\ with | tests?(\ it)?\W*$ )""",
    re.I | re.X,
)
_MEANS = re.compile(
    r"""^(use|using|replace|switch|call|move|rewrite|change|wrap)\b.*?
        \ (to\ (?=avoid|fix|prevent|allow|support|handle)|so\ that\ )
    | \ by\ \w+ing\b.*""",
    re.I | re.X,
)
"""The first half of "Use a weak reference to avoid a leak", and the second of "Avoid a leak by using one"."""
_ONLY_MEANS = re.compile(
    r"""\W*( (the|this)\ (fix|patch|solution)\b | fix(ed)?\ (this|it)\W*$ | instead,?\ (we|use)
    | (we\ )?(now\ )?(use|refactor|replace)[ds]?\b )""",
    re.I | re.X,
)
_CHANGELOG = re.compile(
    r"(?i)(^|/)(change|news|history|release|whatsnew)[^/]*(\.(rst|md|txt)$|/)|^(change|news|history)\w*$"
)
_MANUAL = re.compile(r"(?i)\.(rst|md)$")
_FILLER = re.compile(
    r"wip|fix(es|ed|up)?|update[ds]?|changes?|minor|misc|more|some|small|bugs?|issue|problem|tests?|stuff|things"
    r"|cleanup|tidy|todo|tmp|oops|describe|here|an?|the|it|this|that|and|for|of|to|in|up|please|code|work|make|pass"
)


@dataclass(frozen=True)
class Account:
    message: str
    notes: str
    """What the commit adds to the changelog."""
    manual: str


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


def account(evidence: Evidence, commit: str, stated: set[str]) -> Account:
    """`stated` are the new names that a prompt may use."""
    keep = _Behaviour(evidence, stated).of
    texts = changed_files(
        evidence.mirror, evidence.trial.trees, lambda p: bool(_CHANGELOG.search(p) or _MANUAL.search(p))
    )
    notes = [line for text in texts if _CHANGELOG.search(text.path) for line in text.added]
    notes = [
        line
        for line in notes
        if not re.match(
            r"(?i)\s*(#|[-=~^*]{3}|\W*(unreleased|version \S+|v?\d[\w.]*|added|fixed|bug ?fixes)\W*$|\[.*\]: )",
            line,
        )
    ]
    manual = [line for text in texts if not _CHANGELOG.search(text.path) for line in text.added]
    shown = (
        _tidy("".join(manual), keep_spaces=True)
        if len(manual) <= 50 and len(content_words("".join(manual))) > 12
        else ""
    )
    return Account(
        keep(_LABEL.sub(r"\1", of_commit(evidence.mirror, commit))),
        keep(_POINTER.sub("", "".join(notes))) if len(notes) <= 20 else "",
        "" if leaks.in_prompt(leaks.telling_lines(evidence.trial), shown) else shown,
    )


class _Behaviour:
    """Keeps the sentences that say what, and drops those that say how."""

    def __init__(self, evidence: Evidence, stated: set[str]) -> None:
        self._lines = leaks.telling_lines(evidence.trial)
        added = {word for lines in self._lines.values() for line in lines for word in WORD.findall(line)}
        imports = (
            line
            for fixed in evidence.fix
            for line in fixed.added
            if re.match(r"\s*(import|from \S+ import|use) ", line)
        )
        old = {word for fixed in evidence.fix for word in WORD.findall("".join(fixed.old))}
        self._imported = (
            {word for line in imports for word in WORD.findall(line)} - old - {"from", "import", "use", "as"}
        )
        self._inner = (added | self._imported) - old - evidence.test_words - stated

    def of(self, text: str) -> str:
        paragraphs = re.split(r"\n\s*\n|\n(?=\s*[-*] )", _LEFT_BEHIND.sub("", text))
        kept = (
            " ".join(
                filter(
                    None, map(self._sentence, re.split(r"(?<=[.!?])\s+(?=[A-Z`])", " ".join(part.split())))
                )
            )
            if "```" not in part and ">>> " not in part
            else part * (not leaks.in_prompt(self._lines, part))
            for part in paragraphs
        )
        return "\n\n".join(dict.fromkeys(part for part in kept if content_words(part)))[:3000]

    def _sentence(self, text: str) -> str:
        text = _MEANS.sub("", re.sub(r"^[-*] +| (?=[.,:](\s|$))", "", text)).strip()
        as_code = WORD.findall(" ".join(re.findall(r"`[^`]*`|\w*_\w*|\w+(?=\()|(?<=\w\.)\w+", text)))
        names_the_means = self._inner & {*as_code, *self._imported.intersection(WORD.findall(text))}
        if (
            names_the_means
            or any(p.match(text) for p in (CHORE, _ABOUT_THE_WORK, _ONLY_MEANS))
            or leaks.in_prompt(self._lines, text)
        ):
            return ""
        return text[:1].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text


def _tidy(text: str, *, keep_spaces: bool = False) -> str:
    lines = (
        (line if keep_spaces else re.sub(r"(?<=\S) +", " ", line)).rstrip() for line in text.splitlines()
    )
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip().encode(errors="replace").decode()
