"""Writing a task's prompt as a bug report, from evidence, and telling what is wrong with any prompt."""

import re
from collections.abc import Iterable
from functools import cached_property

from tribranch import languages
from tribranch.authoring import leaks
from tribranch.authoring.evidence import Evidence, Failing
from tribranch.authoring.prompts import messages
from tribranch.authoring.prompts.needs import needs
from tribranch.authoring.prompts.phrases import content_words, is_chore
from tribranch.languages.cases import leaves
from tribranch.languages.prompts import Example, Need
from tribranch.languages.source import WORD
from tribranch.task.test_id import TestId

MAX_EXAMPLES = 3
_MAX_OTHERS = 12
_FEW_WORDS = 8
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
        found = set()
        for fixed in self.evidence.fix:
            for hunk in fixed.hunks:
                word = fixed.place_of(hunk).rpartition(".")[2]
                is_private = word.startswith("_") and not word.startswith("__")
                if is_private and word in self.evidence.usage.words and fixed.changes_a_contract(hunk):
                    found.add(word)
        return found

    def of_commit(self, commit: str) -> str:
        shown = self._examples()
        stated = {need.word for need in self.needs}
        told = messages.account(self.evidence, commit, stated, is_shown=bool(shown))
        description = "\n\n".join(filter(None, (told.title, told.description)))
        if not shown and len(content_words(description)) <= _FEW_WORDS:
            shown = self._question()
        unshown = (one for one in self.evidence.failing if one.family not in shown)
        cases = _distinct(told.behaviour(one.summary) or _subject(one) for one in unshown)
        return _joined(
            description or f"Something is {'missing' if self.is_feature else 'wrong'}.",
            told.manual and f"## For the manual\n\n{_fenced(told.manual, 'text')}",
            self._what_happens(shown),
            self.edge_cases,
            _listed("## Cases to get right", cases[:_MAX_OTHERS]),
            _listed("## Interface", _distinct(need.statement for need in self.needs)),
        )

    def of_injected(self, kind: str | None) -> str:
        opening = _OPENINGS.get(kind or "", _OPENINGS["fault"])
        if kind == "function":
            fixed = self.evidence.fix[0]
            opening = opening.format(name=fixed.place_of(fixed.hunks[0]), path=fixed.path)
        return _joined(opening, self._what_happens(self._examples() or self._question()), self.edge_cases)

    def faults(self, prompt: str) -> list[str]:
        """What can be seen to be wrong without running anything."""
        found = ["It does not say what is wrong."] if self.is_empty(prompt) else []
        for need in self.needs:
            if not (need.is_guessable or need.is_stated_in(prompt)):
                found.append(f"It leaves out `{need.word}`, which the tests need.")
        for line in leaks.in_prompt(leaks.telling_lines(self.evidence.trial), prompt):
            found.append(f"It quotes the fix: `{line}`")
        found += [
            f"It leaves out this example, which the tests need:\n{code}"
            for code in self.unshown_probes(prompt)
        ]
        return found

    def unshown_probes(self, prompt: str) -> list[str]:
        squeezed = "".join(prompt.split())
        codes = (probe.without_context for probe in self._probes)
        return [code for code in codes if "".join(code.split()) not in squeezed]

    def shows_all_that_fails(self, prompt: str) -> bool:
        """Whether the only check that is known to fail has its inputs in the prompt, so that a special case passes."""
        only = self.evidence.failing[0]
        is_alone = len(self.evidence.failing) == len(only.cases) == 1 and not self.evidence.generated
        if not (is_alone and only.written):
            return False
        for case in only.written.cases(self.evidence.failure(only))[:1]:
            inputs = list(leaves([case.values[number] for number in case.inputs]))
            return bool(inputs) and all(_is_spelt_out(one, prompt) for one in inputs)
        return False

    @property
    def edge_cases(self) -> str:
        """The section that shows the probes."""
        if not self._probes:
            return ""
        context = _distinct(line for probe in self._probes for line in probe.context)
        code = "\n\n".join(
            filter(None, ["\n".join(context), *(probe.without_context for probe in self._probes)])
        )
        fenced = _fenced(code, self._probes[0].language)
        return f"## Edge cases\n\nThese should pass too, and so should others like them:\n\n{fenced}"

    @cached_property
    def _probes(self) -> list[Example]:
        """However long they are, since the tests ask for them."""
        found = (
            one.written.example(self.evidence.failure(one)) for one in self.evidence.probes if one.written
        )
        return list(filter(None, found))

    def is_empty(self, prompt: str) -> bool:
        """A short prompt has to share a word with the tests or the fix: "Mend area" does, and "wip" does not."""
        words = content_words(prompt)
        if len(words) >= _FEW_WORDS or not prompt.isascii():
            return False
        about = [self.evidence.usage.text]
        for fixed in self.evidence.fix:
            about += [fixed.path, *fixed.new]
        return is_chore(prompt.strip()) or _stems(words).isdisjoint(
            _stems(WORD.findall(" ".join(about).lower()))
        )

    @cached_property
    def showable(self) -> list[tuple[Failing, Example]]:
        """The shortest few."""
        found = [(one, shown) for one in self.evidence.failing[:20] if (shown := self.evidence.example(one))]
        found = [(one, shown) for one, shown in found if not _is_knock_on(shown)] or found
        return sorted(found, key=lambda pair: pair[1].code.count("\n") // 12)[:MAX_EXAMPLES]

    @property
    def _hides_a_failure(self) -> bool:
        """Whether something that fails on the baseline stays unshown, even if every example is shown."""
        failing = self.evidence.failing
        has_more_cases = any(len(one.cases) > 1 for one in failing)
        return bool(self.evidence.generated) or has_more_cases or len(self.showable) < len(failing)

    def _examples(self) -> dict[str, str]:
        """By family. One failing check at least stays unshown, so that no list of special cases can pass."""
        shown = self.showable if self._hides_a_failure else self.showable[:-1]
        return {one.family: _told(example) for one, example in shown}

    def _question(self) -> dict[str, str]:
        """Where no example can be shown: the only failing check, without its answer."""
        if not self.showable or not (shown := self.showable[0][1]).question:
            return {}
        now = f"raises `{_first_line(shown.now.text)}`" if shown.now.is_crash else "gives a wrong result"
        return {self.showable[0][0].family: f"This {now}:\n\n{_fenced(shown.question, shown.language)}"}

    def _what_happens(self, shown: dict[str, str]) -> str:
        if shown:
            parts = [*dict.fromkeys(shown.values()), "Other inputs of the same kind must work too."]
        else:
            now = languages.symptom(self.evidence.failure(self.evidence.failing[0]).detail)
            parts = [f"Now it fails with `{_first_line(now.text)}`."] if now.is_crash else []
        return _section("## What happens", parts, "\n\n")


def _told(shown: Example) -> str:
    told = f"This should pass:\n\n{_fenced(shown.code, shown.language)}"
    return f"{told}\n\nNow it ends in:\n\n{_fenced(shown.now.text, 'text')}" if shown.now.text else told


def _is_spelt_out(value: object, prompt: str) -> bool:
    if isinstance(value, str | bytes):
        return str(value) in prompt or repr(value).removeprefix("b")[1:-1] in prompt
    return bool(re.search(rf"(?<![\w.]){re.escape(str(value))}(?!\.?\w)", prompt))


def _is_knock_on(shown: Example) -> bool:
    """Whether it fails only because its file imports a new name that it does not use itself."""
    return bool(shown.now.missing_name) and shown.now.missing_name not in WORD.findall(shown.code)


def _first_line(text: str) -> str:
    return text.partition("\n")[0].replace("`", "'")


def _subject(failing: Failing) -> str:
    """What a test is about, by its name, which holds none of its inputs. One word says nothing."""
    name = TestId(failing.family).name
    text = " ".join(re.sub(r"^[Tt]ests?|(?<=[a-z])(?=[A-Z])|_|issue_?\d+", " ", name).split())
    return text.capitalize() if len(content_words(text)) > 1 else ""


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _stems(words: list[str]) -> set[str]:
    return {part[:4] for word in words for part in word.split("_")}


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


def _listed(heading: str, items: list[str]) -> str:
    return _section(heading, [f"- {item}" for item in items], "\n")


def _section(heading: str, parts: list[str], separator: str) -> str:
    return f"{heading}\n\n{separator.join(parts)}" if parts else ""


def _joined(*parts: str) -> str:
    return ("\n\n".join(filter(None, parts)) + "\n").encode(errors="replace").decode()
