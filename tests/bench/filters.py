"""Each filter alone, on a saved stream of the wide table."""

import os
import sys
from collections.abc import Iterator

from bench.extract import GZIP_LINES, UNPACK, build_extract_command, build_parquet_counter
from bench.measure import Candidate
from bench.report import Target, print_runs
from bench.scoring import Bench
from helpers.services.server import Command

BODY_LINES = "sed '1d;$d' | wc -l"
MAX_PEAK_MIB = 128
THREADS = str(len(os.sched_getaffinity(0)))
DUCKDB = """
import duckdb, sys
duckdb.connect(config={"threads": sys.argv[1]}).execute("SET enable_progress_bar = false").execute(
    f"COPY (FROM {sys.argv[2]}) TO '/dev/stdout' ({sys.argv[3]}, USE_TMP_FILE false)")
"""
TSV = r"read_csv('rows.tsv', delim = '\t', quote = '', header = false, nullstr = '\N')"
CONFIG = """
in: {type: postgresql, host: db, user: app, database: shop, table: users}
out: {type: bigquery, project: p, dataset: shop, table: users, mode: replace}
"""


def make_duckdb_peer(source: str, options: str, count: str) -> Candidate:
    return Candidate("DuckDB", [[sys.executable, "-c", DUCKDB, THREADS, source, options]], count)


def make_cat_floor(stdin: str) -> Candidate:
    return Candidate("floor: cat", [["cat"]], stdin=stdin)


def make_filter_candidate(command: Command, stdin: str, count: str) -> Candidate:
    return Candidate(" ".join(map(str, command)), [command], count, stdin)


def save_streams(bench: Bench, large: int) -> Iterator[tuple[str, int]]:
    """For each size, write rows and ndjson, and the same without markers."""
    for size, rows in bench.list_sizes(large):
        bench.timer.save_output(
            "rows", [build_extract_command(bench.servers.get_postgres_table(rows))]
        )
        bench.timer.save_output("rows.tsv", [["sed", "1d;$d"]], "rows")
        bench.timer.save_output("ndjson", [["to-ndjson"]], "rows")
        bench.timer.save_output("plain.json", [["sed", "1d;$d"]], "ndjson")
        yield size, rows


def measure_filters(bench: Bench) -> list[Target]:
    """to-ndjson, gzip-chunk and to-parquet alone, against DuckDB and igzip"""
    for size, rows in save_streams(bench, bench.rows // 2):
        ndjson = [
            make_filter_candidate(["to-ndjson"], "rows", BODY_LINES),
            make_duckdb_peer(TSV, "FORMAT json", "wc -l"),
        ]
        gzip = [
            make_filter_candidate(["gzip-chunk"], "ndjson", f"{UNPACK} | wc -l"),
            make_filter_candidate(["igzip", "-2", "-c", "-T", THREADS], "plain.json", GZIP_LINES),
            make_filter_candidate(["igzip", "-2", "-c"], "plain.json", GZIP_LINES),
        ]
        columns = [
            make_filter_candidate(["to-parquet"], "rows", build_parquet_counter("archive")),
            make_duckdb_peer(
                TSV, "FORMAT parquet, COMPRESSION zstd", build_parquet_counter("file")
            ),
        ]
        for candidates in (ndjson, gzip, columns):
            bench.compare_candidates(
                candidates[0].name,
                size,
                rows,
                [*candidates, make_cat_floor(candidates[0].stdin or "")],
            )
    return []


def measure_mapping(bench: Bench) -> list[Target]:
    """ndjson-map around jq, against jq alone; and from-embulk, which has no peer"""
    jq = ["jq", "-c", "del(.note)"]
    for size, rows in save_streams(bench, bench.rows // 10):
        diffsync_candidate = make_filter_candidate(["ndjson-map", "--", *jq], "ndjson", BODY_LINES)
        bench.compare_candidates(
            "ndjson-map",
            size,
            rows,
            [diffsync_candidate, Candidate("floor: jq", [jq], stdin="plain.json")],
        )
    (bench.timer.directory / "users.yml").write_text(CONFIG)
    command = ["from-embulk", "users.yml", "--timezone", "UTC"]
    diffsync_candidate = Candidate("from-embulk", [command], "grep -c 'db-extract '")
    bench.compare_candidates(
        "from-embulk", "small", 1, [diffsync_candidate, make_cat_floor("users.yml")]
    )
    return []


def measure_partitions(bench: Bench) -> list[Target]:
    """to-parquet's memory with 500 and 5,000 partitions in random order"""
    table = bench.servers.get_postgres_table(bench.rows)
    candidates = []
    for number in (500, 5000):
        query = f"SELECT *, abs(hashint8(id) % {number}) AS k FROM t"
        stages = [
            ["db-extract", table.url, "--query", query],
            ["to-parquet", "--partition-by", "k"],
        ]
        candidates.append(
            Candidate(f"{number:,} partitions", stages, build_parquet_counter("archive"))
        )
    runs_by_name = bench.timer.run_interleaved(candidates, bench.rows, 1, table.server)
    print_runs(f"Partitions, {bench.rows:,} rows", runs_by_name)
    return [
        Target(f"Parquet: memory with {name}", runs[0].peaks["to-parquet"], MAX_PEAK_MIB, " MiB")
        for name, runs in runs_by_name.items()
    ]
