"""The files of CI, Compose and Docker, each read as jobs: some containers, some variables and a script."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from io import StringIO
from posixpath import basename, dirname, join, normpath
from typing import Any, Literal

import yaml
from dotenv import dotenv_values

from tribranch.languages.ecosystem import Commit, dig

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
_COMPOSE = re.compile(r"(?!(docs?|examples?|samples?)/)([^/]+/)?(docker-)?compose([.-][\w.-]+)?\.ya?ml")
_DOCKERFILE = re.compile(r"(?!(docs?|examples?|samples?)/)([^/]+/)?([\w.-]+\.)?Dockerfile([.-][\w.-]+)?")
_SAMPLE_VARIABLES = re.compile(r"([^/]+/)?\.env[.-](test(ing)?|ci|example|sample)")
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_WITH_DEFAULT = re.compile(r"\$\{\w+:?-([^}]*)\}")
_LARGEST_FILE = 200_000
_MOST_ENTRIES = 200


@dataclass(frozen=True)
class Container:
    image: str
    host: str = ""
    """The name by which the others reach it."""
    variables: Mapping[str, str] = field(default_factory=dict)
    ports: tuple[str, ...] = ()
    command: str = ""


@dataclass(frozen=True)
class Job:
    source: Literal["ci", "compose", "dockerfile", "sample"]
    containers: tuple[Container, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    script: str = ""


def jobs(commit: Commit) -> list[Job]:
    """A file that cannot be read declares nothing: a try will show the rest."""
    found: list[Job] = []
    for path in sorted(commit.tree, key=lambda path: ("test" not in path, path.count("/"), path)):
        if _WORKFLOW.fullmatch(path):
            found += _of_workflow(_document(commit, path))
        elif path in (".gitlab-ci.yml", ".travis.yml", ".circleci/config.yml"):
            found += _of_other_ci(_document(commit, path))
        elif _COMPOSE.fullmatch(path):
            found.append(_of_compose(commit, path))
        elif _DOCKERFILE.fullmatch(path):
            found.append(Job("dockerfile", script=commit.text(path)))
        elif _SAMPLE_VARIABLES.fullmatch(path):
            found.append(Job("sample", variables=_dotenv(commit, path)))
    return found


def _document(commit: Commit, path: str) -> Any:
    """Every scalar is text, so that `3.10` and `5432:5432` stay as they were written."""
    with suppress(yaml.YAMLError, RecursionError):
        return yaml.load(commit.text(path)[:_LARGEST_FILE], yaml.BaseLoader)
    return None


def _of_workflow(workflow: Any) -> Iterator[Job]:
    for job in _values(dig(workflow, "jobs", kind=dict)):
        if re.match("windows|macos", dig(job, "runs-on", kind=str)):
            continue
        steps = dig(job, "steps", kind=list)[:_MOST_ENTRIES]
        variables: dict[str, str] = {}
        known = _first_of_matrix(dig(job, "strategy", "matrix", kind=dict))
        for scope in (workflow, job, *steps):
            variables |= _filled(_variables(dig(scope, "env", kind=dict)), known)
            known |= {f"env.{name}": value for name, value in variables.items()}
        containers = []
        for host, service in list(dig(job, "services", kind=dict).items())[:_MOST_ENTRIES]:
            image = _fill(service if isinstance(service, str) else dig(service, "image", kind=str), known)
            given = _filled(_variables(dig(service, "env", kind=dict)), known)
            containers.append(Container(image or host, host, given, _texts(dig(service, "ports", kind=list))))
        for step in steps:
            # An action that sets up a database is named after it.
            if action := basename(dig(step, "uses", kind=str).partition("@")[0]):
                containers.append(Container(action, variables=_filled(_variables(step.get("with")), known)))
        script = "\n".join(_fill(dig(step, "run", kind=str), known) for step in steps)
        yield Job("ci", tuple(containers), variables, script)


def _first_of_matrix(matrix: dict[str, Any]) -> dict[str, str]:
    """One value for each key. Where the databases differ, that which names PostgreSQL."""
    rows = [row for row in dig(matrix, "include", kind=list) if isinstance(row, dict)]
    known = {f"matrix.{key}": value for key, value in _variables(rows[0] if rows else {}).items()}
    for key, values in matrix.items():
        if texts := _texts(values) if isinstance(values, list) else ():
            known[f"matrix.{key}"] = next((text for text in texts if "postgres" in text.lower()), texts[0])
    return known


def _fill(text: str, known: Mapping[str, str]) -> str:
    def value(expression: re.Match[str]) -> str:
        port = re.fullmatch(r"job\.services\.[\w-]+\.ports\W+(\d+)\W*", expression[1])
        return port[1] if port else known.get(expression[1], expression[0])

    return _EXPRESSION.sub(value, text)


def _filled(variables: Mapping[str, str], known: Mapping[str, str]) -> dict[str, str]:
    """Less those that need a secret, or anything else that only the CI service knows."""
    filled = {name: _fill(value, known) for name, value in variables.items()}
    return {name: value for name, value in filled.items() if "${" not in value}


def _of_other_ci(document: Any) -> Iterator[Job]:
    """GitLab has its jobs at the top, CircleCI under `jobs`, and Travis's file is one."""
    shared = _variables(dig(document, "variables", kind=dict))
    top = dig(document, kind=dict)
    for job in (top, *_values(top), *_values(dig(top, "jobs", kind=dict))):
        variables = shared | _variables(
            dig(job, "variables", kind=dict) or dig(job, "environment", kind=dict)
        )
        containers = []
        for entry in (dig(job, "services", kind=list) or dig(job, "docker", kind=list))[:_MOST_ENTRIES]:
            image = (
                entry
                if isinstance(entry, str)
                else dig(entry, "image", kind=str) or dig(entry, "name", kind=str)
            )
            host = dig(entry, "alias", kind=str) or image.partition(":")[0]
            own = _variables(dig(entry, kind=dict).get("environment"))
            containers.append(Container(image, host, variables | own))
        lines = [
            line
            for key in ("before_install", "before_script", "script")
            for line in _texts(dig(job, key, kind=list))
        ]
        for step in dig(job, "steps", kind=list)[:_MOST_ENTRIES]:
            lines.append(dig(step, "run", kind=str) or dig(step, "run", "command", kind=str))
        if containers or lines:
            yield Job("ci", tuple(containers), _filled(variables, {}), "\n".join(lines))


def _of_compose(commit: Commit, path: str) -> Job:
    """The variables are those of the services that are built from the repository."""
    containers = []
    variables: dict[str, str] = {}
    for host, service in list(dig(_document(commit, path), "services", kind=dict).items())[:_MOST_ENTRIES]:
        given: dict[str, str] = {}
        for name in _texts(dig(service, kind=dict).get("env_file")):
            given |= _dotenv(commit, normpath(join(dirname(path), name)))
        given |= _variables(dig(service, kind=dict).get("environment"))
        given = _filled({name: _WITH_DEFAULT.sub(r"\1", value) for name, value in given.items()}, {})
        if "build" in dig(service, kind=dict):
            variables |= given
        image = _WITH_DEFAULT.sub(r"\1", dig(service, "image", kind=str))
        ports = tuple(_WITH_DEFAULT.sub(r"\1", port) for port in _texts(dig(service, "ports", kind=list)))
        command = " ".join(_texts(dig(service, kind=dict).get("command")))
        containers.append(Container(image, host, given, ports, command))
    return Job("compose", tuple(containers), variables)


def _dotenv(commit: Commit, path: str) -> dict[str, str]:
    values = dotenv_values(stream=StringIO(commit.text(path)[:_LARGEST_FILE]), interpolate=False)
    return _filled({name: value for name, value in values.items() if value}, {})


def _variables(given: Any) -> dict[str, str]:
    """From a table, or from a list of `NAME=value`."""
    if isinstance(given, dict):
        return {str(name): value for name, value in given.items() if isinstance(value, str)}
    return dict(text.partition("=")[::2] for text in _texts(given) if "=" in text)


def _texts(given: Any) -> tuple[str, ...]:
    items = given[:_MOST_ENTRIES] if isinstance(given, list) else [given]
    return tuple(item for item in items if isinstance(item, str))


def _values(table: dict[str, Any]) -> list[Any]:
    return list(table.values())[:_MOST_ENTRIES]
