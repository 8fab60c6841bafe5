"""What a Python project declares, read without running any of it.

Every source is turned into the lines of a requirements file, where `.[name]` is an extra of the
project's own and `--group name` a dependency group. `Declared.requirements` then follows those.
"""

import ast
import configparser
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from posixpath import dirname, join, normpath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tribranch.base import syntax
from tribranch.runtime.recipes.base import Commit, dig

_REQUIREMENTS_FILE = re.compile(r"((tests?|ci)/)?([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.(txt|in)")
_CI_FILE = re.compile(r"\.github/workflows/.*\.ya?ml|\.(travis|gitlab-ci|circleci/config)\.yml")


class Declared:
    def __init__(self, commit: Commit, folder: str) -> None:
        self._commit, self._folder = commit, folder
        self.name = self.python = ""
        self.needs: list[str] = []
        self.build: list[str] = []
        self.extras: defaultdict[str, list[str]] = defaultdict(list)
        self.groups: defaultdict[str, list[str]] = defaultdict(list)
        """Dependency groups, requirements files, and what tox and CI install, each under a telling name."""
        self.variables: dict[str, str] = {}
        pyproject = commit.table(join(folder, "pyproject.toml"))
        self._read_pyproject(pyproject)
        self._read_poetry(dig(pyproject, "tool", "poetry", kind=dict))
        self._read_other_tools(dig(pyproject, "tool", kind=dict))
        self._read_setup_cfg()
        self._read_setup_py()
        self._read_tox()
        self._read_files()

    def text(self, name: str) -> str:
        return self._commit.text(normpath(join(self._folder, name)))

    def requirements(
        self, lines: Iterable[str], folder: str = "", seen: set[str] | None = None
    ) -> Iterator[Requirement]:
        """Options, URLs and local paths are passed over."""
        seen = set() if seen is None else seen
        for line in lines:
            line = re.sub(r"(^|\s)#.*|\s--hash.*|^\s*(-e|--editable)\s*|\\$", "", line).strip()
            if not line or f"{folder} {line}" in seen:
                continue
            seen.add(f"{folder} {line}")
            if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(\S+)", line):
                path = join(folder, included[1])
                yield from self.requirements(self.text(path).splitlines(), dirname(path), seen)
            elif line.startswith("--group "):
                yield from self.requirements(self.groups.get(line[8:], ()), "", seen)
            elif extras := self._own_extras(line):
                yield from self.requirements(
                    (entry for name in extras for entry in self.extras.get(name, ())), "", seen
                )
            else:
                with suppress(InvalidRequirement):
                    if not (requirement := Requirement(line)).url:
                        yield requirement

    def _own_extras(self, line: str) -> list[str]:
        found = re.match(r"([\w./-]+)\s*\[(.*?)\]", line)
        is_own = found and canonicalize_name(found[1].strip("./")) in ("", canonicalize_name(self.name))
        return [name.strip() for name in found[2].split(",")] if found and is_own else []

    def pins(self) -> dict[str, str]:
        """The versions in a lock file. A package that it holds in several versions is left to the resolver."""
        versions = defaultdict(set)
        for name in ("uv.lock", "poetry.lock", "pdm.lock"):
            for entry in dig(self._commit.table(join(self._folder, name)), "package", kind=list):
                versions[dig(entry, "name", kind=str)].add(dig(entry, "version", kind=str))
        for section in ("default", "develop"):
            for name, entry in dig(
                self._commit.table(join(self._folder, "Pipfile.lock")), section, kind=dict
            ).items():
                versions[name].add(dig(entry, "version", kind=str).lstrip("="))
        return {
            name: min(found) for name, found in versions.items() if len(found) == 1 and name and min(found)
        }

    def _read_pyproject(self, table: dict[str, Any]) -> None:
        project = dig(table, "project", kind=dict)
        self.name, self.python = dig(project, "name", kind=str), dig(project, "requires-python", kind=str)
        self.needs += _lines(project.get("dependencies"))
        self.build += _lines(dig(table, "build-system", "requires", kind=list))
        _add_all(self.extras, dig(project, "optional-dependencies", kind=dict))
        _add_all(self.groups, dig(table, "dependency-groups", kind=dict))

    def _read_poetry(self, poetry: dict[str, Any]) -> None:
        self.name = self.name or dig(poetry, "name", kind=str)
        main = dict(dig(poetry, "dependencies", kind=dict))
        self.python = self.python or _from_poetry(str(main.pop("python", "")))
        optional = {name for name, entry in main.items() if dig(entry, "optional", kind=bool)}
        self.needs += _poetry_lines({name: main[name] for name in main if name not in optional})
        for extra, names in dig(poetry, "extras", kind=dict).items():
            self.extras[extra] += _poetry_lines({name: main.get(name, "*") for name in _lines(names)})
        self.groups["dev"] += _poetry_lines(dig(poetry, "dev-dependencies", kind=dict))
        for name, group in dig(poetry, "group", kind=dict).items():
            self.groups[name] += _poetry_lines(dig(group, "dependencies", kind=dict))

    def _read_other_tools(self, tools: dict[str, Any]) -> None:
        flit = dig(tools, "flit", "metadata", kind=dict)
        self.name = self.name or dig(flit, "dist-name", kind=str) or dig(flit, "module", kind=str)
        self.needs += _lines(flit.get("requires"))
        _add_all(self.extras, dig(flit, "requires-extra", kind=dict))
        _add_all(self.groups, dig(tools, "pdm", "dev-dependencies", kind=dict))
        self.groups["dev"] += _lines(dig(tools, "uv", "dev-dependencies", kind=list))
        self.needs += (
            f"-r {file}"
            for file in _lines(dig(tools, "setuptools", "dynamic", "dependencies", kind=dict).get("file"))
        )
        environments = {f"hatch-{name}": env for name, env in dig(tools, "hatch", "envs", kind=dict).items()}
        environments["tox-test"] = dig(tools, "tox", "env_run_base", kind=dict)
        for name, env in environments.items():
            self._add_environment(name.replace("default", "dev"), dig(env, kind=dict))

    def _add_environment(self, name: str, env: dict[str, Any]) -> None:
        """One of tox's or Hatch's."""
        lines = [
            line for key in ("deps", "dependencies", "extra-dependencies") for line in _lines(env.get(key))
        ]
        lines += (f".[{extra}]" for key in ("extras", "features") for extra in _lines(env.get(key)))
        self.groups[name] += [*lines, *(f"--group {group}" for group in _lines(env.get("dependency_groups")))]

    def _read_setup_cfg(self) -> None:
        config = _ini(self.text("setup.cfg"))
        extras = {name: _lines(text) for name, text in config.get("options.extras_require", {}).items()}
        self._add_setuptools(
            config.get("metadata", {}) | config.get("options", {}) | {"extras_require": extras}
        )

    def _read_setup_py(self) -> None:
        with suppress(SyntaxError, ValueError, RecursionError):
            nodes, names = list(ast.walk(syntax.parse(self.text("setup.py")))), dict[str, Any]()
            for node in nodes:
                if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                    names.setdefault(node.targets[0].id, _literal(node.value, names))
            for call in (node for node in nodes if isinstance(node, ast.Call)):
                self._add_setuptools(
                    {
                        word.arg or "": _literal(word.value, names)
                        for word in call.keywords
                        if word.arg != "name" or "setup" in ast.unparse(call.func)
                    }
                )

    def _add_setuptools(self, options: dict[str, Any]) -> None:
        self.name = self.name or dig(options, "name", kind=str)
        self.python = self.python or dig(options, "python_requires", kind=str)
        self.needs += _lines(options.get("install_requires"))
        self.build += _lines(options.get("setup_requires"))
        self.groups["test"] += _lines(options.get("tests_require"))
        _add_all(self.extras, dig(options, "extras_require", kind=dict))

    def _read_tox(self) -> None:
        """A line with a factor, such as `pypy: x`, counts only if the factor is that of the tests."""
        env = _ini(self.text("tox.ini").replace("{toxinidir}/", "")).get("testenv", {})
        plain = {
            key: [re.sub(r"^tests?:\s+", "", line.strip()) for line in text.splitlines()]
            for key, text in env.items()
        }
        self._add_environment("tox-test", plain)
        settings = re.search(r"DJANGO_SETTINGS_MODULE\s*=\s*([\w.]+)", self.text("tox.ini"))
        self.variables |= {"DJANGO_SETTINGS_MODULE": settings[1]} if settings else {}

    def _read_files(self) -> None:
        for path in self._commit.tree:
            inside = path.removeprefix(f"{self._folder}/")
            if (
                _REQUIREMENTS_FILE.fullmatch(inside)
                and f"{path.removesuffix('.in')}.txt" not in self._commit.tree
            ):
                self.groups[
                    inside.rpartition(".")[0].replace("requirements", "").strip("/_-.") or "dev"
                ].append(f"-r {inside}")
            elif _CI_FILE.fullmatch(path) and re.search(
                r"pytest|unittest|tox\b", text := self._commit.text(path)
            ):
                for command in re.findall(r"pip3? install ([^\n&|;#$]*)", text):
                    words = re.findall(r"(?:-r\s*)?[^\s\"']+", command)
                    self.groups["ci"] += (word for word in words if not word.endswith((".whl", ".gz")))
        pipfile = self._commit.table(join(self._folder, "Pipfile"))
        self.groups["dev"] += (*dig(pipfile, "packages", kind=dict), *dig(pipfile, "dev-packages", kind=dict))


def _lines(value: Any) -> list[str]:
    """Text or a list, as lines. A table in the list includes another dependency group."""
    if isinstance(value, str):
        return [line.strip() for line in value.splitlines() if line.strip()]
    items = value if isinstance(value, list) else []
    return [
        item if isinstance(item, str) else f"--group {dig(item, 'include-group', kind=str)}"
        for item in items
        if item
    ]


def _add_all(lists: defaultdict[str, list[str]], table: dict[str, Any]) -> None:
    for name, value in table.items():
        lists[name] += _lines(value)


def _ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    with suppress(configparser.Error):
        parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _literal(node: ast.expr, names: dict[str, Any]) -> Any:
    """As much of a value as can be told without running it. A call that names a .txt file is taken to read it."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name):
            return names.get(name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [line for item in items for line in _lines(_literal(item, names))]
        case ast.Starred(value=inner):
            return _literal(inner, names)
        case ast.BinOp(left=left, right=right):
            return _lines(_literal(left, names)) + _lines(_literal(right, names))
        case ast.Dict(keys=keys, values=values):
            return {
                str(_literal(k, names)): _literal(v, names) for k, v in zip(keys, values, strict=True) if k
            }
    return [f"-r {name}" for name in re.findall(r"'([\w./-]*requirements[\w./-]*\.txt)'", ast.unparse(node))]


def _poetry_lines(table: dict[str, Any]) -> list[str]:
    """An entry with several versions, or with one for certain Pythons, is left to the lock and the resolver."""
    lines = []
    for name, entry in table.items():
        extras = ",".join(_lines(dig(entry, "extras", kind=list)))
        version = entry if isinstance(entry, str) else dig(entry, "version", kind=str)
        pythons = re.findall(r"([<>=]+)([\d.]+)", _from_poetry(dig(entry, "python", kind=str)))
        markers = [f'python_version {sign} "{number}"' for sign, number in pythons]
        markers += filter(None, [dig(entry, "markers", kind=str)])
        lines.append(
            f"{name}[{extras}]{_from_poetry(version)}" + (f"; {' and '.join(markers)}" if markers else "")
        )
    return lines


def _from_poetry(constraint: str) -> str:
    """`^1.2` is `>=1.2,<2`, `^0.2.1` is `>=0.2.1,<0.3`, and `~1.2` is `>=1.2,<1.3`. Alternatives allow anything."""
    clauses = []
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*]*)", "" if "|" in constraint else constraint):
        numbers = [int(number) for number in re.findall(r"\d+", version)[:3]]
        if sign in ("^", "~"):
            significant = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
            place = significant if sign == "^" else min(1, len(numbers) - 1)
            clauses += [f">={version}", "<" + ".".join(map(str, [*numbers[:place], numbers[place] + 1]))]
        else:
            clauses.append((sign if sign not in ("", "=") else "==") + version)
    return ",".join(clauses)
