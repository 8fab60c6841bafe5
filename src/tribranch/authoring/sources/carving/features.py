"""The features that could be carved out of a repository.

A seed is something public: a package, a module, a class, a function or the subject of a file of tests. Its feature is
the seed and what it calls, as far as only the seed's tests run that. So all other tests pass without the feature.
With no trace, it is the seed and what only that names. Its tests are then those that fail without it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import PurePosixPath

from tribranch.authoring.job import Candidate
from tribranch.authoring.sources.references import References
from tribranch.authoring.sources.survey import Survey
from tribranch.base import cache
from tribranch.languages.source import WORD, Definition, Fault
from tribranch.repo.tree import ancestors

_LARGEST_SHARE = 0.5
"""Of the code that the tests run. More than that is no feature, but the product."""
MOST_TESTS = 0.8
"""What a larger share of the tests runs lies under all features."""
_IN_BODIES = 0.7
"""At least so much of a feature lies in its functions' bodies. Its size is known once it is taken out."""
_LEAST_RUN = 0.4
"""Of a function's lines. No test would ask for the others, so its task would only look long."""
_OF_ITS_THEME = 0.4
_NO_THEME = re.compile(r"(^|[/.])(_|(utils?|helpers?|compat|common|misc|base|main|src|lib)(\.\w+)?$)")
_SHORTEST_TELLING_LINE = 20
_FEWEST_COPIED_LINES = 4
_NEARLY_ALL = 0.75


@dataclass(frozen=True, eq=False)
class Function:
    path: str
    definition: Definition
    stub: Fault
    code: tuple[str, ...]
    tests: int
    """The cases that run it, as a number for `Report.traced_in`."""


@dataclass(frozen=True)
class Feature(Candidate):
    """Its subject is its theme."""

    functions: frozenset[Function]

    @property
    def size(self) -> int:
        return _size(self.functions)

    @property
    def mark(self) -> str:
        """The same on any commit."""
        return cache.key("carved", self.subject)[:16]


@dataclass(frozen=True)
class _Seed:
    name: str
    theme: str
    functions: Sequence[Function]
    least_share: float = 0
    """Of its feature. A module that is mostly other modules' code is not what its name says."""


def features(survey: Survey, paths: Sequence[str], min_size: int) -> list[Feature]:
    """The largest first."""
    functions = list(_functions(survey, paths))
    copies = _Copies(survey, functions)
    functions = [function for function in functions if not copies.exist_of(function)]
    largest = _LARGEST_SHARE * survey.lines_run
    by_name = Counter(function.definition.word for function in functions)
    found = []
    for seed in (*_seeds(survey, functions), *_subjects_of_tests(survey, functions)):
        tests = reduce(or_, (function.tests for function in seed.functions), 0)
        if isinstance(survey.traces, References):
            untested = [one for one in functions if one.definition.word not in survey.named_by_tests]
            feature = _with_own_helpers(seed, untested, survey.traces.uses)
        else:
            feature = _grown(seed, [one for one in functions if not one.tests & ~tests], by_name)
        has_theme = _size(seed.functions) >= seed.least_share * _size(feature)
        is_apart = tests.bit_count() <= MOST_TESTS * len(survey.sound)
        has_size = _IN_BODIES * min_size <= _size(feature) <= largest
        if has_theme and is_apart and has_size and not copies.exist_of(*feature):
            words = re.findall(r"[a-z0-9]+", seed.name.lower())[-4:]
            task = "-".join(["carved", *words, cache.key(survey.commit, seed.theme)[:8]])
            found.append(Feature(task, seed.theme, feature))
    return sorted(found, key=lambda one: -one.size)


def distinct(largest_first: Iterable[Feature]) -> list[Feature]:
    """None shares half of the code of a larger one."""
    kept: list[Feature] = []
    for one in largest_first:
        if all(2 * _size(one.functions & other.functions) < other.size for other in kept):
            kept.append(one)
    return kept


def _functions(survey: Survey, paths: Sequence[str]) -> Iterator[Function]:
    sound = survey.report.mask_of(survey.sound)
    for source in map(survey.written.source, survey.source_files(paths)):
        for definition in source.definitions():
            stub = source.stub(definition)
            if stub and survey.traces.relying_on(source.path, stub.lines):
                code = tuple(filter(None, map(source.lines_of_code.get, stub.lines)))
                tests = survey.report.running(source.path, stub.lines) & sound
                run = survey.report.reach.get(source.path, {}).keys() & stub.lines
                if not survey.is_traced or len(run) >= _LEAST_RUN * len(code):
                    yield Function(source.path, definition, stub, code, tests)


class _Copies:
    """Which code another file holds nearly all of, as a page of the manual does, or `int64.go` of `int32.go`."""

    def __init__(self, survey: Survey, functions: list[Function]) -> None:
        wanted = _telling(line for function in functions for line in function.code)
        self._holders: dict[str, set[str]] = defaultdict(set)
        for path, text in survey.texts.items():
            for line in wanted & _telling(map(str.strip, text.splitlines())):
                self._holders[line].add(path)

    def exist_of(self, *functions: Function) -> bool:
        own = {function.path for function in functions}
        lines = _telling(line for function in functions for line in function.code)
        held = Counter(path for line in lines for path in self._holders[line] - own)
        return max(held.values(), default=0) >= max(_FEWEST_COPIED_LINES, _NEARLY_ALL * len(lines))


def _telling(lines: Iterable[str]) -> set[str]:
    """Whatever their numbers are."""
    return {re.sub(r"\d+", "0", line) for line in lines if len(line) >= _SHORTEST_TELLING_LINE}


def _seeds(survey: Survey, functions: list[Function]) -> Iterator[_Seed]:
    """A class or a function is a seed only if a test names it. A helper would gather code that has no theme."""
    places = defaultdict(list)
    names = defaultdict(list)
    for function in functions:
        for place in (function.path, *ancestors(function.path)):
            places[place].append(function)
        for name in {function.definition.name, function.definition.name.partition(".")[0]}:
            names[function.path, name].append(function)
    for (path, name), own in sorted(names.items()):
        if name.rpartition(".")[2] in survey.named_by_tests and not _NO_THEME.search(name):
            yield _Seed(name, f"`{name}`, in `{path}`", own)
    for place, own in sorted(places.items(), reverse=True):
        if place and not _NO_THEME.search(place):
            what = "module" if place == own[0].path else "package"
            yield _Seed(PurePosixPath(place).stem, f"the {what} `{place}`", own, least_share=_OF_ITS_THEME)


def _subjects_of_tests(survey: Survey, functions: list[Function]) -> Iterator[_Seed]:
    """The code that only one file tests, and that is named like it. `test_review_fixes` has no subject."""
    packages = {folder for function in functions for folder in PurePosixPath(function.path).parts[:-1]}
    by_file = defaultdict(set)
    for test in survey.sound if survey.is_traced else ():
        by_file[survey.report.places.get(test, "").rpartition(":")[0]].add(test)
    for path in sorted(by_file.keys() & survey.texts.keys()):
        others = ~survey.report.mask_of(by_file[path])
        name = re.sub(r"^tests?_?|_tests?$", "", PurePosixPath(path).stem)
        if not _NO_THEME.search(name) and name not in packages:
            own = [one for one in functions if not one.tests & others and _is_named_like(one, name)]
            yield _Seed(name, f"what `{path}` tests", own, least_share=_OF_ITS_THEME)


def _is_named_like(function: Function, subject: str) -> bool:
    spelt = f"{function.path} {function.definition.name}".lower()
    return any(word[:5] in spelt for word in re.findall(r"[a-z]{3,}", subject.lower()))


def _grown(seed: _Seed, free: list[Function], by_name: Counter[str]) -> frozenset[Function]:
    """With the `free` functions that it names. A name that several functions have leads only to those in its file."""
    by_word = defaultdict(list)
    for function in free:
        for word in function.definition.name.split("."):
            by_word[word].append(function)
    feature = set(seed.functions)
    pending = list(feature)
    while pending:
        caller = pending.pop()
        for word in set(WORD.findall(" ".join(caller.code))):
            called = {one for one in by_word[word] if by_name[word] < 2 or one.path == caller.path} - feature
            feature |= called
            pending += called
    return frozenset(feature)


def _with_own_helpers(seed: _Seed, free: list[Function], uses: Counter[str]) -> frozenset[Function]:
    """With the `free` functions that nothing but the feature names."""
    feature = set(seed.functions)
    while True:
        inside = Counter(WORD.findall(" ".join(line for function in feature for line in function.code)))
        own = {one for one in free if inside[one.definition.word] >= max(1, uses[one.definition.word])}
        if own <= feature:
            return frozenset(feature)
        feature |= own


def _size(functions: Iterable[Function]) -> int:
    return sum(len(function.code) for function in functions)
