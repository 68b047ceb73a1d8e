"""Each document has its own version and features, and keeps members that a reader does not know."""

import io
import json
import tarfile

import pytest

from helpers.loading import assert_rejected, stream

STATE = {"$diffsync": "state", "version": 1, "run": "r1", "position": {"value": "1", "lsn": "0/7"}}
RECEIPT = {"$diffsync": "receipt", "version": 1, "run": "r2", "status": "committed"}
ROW_FILTERS = [
    "to-ndjson",
    "to-ndjson | from-ndjson",
    "to-ndjson | ndjson-map -- cat",
]


def make_stream_with_unknown_members():
    *lines, end = stream([(1, "a")], position=1, future={"a": 1}).splitlines()
    return "\n".join([*lines, json.dumps(json.loads(end) | {"checksum": "x"}), ""])


@pytest.mark.parametrize("pipeline", ROW_FILTERS)
def test_a_filter_passes_on_unknown_members(sh, pipeline):
    lines = sh(pipeline, stdin=make_stream_with_unknown_members()).lines
    assert json.loads(lines[0])["future"] == {"a": 1}
    assert json.loads(lines[-1])["checksum"] == "x"


@pytest.mark.parametrize("pipeline", ["to-ndjson | gzip-chunk", "to-parquet"])
def test_a_chunker_passes_on_unknown_members(sh, pipeline):
    data = sh(pipeline, stdin=make_stream_with_unknown_members()).data
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert json.load(archive.extractfile("_begin.json"))["future"] == {"a": 1}
        assert json.load(archive.extractfile("_end.json"))["checksum"] == "x"


def test_state_and_receipts_keep_unknown_members(sh):
    receipt = RECEIPT | {"position": STATE["position"], "future": 1}
    assert sh("state-put s", stdin=json.dumps(receipt)).json() == receipt
    assert sh("state-get s").json()["position"] == STATE["position"]
    (sh.dir / "s").write_text(json.dumps(STATE | {"future": 2}))
    assert sh("state-get s").json()["future"] == 2


@pytest.mark.parametrize(
    ("members", "words"),
    [({"requires": ["deltas"]}, "requires feature 'deltas'"), ({"version": 2}, "version 2")],
)
def test_a_document_that_needs_a_later_reader_is_rejected(sh, members, words):
    assert_rejected(sh.fails("to-ndjson", stdin=stream([(1, "a")], **members)), 1, words, "upgrade")
    assert_rejected(
        sh.fails("state-put s", stdin=json.dumps(RECEIPT | members)), 1, words, "upgrade"
    )
    (sh.dir / "s").write_text(json.dumps(STATE | members))
    assert_rejected(sh.fails("state-get s"), 1, words, "upgrade")
    sh("to-parquet | lake-put ./lake", stdin=stream([(1, "a")]))
    metadata = sh.dir / "lake/_diffsync/_ledger"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | members))
    assert words in sh.fails("to-parquet | lake-put ./lake", stdin=stream([(2, "b")])).stderr
