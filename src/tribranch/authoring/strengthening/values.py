"""Other values for a test's inputs: alike in all that matters, or different at one edge."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from tribranch.languages.cases import leaves

_WORD = re.compile(r"[A-Za-z]+|[0-9]+")
_TOKEN = re.compile(r"[A-Za-z]+|[0-9]+| +|.", re.S)
_NEW_WORDS = (
    "q", "k", "z", "ox", "ab", "ub", "fig", "yam", "oat", "plum", "kale", "pear", "mango", "guava", "lemon",
    "cherry", "papaya", "radish", "apricot", "avocado", "parsnip", "mandarin", "cucumber", "pineapple",
    "artichoke", "watermelon", "strawberry",
)  # fmt: skip
"""A word gives way to one of its own length, so that a table keeps its widths."""
_PAIRED = "()[]{}<>\"'`"
_MOST_PLACES = 8
_MOST_TOKENS = 80
_MOST_KEYWORDS = 20
_LARGEST_TO_GROW = 1000


@dataclass(frozen=True)
class Edge:
    value: Any
    kind: str
    place: tuple[int, ...] = ()
    """Where in the value it differs. In a text, the last number counts its tokens."""
    width: int = 0
    """How many characters it changes. A wider change is the likelier to matter."""


def words_in(value: Any) -> list[str]:
    """In small letters. A number counts as a word, less its fraction."""
    texts = (str(leaf).partition(".")[0] if _is_number(leaf) else _as_text(leaf) for leaf in leaves(value))
    return [word.lower() for text in texts for word in _WORD.findall(text)]


def new_words(words: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """For each word, one that is not in use."""
    used = set(taken)
    chosen = {}
    for word in words:
        if word.isdigit():
            others = _numbers_like(word)
        else:
            by_fit = sorted(_NEW_WORDS, key=lambda new: abs(len(new) - len(word)))
            others = [(new * len(word))[: len(word)] for new in by_fit]
        if other := next((other for other in others if other not in used), None):
            chosen[word] = other
            used.add(other)
    return chosen


def _numbers_like(digits: str) -> list[str]:
    """Of the same length, and as odd or even. Smaller ones come first, since a day or a month has a limit above."""
    start = digits[:-3]
    end = digits[-3:]
    numbers = [int(end) + step for step in (-2, -4, 2, 4, 6, 8) if int(end) + step > 0]
    others = [start + str(number).zfill(len(end)) for number in numbers]
    return [other for other in others if len(other) == len(digits) and (other[0] != "0" or digits[0] == "0")]


def renamed(value: Any, names: Mapping[str, str]) -> Any:
    def in_text(text: str) -> str:
        return _WORD.sub(lambda word: _cased_like(word[0], names.get(word[0].lower(), word[0])), text)

    def in_leaf(leaf: Any) -> Any:
        if isinstance(leaf, str | bytes):
            text = in_text(_as_text(leaf))
            return text if isinstance(leaf, str) else text.encode("latin-1")
        whole, point, fraction = str(leaf).partition(".")
        is_plain_number = _is_number(leaf) and whole.lstrip("-").isdigit()
        return type(leaf)(in_text(whole) + point + fraction) if is_plain_number else leaf

    return _with_leaves(value, in_leaf)


def told_apart(value: Any) -> Iterator[Any]:
    """Where one number plays several parts: with another in all places but one."""
    counts = Counter(leaf for leaf in leaves(value) if type(leaf) is int and leaf > 1)
    for number, places in counts.most_common(1):
        others = [int(other) for other in _numbers_like(str(number)) if int(other) not in counts]
        for kept in range(places) if others and 1 < places <= _MOST_PLACES else ():
            turns = iter([*[others[0]] * kept, number, *[others[0]] * places])
            yield _with_leaves(value, partial(_next_for, number, turns))


def _next_for(number: int, turns: Iterator[int], leaf: Any) -> Any:
    return next(turns) if type(leaf) is int and leaf == number else leaf


def nudged(value: Any) -> Any:
    """With one more digit to each fraction, for a number whose whole part is what matters."""
    return _with_leaves(
        value, lambda leaf: float(f"{leaf}3") if re.fullmatch(r"-?\d+\.\d+", repr(leaf)) else leaf
    )


def edges(value: Any, keywords: Sequence[str]) -> Iterator[Edge]:
    """Each differs from the value in one way. `keywords` are the words and numbers that golden spells out."""
    if isinstance(value, bool):
        yield Edge(not value, "flag")
    elif _is_number(value):
        yield from _of_number(value, keywords)
    elif isinstance(value, str | bytes):
        for edge in _of_text(_as_text(value), keywords):
            is_balanced = _brackets(edge.value) == _brackets(_as_text(value)) or edge.kind == "repeated"
            if is_balanced and (isinstance(value, str) or edge.value.isascii()):
                yield replace(edge, value=edge.value if isinstance(value, str) else edge.value.encode())
    elif isinstance(value, list | tuple):
        yield from _of_list(value, keywords)
    elif isinstance(value, dict):
        for number, (key, part) in enumerate(value.items()):
            yield Edge({other: value[other] for other in value if other != key}, "without", (number,))
            for edge in edges(part, keywords):
                yield replace(edge, value=value | {key: edge.value}, place=(number, *edge.place))


def _of_number(number: float, keywords: Sequence[str]) -> Iterator[Edge]:
    yield Edge(-number, "negative")
    yield Edge(type(number)(0), "empty")
    for other in (1, number - 1, number + 1):
        yield Edge(other, "neighbour")
    if abs(number) < _LARGEST_TO_GROW:
        yield Edge(number * 10, "longer")
    for keyword in keywords:
        if keyword.isdecimal() and int(keyword) <= max(_LARGEST_TO_GROW, 10 * abs(number)):
            yield Edge(int(keyword), "keyword")


def _of_list(parts: list[Any] | tuple[Any, ...], keywords: Sequence[str]) -> Iterator[Edge]:
    def spliced(number: int, *new: Any) -> Any:
        return type(parts)([*parts[:number], *new, *parts[number + 1 :]])

    yield Edge(parts[:0], "empty")
    yield Edge(parts[::-1], "order")
    for number, part in enumerate(parts):
        yield Edge(spliced(number), "without", (number,))
        yield Edge(spliced(number, part, part), "repeated", (number,))
        for edge in edges(part, keywords):
            yield replace(edge, value=spliced(number, edge.value), place=(number, *edge.place))


def _of_text(text: str, keywords: Sequence[str]) -> Iterator[Edge]:
    tokens = _TOKEN.findall(text)
    if len(tokens) > _MOST_TOKENS:
        return
    yield Edge("", "empty")
    yield Edge(text.swapcase() if text.islower() or text.isupper() else text.lower(), "case", width=len(text))
    if len(tokens) > 2:
        yield Edge(text + ("\n" if "\n" in text else " ") + text, "repeated")
    for number, token in enumerate(tokens):
        before = "".join(tokens[:number])
        after = "".join(tokens[number + 1 :])
        for other, kind in _of_token(token, tokens[number + 1 : number + 2], keywords):
            yield Edge(before + other + after, kind, (number,), len(token))


def _of_token(token: str, following: list[str], keywords: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield "", "without"
    if token.isdecimal():
        yield "0", "empty"
        yield token + "7", "longer"
    elif token.isalpha():
        yield token.lower() if token.isupper() else token.upper(), "case"
        if token.lower() in map(str.lower, keywords):
            yield token + _cased_like(token[-1], "s"), "longer"
            for keyword in islice(filter(str.isalpha, keywords), _MOST_KEYWORDS):
                yield _cased_like(token[0] * len(keyword), keyword.lower()), "keyword"
    elif token.isspace():
        yield token * 2, "space"
        yield "\t" if token.strip(" ") == "" else "\r\n", "space"
        yield "\n" if token.strip(" ") == "" else " ", "line"
    else:
        yield token * 2, "doubled"
        yield f"{token} ", "space"
        if following and following[0].isalpha():
            yield token + following[0] + token, "repeated"
        for keyword in keywords:
            if len(keyword) == 1 and not keyword.isalnum():
                yield keyword, "keyword"


def _brackets(text: str) -> Counter[str]:
    return Counter(character for character in text if character in _PAIRED)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value if isinstance(value, str) else ""


def _with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return dict(_with_leaves(list(value.items()), change))
    if isinstance(value, list | tuple):
        return type(value)(_with_leaves(part, change) for part in value)
    return change(value)


def _cased_like(model: str, word: str) -> str:
    return "".join(new.upper() if old.isupper() else new for old, new in zip(model, word, strict=True))
