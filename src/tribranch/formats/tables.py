"""CSV files and the lists inside them, as programs and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tribranch.base import syntax
from tribranch.base.text import MAX_FILE_BYTES, read_text
from tribranch.errors import UsageError

MAX_LIST_CHARACTERS = 16 << 20


def key_of(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def read_csv(path: Path, needed: Sequence[str]) -> list[dict[str, str]]:
    """The rows under the header, which is the first line to name the first needed column."""
    text = read_text(path)
    column = needed[0].replace("_", "[_ ]")
    header = re.search(rf"(?:^|(?<=\r))[^\r\n]{{0,2000}}?\b{column}\b[^\r\n]*", text, re.I | re.M)
    if not header:
        raise UsageError(f"{path} has no header row with the column {needed[0]}.")
    csv.field_size_limit(MAX_FILE_BYTES)
    delimiter = max(",;\t|", key=header[0].count)
    reader = csv.reader(
        io.StringIO(text[header.start() :], newline=""),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=True,
    )
    try:
        names, *rows = filter(_has_content, reader)
    except csv.Error as error:
        raise UsageError(
            f"{path} is not valid CSV at line {reader.line_num}: {error}. Check its quotes."
        ) from None
    names = [key_of(name) for name in names]
    if unclear := [name for name in needed if names.count(name) != 1]:
        raise UsageError(f"{path} must have exactly one column named {unclear[0]}.")
    used = max(index for index, name in enumerate(names) if name) + 1
    for number, row in enumerate(rows, 1):
        if _has_content(row[used:]) or len(row) <= max(map(names.index, needed)):
            raise UsageError(
                f"Row {number} of {path} has {len(row)} cells under {used} columns. Check its quotes."
            )
    return [dict(zip(names, row, strict=False)) for row in rows]


def _has_content(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def csv_text(columns: Sequence[str], rows: Sequence[dict[str, str]], ending: str) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator=ending, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def parse_list(value: Any, where: str) -> tuple[str, ...]:
    """A list of names, or text that holds one as JSON or as a Python literal. Nothing is evaluated."""
    parsed = value or []
    if isinstance(value, str):
        if len(value) > MAX_LIST_CHARACTERS:
            raise UsageError(f"{where} is over the limit of {MAX_LIST_CHARACTERS >> 20} MB.")
        parsed = _literal(value.strip() or "[]")
    if not isinstance(parsed, list) or not all(isinstance(item, str) for item in parsed):
        raise UsageError(
            f"{where} must be a list like ['test_a', 'test_b'], with straight quotes, not {value!r:.80}."
        )
    return tuple(parsed)


def _literal(text: str) -> Any:
    for parse in (json.loads, syntax.literal):
        try:
            return parse(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return None
