"""Taking a feature's code out. What is public keeps its signature and documentation, and the rest goes whole."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tribranch import languages
from tribranch.authoring.sources.carving.features import Feature
from tribranch.authoring.sources.survey import Survey
from tribranch.languages.edits import Edit, edited
from tribranch.languages.source import WORD, Source
from tribranch.repo.tree import Changes, File

_DOTTED = re.compile(r"\b(?=(\w+\.\w+))")


class Removal:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._written = survey.written
        self._product = [path for path in survey.texts if survey.is_source(path)]
        self._used_by = {path: self._written.source(path).foreign_names() for path in self._product}
        others = survey.texts.keys() - self._product
        tests = [self._written.source(path) for path in others if languages.is_code(path)]
        self._in_tests = _words(source.text for source in tests)
        public = {word for word in _words(survey.texts[path] for path in others) if not word.startswith("_")}
        # A file of tests that could not import a name would lose its other tests too.
        imported = _words(
            source.lines_of_code.get(line, "") for source in tests for line in source.import_lines()
        )
        dotted = _DOTTED.findall(
            "\n".join(text for path, text in survey.texts.items() if languages.is_code(path))
        )
        self._kept = public.union(imported, dotted)

    def of(self, feature: Feature) -> Changes:
        """What goes from one file may have been the last to name something in another."""
        stubs: dict[str, list[Edit]] = defaultdict(list)
        for function in feature.functions:
            stubs[function.path] += function.stub.edits
        sources = {
            path: languages.parse(path, edited(self._written.content(path), stubs[path])) for path in stubs
        }
        while shorter := self._pruned(sources):
            sources |= shorter
        mode = {path: self._written.read(path).mode for path in sources}
        return {
            path: File(mode[path], source.data) if source.data else None for path, source in sources.items()
        }

    def _pruned(self, sources: dict[str, Source]) -> dict[str, Source]:
        used_by = self._used_by | {path: source.foreign_names() for path, source in sources.items()}
        shorter = {}
        for path, source in sources.items():
            data = source.pruned(self._written.source(path), _NamedElsewhere(path, used_by, self._kept))
            if data != source.data:
                shorter[path] = languages.parse(path, data)
        return shorter

    def with_other_names(self, removed: Changes) -> Changes:
        """Golden as another solver would name its private parts. Nothing, if no test spells one of those."""
        texts = self._survey.texts
        left = [languages.parse(path, file.data) for path, file in removed.items() if file]
        elsewhere = (used for path, used in self._used_by.items() if path not in removed)
        gone = _words(texts[path] for path in removed).difference(
            _words(one.code() for one in left), *elsewhere
        )
        defined: set[str] = set()
        for source in map(self._written.source, removed):
            defined |= source.names_defined_on(source.lines_of_code)
        private = sorted(
            name for name in gone & defined & self._in_tests if re.match(r"_(?!_\w+__$)\w", name)
        )
        if not private:
            return {}
        pattern = re.compile(rf"\b({'|'.join(private)})\b")
        renamed = {path: pattern.sub(r"\1_another", texts[path]).encode() for path in removed}
        return {path: File(self._written.read(path).mode, data) for path, data in renamed.items()}


@dataclass(frozen=True)
class _NamedElsewhere:
    path: str
    used_by: dict[str, set[str]]
    kept: set[str]

    def __contains__(self, name: object) -> bool:
        return name in self.kept or any(
            name in used for path, used in self.used_by.items() if path != self.path
        )


def _words(texts: Iterable[str]) -> set[str]:
    return set(WORD.findall("\n".join(texts)))
