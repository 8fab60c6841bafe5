"""Writing a task's prompt as a bug report, from evidence, and telling what is wrong with any prompt."""

import re
from functools import cached_property

from tribranch.authoring import leaks, messages
from tribranch.authoring.evidence import WORD, Evidence, Failing
from tribranch.authoring.examples import Example, example, symptom
from tribranch.authoring.lookalike import lookalike
from tribranch.authoring.needs import Need, needs

MAX_EXAMPLES = 3
_MAX_OTHERS = 12
_OPENINGS = {
    "fault": "Something that used to work is broken. Find the cause, and mend it.",
    "faults": "Some things that used to work are broken, for more than one reason. Find each cause, and mend it.",
    "function": "`{name}`, in `{path}`, raises NotImplementedError. Write it, as its docstring and its callers ask.",
}


class Brief:
    """All that a prompt for this task has to say, and must not."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @cached_property
    def needs(self) -> list[Need]:
        return needs(self.evidence)

    @cached_property
    def is_feature(self) -> bool:
        return any(need.kind != "text" and not need.is_guessable for need in self.needs)

    def reworked_privately(self) -> set[str]:
        """Private functions that the tests call or replace, and whose parameters or results golden changes."""
        return {
            word
            for fixed in self.evidence.fix
            for hunk in fixed.hunks
            if re.fullmatch(r"_[^_]\w*", word := fixed.place_of(hunk).rpartition(".")[2])
            and word in self.evidence.test_words
            and re.search(r"(?m)^\s*(def|return|yield) ", "".join(hunk.removed))
        }

    def of_commit(self, commit: str) -> str:
        shown = self._examples(is_mined=True)
        told = messages.account(
            self.evidence, commit, {need.word for need in self.needs}, is_shown=bool(shown)
        )
        description = "\n\n".join(filter(None, (told.title, told.description)))
        if not shown and len(messages.content_words(description)) <= 8:
            shown = self._question()
        listed = dict.fromkeys(need.statement for need in self.needs)
        unshown = (one for one in self.evidence.failing if one.family not in shown)
        others = [told.behaviour(self.evidence.docstring(one)) or _subject(one) for one in unshown]
        return _joined(
            description or f"Something is {'missing' if self.is_feature else 'wrong'}.",
            told.manual and f"## For the manual\n\n{_fenced(told.manual, 'text')}",
            self._what_happens(shown),
            _section(
                "## Cases to get right", [f"- {text}" for text in dict.fromkeys(others) if text][:_MAX_OTHERS]
            ),
            _section("## Interface", [f"- {statement}" for statement in listed]),
        )

    def of_injected(self, kind: str | None) -> str:
        opening = _OPENINGS.get(kind or "", _OPENINGS["fault"])
        if kind == "function":
            fixed = self.evidence.fix[0]
            opening = opening.format(name=fixed.place_of(fixed.hunks[0]), path=fixed.path)
        return _joined(opening, self._what_happens(self._examples(is_mined=False) or self._question()))

    def faults(self, prompt: str) -> list[str]:
        """What can be seen to be wrong without running anything."""
        unstated = (need for need in self.needs if not (need.is_guessable or need.is_stated_in(prompt)))
        return [
            *(["It does not say what is wrong."] if self.is_empty(prompt) else []),
            *(f"It leaves out `{need.word}`, which the tests need." for need in unstated),
            *(
                f"It quotes the fix: `{line}`"
                for line in leaks.in_prompt(leaks.telling_lines(self.evidence.trial), prompt)
            ),
        ]

    def is_empty(self, prompt: str) -> bool:
        """A short prompt has to share a word with the tests or the fix: "Mend area" does, and "wip" does not."""
        words = messages.content_words(prompt)
        if len(words) >= 8 or not prompt.isascii():
            return False
        about = (self.evidence.test_text, *(f"{f.path} {''.join(f.new)}" for f in self.evidence.fix))
        known = {part[:4] for word in WORD.findall(" ".join(about).lower()) for part in word.split("_")}
        return bool(messages.CHORE.match(prompt.strip())) or known.isdisjoint(
            p[:4] for w in words for p in w.split("_")
        )

    @cached_property
    def _showable(self) -> list[tuple[Failing, Example]]:
        found = [(one, shown) for one in self.evidence.failing[:20] if (shown := example(self.evidence, one))]
        found = [pair for pair in found if not _is_knock_on(pair[1])] or found
        return sorted(found, key=lambda pair: pair[1].code.count("\n") // 12)[:MAX_EXAMPLES]

    def _examples(self, *, is_mined: bool) -> dict[str, str]:
        """By family. One check at least stays unshown, so that no list of special cases can pass.

        If that is the only one, a mined task shows a case like it. An injected bug needs none, since the code
        round it and the visible tests still say what is right.
        """
        found = self._showable
        texts = {one.family: _told(shown) for one, shown in found}
        if len(found) == len(self.evidence.failing) and all(shown.is_whole for _, shown in found):
            last = found[-1][0]
            del texts[last.family]
            if is_mined and not texts and (alike := lookalike(self.evidence, last)):
                texts[last.family] = _told(alike)
        return texts

    def _question(self) -> dict[str, str]:
        """Where no example can be shown: the only failing check, without its answer."""
        if not self._showable or not (shown := self._showable[0][1]).question:
            return {}
        now = f"raises `{_first_line(shown.now)}`" if _is_crash(shown.now) else "gives a wrong result"
        return {self._showable[0][0].family: f"This {now}:\n\n{_fenced(shown.question, shown.language)}"}

    def _what_happens(self, shown: dict[str, str]) -> str:
        now = symptom(self.evidence.detail(self.evidence.failing[0].cases[0]))
        parts = list(dict.fromkeys(shown.values())) or [
            f"Now it fails with `{_first_line(now)}`."
        ] * _is_crash(now)
        closing = ["Other inputs of the same kind must work too."] if shown else []
        return _section("## What happens", [*parts, *closing], "\n\n")


def _told(shown: Example) -> str:
    now = f" Now it ends in:\n\n{_fenced(shown.now, 'text')}" if shown.now else ""
    return f"This should pass:\n\n{_fenced(shown.code, shown.language)}" + (
        f"\n\n{now.strip()}" if now else ""
    )


def _is_knock_on(shown: Example) -> bool:
    """Whether it fails only because its file imports a new name that it does not use itself."""
    missing = re.match(r"ImportError: cannot import name '(\w+)'", shown.now)
    return bool(missing and missing[1] not in WORD.findall(shown.code))


def _is_crash(now: str) -> bool:
    return bool(re.match(r"[\w.]+(Error|Exception|Warning)\b", now)) and not now.startswith("AssertionError")


def _first_line(text: str) -> str:
    return text.partition("\n")[0].replace("`", "'")


def _subject(failing: Failing) -> str:
    """What a test is about, by its name, which holds none of its inputs. One word says nothing."""
    name = failing.family.rpartition("::")[2]
    text = " ".join(re.sub(r"^[Tt]ests?|(?<=[a-z])(?=[A-Z])|_|issue_?\d+", " ", name).split())
    return text.capitalize() if len(messages.content_words(text)) > 1 else ""


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _section(heading: str, parts: list[str], separator: str = "\n") -> str:
    return f"{heading}\n\n{separator.join(parts)}" if parts else ""


def _joined(*parts: str) -> str:
    return ("\n\n".join(filter(None, parts)) + "\n").encode(errors="replace").decode()
