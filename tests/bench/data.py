"""The servers that a benchmark uses, and its tables in each, kept between runs."""

import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from bench.shapes import WIDE, Shape
from helpers.services.aws import Minio, Moto
from helpers.services.database import Database, DatabaseServer
from helpers.services.gcp_emulator import GcpEmulator
from helpers.services.mysql import Mysql
from helpers.services.postgres import Postgres, find_postgres_program

COLUMNS = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum"""
# For PostgreSQL's types that MariaDB names differently: its type, and how to export a value.
AS_MYSQL = {
    "boolean": ("boolean", "{}::int"),
    "bytea": ("longblob", "encode({}, 'hex')"),
    "character varying": ("varchar(16)", "{}"),
    "jsonb": ("json", "{}"),
    "text": ("longtext", "{}"),
    "timestamp with time zone": ("timestamp(6) NULL", "{} AT TIME ZONE 'UTC'"),
    "timestamp without time zone": ("datetime", "{}"),
    "uuid": ("char(36)", "{}"),
    "array": ("json", "to_json({})"),
}


def build_psql_command(database: Database, *arguments: str | Path) -> list[str | Path]:
    """psql itself: the one on Debian's PATH is a Perl wrapper that would slow the peer."""
    return [find_postgres_program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", database.url, *arguments]


def build_tls_url(database: Database, on: bool) -> str:
    postgres = {"sslmode": "require" if on else "disable"}
    mysql = {"ssl-mode": "REQUIRED" if on else "DISABLED"}
    query = postgres if database.kind == "postgres" else mysql
    return database.build_url(database.server.superuser, "", **query)


def copy_to_mysql(source: Database, target: Database) -> None:
    declared, exported, fields, blobs = [], [], [], []
    for name, kind in source.sql(COLUMNS):
        mysql_type, export = AS_MYSQL.get("array" if "[]" in kind else kind, (kind, "{}"))
        declared.append(f"{name} {mysql_type}")
        exported.append(export.format(name))
        fields.append(f"@{name}" if kind == "bytea" else name)
        blobs += [f"{name} = UNHEX(@{name})"] if kind == "bytea" else []
    dump = target.server.dir / "rows.tsv"
    copy = f"COPY (SELECT {', '.join(exported)} FROM t ORDER BY id) TO STDOUT"
    subprocess.run(build_psql_command(source, "-c", copy, "-o", dump), check=True)
    target.sql(f"CREATE TABLE t ({', '.join(declared)}, PRIMARY KEY (id)) CHARACTER SET utf8mb4")
    target.sql("SET time_zone = '+00:00'")
    columns = f"({', '.join(fields)})" + (f" SET {', '.join(blobs)}" if blobs else "")
    target.sql(f"LOAD DATA INFILE %s INTO TABLE t CHARACTER SET utf8mb4 {columns}", [str(dump)])
    # Write it out now, and not in the background of a timed run.
    target.sql("FLUSH TABLES t FOR EXPORT; UNLOCK TABLES")
    dump.unlink()


class Servers(ExitStack):
    """Each starts when first used. No client pays for a password, or for TLS unasked."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory

    @cached_property
    def postgres(self) -> Postgres:
        server = Postgres(password="", tls=True, keep_in=self._directory / "postgres")
        server.stop_signal = signal.SIGINT  # a clean stop, as the data is used again
        return self.enter_context(server)

    @cached_property
    def mysql(self) -> Mysql:
        settings = {
            "innodb-buffer-pool-size": "2G",
            "innodb-log-file-size": "512M",
            "skip-log-bin": None,
        }
        server = Mysql(password="", tls=True, keep_in=self._directory / "mysql", settings=settings)
        server.stop_signal = signal.SIGTERM
        return self.enter_context(server)

    @cached_property
    def emulator(self) -> GcpEmulator:
        return self.enter_context(GcpEmulator())

    @cached_property
    def minio(self) -> Minio:
        return self.enter_context(Minio())

    @cached_property
    def moto(self) -> Moto:
        return self.enter_context(Moto())

    def get_postgres_table(self, rows: int, shape: Shape = WIDE) -> Database:
        def populate_table(database: Database) -> None:
            command = build_psql_command(database, "-v", f"rows={rows}", "-f", shape.script)
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            database.sql("VACUUM (FREEZE, ANALYZE) t")
            database.sql("CHECKPOINT")

        return self._get_cached_database(self.postgres, f"{shape.name}_{rows}", populate_table)

    def get_mysql_table(self, rows: int, shape: Shape = WIDE) -> Database:
        def populate_table(database: Database) -> None:
            copy_to_mysql(self.get_postgres_table(rows, shape), database)

        return self._get_cached_database(self.mysql, f"{shape.name}_{rows}", populate_table)

    def _get_cached_database(
        self, server: DatabaseServer, name: str, fill: Callable[[Database], None]
    ) -> Database:
        database = Database(server, name)
        database.url = build_tls_url(database, False)
        self.callback(database.disconnect)
        complete = server.dir / f"{name}.complete"
        if not complete.exists():
            print(f"bench: making {name} in {server.dir}, once", file=sys.stderr)
            server.drop_database(name)
            server.create_database(name)
            fill(database)
            database.disconnect()
            complete.touch()
        return database
