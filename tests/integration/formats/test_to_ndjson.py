"""to-ndjson, and what every stage does with input that is cut, edited or of the wrong kind."""

import json
import random

import pytest

ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r", "\0": r"\000", "\v": r"\v"}


def make_row_stream(columns, *lines, **header):
    begin = {
        "$diffsync": "begin", "version": 1, "stream": "rows", "run": "r", "source": "t",
        "started": "2024-01-01T00:00:00Z", "snapshot": "2024-01-01T00:00:00Z", "scope": "whole",
        "columns": [{"name": name, "type": kind} for name, kind in columns.items()],
        "key": ["id"] if "id" in columns else [],
    } | header  # fmt: skip
    end = {"$diffsync": "end", "version": 1, "run": "r", "rows": len(lines)}
    text = "".join(f"{line}\n" for line in (json.dumps(begin), *lines, json.dumps(end)))
    return text.encode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("int64", "9007199254740991", 2**53 - 1),
        ("int64", "-9007199254740992", "-9007199254740992"),
        ("int64", "0", 0),
        ("float64", "-1.5e-7", -1.5e-7),
        ("float64", "-Infinity", "-Infinity"),
        ("decimal(3,2)", "1.50", "1.50"),
        ("bool", "false", False),
        ("json", r'{"a":\n1}', '{"a":\n1}'),
        ("string", r"\\N", r"\N"),
        ("string", "", ""),
        ("date", r"\N", None),
    ],
)
def test_each_type_is_written_as_bigquery_reads_it(sh, kind, field, value):
    begin, record, end = sh("to-ndjson", stdin=make_row_stream({"v": kind}, field)).records()
    assert (begin["stream"], record, end["rows"]) == ("ndjson", {"v": value}, 1)


def test_random_text_survives_at_every_alignment(sh):
    chance = random.Random(1)
    alphabet = [
        '"',
        "\\",
        "\t",
        "\n",
        "\r",
        "\0",
        "\v",
        "\x01",
        "\x7f",
        "é",
        "日",
        "🍣",
        *"abc" * 20,
    ]
    texts = ["".join(chance.choices(alphabet, k=chance.randrange(90))) for _ in range(20_000)]
    texts.append("\x01" * 700_000)
    lines = [f"{n}\t" + text.translate(str.maketrans(ESCAPES)) for n, text in enumerate(texts)]
    result = sh(
        "to-ndjson --plain", stdin=make_row_stream({"id": "int64", "名前 'x'": "string"}, *lines)
    )
    assert result.records() == [{"id": n, "名前 'x'": text} for n, text in enumerate(texts)]


def test_plain_inlines_json_without_touching_its_numbers(sh):
    stream = make_row_stream(
        {"j": "json"}, r'{"a": [100000000000000000001,\n 1.10, " x "]}', "null", r"\N"
    )
    lines = sh("to-ndjson --plain --omit-nulls", stdin=stream).lines
    assert lines == ['{"j":{"a":[100000000000000000001,1.10," x "]}}', '{"j":null}', "{}"]


def test_a_stream_saved_on_windows_reads_the_same(sh):
    stream = make_row_stream({"id": "int64", "v": "string"}, "1\ta", "2\t\\N")
    saved = b"\xef\xbb\xbf" + stream.replace(b"\n", b"\r\n") + b"\r\n"
    assert sh("to-ndjson", stdin=saved).data == sh("to-ndjson", stdin=stream).data


@pytest.mark.parametrize(
    ("kind", "field", "words"),
    [
        ("string", "caf\udce9", r"t, row id=7, column 'v': 'caf\xe9' is not UTF-8"),
        ("string", r"a\q", "is not a valid string"),
        ("int64", "01", "'01' is not a valid int64"),
        ("int64", '1,"admin":true', "is not a valid int64"),
        ("int64", "9223372036854775808", "is not a valid int64"),
        ("int64", "", "is not a valid int64"),
        ("float64", "1.", "is not a valid float64"),
        ("bool", "t", "is not a valid bool"),
        ("json", "{", "is not valid JSON"),
        ("json", "[" * 501 + "]" * 501, "deeper than 500"),
        ("string", "a\tb", "3 fields for 2 columns"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_field_is_named(sh, kind, field, words):
    stream = make_row_stream({"id": "int64", "v": kind}, "6\t\\N", f"7\t{field}")
    result = sh.fails("to-ndjson --plain", stdin=stream)
    assert (result.status, result.stdout) == (1, "")
    assert words in result.stderr


def test_a_record_over_bigquerys_limit_is_rejected(sh):
    stream = make_row_stream({"id": "int64", "v": "string"}, "7\t" + "\x01" * 18_000_000)
    assert "row id=7: 108000016 bytes as JSON, over" in sh.fails("to-ndjson", stdin=stream).stderr


@pytest.mark.parametrize("start", ["head -n 1 rows", "head -c 12 rows"])
def test_an_endless_line_is_rejected(sh, start):
    (sh.dir / "rows").write_bytes(make_row_stream({"v": "string"}))
    result = sh.fails(f"{{ {start}; tr '\\0' x </dev/zero; }} | to-ndjson")
    assert "over the limit of 1" in result.stderr


@pytest.mark.parametrize(
    ("edit", "status", "words"),
    [
        ("head -n 2", 3, "input stopped after row 1: no end marker"),
        ("head -c -1", 3, "inside a marker"),
        ("head -c 0", 3, "the input is empty"),
        ("sed 2d", 3, "the input has 1 rows, but its end marker counts 2"),
        ("sed 2p", 1, "the input has 3 rows"),
        ("cat rows -", 1, "goes on after its end marker"),
        ("cat <(head -n 2 rows) -", 3, "another stream follows"),
        ('sed \'1s/"version": 1/"version": 2/\'', 1, "upgrade diffsync"),
    ],
)
def test_one_failure_is_one_message_and_one_status_down_the_pipe(sh, edit, status, words):
    (sh.dir / "rows").write_bytes(make_row_stream({"id": "int64"}, "1", "2"))
    result = sh.fails(f"{edit} <rows | to-ndjson | gzip-chunk >out.tar")
    assert result.statuses[1:] == [status, status]
    assert words in result.stderr
    assert all(line.startswith("to-ndjson: ") for line in result.stderr.splitlines())
    assert "_end.json" not in sh.fails("tar tf out.tar").stdout


@pytest.mark.parametrize(
    ("pipe", "words"),
    [
        ("gzip-chunk", "put 'to-ndjson' before it"),
        ("to-ndjson | to-ndjson", "the input is NDJSON, but this tool reads rows"),
        ("to-ndjson | gzip-chunk | to-ndjson", "the input is chunks"),
        ("gzip | to-ndjson", "gzip -dc"),
    ],
)
def test_the_wrong_kind_of_stream_names_the_missing_stage(sh, pipe, words):
    result = sh.fails(f"{pipe} >out", stdin=make_row_stream({"id": "int64"}, "1"))
    assert result.status == 2
    assert words in result.stderr


def test_a_full_disk_is_an_error(sh):
    result = sh.fails(
        "to-ndjson --log-format json >/dev/full", stdin=make_row_stream({"id": "int64"}, "1")
    )
    entry = json.loads(result.stderr)
    assert (entry["tool"], entry["level"]) == ("to-ndjson", "error")
    assert entry["message"] == "cannot write the output: No space left on device"


def test_a_terminal_gets_an_example(sh):
    assert "for example: db-extract" in sh.fails("script -qec to-ndjson /dev/null").stdout
