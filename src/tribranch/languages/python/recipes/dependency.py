"""A package that a repository asks for, and where it says that the package comes from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from posixpath import join, normpath
from typing import Self
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tribranch.languages.python.registries import is_public
from tribranch.languages.registries import without_logins

_ARCHIVES = (".whl", ".tar.gz", ".tar.bz2", ".tgz", ".zip")
_PROJECT_ROOT = ("file:///${PROJECT_ROOT}", "{root:uri}", "{toxinidir}", "{tox_root}")
"""How PDM, Hatch and tox spell the project's folder."""


@dataclass(frozen=True)
class Index:
    url: str
    """With no login in it. For a folder of the repository, its path."""
    name: str = ""
    is_flat: bool = False
    """Whether it is one list of files, as `--find-links` takes."""
    login_file: str = ""
    """The repository's file that spells out its login."""

    @classmethod
    def at(cls, url: str, file: str, folder: str, name: str = "", *, is_flat: bool = False) -> Self:
        """As `file` names it. A relative path starts at `folder`."""
        bare = without_logins(url)
        has_login = bare != url and "$" not in url
        return cls(bare if is_remote(url) else path_of(url, folder), name, is_flat, file if has_login else "")


@dataclass(frozen=True)
class Indexes:
    own: tuple[Index, ...] = ()
    """Asked in this order. The first that has a name supplies it."""
    is_closed: bool = False
    """Whether these are all. If not, the default index is asked last."""

    @classmethod
    def of(cls, indexes: Iterable[Index], *, replace_default: bool) -> Self:
        named = list(indexes)
        own = tuple(index for index in named if not is_public(index.url))
        return cls(own, replace_default and len(own) == len(named))

    def __or__(self, other: "Indexes") -> "Indexes":
        return Indexes(tuple(dict.fromkeys([*self.own, *other.own])), self.is_closed or other.is_closed)


@dataclass(frozen=True)
class Dependency:
    name: str
    """In its canonical form. Empty if only a path or a URL is given."""
    extras: tuple[str, ...] = ()
    specifier: str = ""
    marker: str = ""
    url: str = ""
    path: str | None = None
    """A folder or an archive of the repository."""
    is_member: bool = False
    """Whether the repository builds it, in a folder that is not given."""
    index: Index | None = None
    """The one index that may be asked for it."""
    indexes: Indexes = Indexes()
    """Where it is looked for otherwise, and so is all that it needs."""
    is_constraint: bool = False
    """Whether it only limits the version, in case something needs the package."""
    problem: str = ""
    """Why it cannot be installed as declared. It is then installed from nowhere."""

    @classmethod
    def of(cls, requirement: Requirement) -> Self:
        return cls(
            canonicalize_name(requirement.name),
            tuple(sorted(requirement.extras)),
            str(requirement.specifier),
            str(requirement.marker or ""),
        )

    def at(self, location: str, folder: str) -> Self:
        """The same, from a URL or a path. A relative path starts at `folder`."""
        if is_remote(location):
            return replace(self, url=without_logins(location))
        return replace(self, path=path_of(location, folder))

    def placed_like(self, other: Self) -> Self:
        """The same, from where another declaration of this name takes it."""
        indexes = self.indexes | other.indexes
        if self.is_placed or not other.is_placed:
            return replace(self, indexes=indexes)
        return replace(
            self,
            url=other.url,
            path=other.path,
            is_member=other.is_member,
            index=other.index,
            indexes=indexes,
            problem=other.problem,
        )

    @property
    def is_placed(self) -> bool:
        """Whether its name is not for the default index."""
        return bool(self.url or self.path is not None or self.is_member or self.index or self.problem)

    @property
    def is_archive(self) -> bool:
        return (self.path or "").endswith(_ARCHIVES)

    def __str__(self) -> str:
        """As a line of a requirements file."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        marker = f" ; {self.marker}" if self.marker else ""
        location = self.url if self.path is None else f"./{self.path}"
        if not location:
            return f"{self.name}{extras}{self.specifier}{marker}"
        return f"{self.name}{extras} @ {location}{marker}" if self.name else f"{location}{extras}{marker}"


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file:")


def path_of(location: str, folder: str) -> str:
    """From the top of the repository, which is "". It may lead outside."""
    for spelling in _PROJECT_ROOT:
        location = location.replace(spelling, ".")
    if location.startswith("file:"):
        location = unquote(urlsplit(location.replace("file://.", "file:.")).path)
    path = normpath(join(folder, location.replace("\\", "/")))
    return "" if path == "." else path
