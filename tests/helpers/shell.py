"""Run pipelines as a user would, and see how every stage ended."""

import json
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helpers.services.database import make_unique_name
from helpers.services.server import wait_until

SANITIZER_STATUS = 86
SANITIZER_PATTERNS = ("Sanitizer:", ": runtime error: ")
# The leak check at exit runs in a process of the same name, and hangs if either is killed.
FOR_RANDOM_KILLS = {"LSAN_OPTIONS": "detect_leaks=0"}
TIMEOUT = 60

Script = str | Sequence[str | Path]


@dataclass
class Result:
    script: str
    statuses: list[int]  # one for each stage of the last pipeline that ran
    data: bytes  # stdout
    stderr: str

    @property
    def status(self) -> int:
        """The last stage's, which is all that sh, make and digdag see."""
        return self.statuses[-1]

    @property
    def stdout(self) -> str:
        return self.data.decode()

    @property
    def lines(self) -> list[str]:
        """Split at newlines only; `splitlines` would also split inside values."""
        return self.stdout.removesuffix("\n").split("\n") if self.data else []

    def json(self) -> Any:
        """The last line of output: a receipt, a state or an end marker."""
        return json.loads(self.lines[-1])

    def records(self) -> list[Any]:
        """Every line of output as JSON."""
        return [json.loads(line) for line in self.lines]

    def __repr__(self) -> str:
        return f"$ {self.script}\nstatuses: {self.statuses}\nstderr:\n{self.stderr[-4000:]}"


class Job:
    """A script that is running. `stdin` is a pipe that stays open until `wait`."""

    def __init__(self, script: str, cwd: Path, env: Mapping[str, str], files: Path) -> None:
        self.script = script
        self._files = files
        files.mkdir()
        report = f"exitcode={SANITIZER_STATUS}:log_path={files}/report"
        sanitizers = {"ASAN_OPTIONS": report, "UBSAN_OPTIONS": f"{report}:print_stacktrace=1"}
        record = shlex.quote(f'echo "${{PIPESTATUS[*]}}" >{shlex.quote(str(files))}/statuses')
        (files / "script").write_bytes(
            os.fsencode(f"set -eo pipefail; trap {record} EXIT; {script}\n")
        )
        with (files / "out").open("wb") as out, (files / "err").open("wb") as err:
            self._process = subprocess.Popen(
                # A suite that was started in the background would pass on an ignored SIGINT.
                ["env", "--default-signal=INT", "bash", files / "script"],
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env={**sanitizers, **env},
                start_new_session=True,
            )
        self.stdin = self._process.stdin

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def stderr(self) -> str:
        """What it has written so far."""
        return (self._files / "err").read_text(errors="replace")

    def list_stages(self) -> dict[str, int]:
        """The process id of each of its programs that is running now, by name."""
        found = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
                state, _, _, session = rest.split()[:4]
                if int(session) == self._process.pid and state != "Z":
                    found[name] = int(stat.parent.name)
        return found

    def signal(self, program: str, number: int = signal.SIGKILL) -> None:
        """Signal one stage, waiting for it to start if need be."""
        wait_until(lambda: program in self.list_stages(), f"{program} to start", 10)
        os.kill(self.list_stages()[program], number)

    def kill(self) -> None:
        """SIGKILL every stage."""
        if self._process.returncode is None:  # once reaped, its id may be another's
            os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        """Send `stdin`, close it and wait. Any status is accepted, but no sanitizer report."""
        __tracebackhide__ = True
        if self.stdin and self.stdin.closed:
            self._process.stdin = None
        try:
            self._process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            running_stages = ", ".join(self.list_stages())
            self.kill()
            self._process.wait()
            message = (
                f"$ {self.script}\nstill running after {timeout} s: {running_stages}\n{self.stderr}"
            )
            raise AssertionError(message) from None
        data = (self._files / "out").read_bytes()
        result = Result(self.script, self._read_statuses(), data, self.stderr)
        self._check_sanitizer_reports(result)
        return result

    def _read_statuses(self) -> list[int]:
        code = self._process.returncode
        code = code if code >= 0 else 128 - code
        path = self._files / "statuses"
        statuses = [int(token) for token in path.read_text().split()] if path.exists() else []
        # After `exit N` or a signal, the shell's record is of an earlier command.
        is_consistent = code in statuses if code else statuses and not any(statuses)
        return statuses if is_consistent else [code]

    def _check_sanitizer_reports(self, result: Result) -> None:
        __tracebackhide__ = True
        # gcc's UBSan ignores log_path beside ASan, and a script may redirect stderr.
        reports = "".join(path.read_text() for path in self._files.glob("report.*"))
        has_report_text = any(token in result.stderr for token in SANITIZER_PATTERNS)
        if reports or has_report_text or SANITIZER_STATUS in result.statuses:
            raise AssertionError(f"sanitizer report\n{result}\n{reports}")


class Shell:
    """Runs bash scripts in `dir` with `env`. A script stops at its first failing pipeline."""

    def __init__(self, cwd: Path, env: dict[str, str], files: Path) -> None:
        self.dir = cwd
        self.env = env
        self.timeout: float = TIMEOUT
        self._files = files
        self._jobs: list[Job] = []

    def __call__(
        self,
        script: Script,
        *,
        stdin: str | bytes = b"",
        env: Mapping[str, str | None] | None = None,
        check: bool = True,
        timeout: float | None = None,
    ) -> Result:
        """Run a script or an argument list. With `check`, every stage must succeed."""
        __tracebackhide__ = True
        data = stdin.encode() if isinstance(stdin, str) else stdin
        result = self.start(script, env=env).wait(data, timeout or self.timeout)
        if check and any(result.statuses):
            raise AssertionError(f"a stage failed\n{result}")
        return result

    def fails(self, script: Script, **options: Any) -> Result:
        """Run a script in which some stage must fail."""
        __tracebackhide__ = True
        result = self(script, check=False, **options)
        if not any(result.statuses):
            raise AssertionError(f"no stage failed\n{result}")
        return result

    def start(self, script: Script, *, env: Mapping[str, str | None] | None = None) -> Job:
        """Run in the background. In `env`, None removes a variable."""
        text = script if isinstance(script, str) else shlex.join(map(str, script))
        merged = {k: v for k, v in {**self.env, **(env or {})}.items() if v is not None}
        job = Job(text, self.dir, merged, self._files / make_unique_name("job"))
        self._jobs.append(job)
        return job

    def close(self) -> None:
        for job in self._jobs:
            if job.running:
                job.kill()
                job.wait()
