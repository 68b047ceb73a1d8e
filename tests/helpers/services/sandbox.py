"""Run a command among temporary databases and emulators for Google Cloud and AWS."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from emulators.gcp.control import Control
from helpers.services.aws import Minio, Moto
from helpers.services.environment import PYTHON_ENVIRONMENT, isolate_credentials
from helpers.services.gcp_emulator import GcpEmulator
from helpers.services.mysql import Mysql
from helpers.services.paths import BIN, ServiceError
from helpers.services.postgres import Postgres
from helpers.services.server import Server, run_servers

SERVERS: dict[str, type[Server]] = {
    "postgres": Postgres,
    "mysql": Mysql,
    "google": GcpEmulator,
    "s3": Minio,
    "aws": Moto,
}
NAME = "demo"  # of the databases, the dataset and the buckets
TERMINATION_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

GREETING = """\
sandbox: everything here is local, and is gone when you exit this shell.
  PostgreSQL  psql "$PG_URL"
  MySQL       $MYSQL_URL; mariadb --defaults-file="$MYSQL_CNF"
  BigQuery    the dataset demo; scripts/query 'SELECT * FROM demo.TABLE'
  Buckets     gs://demo, s3://demo
"""


def provision_server(server: Server) -> dict[str, str]:
    """Create what a user starts with on this server; return the variables that name it."""
    if isinstance(server, Postgres):
        return {"PG_URL": server.create_database(NAME).url}
    if isinstance(server, Mysql):
        url = server.create_database(NAME).url
        return {"MYSQL_URL": url, "MYSQL_CNF": str(server.write_client_file(NAME))}
    if isinstance(server, GcpEmulator):
        env = server.environment()
        Control.from_environment(env).create_bucket(NAME)
        return env
    if isinstance(server, Minio):
        server.create_bucket(NAME)
    assert isinstance(server, Minio | Moto)
    return server.environment()


@contextmanager
def open_sandbox(names: list[str]) -> Iterator[dict[str, str]]:
    """Yield the environment of a command in the sandbox."""
    servers = [SERVERS[name]() for name in names]
    with tempfile.TemporaryDirectory(prefix="diffsync-") as directory:
        isolate_credentials(Path(directory))
        env = {name: value for name, value in os.environ.items() if name not in PYTHON_ENVIRONMENT}
        env["PATH"] = os.pathsep.join([str(BIN), *os.get_exec_path()])
        with run_servers(*servers):
            for server in servers:
                env |= provision_server(server)
            yield env


class Supervisor:
    """Runs the command. Signals are recorded and forwarded, so none interrupts cleanup."""

    def __init__(self) -> None:
        self._pending = 0
        self._child: subprocess.Popen[bytes] | None = None
        for number in TERMINATION_SIGNALS:
            signal.signal(number, self._handle_signal)

    def _handle_signal(self, number: int, _: FrameType | None) -> None:
        self._pending = number
        # A terminal's Ctrl-C has reached the command already.
        if self._child and not (number == signal.SIGINT and is_in_foreground()):
            self._child.send_signal(number)

    def run(self, command: list[str], env: dict[str, str]) -> int:
        """Return the status that a shell would report."""
        if self._pending:
            return 128 + self._pending
        try:
            self._child = subprocess.Popen(command, env=env, close_fds=False)
        except OSError as error:
            print(f"sandbox: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        if self._pending:
            self._child.send_signal(self._pending)
        status = self._child.wait()
        return status if status >= 0 else 128 - status


def is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def parse_server_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(SERVERS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(SERVERS)}")
    return names


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/sandbox", description=__doc__)
    parser.add_argument(
        "--only",
        type=parse_server_names,
        default=list(SERVERS),
        metavar="LIST",
        help=f"start only some of {','.join(SERVERS)} (aws is Glue, DynamoDB and STS)",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: a shell")
    options = parser.parse_args()
    command = options.command[1:] if options.command[:1] == ["--"] else options.command

    supervisor = Supervisor()
    try:
        with open_sandbox(options.only) as env:
            if not command:
                sys.stderr.write(GREETING)
                # Start-up files could export real credentials again, or reorder PATH.
                command = ["bash", "--noprofile", "--norc"]
                env["PS1"] = r"sandbox:\W\$ "
            return supervisor.run(command, env)
    except ServiceError as error:
        print(f"sandbox: {error}", file=sys.stderr)
        return 125


if __name__ == "__main__":
    sys.exit(main())
