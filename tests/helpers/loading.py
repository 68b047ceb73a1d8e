"""Streams written by hand, for the tests of bq-load and bq-merge."""

import json
import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from typing import Any

from helpers.shell import Result, Shell

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
CHUNKS = "to-ndjson | gzip-chunk"
LOAD = 'bq-load "$DATASET.t"'
SYNC = f"{CHUNKS} | {LOAD} | bq-merge"
APPEND = f"{CHUNKS} | {LOAD} --mode append"
REPLACE = f"{CHUNKS} | {LOAD} --mode replace"
ID_AND_V = {"id": "int64", "v": "string"}
WITH_DELETES = ID_AND_V | {"_diffsync_deleted": "bool"}


def stream(
    rows: Iterable[Sequence[Any]],
    columns: dict[str, Any] = ID_AND_V,
    *,
    key: Sequence[str] = ("id",),
    at: int = 0,
    position: Any = None,
    **header: Any,
) -> str:
    """A row stream whose snapshot is `at` seconds past START. A column is a type or a dict."""
    time = (START + timedelta(seconds=at)).strftime("%Y-%m-%dT%H:%M:%SZ")
    run = f"run_{token_hex(6)}"
    described = [
        {"name": name} | (kind if isinstance(kind, dict) else {"type": kind})
        for name, kind in columns.items()
    ]
    begin = {"$diffsync": "begin", "version": 1, "stream": "rows", "run": run, "source": "src"}
    begin |= {"started": time, "snapshot": time, "scope": "whole"}
    begin |= {"columns": described, "key": list(key), **header}
    lines = ["\t".join(r"\N" if value is None else str(value) for value in row) for row in rows]
    end = {"$diffsync": "end", "version": 1, "run": run, "rows": len(lines)}
    if position is not None:
        end["position"] = {"value": str(position), "fingerprint": "f"}
    return "".join(f"{line}\n" for line in [json.dumps(begin), *lines, json.dumps(end)])


def make_saved_state(receipt: dict[str, Any]) -> dict[str, Any]:
    """What state-put would save."""
    saved = {name: receipt[name] for name in ("run", "target", "position")}
    return {"$diffsync": "state", "version": 1, **saved}


def make_random_rows(count: int, width: int = 200) -> list[tuple[int, str]]:
    """Rows that do not compress much, so that they fill several chunks."""
    return [(n, token_hex(width // 2)) for n in range(count)]


def save(sh: Shell, text: str, options: str = "") -> str:
    """Write a stream as chunks, and return a redirection that reads them."""
    name = f"{token_hex(4)}.tar"
    sh(f"{CHUNKS} {options} >{name}", stdin=text)
    return f"<{shlex.quote(name)}"


def disable_rate_limits(bq: Any) -> None:
    """Raise the ten-second limits, which real jobs are too slow to reach in a row."""
    if hasattr(bq, "control"):
        bq.control.configure(bq.id, table_updates_per_10s=1000, dml_per_10s=1000)


def assert_rejected(result: Result, status: int, *words: str, notes: int = 0) -> None:
    """The pipeline ended with `status`, and one message that has all of `words`."""
    __tracebackhide__ = True
    assert result.status == status, result
    messages = [line for line in result.stderr.splitlines() if ": hint: " not in line]
    assert len(messages) == 1 + notes, result
    for word in words:
        assert word in result.stderr, result


def list_statements(bq: Any) -> list[str]:
    return [
        job["configuration"]["query"]["query"]
        for job in bq.list_jobs()
        if "query" in job["configuration"]
    ]


def list_job_types(bq: Any) -> list[str]:
    return [job["configuration"]["jobType"] for job in bq.list_jobs()]
