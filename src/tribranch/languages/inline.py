"""Tests that lie amid the product, as Rust's unit tests do. They move from one version of a file to another."""

import functools
import re
from typing import NamedTuple

from tribranch import languages
from tribranch.repo.tree import LINK, Changes, File


class Parts(NamedTuple):
    before: bytes
    """The product, as far as the last of the tests."""
    tests: tuple[bytes, ...] = ()
    after: bytes = b""

    @property
    def product(self) -> list[bytes]:
        """Its lines, less the blank ones."""
        return [line for line in (self.before + self.after).splitlines() if line.strip()]


@functools.lru_cache(256)
def parts_of(path: str, data: bytes) -> Parts:
    sign = languages.of(path).inline_test_sign if languages.is_code(path) else None
    spans = (
        languages.parse(path, data).inline_tests() if sign and re.search(sign.encode(), data, re.M) else []
    )
    if not spans:
        return Parts(data)
    starts = [0, *(span.stop for span in spans)]
    pieces = [data[start : span.start] for start, span in zip(starts, spans, strict=False)]
    before = b"".join(piece for piece in pieces if piece.strip())
    return Parts(before, tuple(data[span.start : span.stop] for span in spans), data[starts[-1] :])


def with_tests_of(path: str, product: bytes, other: bytes) -> bytes:
    """A file, with the tests of another version in the place of its own."""
    own = parts_of(path, product)
    theirs = parts_of(path, other)
    if own.tests == theirs.tests:
        return product
    if own.product == theirs.product:
        return other
    newline = b"\r\n" if b"\r\n" in product else b"\n"
    pieces = (own.before.rstrip(), *theirs.tests, own.after.strip())
    return (2 * newline).join(filter(None, pieces)) + newline


def laid_over(changes: Changes, tests: Changes) -> Changes:
    """Where both hold a file, the product is that of the first, and the tests are those of the second."""
    both = {}
    for path, file in tests.items():
        if file and (own := changes.get(path)) and own.mode != LINK:
            both[path] = File(own.mode, with_tests_of(path, own.data, file.data))
    return tests | changes | both
