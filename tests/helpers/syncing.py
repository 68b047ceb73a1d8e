"""Running the whole command, and reading what it reports."""

import json
import re
from typing import Any

import pytest

from .shell import Result, Shell

SYNC = 'diffsync "$DB" $DATASET --state state'
only_postgres = pytest.mark.parametrize("db", ["pg"], indirect=True)


def parse_results(result: Result) -> dict[str, tuple[str, int]]:
    """Each table's result and rows, from the closing table."""
    found = re.findall(r"^(ok|FAILED|differs|overtaken) +(\d+) .*  (.+)$", result.stderr, re.M)
    return {table: (word, int(rows)) for word, rows, table in found}


def find_remedy(result: Result, option: str) -> str:
    """The command that a hint gives, which has `option`."""
    [command] = re.findall(rf"hint: [^:\n]*: (diffsync .*{option}.*)", result.stderr)
    return str(command)


def read_status(sh: Shell, options: str = "") -> dict[str, dict[str, Any]]:
    lines = sh(f"diffsync --status --state state --log-format json {options} || true").lines
    return {row["table"]: row for row in map(json.loads, lines)}


def read_gauges(sh: Shell) -> dict[str, int]:
    lines = (sh.dir / "m.prom").read_text().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("diffsync_"): int(value) for name, value in pairs}
