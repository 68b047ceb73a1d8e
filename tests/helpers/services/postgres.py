"""PostgreSQL, a streaming standby of it, and pgbouncer in front of it.

The server is Debian's or, with DIFFSYNC_TEST_POSTGRES=18, conda-forge's PostgreSQL 18.
"""

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.sql import quote

from helpers.services.database import DatabaseServer, Session
from helpers.services.paths import find_installed_path, find_program
from helpers.services.server import Command, wait_until

VERSION_18 = os.environ.get("DIFFSYNC_TEST_POSTGRES") == "18"
XIDS_PER_SEGMENT = 1 << 20  # of pg_xact, at two bits each

DEFAULTS = {
    "fsync": "off",
    "full_page_writes": "off",
    "max_prepared_transactions": 20,
    "timezone": "UTC",
    "unix_socket_directories": "",
}


def find_postgres_program(name: str) -> str:
    """Debian keeps server programs off PATH, in a directory for each version."""
    directories = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    newest_first = sorted(directories, key=lambda path: -float(path.parts[-3]))
    return find_program(name, *(path.parent for path in newest_first))


class _SpeaksPostgres(DatabaseServer):
    kind = superuser = admin_database = account = "postgres"

    def connect(self, database: str | None = None) -> Session:
        connection = psycopg.connect(
            host=self.host,
            port=self.port,
            user=self.superuser,
            password=self.password,
            dbname=database or self.admin_database,
            client_encoding="UTF8",
            gssencmode="disable",
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.ClientCursor,  # parameters in any statement, as in PyMySQL
        )
        return Session(connection)

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def create_user(self, name: str, password: str, database: str) -> None:
        self.sql(f"CREATE USER {name} PASSWORD %s IN ROLE pg_read_all_data", [password])

    def drop_database(self, name: str) -> None:
        for (gid,) in self.sql("SELECT gid FROM pg_prepared_xacts WHERE database = %s", [name]):
            with self.connect(name) as session:
                session.sql("ROLLBACK PREPARED %s", [gid])
        self.sql(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


class Postgres(_SpeaksPostgres):
    name = "postgres"
    stop_signal = signal.SIGQUIT  # at once, but it frees its shared memory

    def __init__(
        self,
        *,
        next_xid: int | None = None,
        initdb: Sequence[str] = (),
        hba: Sequence[str] = (),
        version_18: bool = VERSION_18,
        **options: Any,
    ) -> None:
        """`next_xid` has 64 bits: 2**32 - 100 is just short of the first wraparound.

        `initdb` adds arguments, and `hba` lines that come before the default ones.
        """
        super().__init__(**options)
        self._next_xid = next_xid
        self._initdb = initdb
        self._hba = hba
        self.version_18 = version_18

    def get_program(self, name: str) -> str:
        if self.version_18:
            return str(find_installed_path(f"postgres/bin/{name}", "compat").resolve())
        return find_postgres_program(name)

    @property
    def data(self) -> Path:
        return self.dir / "data"

    def prepare(self) -> None:
        super().prepare()
        if not self.data.exists():
            self._create_cluster()
        method = "scram-sha-256" if self.password else "trust"
        rules = [f"host {what} all {self.host}/32 {method}" for what in ("all", "replication")]
        self.write("data/pg_hba.conf", "\n".join([*self._hba, *rules, ""]))

    def build_command(self) -> Command:
        settings = {**DEFAULTS, "listen_addresses": self.host, "port": self.port}
        if self.authority:
            settings["ssl"] = "on"
            settings["ssl_ca_file"] = self.ca_file
            settings["ssl_cert_file"] = self.certificate_file
            settings["ssl_key_file"] = self.key_file
        # In the file and not on the command line, so that ALTER SYSTEM still works.
        lines = [f"{k} = {quote(str(v))}\n" for k, v in (settings | self.settings).items()]
        self.write("data/postgresql.conf", "".join(lines))
        return [self.get_program("postgres"), "-D", self.data]

    def _create_cluster(self) -> None:
        password_file = self.write("password", self.password or "unused")
        options = ["--no-sync", "--encoding=UTF8", "--locale=C.UTF-8", *self._initdb]
        login = [f"--username={self.superuser}", f"--pwfile={password_file}"]
        self.run([self.get_program("initdb"), *options, *login, self.data])
        if self._next_xid is not None:
            self._set_next_xid(self._next_xid)

    def _set_next_xid(self, next_xid: int) -> None:
        # Unfrozen catalog rows would seem to come from the future.
        single = [self.get_program("postgres"), "--single", "-F", "-D", str(self.data), "postgres"]
        self.run(single, stdin="VACUUM FREEZE\n")
        epoch, xid = divmod(next_xid, 1 << 32)
        reset = [f"--epoch={epoch}", f"--next-transaction-id={xid}", "-u", str(xid)]
        self.run([self.get_program("pg_resetwal"), *reset, self.data])
        segment = f"data/pg_xact/{xid // XIDS_PER_SEGMENT:04X}"
        if not (self.dir / segment).exists():
            self.write(segment, "\0" * (XIDS_PER_SEGMENT // 4))


class Standby(Postgres):
    """A hot standby that streams from `primary`."""

    name = "standby"

    def __init__(self, primary: Postgres, **options: Any) -> None:
        super().__init__(password=primary.password, version_18=primary.version_18, **options)
        self.primary = primary

    def _create_cluster(self) -> None:
        source = f"host={self.host} port={self.primary.port} user={self.superuser}"
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        login = f"--dbname={source} password='{self.password}'"
        self.run([self.get_program("pg_basebackup"), *options, login, "-D", self.data])

    def catch_up(self) -> None:
        """Wait until everything that the primary has committed shows here."""
        [(position,)] = self.primary.sql("SELECT pg_current_wal_flush_lsn()::text")
        replayed = "SELECT 1 WHERE pg_last_wal_replay_lsn() >= %s::pg_lsn"
        wait_until(lambda: self.sql(replayed, [position]), "the standby to catch up")


class PgBouncer(_SpeaksPostgres):
    """Transaction pooling for every database and user of `upstream`."""

    name = "pgbouncer"

    def __init__(self, upstream: Postgres, **options: Any) -> None:
        super().__init__(password=upstream.password, **options)
        self.upstream = upstream

    def build_command(self) -> Command:
        settings = {
            "listen_addr": self.host,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "auth_type": "scram-sha-256",
            "auth_user": self.superuser,
            "auth_file": self.write("users", f'"{self.superuser}" "{self.password}"\n'),
            **self.settings,
        }
        lines = ["[databases]", f"* = host={self.host} port={self.upstream.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        return [find_program("pgbouncer"), self.write("pgbouncer.ini", "\n".join([*lines, ""]))]
