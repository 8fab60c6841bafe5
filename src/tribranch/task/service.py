"""A database or another server that a task's tests need, and what is known of the usual three."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from tribranch.base.record import Record

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}"
Identifier = Annotated[str, Field(pattern=f"^{NAME}$")]


class Service(Record):
    """`[services.NAME]` of a runtime. Its commands run in the workspace, and `$DATA` is its own folder."""

    version: Annotated[str, Field(pattern=r"^\d+(\.\d+)*$")] | None = None
    """Of `postgres`, `mysql` or `redis`. Unset, it is 16, 8.0 or 7."""
    port: int | None = Field(default=None, ge=1024, le=65535)
    """Where it listens, on 127.0.0.1. Unset, the usual one."""
    users: dict[Identifier, str] = Field(default_factory=dict)
    """Of those three: each name, with its password. All of them may do anything. Redis's usual user is `default`."""
    databases: tuple[Identifier, ...] = ()
    """Of `postgres` or `mysql`: the empty databases to make."""
    prepare: str | None = None
    """Fills `$DATA`, once for all tasks. It sees no repository, and the service is not running yet."""
    start: str | None = None
    """Runs the service. Any but those three needs it."""
    ready: str | None = None
    """Succeeds once the service answers. Any but those three needs it."""


class Server(ABC):
    """A service that works by its name. Its data is thrown away, so nothing waits for the disk."""

    title: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    """conda-forge's packages."""
    usual_version: ClassVar[str]
    usual_port: ClassVar[int]

    def __init__(self, service: Service) -> None:
        self.service = service
        self.version = service.version or self.usual_version
        self.port = service.port or self.usual_port

    @property
    def variables(self) -> Mapping[str, str]:
        """By which its clients find it."""
        return {}

    @abstractmethod
    def prepare(self) -> str: ...

    @abstractmethod
    def start(self) -> str: ...

    def ready(self) -> str:
        return f": </dev/tcp/127.0.0.1/{self.port}"


class Postgres(Server):
    """It takes any password."""

    title = "PostgreSQL"
    programs = ("postgresql",)
    usual_version = "16"
    usual_port = 5432

    @property
    def variables(self) -> Mapping[str, str]:
        user = next(iter(self.service.users), "postgres")
        return {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": user}

    def prepare(self) -> str:
        """As in the usual image, each user has a database of that name. A small log is quick to copy."""
        users = [name for name in self.service.users if name != "postgres"]
        databases = sorted({*users, *self.service.databases} - {"postgres", "template0", "template1"})
        statements = [f'create role "{name}" superuser createdb createrole login' for name in users]
        statements += [f'create database "{name}"' for name in databases]
        small_log = "--wal-segsize=1" if int(self.version.partition(".")[0]) > 10 else ""
        return (
            f'TZ=UTC initdb -D "$DATA" -U postgres -A trust -E UTF8 --locale=C.UTF-8 --nosync {small_log}\n'
            "printf '%s\\n' fsync=off full_page_writes=off >>\"$DATA/postgresql.conf\"\n"
            f"printf '%s\\n' {shlex.join(statements)} |\n"
            '  postgres --single -D "$DATA" -c exit_on_error=on postgres'
        )

    def start(self) -> str:
        return (
            f'chmod 700 "$DATA"; rm -f "$DATA/postmaster.pid" /tmp/.s.PGSQL.{self.port}.lock\n'
            f'exec postgres -D "$DATA" -p {self.port} -k /tmp'
        )

    def ready(self) -> str:
        """It listens a moment before it lets anyone in. Its eighth line says when it does."""
        return f'mapfile lines <"$DATA/postmaster.pid" && [[ ${{lines[7]}} == ready* ]] && {super().ready()}'


class MySql(Server):
    title = "MySQL"
    programs = ("mysql-server", "mysql-client")
    usual_version = "8.0"
    usual_port = 3306
    _SOCKET = "/tmp/mysql.sock"
    _PROGRAM = (
        'mysqld --no-defaults --datadir="$DATA" --skip-log-bin --skip-innodb-doublewrite --loose-mysqlx=0 '
        "--innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 --loose-innodb-redo-log-capacity=8M "
        "--loose-default-authentication-plugin=mysql_native_password --secure-file-priv=NULL"
    )

    @property
    def variables(self) -> Mapping[str, str]:
        return {"MYSQL_UNIX_PORT": self._SOCKET, "MYSQL_TCP_PORT": str(self.port)}

    def prepare(self) -> str:
        statements = [f"create database if not exists `{name}`;" for name in self.service.databases]
        for name, password in self.service.users.items():
            user = f"'{name}'@'localhost'"
            statements += [
                f"create user if not exists {user};",
                f"alter user {user} identified by '{_escaped(password)}';",
                f"grant all on *.* to {user} with grant option;",
            ]
        return (
            f"printf '%s\\n' {shlex.join(statements)} >/tmp/users.sql\n"
            f"{self._PROGRAM} --initialize-insecure --init-file=/tmp/users.sql"
        )

    def start(self) -> str:
        return (
            f"rm -f {self._SOCKET}.lock\n"
            f"exec {self._PROGRAM} --bind-address=127.0.0.1 --port={self.port} --socket={self._SOCKET}"
        )


class Redis(Server):
    title = "Redis"
    programs = ("redis-server",)
    usual_version = "7"
    usual_port = 6379

    def prepare(self) -> str:
        return ":"

    def start(self) -> str:
        options = ["--bind", "127.0.0.1", "--port", str(self.port)]
        for name, password in self.service.users.items():
            rules = ["--user", name, "on", f">{password}", "~*", "&*", "+@all"]
            options += ["--requirepass", password] if name == "default" else rules
        return f'exec redis-server --dir "$DATA" {shlex.join(options)}'

    def ready(self) -> str:
        return (
            f"exec 3<>/dev/tcp/127.0.0.1/{self.port} && echo PING >&3 && read -t 5 answer <&3 && "
            "[[ $answer != -LOADING* ]]"
        )


SERVERS: dict[str, type[Server]] = {"postgres": Postgres, "mysql": MySql, "redis": Redis}


def servers(services: Mapping[str, Service]) -> dict[str, Server]:
    """Those of a runtime's services that work by their names."""
    return {name: SERVERS[name](service) for name, service in services.items() if name in SERVERS}


def told(prompt: str, services: Mapping[str, Service]) -> str:
    """A prompt that says what is running."""
    known = servers(services)
    lines = [_described(name, service, known.get(name)) for name, service in services.items()]
    notice = (
        f"These services are running:\n\n{''.join(lines)}\n"
        "If one stops, run `start-services`. The hidden tests get their own, with none of the data that you add."
    )
    return f"{prompt.rstrip()}\n\n{notice}" if services and notice not in prompt else prompt


def _described(name: str, service: Service, server: Server | None) -> str:
    port = server.port if server else service.port
    parts = [f"{server.title} {server.version}" if server else name]
    parts += [f"on 127.0.0.1:{port}"] if port else []
    parts += [f"user `{user}`" for user in service.users]
    parts += [f"database `{database}`" for database in service.databases]
    return f"- {', '.join(parts)}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n")
