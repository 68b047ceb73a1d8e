"""The memory for parsing a marker is bounded, and the largest valid documents still open."""

import json
import random

import pytest

from helpers.loading import stream
from helpers.receipts import receipt

MAX_MARKER_BYTES = 16 << 20


@pytest.mark.parametrize("element", ["{}", "[]", '""', "0", '{"":{}}'])
def test_a_marker_with_millions_of_values_is_rejected(sh, element):
    values = ",".join([element] * (15_000_000 // (len(element) + 1)))
    marker = stream([]).replace('"run"', f'"padding":[{values}],"run"', 1)
    result = sh.fails("to-ndjson", stdin=marker)
    assert (result.status, "too many values" in result.stderr) == (1, True), result


def test_a_marker_of_10000_columns_with_comments_opens(sh):
    columns = {f"c{n}": {"type": "int64", "comment": "x" * 1024} for n in range(10_000)}
    line = receipt("r1", None, "1", columns=columns)
    assert sh("state-put state", stdin=line).json()["columns"] == columns


def test_json_syntax_inside_a_string_does_not_count_as_values(sh):
    """A lake-cat state keeps the hashes of all its objects in one string, which is shorter."""
    text = "".join(random.Random(1).choices('{[,:"\\', k=5000)) * 2000
    sh("state-put state", stdin=receipt("r1", None, "", position={"seen": text}))
    assert sh("state-get state").json()["position"]["seen"] == text


def test_lake_metadata_of_16_mib_opens(sh):
    command = "to-parquet | lake-put lake/ --mode append --dry-run"
    sh(command.removesuffix(" --dry-run"), stdin=stream([(1, "a")]))
    path = sh.dir / "lake/_diffsync/_ledger"
    partitions = ",".join(f'"k={n:06x}/":1' for n in range(MAX_MARKER_BYTES // 14 - 1000))
    metadata = json.dumps(json.loads(path.read_text()) | {"partitions": {}})
    path.write_text(metadata.replace('"partitions": {}', f'"partitions":{{{partitions}}}'))
    assert path.stat().st_size > MAX_MARKER_BYTES * 0.99
    assert sh(command, stdin=stream([(2, "b")], at=1)).json()["rows"] == 1
