"""MariaDB or, with DIFFSYNC_TEST_MYSQL=oracle, Oracle's MySQL; and a replica of it."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from helpers.services.database import DatabaseServer, Session
from helpers.services.paths import ServiceError, find_installed_path, find_program
from helpers.services.server import Command

ORACLE = os.environ.get("DIFFSYNC_TEST_MYSQL") == "oracle"

# Settings that initialising and running must agree on.
STORAGE = [
    "--innodb-redo-log-capacity=16M" if ORACLE else "--innodb-log-file-size=16M",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",  # its kernel-wide limit is soon reached by several servers
]

DEFAULTS: dict[str, object] = {
    "character-set-server": "utf8mb4",
    "innodb-flush-log-at-trx-commit": 2,
    "log-bin": "binlog",
    "log-bin-trust-function-creators": 1,
    "max-allowed-packet": "256M",
    "skip-name-resolve": None,
    "sync-binlog": 0,
}


class Mysql(DatabaseServer):
    """A setting of None is a bare option. `env={"TZ": ...}` sets the system zone."""

    name = kind = admin_database = "mysql"
    superuser = "root"
    oracle = ORACLE

    def prepare(self) -> None:
        super().prepare()
        if (self.dir / "data").exists():
            return
        if ORACLE:
            self.run([self._find_program(), *self._build_common_options(), "--initialize-insecure"])
        else:
            options = ["--auth-root-authentication-method=normal", "--skip-test-db"]
            install = find_program("mariadb-install-db")
            self.run([install, *self._build_common_options(), "--skip-name-resolve", *options])

    def build_command(self) -> Command:
        settings = DEFAULTS | {
            "bind-address": self.host,
            "port": self.port,
            "server-id": self.port,
            "socket": self.dir / "socket",
            "pid-file": self.dir / "pid",
            "init-file": self.write("init.sql", self._build_account_sql()),
        }
        if self.authority:
            settings["ssl-ca"] = self.ca_file
            settings["ssl-cert"] = self.certificate_file
            settings["ssl-key"] = self.key_file
        else:
            settings |= {"tls-version": ""} if ORACLE else {"skip-ssl": None}
        if ORACLE:
            settings["mysqlx"] = "OFF"
        settings |= self.settings
        options = [f"--{k}" if v is None else f"--{k}={v}" for k, v in settings.items()]
        return [self._find_program(), *self._build_common_options(), *options]

    def connect(self, database: str | None = None) -> Session:
        # Through the socket, which a server that requires TLS also accepts.
        connection = pymysql.connect(
            unix_socket=str(self.dir / "socket"),
            user=self.superuser,
            password=self.password,
            database=database or self.admin_database,
            charset="utf8mb4",
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            ssl_disabled=True,
        )
        return Session(connection)

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def create_user(self, name: str, password: str, database: str) -> None:
        self.sql(f"CREATE USER {name} IDENTIFIED BY %s", [password])
        self.sql(f"GRANT SELECT ON {database}.* TO {name}")

    def drop_database(self, name: str) -> None:
        with self.connect() as session:
            users = "SELECT id FROM information_schema.processlist WHERE db = %s"
            while ids := session.sql(users, [name]):
                with suppress(pymysql.MySQLError):  # it has just ended by itself
                    session.sql("KILL %s", ids[0])
            for format_id, length, _, data in session.sql("XA RECOVER"):
                with suppress(pymysql.MySQLError):  # one that wrote nothing reports a rollback
                    session.sql("XA ROLLBACK %s, %s, %s", [data[:length], data[length:], format_id])
            session.sql(f"SET lock_wait_timeout = 20; DROP DATABASE IF EXISTS {name}")

    def load_time_zone(self, zone: str) -> None:
        """Load the time zone `zone`. Like many real servers, this one starts with none."""
        if self.sql("SELECT 1 FROM time_zone_name WHERE name = %s", [zone]):
            return
        command = [find_program("mariadb-tzinfo-to-sql"), f"/usr/share/zoneinfo/{zone}", zone]
        script = subprocess.check_output(command, text=True)
        # The rest of the script is for Galera, in syntax that only MariaDB has.
        self.sql("".join(re.findall(r"(?m)^(?:INSERT|SET @time_zone_id)[^;]*;", script)))

    def write_client_file(self, database: str) -> Path:
        """An option file for `mariadb --defaults-file=FILE`."""
        login = f"user={self.superuser}\npassword={self.password}\n"
        client = f"[client]\nhost={self.host}\nport={self.port}\n{login}"
        shell = f"[mysql]\ndatabase={database}\ndefault-character-set=utf8mb4\n"
        return self.write(f"{database}.cnf", client + shell)

    def _find_program(self) -> str | Path:
        return (
            find_installed_path("mysql/bin/mysqld", "compat")
            if ORACLE
            else find_program("mariadbd")
        )

    def _build_common_options(self) -> list[str]:
        directories = [f"--datadir={self.dir / 'data'}", f"--tmpdir={self.dir}"]
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        return ["--no-defaults", *directories, *as_root, *STORAGE]

    def _build_account_sql(self) -> str:
        return f"""SET sql_log_bin = 0;
            DROP USER IF EXISTS root@'127.0.0.1', root@'::1', root@'%';
            ALTER USER root@localhost IDENTIFIED BY '{self.password}';
            CREATE USER root@'%' IDENTIFIED BY '{self.password}';
            GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;
        """


class Replica(Mysql):
    """A read-only replica that replays all that `primary` has done since it started."""

    name = "replica"

    def __init__(self, primary: Mysql, **options: Any) -> None:
        super().__init__(password=primary.password, **options)
        self.settings = {"read-only": 1, **self.settings}
        self.primary = primary

    def __enter__(self) -> "Replica":
        super().__enter__()
        keyword = "SOURCE" if ORACLE else "MASTER"
        change = "REPLICATION SOURCE TO GET_SOURCE_PUBLIC_KEY = 1," if ORACLE else "MASTER TO"
        self.sql(
            f"CHANGE {change} {keyword}_HOST = %s, {keyword}_PORT = %s, {keyword}_USER = %s,"
            f" {keyword}_PASSWORD = %s, {keyword}_LOG_FILE = 'binlog.000001',"
            f" {keyword}_LOG_POS = 4; START REPLICA",
            [self.host, self.primary.port, self.superuser, self.password],
        )
        return self

    def catch_up(self) -> None:
        """Wait until everything that the primary has committed shows here."""
        [status] = self.primary.sql("SHOW BINARY LOG STATUS" if ORACLE else "SHOW MASTER STATUS")
        wait = "SOURCE_POS_WAIT" if ORACLE else "MASTER_POS_WAIT"
        if self.sql(f"SELECT {wait}(%s, %s, 60)", status[:2])[0][0] in (None, -1):
            raise ServiceError(f"the replica did not catch up:\n{self.log()[-3000:]}")
