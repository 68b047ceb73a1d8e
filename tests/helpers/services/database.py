"""What PostgreSQL, MySQL and pgbouncer have in common, as a test sees it."""

import secrets
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from helpers.services.server import Server
from helpers.services.tls import LOOPBACK_NAMES, Authority

Row = tuple[Any, ...]


def make_unique_name(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(4)}"


class Session:
    """One connection in autocommit mode; say BEGIN to hold a transaction open."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection  # psycopg's or PyMySQL's

    def sql(self, text: str, params: Sequence[object] | None = None) -> list[Row]:
        """Run statements, with %s for `params`; return the last one's rows."""
        with self.connection.cursor() as cursor:
            cursor.execute(text, params)
            while True:
                rows = list(cursor.fetchall()) if cursor.description else []
                if not cursor.nextset():
                    return rows

    def value(self, text: str, params: Sequence[object] | None = None) -> Any:
        """The result of a query for one row of one column."""
        [(value,)] = self.sql(text, params)
        return value

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            connection.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class DatabaseServer(Server):
    kind: str  # the URL scheme: "postgres" or "mysql"
    superuser: str
    admin_database: str

    def __init__(
        self,
        *,
        settings: Mapping[str, object] | None = None,
        tls: bool = False,
        tls_names: Sequence[str] = LOOPBACK_NAMES,
        password: str | None = None,
        env: dict[str, str] | None = None,
        keep_in: Path | None = None,
    ) -> None:
        """`settings` are the server's own. With `tls`, `ca_file` verifies `tls_names`."""
        super().__init__(env, keep_in)
        self.settings = dict(settings or {})
        self.password = secrets.token_hex(8) if password is None else password
        self.authority = Authority() if tls else None
        self._tls_names = tls_names

    @abstractmethod
    def connect(self, database: str | None = None) -> Session:
        """A superuser's session, which the caller closes."""

    @abstractmethod
    def create_user(self, name: str, password: str, database: str) -> None:
        """An ordinary account that can read every table of `database`, and no more."""

    @abstractmethod
    def drop_database(self, name: str) -> None:
        """Drop it, whatever sessions and prepared transactions a test left in it."""

    def prepare(self) -> None:
        if self.authority:
            certificate, key = self.authority.issue(self._tls_names)
            self.ca_file = self.write("ca.pem", self.authority.pem)
            self.certificate_file = self.write("certificate.pem", certificate)
            self.key_file = self.write("key.pem", key)

    def sql(self, text: str, params: Sequence[object] | None = None) -> list[Row]:
        with self.connect() as session:
            return session.sql(text, params)

    def create_database(self, name: str | None = None, options: str = "") -> "Database":
        """`options` follow CREATE DATABASE name."""
        name = name or make_unique_name("test")
        self.sql(f"CREATE DATABASE {name} {options}")
        return Database(self, name)


class Database:
    """One database. As a context manager, it is dropped at the end."""

    def __init__(self, server: DatabaseServer, name: str) -> None:
        self.server = server
        self.name = name
        self.kind = server.kind
        self.url = self.build_url(server.superuser, server.password)
        self._sessions: list[Session] = []
        self._main: Session | None = None

    def build_url(self, user: str, password: str = "", **query: object) -> str:
        login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
        url = f"{self.kind}://{login}@{self.server.host}:{self.server.port}/{self.name}"
        return f"{url}?{urlencode(query, quote_via=quote)}" if query else url

    def sql(self, text: str, params: Sequence[object] | None = None) -> list[Row]:
        return self._get_session().sql(text, params)

    def value(self, text: str, params: Sequence[object] | None = None) -> Any:
        return self._get_session().value(text, params)

    def connect(self) -> Session:
        """A further session, closed with the database."""
        self._sessions.append(self.server.connect(self.name))
        return self._sessions[-1]

    def create_user(self, password: str) -> str:
        """Return the name of a new read-only account; see `build_url`."""
        name = make_unique_name("reader")
        self.server.create_user(name, password, self.name)
        return name

    def on(self, server: DatabaseServer) -> "Database":
        """The same database through a replica or a pooler."""
        return Database(server, self.name)

    def disconnect(self) -> None:
        """Close every session; `sql` then opens a new one."""
        while self._sessions:
            self._sessions.pop().close()
        self._main = None

    def _get_session(self) -> Session:
        self._main = self._main or self.connect()
        return self._main

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()
        self.server.drop_database(self.name)
