"""Probes: a shown example with one change at an edge, on which golden and the baseline still differ.

First come those that a part of golden gets wrong, where that part passes the task's own tests. Then one of each kind
of change, at the places that decide whether the baseline fails.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from tribranch.authoring.parts import parts
from tribranch.authoring.strengthening.bench import Bench, Outcome, Variant, differ, settled
from tribranch.authoring.strengthening.values import Edge, edges, words_in
from tribranch.languages.cases import Answer

_MOST_TRIED = 150
_MOST_PARTS = 8
_KINDS = ("keyword", "repeated", "negative", "flag", "case", "longer", "line", "space", "empty", "neighbour")
"""The most natural first. Any other change makes a probe only if it tells golden from a part."""


@dataclass(frozen=True, eq=False)
class _Probe:
    model: Variant
    variant: Variant
    edge: Edge
    """Its place begins with the number of the input."""

    @property
    def rank(self) -> tuple[int, ...]:
        kind = self.edge.kind
        return (
            _KINDS.index(kind) if kind in _KINDS else len(_KINDS),
            -self.edge.width,
            len(repr(self.variant.values)),
        )


def probes(bench: Bench, models: Sequence[Variant], *, only_for_parts: bool) -> list[Variant]:
    """The best first. Each is a test that golden passes."""
    lesser = parts(bench.evidence.fix, _MOST_PARTS)
    if only_for_parts and not lesser:
        return []
    keywords = _keywords(bench)
    plain = {
        model: replace(model, is_question=model.case.can_ask) for model in models if not model.case.is_loop
    }
    asked = bench.try_on(bench.golden, list(plain.values())).outcomes
    plain = {
        model: variant if isinstance(asked[variant], Answer) else model for model, variant in plain.items()
    }
    tried = list(chain.from_iterable(_proposed(model, variant, keywords) for model, variant in plain.items()))
    golden = bench.try_on(bench.golden, [probe.variant for probe in tried]).outcomes
    baseline = bench.try_on(bench.baseline, [probe.variant for probe in tried]).outcomes
    shorter = [
        one for one in tried if one.edge.kind == "without" and settled(one.variant, golden[one.variant])
    ]
    deciding = [one for one in shorter if golden[one.variant] == baseline[one.variant]]
    telling = []
    for probe in sorted(tried, key=lambda probe: probe.rank):
        outcome = golden[probe.variant]
        if _is_sound(probe, outcome, asked.get(plain[probe.model])) and differ(
            outcome, baseline[probe.variant]
        ):
            telling.append(probe)

    chosen: list[_Probe] = []
    for part in lesser if telling else ():
        run = bench.try_on(
            part.of(bench.golden), [probe.variant for probe in telling], beside=bench.fail_to_pass
        )
        if run.report.passed.issuperset(bench.evidence.expected.fail_to_pass):
            wrong = [probe for probe in telling if differ(golden[probe.variant], run.outcomes[probe.variant])]
            chosen += wrong[:1] if set(wrong).isdisjoint(chosen) else []
    for probe in () if only_for_parts else telling:
        is_new_kind = probe.edge.kind in _KINDS and all(probe.edge.kind != one.edge.kind for one in chosen)
        is_another_answer = golden[probe.variant] not in ("passed", asked.get(plain[probe.model]))
        if is_new_kind and _is_near(probe, deciding, in_doubt=is_another_answer):
            chosen.append(probe)
    return list(filter(None, (settled(probe.variant, golden[probe.variant]) for probe in chosen)))


def _keywords(bench: Bench) -> list[str]:
    """The words and signs in the texts that golden adds, and its numbers. Then the other names that its files know."""
    found: list[str] = []
    for fixed in bench.evidence.fix:
        for string in fixed.after.strings():
            is_message = string.raised or re.search(r"\w \w+ \w", string.text)
            if string.line in fixed.added_at and not is_message:
                signs = [string.text] if len(string.text) == 1 else []
                found += signs or re.findall(r"(?<!\\)\b[A-Za-z]{2,}\b", string.text)
        found += re.findall(r"\b[0-9]{1,18}\b", "\n".join(fixed.language.code_in(fixed.added)))
    for fixed in bench.evidence.fix:
        found += [
            string.text for string in fixed.after.strings() if re.fullmatch(r"[A-Za-z]{2,}", string.text)
        ]
    return list(dict.fromkeys(found))


def _proposed(model: Variant, plain: Variant, keywords: list[str]) -> Iterator[_Probe]:
    found: dict[str, _Probe] = {}
    for number in model.case.inputs:
        for edge in edges(model.values[number], keywords):
            values = (*model.values[:number], edge.value, *model.values[number + 1 :])
            probe = _Probe(model, replace(plain, values=values), replace(edge, place=(number, *edge.place)))
            found.setdefault(repr(values), probe)
    found.pop(repr(model.values), None)
    yield from random.Random(0).sample(list(found.values()), min(len(found), _MOST_TRIED))


def _is_sound(probe: _Probe, outcome: Outcome, usual: Outcome) -> bool:
    """Golden must not plainly misbehave: give another sort of answer, or lose a word that it otherwise keeps."""
    if not (isinstance(outcome, Answer) and isinstance(usual, Answer)):
        return outcome == "passed"
    kept = set(words_in(probe.model.inputs)).intersection(
        words_in(usual.value), words_in(probe.variant.inputs)
    )
    return type(outcome.value) is type(usual.value) and kept.issubset(words_in(outcome.value))


def _is_near(probe: _Probe, deciding: list[_Probe], *, in_doubt: bool) -> bool:
    """Whether it changes a token without which the baseline is right, its neighbour, or a whole value round it."""
    places = [one.edge.place for one in deciding if one.model is probe.model]
    *around, last = place = probe.edge.place
    for other in places:
        is_beside = len(place) > 1 and list(other[:-1]) == around and abs(other[-1] - last) <= 1
        if is_beside or other[: len(place)] == place:
            return True
    return in_doubt and not places
