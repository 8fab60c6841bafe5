"""What a solver has to be told: the names, keywords, paths and texts that golden brings and the tests rely on."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from tribranch.authoring import outline
from tribranch.authoring.evidence import QUOTED, Evidence, strings
from tribranch.verify.conventions import is_code
from tribranch.verify.fix import FixedFile
from tribranch.verify.twins.python_source import Function, called

_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[-#0-9.]*[a-zA-Z]|\$\{[^{}]*\}|\n")
_MAX_TEXTS = 200


@dataclass(frozen=True)
class Need:
    kind: Literal["name", "keyword", "path", "text"]
    word: str
    """What a prompt has to hold."""
    statement: str
    """A sentence that states it, for the prompt."""
    path: str
    is_guessable: bool = False
    """Whether the baseline uses this word already, in a like place."""

    @property
    def is_private(self) -> bool:
        return self.kind != "text" and bool(re.match(r"_(?!_\w+__$)", self.word))

    def is_stated_in(self, prompt: str) -> bool:
        if self.kind == "text":
            return " ".join(self.word.split()) in " ".join(prompt.split())
        return bool(re.search(rf"(?<![^\W_]){re.escape(self.word)}(?![^\W_])", prompt))


def needs(evidence: Evidence) -> list[Need]:
    found = [*_paths(evidence)]
    for fixed in evidence.fix:
        found += _Python(evidence, fixed).needs() if fixed.after.tree.body else _declared(evidence, fixed)
    known = evidence.in_baseline(need.word for need in found if need.is_guessable)
    found = [replace(need, is_guessable=need.is_guessable and need.word in known) for need in found]
    return list(dict.fromkeys([*found, *_texts(evidence, {need.word for need in found})]))


def _paths(evidence: Evidence) -> Iterator[Need]:
    """Only Python's tests import a file of code by its name, and JavaScript's."""
    trees, covers = evidence.trial.trees, evidence.written.protection.covers
    for path in sorted(
        evidence.mirror.tree(trees.golden).keys() - evidence.mirror.tree(trees.baseline).keys()
    ):
        file = PurePosixPath(path)
        word = (
            (file.parent.name if file.stem in ("__init__", "index") else file.stem)
            if is_code(path)
            else file.name
        )
        used = rf"(?m)(^\s*(from|import) .*\b|[./\"']){re.escape(word)}\b"
        if (
            word
            and file.suffix not in (".go", ".rs")
            and not covers(path)
            and re.search(used, evidence.test_text)
        ):
            yield Need(
                "path", word, f"There is a new {'module' if is_code(path) else 'file'}, `{path}`.", path
            )


class _Python:
    def __init__(self, evidence: Evidence, fixed: FixedFile) -> None:
        self._text, self._words, self._path = evidence.test_text, evidence.test_words, fixed.path
        self._old, self._new = outline.definitions(fixed.before), outline.definitions(fixed.after)

    def needs(self) -> Iterator[Need]:
        for name, node in self._new.items():
            owner, _, word = name.rpartition(".")
            old = self._old.get(name)
            if isinstance(node, Function) and isinstance(old, Function):
                yield from self._keywords(name, old, node)
            elif old is None and word in self._words and self._is_used(owner, word, node):
                # A class may be overriding what it inherits, and to say so would give the fix away.
                yield Need("name", word, self._statement(name, node), self._path, is_guessable=bool(owner))
            elif old is None and word == "__init__" and owner in self._old and isinstance(node, Function):
                yield from self._keywords(name, None, node)

    def _is_used(self, owner: str, word: str, node: ast.AST) -> bool:
        if owner.startswith("_") and owner not in self._old and owner not in self._words:
            return False
        if owner:
            return not word.startswith("__") and bool(re.search(rf"[.\"']{word}\b|\b{word}=", self._text))
        file = PurePosixPath(self._path)
        module = re.escape(file.parent.name if file.stem == "__init__" else file.stem)
        from_here = rf"\b{module}(\.|, [\"']){word}\b|\b{module} import (\([^)]*|.*)\b{word}\b"
        if isinstance(node, ast.Import | ast.ImportFrom):
            return bool(re.search(from_here, self._text))
        return not re.search(rf"(?m)^\s*(def |class )?{word}\b\s*[(:=](?!=)", self._text) or bool(
            re.search(rf"{from_here}|^\s*{word}\(|\.{word}\b", self._text, re.M)
        )

    def _keywords(self, name: str, old: Function | None, new: Function) -> Iterator[Need]:
        """A new parameter is needed if the tests give it by name, or may give it by its place."""
        shown = name.removesuffix(".__init__")
        before = outline.parameters(old) if old else []
        for word in (word for word in outline.parameters(new) if word not in before):
            is_named = bool(re.search(rf"\b{word}\s*=|[\"']{word}[\"']", self._text))
            is_called = bool(re.search(rf"\b{shown.rpartition('.')[2]}\(", self._text))
            if is_named or (is_called and word in outline.parameters(new, by_place=True)):
                text = f"`{outline.signature(name, new)}`, in `{self._path}`, has this new signature."
                about = outline.new_documentation(old, new)
                yield Need(
                    "keyword" if is_named else "name", word, text + _indented(about), self._path, not is_named
                )

    def _statement(self, name: str, node: ast.AST) -> str:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return f"`{name}` can be imported from `{self._path}`."
        if isinstance(node, ast.ClassDef):
            what = f"`{outline.class_line(node)}`"
            if isinstance(start := self._new.get(f"{name}.__init__"), Function):
                what += f", made as `{outline.signature(f'{name}.__init__', start)}`,"
        elif isinstance(node, Function):
            what = f"{outline.sort_of(node)}`{outline.signature(name, node)}`"
        else:
            what = f"The {'attribute' if '.' in name else 'value'} `{name}`"
        return f"{what} is new in `{self._path}`.{_indented(outline.documentation(node))}"


def _declared(evidence: Evidence, fixed: FixedFile) -> Iterator[Need]:
    """In other languages, the line that declares a name is its signature, and the comment above it says the rest."""
    old = set(re.findall(r"\w+", "".join(fixed.old)))
    for word in sorted(fixed.defined & evidence.test_words - old):
        declares = re.compile(rf"(?!\s*(//|/?\*|#))(?!\s+(let|var|const)\b)[^=]*?\b{word}\b")
        if number := next((n for n in sorted(fixed.added_at) if declares.match(fixed.new[n - 1])), 0):
            line = re.split(r"\{\s*$|\{ | = |;", fixed.new[number - 1])[0].strip()
            about = re.search(
                r"(?m)(^[ \t]*(//|/?\*|#\[).*\n)*\Z", "".join(fixed.new[max(0, number - 25) : number - 1])
            )
            comment = re.sub(r"(?m)^[ \t]*(#\[.*\n|(///?|/\*+|\*/?) ?)", "", about[0] if about else "")
            statement = f"`{line}` is new in `{fixed.path}`.{_indented(comment)}"
            yield Need("name", word, statement, fixed.path, is_guessable=True)


def _texts(evidence: Evidence, names: set[str]) -> Iterator[Need]:
    found = [
        (fixed.path, text, raised, shared)
        for fixed in evidence.fix
        for text, raised in list(_new_strings(fixed).items())[:_MAX_TEXTS]
        if (shared := _shared(text, evidence)) and shared not in names
    ]
    old = evidence.in_baseline((_longest_piece(text) for _, text, _, _ in found), as_words=False)
    for path, text, raised, shared in found:
        is_message = " " in text.strip()
        if _longest_piece(text) not in old or (raised and is_message):
            shown = f"``{text}``" if "`" in text else f"`{text}`"
            statement = (
                f"`{raised}` has the message {shown}"
                if raised and is_message
                else f"The exact text {shown} is used."
            )
            yield Need(
                "text", shared, statement.replace("\n", "\\n"), path, is_guessable=_longest_piece(text) in old
            )


def _new_strings(fixed: FixedFile) -> dict[str, str]:
    """Each with the exception or warning whose message it is, if any."""
    if not fixed.after.tree.body:
        code = (line for line in fixed.added if not re.match(r"\s*(//|/?\*|#|import |use )", line))
        old_text = "".join(fixed.old)
        return {found[2]: "" for line in code for found in QUOTED.finditer(line) if found[0] not in old_text}
    old, found = {text for _, text in strings(fixed.before)}, {}
    for node, text in strings(fixed.after):
        if text not in old:
            statement: ast.AST = node
            while not isinstance(statement, ast.stmt):
                statement = fixed.after.parent[statement]
            words = (called(part) or getattr(part, "id", "") for part in ast.walk(statement))
            raised = called(statement.exc) if isinstance(statement, ast.Raise) and statement.exc else ""
            found[text] = raised or next((word for word in words if word.endswith("Warning")), "")
    return found


def _longest_piece(text: str) -> str:
    return max(map(str.strip, _FIELD.split(text)), key=len)


def _shared(text: str, evidence: Evidence) -> str:
    """The longest run of a text's words that the tests spell out. One word counts only if it is all of a string."""
    tested, best = "\n".join(evidence.test_strings), ""
    for piece in _FIELD.split(text[:1000]):
        spans = [word.span() for word in re.finditer(r"\S*\w\S*", piece)]
        for first, (start, _) in enumerate(spans):
            for count, (_, end) in enumerate(spans[first:], 1):
                run = piece[start:end]
                if (bare := run.strip(".,:;!?'\"")) not in tested:
                    break
                is_whole = bare in evidence.test_strings or (len(spans) == 1 and _is_word_of(bare, tested))
                if len(bare) >= (3 if is_whole else 8) and (is_whole or count > 1):
                    best = max(best, bare, key=len)
    if text.isidentifier() and re.search(rf"(\.{text}\b|\b{text}=)", evidence.test_text):
        return text
    return best


def _is_word_of(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _indented(text: str) -> str:
    lines = text.strip().splitlines()[:30]
    return ("\n\n" if lines else "") + "\n".join(f"  > {line}".rstrip() for line in lines)
