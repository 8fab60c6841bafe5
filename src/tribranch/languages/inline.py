"""Tests that lie amid the product, as Rust's unit tests do. They move from one version of a file to another."""

import functools
import re
from collections.abc import Container
from typing import NamedTuple

from tribranch import languages
from tribranch.repo.tree import LINK, Changes, File

_NAME = re.compile(rb"(?m)^[^/#\n]*?\b(?:mod|fn|def|class) (\w+)")


class Parts(NamedTuple):
    pieces: tuple[bytes, ...]
    """The product before, between and after the tests."""
    tests: tuple[bytes, ...] = ()
    """With what is there only for them, such as an import."""

    @property
    def product(self) -> list[bytes]:
        """Its lines, less the blank ones."""
        return [line for line in b"".join(self.pieces).splitlines() if line.strip()]

    @property
    def aids(self) -> set[bytes]:
        """Those of `tests` that are no function and hold none."""
        return {test for test in self.tests if not _NAME.search(test)}


@functools.lru_cache(256)
def parts_of(path: str, data: bytes) -> Parts:
    sign = languages.of(path).inline_test_sign if languages.is_code(path) else None
    spans = (
        languages.parse(path, data).inline_tests() if sign and re.search(sign.encode(), data, re.M) else []
    )
    starts = [0, *(span.stop for span in spans)]
    ends = [*(span.start for span in spans), len(data)]
    pieces = tuple(data[start:end] for start, end in zip(starts, ends, strict=True))
    return Parts(pieces, tuple(data[span.start : span.stop] for span in spans))


def with_tests_of(path: str, product: bytes, other: bytes, spared: Container[bytes] = ()) -> bytes:
    """A file, with the tests of another version. Each takes the place of its namesake, since order may matter."""
    own = parts_of(path, product)
    theirs = parts_of(path, other)
    if own.tests == theirs.tests:
        return product
    if own.product == theirs.product:
        return other
    unplaced = list(theirs.tests)
    texts = []
    for piece, test in zip(own.pieces, own.tests, strict=False):
        namesake = next((one for one in unplaced if _name(one) == _name(test)), None)
        if namesake:
            # What is new before it may be what it needs.
            texts += [piece, *(unplaced.pop(0) for _ in range(unplaced.index(namesake) + 1))]
        else:
            texts += [piece, test] if test in spared else [piece]
    texts += [*unplaced, own.pieces[-1]] if own.tests else [product, *unplaced]
    newline = b"\r\n" if b"\r\n" in product else b"\n"
    return (2 * newline).join(text.strip(b"\r\n") for text in texts if text.strip()) + newline


def laid_over(changes: Changes, tests: Changes) -> Changes:
    """Where both hold a file, the product is that of the first, and the tests are those of the second."""
    both = {}
    for path, file in tests.items():
        if file and (own := changes.get(path)) and own.mode != LINK:
            spared = parts_of(path, own.data).aids
            both[path] = File(own.mode, with_tests_of(path, own.data, file.data, spared))
    return tests | changes | both


def _name(test: bytes) -> bytes:
    found = _NAME.search(test)
    return found[1] if found else test
