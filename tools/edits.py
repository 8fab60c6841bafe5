"""Edits as functions of bytes. No byte outside the edit changes, whatever the file's encoding."""

import re
from itertools import islice
from typing import NamedTuple

from .base import ToolError


class Edited(NamedTuple):
    data: bytes
    start: int
    end: int
    """Where the new text lies in `data`."""


def lines_of(data: bytes) -> list[bytes]:
    """Lines end at LF alone, as they do for git and sed. Each keeps its ending."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def replace(data: bytes, old: bytes, new: bytes) -> Edited:
    """Replace the one occurrence of `old`. An LF in it also matches CRLF, which a view does not show."""
    if not old:
        raise ToolError("old_str is empty.")
    spans = _occurrences(data, old)
    exact = [(start, end) for start, end in spans if data[start:end] == old]
    if len(spans) > 1 and len(exact) != 1:
        lines = ", ".join(map(str, dict.fromkeys(line_at(data, start) for start, _ in spans)))
        raise ToolError(f"old_str occurs more than once, at lines {lines}. Give more of the text around it.")
    if not spans:
        raise ToolError("old_str does not occur in the file. It must match exactly, white space included.")
    start, end = (exact or spans)[0]
    if b"\r\n" not in old:
        new = _with_ending(new, _ending_near(data, start))
    return Edited(data[:start] + new + data[end:], start, start + len(new))


def insert(data: bytes, after_line: int, text: bytes) -> Edited:
    lines = lines_of(data)
    if not 0 <= after_line <= data.count(b"\n") + 1:
        raise ToolError(f"insert_line must be from 0 to {len(lines)}.")
    start = sum(map(len, lines[:after_line]))
    if start == 0 and data.startswith(b"\xef\xbb\xbf"):
        start = 3
    ending = _ending_near(data, max(start - 1, 0))
    text = _with_ending(text, ending)
    if after_line and data and start == len(data) and not data.endswith(b"\n"):
        text = ending + text
    elif not text.endswith(b"\n"):
        text += ending
    return Edited(data[:start] + text + data[start:], start, start + len(text))


def _occurrences(data: bytes, old: bytes) -> list[tuple[int, int]]:
    """The first few, overlapping ones included."""
    parts = re.split(rb"(?<!\r)\n", old) if b"\r\n" in data else [old]
    pattern = rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, parts))
    return [match.span(1) for match in islice(re.finditer(rb"(?=(%s))" % pattern, data), 20)]


def _ending_near(data: bytes, offset: int) -> bytes:
    end = data.find(b"\n", offset)
    end = data.rfind(b"\n") if end < 0 else end
    return b"\r\n" if end > 0 and data[end - 1 : end] == b"\r" else b"\n"


def _with_ending(text: bytes, ending: bytes) -> bytes:
    return re.sub(rb"(?<!\r)\n", ending, text)
