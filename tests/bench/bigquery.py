"""The tools that call BigQuery, against Google's bq. The emulator's own time is in both."""

import json
import shlex
from functools import partial

from bench.extract import (
    UNPACK,
    build_extract_command,
    make_ndjson_candidate,
    make_row_to_json_peer,
)
from bench.filters import make_cat_floor
from bench.lake import make_request_floor
from bench.load import create_dataset
from bench.measure import Candidate, quote_command
from bench.report import Target
from bench.scoring import Bench
from bench.shapes import INTEGERS, SMALL_ROWS
from emulators.gcp.control import Control
from helpers.services.google_bq import bq_command, get_bq_environment
from helpers.services.server import Command

NO_QUOTAS = {"table_updates_per_10s": 10_000, "dml_per_10s": 10_000}


def build_bq_command(bench: Bench, *arguments: str) -> Command:
    bench.timer.env |= get_bq_environment()
    return [*bq_command(bench.timer.env), *arguments]


def save_schema(bench: Bench, table: str) -> list[str]:
    """Write the table's columns to schema.json, and return their names."""
    bench.timer.save_output("schema.json", [build_bq_command(bench, "show", "--schema", table)])
    return [
        field["name"] for field in json.loads((bench.timer.directory / "schema.json").read_text())
    ]


def build_bq_load_command(bench: Bench, table: str, file: str) -> Command:
    return build_bq_command(
        bench, "load", "--source_format=NEWLINE_DELIMITED_JSON", table, file, "schema.json"
    )


class JobCounts:
    """Sums the rows of the jobs that have run since it was last asked."""

    def __init__(self, google: Control, dataset: str, kind: str, figure: str) -> None:
        self._jobs, self._kind, self._figure = partial(google.list_jobs, dataset), kind, figure
        self._job_offset = 0

    def reset(self) -> None:
        self._job_offset = len(self._jobs())

    def __call__(self) -> int:
        jobs = self._jobs()[self._job_offset :]
        return sum(int(job["statistics"].get(self._kind, {}).get(self._figure, 0)) for job in jobs)


def measure_loading(bench: Bench) -> list[Target]:
    """bq-load of ready chunks, against bq load"""
    timer = bench.timer
    for size, rows in bench.list_sizes(bench.rows // 2):
        google, dataset = create_dataset(bench, discard_loads=True, **NO_QUOTAS)
        timer.save_output(
            "chunks.tar", make_ndjson_candidate(bench.servers.get_postgres_table(rows)).stages
        )
        timer.save_output("one.gz", [["sh", "-c", f"{UNPACK} | igzip -2 -c"]], "chunks.tar")
        sample = make_ndjson_candidate(bench.servers.get_postgres_table(SMALL_ROWS)).stages
        timer.run([*sample, ["bq-load", f"{dataset}.u", "--mode", "append"]])
        save_schema(bench, f"{dataset}.u")
        loaded = JobCounts(google, dataset, "load", "outputRows")
        candidates = [
            Candidate("bq-load", [["bq-load", f"{dataset}.t"]], loaded, "chunks.tar", loaded.reset),
            Candidate(
                "bq load",
                [build_bq_load_command(bench, f"{dataset}.u", "one.gz")],
                loaded,
                prepare=loaded.reset,
            ),
            make_cat_floor("chunks.tar"),
        ]
        bench.compare_candidates("bq-load", size, rows, candidates, bench.servers.emulator)
    return []


def measure_merging(bench: Bench) -> list[Target]:
    """bq-merge against a MERGE by bq query, and bq-diff --check against fetching the rows"""
    timer = bench.timer
    for size, rows in bench.list_sizes(bench.rows // 100):
        google, dataset = create_dataset(bench, **NO_QUOTAS)
        source = bench.servers.get_postgres_table(rows)
        floor = make_request_floor(timer.env["DIFFSYNC_BIGQUERY_URL"])
        for name in "st":
            timer.run(
                [
                    *make_ndjson_candidate(source).stages,
                    ["bq-load", f"{dataset}.{name}"],
                    ["bq-merge"],
                ]
            )
        columns = save_schema(bench, f"{dataset}.s")
        merge = f"""MERGE {dataset}.t AS t USING {dataset}.s AS s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET {", ".join(f"{name} = s.{name}" for name in columns)}
            WHEN NOT MATCHED THEN INSERT ({", ".join(columns)}) VALUES ({", ".join(columns)})"""
        merged = JobCounts(google, dataset, "query", "numDmlAffectedRows")
        query = build_bq_command(bench, "query", "--nouse_legacy_sql", f"--max_rows={rows}")
        stage = partial(
            timer.save_output,
            "receipt",
            [*make_ndjson_candidate(source).stages, ["bq-load", f"{dataset}.t"]],
        )
        candidates = [
            Candidate("bq-merge", [["bq-merge"]], "jq .rows", "receipt", stage),
            Candidate("bq query", [[*query, merge]], merged, prepare=merged.reset),
        ]
        bench.compare_candidates(
            "bq-merge", size, rows, [*candidates, floor], bench.servers.emulator
        )

        timer.save_output("rows", [build_extract_command(source)])
        count = "sed -n 's/^rows in the table: //p'"
        candidates = [
            Candidate("bq-diff", [["bq-diff", "--check", f"{dataset}.s"]], count, "rows"),
            Candidate("bq query", [[*query, f"SELECT * FROM {dataset}.s"]], "jq length"),
        ]
        bench.compare_candidates(
            "bq-diff", size, rows, [*candidates, floor], bench.servers.emulator
        )
    return []


def reset_target(google: Control, dataset: str, loaded: JobCounts) -> None:
    google.query(f"DROP TABLE IF EXISTS {dataset}.t")
    loaded.reset()


def measure_full_sync(bench: Bench) -> list[Target]:
    """diffsync's first run on a table of integers, against row_to_json, igzip and bq load"""
    timer = bench.timer
    for size, rows in bench.list_sizes(bench.rows // 25):
        google, dataset = create_dataset(bench, **NO_QUOTAS)
        source = bench.servers.get_postgres_table(rows, INTEGERS)
        timer.run(
            [*make_ndjson_candidate(source).stages, ["bq-load", f"{dataset}.u", "--mode", "append"]]
        )
        save_schema(bench, f"{dataset}.u")
        dump = " | ".join(map(quote_command, make_row_to_json_peer(source).stages))
        load = quote_command(build_bq_load_command(bench, f"{dataset}.t", "t.gz"))
        scripts = {
            "diffsync": f"diffsync {shlex.quote(source.url)} {dataset} --state $(mktemp -d -p .)",
            "bq load": f"{dump} >t.gz && {load}",
        }
        loaded = JobCounts(google, dataset, "load", "outputRows")
        prepare = partial(reset_target, google, dataset, loaded)
        candidates = [
            Candidate(n, [["sh", "-c", s]], loaded, None, prepare) for n, s in scripts.items()
        ]
        floor = make_request_floor(timer.env["DIFFSYNC_BIGQUERY_URL"])
        bench.compare_candidates(
            "diffsync", size, rows, [*candidates, floor], bench.servers.emulator
        )
    return []
