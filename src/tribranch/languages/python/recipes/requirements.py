"""The lines of a requirements file. `packaging` reads a requirement, and argparse the options that pip allows."""

import argparse
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn
from urllib.parse import parse_qs

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from tribranch.languages.python.recipes.dependency import Dependency

_KEPT = (
    ("-r", "--requirement"),
    ("-c", "--constraint"),
    ("-e", "--editable"),
    ("-i", "--index-url", "--default-index"),
    ("--extra-index-url", "--index"),
    ("-f", "--find-links"),
    ("--group",),
)
_IGNORED_WITH_VALUE = (
    "--hash",
    "--trusted-host",
    "--no-binary",
    "--only-binary",
    "--use-feature",
    "--use-deprecated",
    "--config-settings",
    "-C",
    "--global-option",
    "--install-option",
    "--upgrade-strategy",
    "--progress-bar",
    "--cache-dir",
    "--timeout",
    "--retries",
    "--python",
    "-p",
    "--resolution",
    "--index-strategy",
)
_IGNORED = (
    "--pre",
    "--prefer-binary",
    "--require-hashes",
    "-U",
    "--upgrade",
    "-q",
    "--quiet",
    "-v",
    "--verbose",
    "--user",
    "--system",
    "--no-deps",
    "--no-cache-dir",
    "--no-build-isolation",
    "--force-reinstall",
    "-I",
    "--ignore-installed",
    "--disable-pip-version-check",
    "--break-system-packages",
    "--use-pep517",
)
_COMMENT = re.compile(r"(^|\s)#.*")
_WORKFLOW_VARIABLE = re.compile(r"\$\{\{(.*?)\}\}")
_FIRST_OPTION = re.compile(r"(?:^|\s)(?=--?[a-zA-Z])")
_LOCATION = re.compile(r"(?P<location>.+?)(?P<extras>\[[^\]]*\])?\s*(?P<marker>;\s.*)?")


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        for flags in _KEPT:
            self.add_argument(*flags, action="append", default=[])
        self.add_argument("--no-index", action="store_true")
        self.add_argument(*_IGNORED_WITH_VALUE, dest="ignored")
        self.add_argument(*_IGNORED, action="store_true", dest="ignored")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


_OPTIONS = _Options()


def logical_lines(text: str) -> Iterator[str]:
    """Without comments, and with continued lines joined."""
    lines = (_COMMENT.sub("", line) for line in text.splitlines())
    return filter(None, map(str.strip, "\n".join([*lines, ""]).replace("\\\n", "").splitlines()))


def split_line(line: str) -> tuple[str, argparse.Namespace]:
    """The requirement and the options of a line. Raises ValueError for options that pip does not have."""
    requirement, *rest = _FIRST_OPTION.split(line, maxsplit=1)
    if requirement == "" and line.startswith(("-e ", "--editable ")):
        # An editable path may have a marker, or spaces, with no quotes around it.
        location, options = split_line(line.split(maxsplit=1)[1].strip("\"'"))
        options.editable = [location]
        return "", options
    return requirement.strip(), _OPTIONS.parse_args(shlex.split("".join(rest).replace("\\", "/")))


def lines_of_command(arguments: str) -> list[str]:
    """What follows `pip install` in a script, as the lines of a file. One that cannot be read stays as one line."""
    arguments = _WORKFLOW_VARIABLE.sub(lambda found: "${" + "".join(found[1].split()) + "}", arguments)
    try:
        options, words = _OPTIONS.parse_known_args(shlex.split(arguments))
    except ValueError:
        return [f"pip install {arguments}"]
    if any(word.startswith("-") for word in words):
        return [f"pip install {arguments}"]
    lines = ["--no-index"] if options.no_index else []
    for flags in _KEPT:
        flag = next(flag for flag in flags if flag.startswith("--"))
        lines += (f"{flag} {shlex.quote(value)}" for value in getattr(options, flag[2:].replace("-", "_")))
    return [*lines, *words]


def parse(text: str, folder: str, *, is_location: bool = False) -> Dependency:
    """A requirement, a URL or a path, which starts at `folder`. Raises ValueError for anything else."""
    with suppress(InvalidRequirement):
        requirement = Requirement(text)
        if requirement.url:
            return Dependency.of(requirement).at(requirement.url, folder)
        if not (is_location or Dependency("", path=requirement.name).is_archive):
            return Dependency.of(requirement)
    found = _LOCATION.fullmatch(text)
    is_location = is_location or text.startswith((".", "{tox")) or text.endswith(".whl") or "/" in text
    if not found or not is_location:
        raise ValueError(text)
    location, _, fragment = found["location"].partition("#")
    rest = Dependency.of(Requirement(f"unnamed{found['extras'] or ''}{found['marker'] or ''}"))
    dependency = replace(rest, name=_name_in(location, fragment)).at(found["location"], folder)
    return dependency if dependency.url else dependency.at(location, folder)


def _name_in(location: str, fragment: str) -> str:
    if location.endswith(".whl"):
        return parse_wheel_filename(location.rpartition("/")[2])[0]
    eggs = parse_qs(fragment).get("egg")
    return canonicalize_name(Requirement(eggs[0]).name) if eggs else ""
