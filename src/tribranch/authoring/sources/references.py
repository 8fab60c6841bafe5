"""Which functions the tests reach, going by names alone. It stands in for a trace where the runner gives none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set

from tribranch.languages.source import WORD, Definition, Source


class References:
    def __init__(self, sources: Iterable[Source], named_by_tests: Set[str], tests: Set[str]) -> None:
        """It cannot tell one test from another, so its answer is all of `tests`, or none."""
        self._tests = frozenset(tests)
        self.uses = Counter[str]()
        """How often the product's code names each word, other than to define it."""
        by_word: dict[str, list[tuple[Source, Definition]]] = defaultdict(list)
        for source in sources:
            self.uses.update(_words(source, source.lines_of_code.keys() - source.lines_of_inline_tests))
            for definition in source.definitions():
                self.uses[definition.word] -= 1
                by_word[definition.word].append((source, definition))
        self._reached: dict[str, set[int]] = defaultdict(set)
        pending = list(named_by_tests)
        while pending:
            for source, definition in by_word.pop(pending.pop(), ()):
                if definition.is_function:
                    self._reached[source.path].update(definition.lines)
                    pending += _words(source, definition.lines)

    def running(self, path: str, lines: Sequence[int]) -> frozenset[str]:
        return frozenset() if self._reached[path].isdisjoint(lines) else self._tests

    relying_on = running


def _words(source: Source, lines: Iterable[int]) -> list[str]:
    return WORD.findall(" ".join(source.lines_of_code.get(line, "") for line in lines))
