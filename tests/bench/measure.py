"""Run pipelines and time them."""

import os
import resource
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import IO

from helpers.services.server import Command, Server

MAX_ITERATIONS = 41
MIN_TOTAL_SECONDS = 0.5


class BenchError(Exception):
    """A run failed or gave the wrong rows, so its time would mean nothing."""


@dataclass
class Run:
    started: float  # on the wall clock, as the emulator's log is
    wall: float
    cpu: float
    peaks: dict[str, float]  # MiB by program
    server_cpu: float = 0
    size: int = 0


@dataclass
class Candidate:
    name: str
    stages: Sequence[Command]
    # Counts the rows that it moved: a shell command that reads its output, or a function.
    # None for a floor, whose output is discarded.
    count: str | Callable[[], int] | None = None
    stdin: str | None = None  # a file in the timer's directory
    prepare: Callable[[], object] | None = None  # before each run, untimed


def quote_command(command: Command) -> str:
    return shlex.join(map(str, command))


def get_children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def get_server_cpu(server: Server) -> float:
    time.sleep(0.05)  # PostgreSQL's backends count once it has reaped them
    fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def compute_median(runs: Sequence[Run], figure: Callable[[Run], float]) -> float:
    return median(map(figure, runs))


def compute_median_wall(runs: Sequence[Run]) -> float:
    return median(run.wall for run in runs)


class PipelineTimer:
    """Runs pipelines in `directory`. `output` holds what the last one wrote."""

    def __init__(self, directory: Path, env: Mapping[str, str]) -> None:
        self.directory = directory
        self.env = dict(env)
        self.output = directory / "output"

    def run(
        self,
        stages: Sequence[Command],
        *,
        peaks: bool = True,
        keep: bool = True,
        stdin: str | None = None,
    ) -> Run:
        """`peaks` puts GNU time around each stage, which costs about a millisecond.

        A stage that Python forked itself would report Python's peak as its own.
        """
        peak_files = {
            Path(stage[0]).name: self.directory / f"peak{i}" for i, stage in enumerate(stages)
        }
        if peaks:
            timed = zip(peak_files.values(), stages, strict=True)
            stages = [["time", "-f", "%M", "-o", peak_file, *stage] for peak_file, stage in timed]
        self.output.unlink(missing_ok=True)
        errors = self.directory / "errors"
        with (
            open(self.directory / stdin if stdin else os.devnull, "rb") as source,
            open(self.output if keep else os.devnull, "wb") as out,
            errors.open("wb") as err,
        ):
            started, cpu, clock = time.time(), get_children_cpu(), time.perf_counter()
            statuses = [process.wait() for process in self._start_stages(stages, source, out, err)]
            run = Run(started, time.perf_counter() - clock, get_children_cpu() - cpu, {})
        if any(statuses):
            raise BenchError(
                f"{' | '.join(peak_files)} ended with {statuses}:\n{errors.read_text()}"
            )
        if peaks:
            run.peaks = {
                name: int(peak_file.read_text()) / 1024 for name, peak_file in peak_files.items()
            }
        run.size = self.output.stat().st_size if keep else 0
        return run

    def read_number(self, script: str) -> int:
        """Feed the last output to a shell command that prints a number."""
        with self.output.open("rb") as output:
            command = ["bash", "-o", "pipefail", "-c", script]
            return int(
                subprocess.check_output(command, stdin=output, cwd=self.directory, env=self.env)
            )

    def save_output(self, name: str, stages: Sequence[Command], stdin: str | None = None) -> str:
        """Keep what a pipeline writes in the file `name`, as input for others."""
        self.run(stages, peaks=False, stdin=stdin)
        self.output.replace(self.directory / name)
        return name

    def check_rows(self, candidate: Candidate, rows: int) -> None:
        if not (count := candidate.count):
            return
        if (found := count() if callable(count) else self.read_number(count)) != rows:
            raise BenchError(f"{candidate.name} wrote {found:,} rows, not {rows:,}")

    def run_interleaved(
        self, candidates: list[Candidate], rows: int, repeats: int, server: Server | None = None
    ) -> dict[str, list[Run]]:
        """Run all in turn, so that drift affects all equally. Short runs are noisy, so they get
        more iterations. The first iteration also checks the rows, and finds the peaks and the
        server's CPU.
        """
        runs: dict[str, list[Run]] = {candidate.name: [] for candidate in candidates}
        for iteration in range(max(repeats, MAX_ITERATIONS)):
            first = iteration % len(candidates)
            for candidate in candidates[first:] + candidates[:first]:
                earlier = runs[candidate.name]
                if iteration >= repeats and sum(run.wall for run in earlier) > MIN_TOTAL_SECONDS:
                    continue
                earlier.append(
                    self._run_iteration(candidate, iteration == 0, None if iteration else server)
                )
                if iteration == 0:
                    self.check_rows(candidate, rows)
        return runs

    def _run_iteration(self, candidate: Candidate, peaks: bool, server: Server | None) -> Run:
        if candidate.prepare:
            candidate.prepare()
        before = get_server_cpu(server) if server else 0
        keep = candidate.count is not None
        run = self.run(candidate.stages, peaks=peaks, keep=keep, stdin=candidate.stdin)
        run.server_cpu = get_server_cpu(server) - before if server else 0
        return run

    def _start_stages(
        self, stages: Sequence[Command], source: IO[bytes], out: IO[bytes], err: IO[bytes]
    ) -> list[subprocess.Popen[bytes]]:
        processes: list[subprocess.Popen[bytes]] = []
        pipe = None
        for number, stage in enumerate(stages, 1):
            process = subprocess.Popen(
                stage,
                stdin=pipe or source,
                stdout=out if number == len(stages) else subprocess.PIPE,
                stderr=err,
                cwd=self.directory,
                env=self.env,
            )
            if pipe:
                pipe.close()
            pipe = process.stdout
            processes.append(process)
        return processes
