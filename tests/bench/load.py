"""Loading into the BigQuery emulator: memory, upload throughput, and a small sync's overhead."""

import json
from collections.abc import Iterable
from statistics import median
from typing import Any

from bench.extract import make_ndjson_candidate
from bench.measure import BenchError, Run
from bench.report import Target, print_table
from bench.scoring import Bench
from bench.shapes import SMALL_ROWS
from emulators.gcp.control import Control
from helpers.services.database import Database
from helpers.services.server import Command

PEAK_MIB = 64
LATENCY = 0.05
SYNC_TABLE_ROWS = 2000


def create_dataset(bench: Bench, **settings: Any) -> tuple[Control, str]:
    bench.timer.env |= bench.servers.emulator.environment()
    google = Control.from_environment(bench.timer.env)
    dataset = google.create_dataset()
    google.configure(f"{google.project}.{dataset}", **settings)
    return google, dataset


def run_load(bench: Bench, table: Database, rows: int, latency: float = 0) -> tuple[Run, float]:
    """Load into a dataset that only counts rows; also return when the last byte arrived."""
    google, dataset = create_dataset(bench, discard_loads=True)
    with google.inject_fault("latency", seconds=latency, count=None):
        run = bench.timer.run([*make_ndjson_candidate(table).stages, ["bq-load", f"{dataset}.t"]])
    loads = [job["statistics"].get("load", {}) for job in google.list_jobs(dataset)]
    if (loaded := sum(int(figures.get("outputRows", 0)) for figures in loads)) != rows:
        raise BenchError(f"bq-load loaded {loaded:,} rows, not {rows:,}")
    uploads = [r for r in google.list_requests(dataset) if r.call.startswith("upload.")]
    return run, max(r.time + r.seconds for r in uploads) - run.started


def measure_memory(bench: Bench) -> list[Target]:
    """each tool's peak, bq-load included, at a tenth of the rows and at all of them"""
    sizes = (bench.rows // 10, bench.rows)
    peaks: dict[str, list[float]] = {}
    for rows in sizes:
        run, _ = run_load(bench, bench.servers.get_postgres_table(rows), rows)
        from_mysql = make_ndjson_candidate(bench.servers.get_mysql_table(rows))
        run.peaks["db-extract (MariaDB)"] = bench.timer.run(from_mysql.stages).peaks["db-extract"]
        bench.timer.check_rows(from_mysql, rows)
        for tool, peak in run.peaks.items():
            peaks.setdefault(tool, []).append(peak)
    heading = ["Peak MiB", *(f"{rows:,} rows" for rows in sizes)]
    print_table([heading, *([tool, f"{a:.1f}", f"{b:.1f}"] for tool, (a, b) in peaks.items())])
    largest = max(peaks, key=lambda tool: max(peaks[tool]))
    growth = {tool: large - small for tool, (small, large) in peaks.items()}
    growing = max(growth, key=lambda tool: growth[tool])
    return [
        Target(f"Memory: largest peak ({largest})", max(peaks[largest]), PEAK_MIB, " MiB"),
        Target(f"Memory: maximum growth at 10x the rows ({growing})", growth[growing], 2, " MiB"),
    ]


def measure_upload(bench: Bench) -> list[Target]:
    """whether uploading keeps up with extraction when each request takes 50 ms longer"""
    table = bench.servers.get_postgres_table(bench.rows)
    iterations = [
        (
            bench.timer.run(make_ndjson_candidate(table).stages).wall,
            run_load(bench, table, bench.rows)[1],
            run_load(bench, table, bench.rows, LATENCY)[1],
        )
        for _ in range(bench.repeats + 1)
    ]
    to_file, near, far = (median(times) for times in zip(*iterations[1:], strict=True))
    print_table(
        [
            [f"Until the last byte, {bench.rows:,} rows", "wall s"],
            ["to a file", f"{to_file:.3f}"],
            ["to the emulator", f"{near:.3f}"],
            ["to the emulator, 50 ms a request", f"{far:.3f}"],
        ]
    )
    # The emulator takes CPU from extraction, so the fair baseline is the one that includes it.
    return [Target("Upload: time with 50 ms a request against none", far / near, 1.1, "x")]


def compute_union_length(spans: Iterable[tuple[float, float]]) -> float:
    """The length of the union of (start, end) spans."""
    total, reached = 0.0, 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def run_small_sync(
    bench: Bench, google: Control, stages: list[Command]
) -> tuple[int, float, float]:
    """Return the requests, the wall time, and the time in which the emulator was idle."""
    requests_before, jobs_before = len(google.list_requests()), len(google.list_jobs())
    run = bench.timer.run(stages, peaks=False)
    requests, jobs = google.list_requests()[requests_before:], google.list_jobs()[jobs_before:]
    if (moved := json.loads(bench.timer.output.read_text())["rows"]) != SMALL_ROWS:
        raise BenchError(f"the sync moved {moved} rows, not {SMALL_ROWS}")
    busy = [(request.time, request.time + request.seconds) for request in requests]
    for times in (job["statistics"] for job in jobs):
        busy.append((int(times["creationTime"]) / 1000, int(times["endTime"]) / 1000))
    return len(requests), run.wall, run.wall - compute_union_length(busy)


def measure_sync(bench: Bench) -> list[Target]:
    """the requests and the tools' own time in a complete sync of 100 changed rows"""
    # Back-to-back syncs would otherwise wait on the ten-second quotas.
    google, dataset = create_dataset(bench, table_updates_per_10s=1000, dml_per_10s=1000)
    server = bench.servers.postgres
    source = bench.servers.get_postgres_table(SYNC_TABLE_ROWS)
    source.disconnect()
    with server.create_database(options=f"TEMPLATE {source.name}") as table:
        stages: list[Command] = [
            ["state-get", "t.state"],
            *make_ndjson_candidate(table, "--cursor", "updated_at", "--state", "-").stages,
            ["bq-load", f"{dataset}.t"],
            ["bq-merge"],
            ["state-put", "t.state"],
        ]
        peaks = bench.timer.run(stages).peaks
        iterations = []
        for _ in range(bench.repeats + 1):
            table.sql(
                f"UPDATE t SET user_id = user_id + 1, updated_at = now() WHERE id <= {SMALL_ROWS}"
            )
            iterations.append(run_small_sync(bench, google, stages))
        total = table.sql("SELECT count(*), sum(user_id) FROM t")
    if google.query(f"SELECT COUNT(*), SUM(user_id) FROM {dataset}.t") != total:
        raise BenchError("the target differs from the source")
    requests, walls, own = zip(*iterations[1:], strict=True)
    largest = max(peaks, key=lambda tool: peaks[tool])
    name = f"{SMALL_ROWS}-row sync"
    return [
        Target(f"{name}: HTTP requests", max(requests), 14),
        Target(f"{name}: the tools' share of {median(walls):.2f} s", median(own), 0.3, " s"),
        Target(f"Small first sync: largest peak ({largest})", peaks[largest], PEAK_MIB, " MiB"),
    ]
