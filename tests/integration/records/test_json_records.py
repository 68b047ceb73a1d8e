"""JSON as people save it, through every tool that reads records; and ndjson-map."""

import json
import sys

import pytest

RECORDS = [{"id": {"N": str(i)}, "text": {"S": f'}}\n{{ "é" {i}'}} for i in range(9000)]
LINES = [json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in RECORDS]
CLEAN = "\n".join(LINES) + "\n"
ENCODINGS = {
    "windows": "\ufeff" + "\r\n".join(LINES),
    "blank lines": "\n\n".join(["", *LINES, " "]),
    "joined files": "\n\ufeff".join(LINES),
    "run together": "".join(LINES),
    "pretty": "\n".join(json.dumps(record, indent=2, ensure_ascii=False) for record in RECORDS),
    "array": "[" + ",".join(LINES) + "]",
    "pretty array": json.dumps(RECORDS, indent=0, ensure_ascii=False),
}
READERS = [
    "gzip-chunk | tar -xO --wildcards '*.gz' | gzip -dc",
    "ndjson-map -- cat | sed '1d;$d'",
    "from-ndjson | sed '1d;$d'",
    "ddb-to-json",
]


@pytest.mark.parametrize("reader", READERS)
def test_every_encoding_gives_the_same_result(sh, reader):
    expected = sh(reader, stdin=CLEAN).lines
    assert len(expected) == len(RECORDS)
    for name, text in ENCODINGS.items():
        assert sh(reader, stdin=text).lines == expected, name


@pytest.mark.parametrize("reader", READERS)
def test_a_truncated_file_is_reported_as_truncated(sh, reader):
    for text in (CLEAN[:-3], ENCODINGS["array"][:-1], ENCODINGS["pretty"][:-9]):
        result = sh.fails(reader, stdin=text)
        assert result.statuses[0] == 3
        assert "input stopped inside" in result.stderr


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("bad", [b'{"id":{"S":"\xff"}}', b'{"id":{"S":"a"},}', b"7"])
def test_a_bad_record_is_named_by_its_line(sh, reader, bad):
    result = sh.fails(reader, stdin=f"\n{CLEAN}".encode() + bad + f"\n{CLEAN}".encode())
    assert result.statuses[0] == 1
    assert f"line {len(LINES) + 2}" in result.stderr


def test_depth_has_a_stated_limit(sh):
    sh("from-ndjson", stdin='{"a":' + "[" * 500 + "]" * 500 + "}")
    assert "deeper than 500 levels" in sh.fails("from-ndjson", stdin='{"a":' + "[" * 10**6).stderr


def test_map_counts_and_narrows_the_scope(sh):
    begin, *kept, end = sh("ndjson-map -- awk 'NR % 3 == 1'", stdin=CLEAN * 8).records()
    assert begin["scope"] == "filtered"
    assert kept == (RECORDS * 8)[::3]
    assert end["counters"] == {"records_in": 72000, "records_out": 24000}


def test_map_does_not_stall_on_a_filter_that_writes_first(sh):
    (sh.dir / "big").write_text(CLEAN * 8)
    assert sh("ndjson-map -- cat big - <big").json()["rows"] == 16 * len(LINES)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("sh -c 'cat; exit 5'", "'sh' exited with status 5"),
        ("sh -c 'cat; kill -9 $$'", "killed by signal 9"),
        ("head -n 1", "before it had read all the records"),
        ("sh -c 'cat; echo done'", "a record must be a JSON object"),
        ("sh -c 'cat; printf {'", "input stopped inside"),
        ("no-such-filter", "cannot run 'no-such-filter'"),
    ],
)
def test_a_failed_filter_fails_the_stream(sh, command, expected_message):
    result = sh.fails(f"ndjson-map -- {command} | from-ndjson", stdin=CLEAN)
    assert result.statuses == [1, 1]
    assert expected_message in result.stderr
    assert "from-ndjson" not in result.stderr
    assert result.json()["$diffsync"] == "abort"


def test_map_propagates_a_truncated_stream(sh):
    result = sh.fails("ndjson-map -- cat | sed '$d' | ndjson-map -- cat", stdin=CLEAN)
    assert result.status == 3


def test_map_fails_if_jq_fails_on_any_record(sh):
    text = '{"a":"text"}\n{"a":1}\n'
    result = sh.fails("ndjson-map -- jq -c '.a += 1'", stdin=text)
    assert "cannot be added" in result.stderr
    assert "jq failed on some records" in result.stderr
    assert result.json()["$diffsync"] == "abort"
    assert sh("ndjson-map -- jq -c 'try (.a += 1)'", stdin=text).records()[1:-1] == [{"a": 2}]


def test_map_forwards_all_of_a_filter_s_messages(sh):
    result = sh("ndjson-map -- sh -c 'cat; exec >&-; seq 100000 >/dev/stderr'", stdin="{}")
    assert result.stderr.split() == [str(i + 1) for i in range(100000)]


# jq 1.7 keeps the digits of a number until it computes with it.
THROUGH_DOUBLES = "jq -c '.n[0] += 0'"


@pytest.mark.parametrize(
    "number", ["9007199254740993", "-" + "1234567890" * 3, "0.1" + "0" * 20 + "1"]
)
def test_map_fails_if_the_filter_rounds_a_number(sh, number):
    text = f'{{"n":[1]}}\n{{"text":"{number}","n":[{number}]}}\n'
    result = sh.fails(f"ndjson-map -- {THROUGH_DOUBLES}", stdin=text)
    assert "'jq' rounds wide numbers" in result.stderr
    assert result.json()["$diffsync"] == "abort"
    assert sh(f"ndjson-map --allow-lossy -- {THROUGH_DOUBLES}", stdin=text).json()["rows"] == 2


def test_map_checks_fractions_and_integers_separately(sh):
    text = '{"id":9007199254740993,"n":0.12345678901234567890123}'
    result = sh.fails(["ndjson-map", "--", sys.executable, "-m", "json.tool"], stdin=text)
    assert "came back as 0.12345678901234568" in result.stderr


def test_map_lets_a_filter_keep_or_drop_wide_numbers(sh):
    neighbours = "".join(f'{{"n":[{2**53 + i}]}}\n' for i in range(4))
    assert sh("ndjson-map -- cat", stdin=neighbours).lines[1:-1] == neighbours.split()
    assert sh("ndjson-map -- jq -c 'del(.n)'", stdin=neighbours).json()["rows"] == 4
    assert sh(f"ndjson-map -- {THROUGH_DOUBLES}", stdin='{"n":[0.30000000000000004]}').status == 0
