"""The commands with which uv locks and installs dependencies, each from where it is declared.

What a repository takes from its own indexes alone is locked first, with no other index in reach. The rest, such
as pytest, is then locked around that. So the default index never hears of a private name.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import tomli_w

from tribranch.languages.ecosystem import Unreadable
from tribranch.languages.python.recipes.dependency import Dependency, Index, Indexes, is_remote
from tribranch.repo.tree import Tree, within

PLAIN_SETUP = "uv pip install -q --no-deps --compile-bytecode -r ~/runtime.lock"
_OWN = " # own index"
"""Ends the lock's lines that were resolved with no default index."""
# A login that the repository spells out is read there, so that no runtime file repeats it.
_LOGINS = """\
export NETRC=${NETRC:-/tmp/netrc}
sed -nE 's|.*https?://([^:/@]+):?([^/@]*)@([^:/]+).*|machine \\3 login \\1 password "\\2"|p' %s >>"$NETRC"\
"""


@dataclass(frozen=True)
class _Part:
    """Dependencies that are looked for in the same places."""

    name: str
    dependencies: list[Dependency]
    indexes: Indexes

    @property
    def pinned(self) -> dict[str, Index]:
        return {dependency.name: dependency.index for dependency in self.dependencies if dependency.index}

    @property
    def flat(self) -> list[Index]:
        return [index for index in self.indexes.own if index.is_flat]

    def uv(self, arguments: str) -> list[str]:
        """The lines that run `uv pip` with these arguments on its indexes. Its project's file says the rest."""
        folder = f"/tmp/{self.name}"
        simple = [_with_name(index) for index in self.indexes.own if not index.is_flat]
        variables = ""
        if self.indexes.is_closed:
            default = f"--default-index {shlex.quote(simple.pop())}" if simple else "--no-index"
            options = [f"--index={index}" for index in simple] + [
                f"--find-links={_url(i)}" for i in self.flat
            ]
            arguments += f" --no-config {default} {shlex.join(options)}".rstrip()
            variables = "UV_INDEX= UV_EXTRA_INDEX_URL= "
        elif simple:
            variables = f'UV_INDEX={shlex.quote(" ".join(simple))}" ${{UV_INDEX-}}" '
        # uv would take the settings of the repository's own pyproject.toml, were that in sight.
        lines = [f'mkdir -p {folder}; ln -sfn "$PWD" {folder}/workspace']
        if self.pinned or self.flat:
            lines.append(written(f"{folder}/pyproject.toml", self._project().splitlines()))
            option = "-r " if arguments.startswith("install") else ""
            arguments += f" {option}{folder}/pyproject.toml"
        return [*lines, f"{variables}uv pip {arguments} --project {folder}"]

    def _project(self) -> str:
        """Only in a project's file can uv tie a name to an index, or put a list of files before the default one."""
        indexes = dict.fromkeys([*self.pinned.values(), *self.flat])
        names = {index: _name(index) or f"index-{number}" for number, index in enumerate(indexes)}
        tables = []
        for index, name in names.items():
            url = index.url if is_remote(index.url) else f"./workspace/{index.url}"
            kind = "flat" if index.is_flat else "simple"
            tables.append({"name": name, "url": url, "format": kind, "explicit": index not in self.flat})
        lines = [str(dependency) for dependency in self.dependencies if dependency.index]
        sources = {package: {"index": names[index]} for package, index in self.pinned.items()}
        project = {"name": "tribranch-runtime", "version": "0", "dependencies": lines}
        return tomli_w.dumps({"project": project, "tool": {"uv": {"index": tables, "sources": sources}}})


class Installer:
    def __init__(self, wanted: Sequence[Dependency], tree: Tree, computed: Dependency | None = None) -> None:
        """`computed` has the path of a manifest whose build is asked for more, and the indexes for those."""
        everything = [*wanted, *([computed] if computed else [])]
        closed = [dependency for dependency in everything if dependency.indexes.is_closed]
        others = [dependency for dependency in everything if not dependency.indexes.is_closed]
        self._computed = computed
        self._own = _Part("own", closed, _all_indexes(closed))
        self._rest = _Part("rest", others, Indexes(_all_indexes(everything).own))
        indexes = [*self._rest.indexes.own, *self._own.pinned.values(), *self._rest.pinned.values()]
        for index in indexes:
            _check(index, tree)
        self._login_files = sorted({index.login_file for index in indexes} - {""})
        archives = {dependency.path or "" for dependency in wanted if dependency.is_archive}
        folders = {f"{index.url}/*".lstrip("/") for index in indexes if not is_remote(index.url)}
        self.inputs = (*self._login_files, *sorted(archives | folders))
        """The repository's files that installing reads."""
        self._is_plain = not (indexes or closed or archives)

    def resolve(self, constraints: list[str], excluded: list[str], options: str) -> str:
        lines = [
            *self._logins(),
            written("/tmp/pins.txt", constraints),
            written("/tmp/excluded.txt", excluded),
        ]
        options = f"--no-header --no-annotate -c /tmp/pins.txt --excludes /tmp/excluded.txt{options}"
        lines.append(": >~/runtime.lock")
        for part in [self._own, self._rest] if self._own.dependencies else [self._rest]:
            wanted = [str(dependency) for dependency in part.dependencies if dependency != self._computed]
            manifest = f" {shlex.quote(str(self._computed))}" if self._computed in part.dependencies else ""
            lines.append(written("/tmp/wanted.txt", wanted))
            lines += part.uv(f"compile /tmp/wanted.txt{manifest} {options}")
            lines[-1] += " >/tmp/locked.txt"
            mark = _OWN if part is self._own else ""
            lines.append(f"sed 's/$/{mark}/' /tmp/locked.txt | tee -a /tmp/excluded.txt >>~/runtime.lock")
        return "\n".join(lines)

    def setup(self) -> str:
        if self._is_plain:
            return PLAIN_SETUP
        install = "install -q --no-deps --compile-bytecode -r /tmp/locked.txt"
        lines = self._logins()
        if self._own.dependencies:
            lines += [f"sed -n '/{_OWN}$/p' ~/runtime.lock >/tmp/locked.txt", *self._own.uv(install)]
        lines += [f"sed '/{_OWN}$/d' ~/runtime.lock >/tmp/locked.txt", *self._rest.uv(install)]
        return "\n".join([*lines, ""])

    def _logins(self) -> list[str]:
        return [_LOGINS % shlex.join(self._login_files)] if self._login_files else []


def written(path: str, lines: Iterable[str]) -> str:
    """A command that writes these lines."""
    return f"printf '%s\\n' {shlex.join(lines)} >{path}"


def _all_indexes(dependencies: list[Dependency]) -> Indexes:
    return reduce(or_, (dependency.indexes for dependency in dependencies), Indexes())


def _check(index: Index, tree: Tree) -> None:
    if re.search(r"[${\s]", index.url):
        raise Unreadable(f"the address of the index {index.url} depends on a variable")
    if not is_remote(index.url) and index.url and not any(within(path, {index.url}) for path in tree):
        raise Unreadable(f"the index {index.url} is not in the repository")


def _name(index: Index) -> str:
    """uv finds an index's login by its name, in UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", index.name)


def _url(index: Index) -> str:
    return index.url if is_remote(index.url) else f"./{index.url}"


def _with_name(index: Index) -> str:
    return f"{_name(index)}={_url(index)}" if index.name else _url(index)
