"""Choosing the examples of a prompt: each test that asks for something which no other example shows."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from tribranch.authoring.catching import Catch, catches
from tribranch.authoring.evidence import Evidence, Failing
from tribranch.authoring.prompts.examples import Examples, Shown
from tribranch.languages.source import WORD, Swap

_USUAL_EXAMPLES = 3
_MOST_TRIED_AT_FIRST = 40
_MOST_CASES = 400
_MOST_SWAPS = 1500


@dataclass(frozen=True)
class Showing:
    """What a solver sees of the tests that fail."""

    needed: Sequence[Shown] = ()
    spare: Sequence[Shown] = ()
    """Further examples, for as long as something stays hidden."""
    kept_back: Sequence[Shown] = ()
    """For a hint."""
    elsewhere: Sequence[Failing] = ()
    """Tests that it sees by other means, as in the repository."""
    idle: Set[str] = frozenset()
    """Cases that ask for nothing new."""
    unshowable: Sequence[str] = ()
    """Cases that would have to be shown, and cannot be."""

    @property
    def tests(self) -> list[Failing]:
        return [*(one.test for one in (*self.needed, *self.spare)), *self.elsewhere]


def showing(evidence: Evidence, groups: Sequence[Set[str]] = (), *, from_afar: bool = False) -> Showing:
    """Each group of families gets an example. Those `from_afar` do not name the function that golden changes."""
    examples = Examples(evidence)
    cases = {one.cases[0]: one for one in single_cases(evidence.failing)}
    examples.try_out(list(cases.values())[:_MOST_TRIED_AT_FIRST])
    places = (
        {place.rpartition(".")[2] for fixed in evidence.fix for place in fixed.places} if from_afar else set()
    )

    def rank(case: str) -> tuple[int, ...]:
        if not (forms := examples.forms.get(case)):
            return (2 if case in examples.forms and case not in examples.idle else 1,)
        code = forms[0].example.code
        return 0, not places.isdisjoint(WORD.findall(code)), code.count("\n") // 12

    order = sorted(cases, key=rank)
    is_measured = evidence.trial.runner.traces
    caught = _catches(evidence, order[:_MOST_CASES]) if is_measured else []
    for group in (groups or [{one.family for one in evidence.failing}]) if is_measured else ():
        own = [case for case in order if cases[case].family in group and case not in examples.idle]
        if not any(catch.test in own for catch in caught):
            caught += [Catch(case, "-") for case in own[:1]]
    wanted = {catch.test for catch in caught}
    examples.try_out(cases[case] for case in order if case in wanted)
    needed = {
        case: _reaching(examples.forms[case], [catch for catch in caught if catch.test == case])
        for case in order
        if case in wanted and case not in examples.idle
    }
    others = [forms[0] for case in order if case not in needed and (forms := examples.forms.get(case))]
    spare = [] if from_afar and needed else _of_other_families(others, [cases[case] for case in needed])
    return Showing(
        needed=list(filter(None, needed.values())),
        spare=spare,
        kept_back=[one for one in others if one not in spare],
        idle=examples.idle,
        unshowable=[case for case, shown in needed.items() if not shown],
    )


def single_cases(tests: Sequence[Failing]) -> list[Failing]:
    """The families take turns."""
    each = ([replace(test, cases=[case]) for case in test.cases] for test in tests)
    return list(filter(None, chain.from_iterable(zip_longest(*each))))


def _catches(evidence: Evidence, order: list[str]) -> list[Catch]:
    swaps = list(dict.fromkeys(_swaps(evidence)))
    sampled = swaps[:: 1 + len(swaps) // _MOST_SWAPS]
    found = catches(evidence.trial, evidence.expected.golden, dict.fromkeys(sampled, order))
    return list(dict.fromkeys(chain.from_iterable(found.values())))


def _swaps(evidence: Evidence) -> Iterator[Swap]:
    """Each hunk of golden taken back, and each small change to a line that it adds."""
    for fixed in evidence.fix:
        faults = chain(map(fixed.undoing, fixed.hunks), fixed.after.small_changes(fixed.added_at))
        yield from filter(None, map(fixed.after.swap, faults))


def _reaching(forms: list[Shown], caught: list[Catch]) -> Shown | None:
    """The shortest form that holds each check which caught something. A catch with no place needs the whole test."""
    for form in forms:
        assert form.test.written
        lines = [form.test.written.line_in(catch.where) or 0 for catch in caught]
        is_placed = all(catch.where for catch in caught)
        if form.test.is_whole or (is_placed and max(lines) <= form.example.last_line):
            return form
    return None


def _of_other_families(others: list[Shown], shown: list[Failing]) -> list[Shown]:
    families = {one.family for one in shown}
    found: list[Shown] = []
    for one in others:
        if one.test.family not in families and len(shown) + len(found) < _USUAL_EXAMPLES:
            families.add(one.test.family)
            found.append(one)
    return found
