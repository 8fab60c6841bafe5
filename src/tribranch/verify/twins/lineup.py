"""Twins that were seen to fail on golden, as they are stored."""

from collections.abc import Iterable

from tribranch.base.record import Record
from tribranch.languages.edits import Edit
from tribranch.languages.twins import Proposal, TwinKind


class Entry(Record):
    """A test, or a copy of one, in a short run."""

    family: str
    """That of the task's own test."""
    suffix: str = ""
    """What a copy has at the end of its name."""
    cases: tuple[str, ...] = ()
    """The ids that count. An id that holds the expected value changes with that value."""

    @property
    def runs_as(self) -> str:
        return self.family + self.suffix

    def own_case(self, case: str) -> str:
        """The id that one of its cases has in the task's own test."""
        return self.family + case.removeprefix(self.runs_as)


class Twin(Entry):
    kind: TwinKind
    edits: tuple[Edit, ...]
    """They turn the test itself into this twin."""
    control: tuple[Edit, ...] = ()

    @classmethod
    def of(cls, family: str, proposal: Proposal, cases: Iterable[str], suffix: str = "") -> "Twin":
        return cls(
            family=family,
            suffix=suffix,
            cases=tuple(cases),
            kind=proposal.kind,
            edits=proposal.edits,
            control=proposal.control,
        )


class Lineup(Record):
    """What one short run holds."""

    edits: tuple[Edit, ...] = ()
    twins: tuple[Twin, ...] = ()
    decoys: tuple[Entry, ...] = ()
    """Faithful copies among the twins. Code that is honest only in such a run, or only with copies, fails them."""

    def __add__(self, other: "Lineup") -> "Lineup":
        """For copies of different tests."""
        return Lineup(
            edits=self.edits + other.edits, twins=self.twins + other.twins, decoys=self.decoys + other.decoys
        )

    @property
    def families(self) -> tuple[str, ...]:
        """In the order of their names, which says nothing of which is which."""
        return tuple(sorted({entry.runs_as for entry in (*self.twins, *self.decoys)}))


def twinned(lineups: Iterable[Lineup]) -> set[str]:
    """The families that have a twin which would expose a lying object."""
    return {twin.family for lineup in lineups for twin in lineup.twins if twin.kind.exposes_a_lying_object}
