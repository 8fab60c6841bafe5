"""The system packages, services and variables that a repository's own jobs give its tests."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from urllib.parse import unquote

from tribranch import languages
from tribranch.inference.system import System
from tribranch.inference.system.jobs import Container, Job, jobs
from tribranch.languages.ecosystem import Commit, dig
from tribranch.task.runtime import PACKAGE_NAME
from tribranch.task.service import NAME, SERVERS, Service

_SERVER_IN_NAME = {
    "postgres": re.compile(r"(?<![a-z])(postgres(ql)?|postgis|pgvector|timescaledb)(?![a-z])"),
    "mysql": re.compile(r"(?<![a-z])(mysql|mariadb|percona)(?![a-z])"),
    "redis": re.compile(r"(?<![a-z])(redis|valkey|keydb)(?![a-z])"),
}
_ONLY_A_TOOL = re.compile(
    r"admin|commander|exporter|insight|backup|bouncer|cluster|sentinel|client|-dev$|^lib"
)
_URL = re.compile(
    r"(?P<scheme>[\w+:]+)://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?[\w.-]*(?::(?P<port>\d+))?(?:/(?P<database>[\w.-]+))?"
)
_RUNNERS = (runner.command_pattern for language in languages.LANGUAGES for runner in language.runners)
_RUNS_TESTS = re.compile("|".join([r"(?i:test|tox\b|\bnox\b|\bcheck\b|coverage|verify)", *_RUNNERS]))
_APT = re.compile(r"\bapt(?:-get)?\s+(?:-\S+\s+)*install\s([^\n;&|#]*)")
_NOT_FOR_TESTS = re.compile(
    r"(python|pypy|nodejs|npm|yarn|golang|cargo|rust|openjdk|default-j|maven|gradle|gcc|g\+\+|(lib)?clang|llvm|lld|mingw|wine"
    r"|qemu|docker|podman|texlive|doxygen|valgrind|lcov|gcovr|cppcheck|shellcheck|ccache|chromium|firefox|google-chrome"
    r"|crossbuild|qt|qhelp|software-properties|apt-|lsb-|linux-).*|.*(-multilib|-cross)|build-essential|ca-certificates|cmake|curl"
    r"|git|gnupg2?|locales|make|sudo|tzdata|vim|nano|wget"
)
"""Toolchains have a place of their own, and the rest serve only the CI machine."""
_OF_THE_MACHINE = re.compile(
    r"(?i)(PATH|HOME|USER|SHELL|CI|CC|CXX|TERM|LANG|DATA|TMPDIR|IFS|ENV|BASH.*|LC_.*|LD_.*|PYTHON.*|PYTEST_.*|PIP_.*|UV_.*"
    r"|POETRY_.*|TOX.*|NODE_OPTIONS|NPM_.*|YARN_.*|GO[A-Z0-9]*|CARGO_.*|RUST.*|MAVEN_.*|JAVA_.*|GIT.*|.*_PROXY"
    r"|.*COLOU?RS?|COVERA.*|CODECOV.*|DEBIAN_.*|PG(DATA|HOST|PORT))"
)
_MIGRATES = re.compile(
    r"(?m)^\s*(?:(?:uv|poetry|pipenv|pdm) run )?((?:alembic .*upgrade|flask db upgrade"
    r"|(?:psql|mysql) .*(?:-f |--file|< ?)\S*\.sql"
    r"|(?:npm|pnpm|yarn|npx|node) .*(?:migrat|prisma db push|db:(?:push|setup)))[^\n$]*)$"
)
_CREATES = re.compile(
    r"""(?i)create database (?:if not exists )?[`"\\]*(\w+)|\bcreatedb\b.* (\w+)\s*$""", re.M
)


class Declared:
    def __init__(self, commit: Commit, own_name: str) -> None:
        """A package that is named after the project may be a release of it, and so hold the fix."""
        self._commit = commit
        self._own_name = own_name.lower()
        self._jobs = jobs(commit)

    @cached_property
    def first_guess(self) -> System:
        """That of the CI job which runs tests with most services. Compose stands in if that has none."""
        testing = [job for job in self._jobs if job.source == "ci" and _RUNS_TESTS.search(job.script)]
        packages = self.usable(name for job in testing for name in _installed_by(job))
        for candidates in (testing, [job for job in self._jobs if job.source == "compose"]):
            if with_services := list(filter(_services, candidates)):
                job = max(with_services, key=lambda job: ("postgres" in _services(job), len(_services(job))))
                return System(packages, _services(job), _variables(job), _migration(job))
        return System(packages)

    @cached_property
    def packages(self) -> tuple[str, ...]:
        """All that any job installs."""
        return self.usable(name for job in self._jobs for name in _installed_by(job))

    def usable(self, packages: Iterable[str]) -> tuple[str, ...]:
        def is_own(name: str) -> bool:
            return self._own_name.removeprefix("lib") in re.split(
                r"^lib|[\d.]*(?:-dev|-bin|-utils|-tools)?$", name
            )

        named = {name for name in packages if re.fullmatch(PACKAGE_NAME, name)}
        return tuple(
            sorted(
                name
                for name in named
                if not (_NOT_FOR_TESTS.fullmatch(name) or _server_in(name) or is_own(name))
            )
        )

    def serving(self, name: str) -> tuple[Service, Mapping[str, str]]:
        """A service as the first job to name it sets it up, with that job's variables."""
        for job in self._jobs:
            if service := _services(job).get(name):
                return service, _variables(job)
        return Service(), {}

    def at_port(self, port: int) -> str | None:
        for job in self._jobs:
            for name, service in _services(job).items():
                if service.port == port:
                    return name
        return next((name for name, server in SERVERS.items() if server.usual_port == port), None)

    @property
    def usual_migration(self) -> str | None:
        scripts = dig(self._commit.table("package.json"), "scripts", kind=dict)
        script = next(
            (name for name in scripts if re.fullmatch(r"(db:)?migrate(:(up|latest|test))?", name)), None
        )
        if "alembic.ini" in self._commit.tree:
            return "alembic upgrade head"
        return script and f"npm run {script}"


def _server_in(name: str) -> str | None:
    found = (server for server, pattern in _SERVER_IN_NAME.items() if pattern.search(name.lower()))
    return None if _ONLY_A_TOOL.search(name.lower()) else next(found, None)


def _installed_by(job: Job) -> list[str]:
    return " ".join(_APT.findall(re.sub(r"\\\r?\n|\$\{\{.*?\}\}", " ", job.script))).split()


def _services(job: Job) -> dict[str, Service]:
    """Those that it has as containers, installs or starts. A sample of variables names them by their addresses."""
    started = re.findall(r"(?:systemctl start|service|/etc/init\.d/) ?([\w.-]+)", job.script)
    containers = [*job.containers, *map(Container, (*_installed_by(job), *started))]
    if job.source == "sample":
        containers += [Container(url["scheme"]) for url in _addresses(job.variables)]
    found: dict[str, Service] = {}
    for container in containers:
        name = _server_in(container.image.partition(":")[0].rpartition("/")[2])
        if name and name not in found:
            found[name] = _service(name, container, job)
    return found


def _addresses(variables: Mapping[str, str]) -> list[re.Match[str]]:
    return list(filter(None, map(_URL.match, variables.values())))


def _service(name: str, container: Container, job: Job) -> Service:
    def setting(pattern: str) -> str:
        values = (value for key, value in container.variables.items() if re.search(pattern, key, re.I))
        return next(values, "")

    usual_user = {"postgres": "postgres", "mysql": "root", "redis": "default"}[name]
    password = setting(r"(?<!root.)password$") or "".join(
        re.findall(r"--requirepass (\S+)", container.command)[:1]
    )
    users = {setting(r"user(name)?$") or usual_user: password}
    users |= {"root": root} if (root := setting(r"root.password$")) else {}
    databases = [setting(r"(db|database)$"), *map("".join, _CREATES.findall(job.script))]
    ports = ["".join(re.findall(r"(\d+):\d+(?:/tcp)?$", port)) for port in container.ports[:1]]
    for url in _addresses(job.variables):
        if _server_in(url["scheme"].replace("rediss", "redis")) == name:
            users.setdefault(unquote(url["user"] or usual_user), unquote(url["password"] or ""))
            databases.append(url["database"] or "")
            ports.append(url["port"] or str(SERVERS[name].usual_port))
    port = next((int(port) for port in reversed(ports) if port and 1024 <= int(port) < 65536), None)
    version = re.match(r"(postgres|mysql|redis):(\d+(\.\d+)?)", container.image.rpartition("/")[2])
    return Service(
        version=version and (version[2] if name == "mysql" else version[2].partition(".")[0]),
        port=None if port == SERVERS[name].usual_port else port,
        users={
            user: password
            for user, password in users.items()
            if re.fullmatch(NAME, user) and (password or user != usual_user)
        },
        databases=()
        if name == "redis"
        else tuple(sorted({one for one in databases if re.fullmatch(NAME, one)})),
    )


def _variables(job: Job) -> dict[str, str]:
    """Each container's name becomes the loopback's address."""
    hosts = [re.escape(one.host) for one in job.containers if one.host and _server_in(one.image)]
    found = {}
    for name, value in job.variables.items():
        if hosts:
            whole = rf"|^(?:{'|'.join(hosts)})(?=$|:\d)" if re.search("HOST|SERVER|ADDR", name, re.I) else ""
            value = re.sub(
                rf"(?:(?<=@)|(?<=://)|(?<=host=)|(?<=tcp\())(?:{'|'.join(hosts)})(?=$|[/ )]|:\d){whole}",
                "127.0.0.1",
                value,
            )
        if re.fullmatch(r"[A-Za-z_]\w*", name) and not _OF_THE_MACHINE.fullmatch(name) and "\0" not in value:
            found[name] = value
    return found


def _migration(job: Job) -> str | None:
    return "\n".join(map(str.strip, _MIGRATES.findall(job.script))) or None
