"""Changing some keys of a task file, and leaving its comments, its order and its line ends as they are."""

import codecs
import tomllib
from collections.abc import Mapping
from pathlib import Path

from tribranch.base.output import write
from tribranch.base.text import read_bytes, read_text
from tribranch.project.task_files import TaskFile


def amend(path: Path, unchanged: Mapping[str, object], new: Mapping[str, object]) -> bool:
    """False, and nothing is written, if the file no longer has the `unchanged` values."""
    import tomlkit

    text = read_text(path)
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    if any(values.get(key) != value for key, value in unchanged.items()):
        return False
    ending = "\r\n" if "\r\n" in text else "\n"
    if not (values.keys() >= new.keys() or text.endswith("\n")):
        text += ending
    lines = "".join(TaskFile.line(key, value) for key, value in new.items())
    document = tomlkit.parse(text)
    document.update(tomlkit.parse(lines.replace("\n", ending)))
    encoding = "utf-8-sig" if read_bytes(path).startswith(codecs.BOM_UTF8) else "utf-8"
    write(path, document.as_string().encode(encoding))
    return True
