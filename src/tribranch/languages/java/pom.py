"""What Maven's files say of a project's modules."""

from collections.abc import Sequence
from contextlib import suppress
from posixpath import join, normpath
from xml.etree import ElementTree

from tribranch.languages.ecosystem import Commit


def coordinates(commit: Commit, folder: str) -> tuple[str, str]:
    """A module's group and name."""
    pom = _parsed(commit, folder)
    group = pom.findtext("{*}groupId") or pom.findtext("{*}parent/{*}groupId") or ""
    return group.strip(), pom.findtext("{*}artifactId", "").strip()


def choosing(commit: Commit, folders: Sequence[str]) -> list[str]:
    """The options that build only these modules and what they need. A folder that is no module is passed over."""
    modules = [""]
    for module in modules:
        listed = _parsed(commit, module).iterfind("{*}modules/{*}module")
        modules += {normpath(join(module, (one.text or "").strip())) for one in listed}.difference(modules)
    chosen = sorted(folder or "." for folder in set(folders).intersection(modules))
    return ["--also-make", f"--projects={','.join(chosen)}"] if chosen and len(modules) > 1 else []


def _parsed(commit: Commit, folder: str) -> ElementTree.Element:
    with suppress(ElementTree.ParseError):
        return ElementTree.fromstring(commit.text(join(folder, "pom.xml")).lstrip())
    return ElementTree.Element("project")
