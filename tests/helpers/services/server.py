"""The life cycle of a server process: directory, startup, readiness and shutdown."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from helpers.services.environment import make_isolated_environment
from helpers.services.paths import ServiceError
from helpers.services.ports import HOST, is_listening, reserve_free_port

S = TypeVar("S", bound="Server")
Command = Sequence[str | Path]

# The kernel sends the parent-death signal when the *thread* that forked ends,
# so all servers are forked by one thread that lasts as long as the process.
_forker = ThreadPoolExecutor(max_workers=1)


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise ServiceError(f"waited {seconds:g} s for {what}")
        time.sleep(0.02)


class Server(ABC):
    """A context manager: running inside, and gone with its files afterwards."""

    name: str
    host = HOST
    stop_signal = signal.SIGKILL
    account: str | None = None  # for a server that refuses to run as root

    def __init__(self, env: dict[str, str] | None = None, keep_in: Path | None = None) -> None:
        """`env` adds to the server's environment. Files in `keep_in` outlive it."""
        self.port = reserve_free_port()
        self._extra_env = env or {}
        self._keep_in = keep_in
        self._process: subprocess.Popen[bytes] | None = None

    def prepare(self) -> None:  # noqa: B027 - optional
        """Fill `self.dir` before the first start."""

    @abstractmethod
    def build_command(self) -> Command:
        """The server's command line; it must stay in the foreground."""

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def __enter__(self: S) -> S:
        self.dir = self._keep_in or Path(tempfile.mkdtemp(prefix=f"diffsync-{self.name}-"))
        try:
            self.dir.mkdir(parents=True, exist_ok=True)
            self.set_owner(self.dir)
            (self.dir / "log").write_bytes(b"")
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if not self._keep_in:
            shutil.rmtree(self.dir)

    def start(self) -> None:
        """Start, or start again after `stop`, on the same port with the same data."""
        process = self._launch(self.build_command())

        def is_up() -> bool:
            if process.poll() is not None:
                raise self._make_error(f"exited with status {process.returncode}")
            return self.is_ready()

        wait_until(is_up, f"{self.name} to start")

    def stop(self, stop_signal: signal.Signals | None = None) -> None:
        if process := self._process:
            process.send_signal(stop_signal or self.stop_signal)
            process.communicate()
            self._process = None

    @property
    def pid(self) -> int:
        if not self._process:
            raise ServiceError(f"{self.name} is not running")
        return self._process.pid

    def log(self) -> str:
        return (self.dir / "log").read_text(errors="replace")

    def run(self, command: Command, stdin: str = "") -> None:
        """Run a setup step, such as initdb, as the server's account."""
        process = self._launch(command)
        process.communicate(stdin.encode())
        self._process = None
        if process.returncode:
            raise self._make_error(f"cannot be prepared: {command[0]} failed")

    def write(self, name: str, text: str) -> Path:
        """Write a file that only the server's account can read."""
        path = self.dir / name
        path.write_text(text)
        path.chmod(0o600)
        self.set_owner(path)
        return path

    def set_owner(self, path: Path) -> None:
        if self.account and os.geteuid() == 0:
            shutil.chown(path, self.account, self.account)

    def _launch(self, command: Command) -> "subprocess.Popen[bytes]":
        prefix = ["setpriv", f"--pdeathsig={self.stop_signal.name}"]
        if self.account and os.geteuid() == 0:
            prefix += [f"--reuid={self.account}", f"--regid={self.account}", "--clear-groups"]
        env = make_isolated_environment(self.dir) | self._extra_env

        def fork() -> "subprocess.Popen[bytes]":
            with (self.dir / "log").open("ab") as log:
                return subprocess.Popen(
                    [*prefix, *command],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    cwd=self.dir,
                    env=env,
                    start_new_session=True,  # Ctrl-C in the sandbox is not for servers
                )

        self._process = _forker.submit(fork).result()
        return self._process

    def _make_error(self, what: str) -> ServiceError:
        return ServiceError(f"{self.name} {what}:\n{self.log()[-3000:]}")


@contextmanager
def run_servers(*servers: Server) -> Iterator[None]:
    """Start servers in parallel; on leaving, stop all that started."""
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, servers))
        yield
