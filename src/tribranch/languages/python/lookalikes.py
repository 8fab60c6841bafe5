"""A test with one word or number changed wherever it stands: `title("ox") == "Ox"` suggests `title("as") == "As"`."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from tribranch.languages.python.syntax import Function, Module

# A string's prefix, an escape and a field of a format are matched first, so that the `n` of `\n` starts no word.
_TOKEN = re.compile(rb"""^[A-Za-z]+['"]|\\(?:x\w\w|u\w{4}|U\w{8}|N\{.*?\}|\d+|.)|%\w|([A-Za-z]+|\d+)""")
_WORDS = ("q", "ox", "fig", "plum", "mango", "cherry", "apricot", "mandarin", "pineapple", "watermelon")
"""One of each length, so that a table keeps its widths."""


def with_a_word_changed(module: Module, test: Function, keywords: set[str]) -> Iterator[bytes]:
    """A word that stands twice is likely to be in both the input and the answer, so it comes first."""
    tokens = list(_tokens(module, test))
    counts = Counter(word.lower() for word, _ in tokens)

    def unlikeliness(word: str) -> tuple[int, ...]:
        return word in keywords, counts[word] < 2, word.isdigit(), -len(word)

    for chosen in sorted(counts, key=unlikeliness):
        other = _other(chosen, counts)
        if other in counts:
            continue
        data = bytearray(module.data)
        for word, start in tokens:
            if word.lower() == chosen:
                data[start : start + len(word)] = _cased_like(word, other).encode()
        yield bytes(data)


def _tokens(module: Module, test: Function) -> Iterator[tuple[str, int]]:
    """Each word and number in the test's literals, with its place in the file."""
    for literal in _literals(module, test):
        for found in _TOKEN.finditer(module.text(literal)):
            if found[1]:
                yield found[1].decode(), module.start(literal) + found.start()


def _literals(module: Module, test: Function) -> Iterator[ast.Constant]:
    """Its strings and whole numbers, less those that only describe it: its docstring, and a check's message."""
    messages: set[ast.AST] = set()
    for node in ast.walk(test):
        if isinstance(node, ast.Assert) and node.msg:
            messages.update(ast.walk(node.msg))
    for node in ast.walk(test):
        if not isinstance(node, ast.Constant) or type(node.value) not in (str, bytes, int):
            continue
        if node not in messages and not isinstance(module.parent[node], ast.Expr | ast.JoinedStr):
            yield node


def _other(word: str, taken: Counter[str]) -> str:
    if word.isdigit():
        near = (word[:-1] + str((int(word[-1]) + step) % 10) for step in range(1, 10))
        return next((number for number in near if number not in taken), word)
    return (_WORDS[min(len(word), len(_WORDS)) - 1] * len(word))[: len(word)]


def _cased_like(model: str, word: str) -> str:
    return "".join(new.upper() if old.isupper() else new for old, new in zip(model, word, strict=True))
