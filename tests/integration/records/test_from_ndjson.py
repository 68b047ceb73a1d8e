"""from-ndjson: types from every record, and values that arrive exactly."""

import json

import pytest


def convert_records(sh, values, options=""):
    """The type and the fields of a column whose values are given as JSON text."""
    text = "".join(f'{{"v":{value}}}\n' for value in values)
    begin, *rows, _ = sh(f"from-ndjson {options}", stdin=text).lines
    return json.loads(begin)["columns"][0]["type"], rows


@pytest.mark.parametrize(
    ("values", "kind", "fields"),
    [
        (["true", "null"], "bool", ["true", r"\N"]),
        (["-0", "-9223372036854775808"], "int64", ["0", "-9223372036854775808"]),
        (["9223372036854775808"], "decimal(38,9)", ["9223372036854775808.000000000"]),
        (["1", "-0.0", "25e-1"], "decimal(38,9)", ["1.000000000", "0.000000000", "2.500000000"]),
        (["1" * 38, "0.12345678900"], "decimal", ["1" * 38, "0.123456789"]),
        (["1E-130", "2"], "float64", ["1e-130", "2"]),
        (["1E-130", "1" * 38], "string", ["1e-130", "1" * 38]),
        (["1.50", '"1.50"', '{"a": [1, "\\t"]}'], "string", ["1.5", "1.50", r'{"a":[1,"\\t"]}']),
        (["1e2", "-12.50e40", "true"], "string", ["100", "-1.25e+41", "true"]),
        (['{"a": 1.50}', "[]"], "json", ['{"a":1.50}', "[]"]),
        ([r'"a\tb\\N\ud83d\ude00"', '""'], "string", [r"a\tb\\N😀", ""]),
        ([r'"{\"$diffsync\":1}"'], "string", [r'\{"$diffsync":1}']),
        (['"2024-02-29"'], "string", ["2024-02-29"]),
        (['"2024-01-31T09:00:00+09:00"'], "string", ["2024-01-31T09:00:00+09:00"]),
        (['"12:30:00.5"'], "string", ["12:30:00.5"]),
        (["null"], "string", [r"\N"]),
    ],
)
def test_types_widen_without_loss(sh, values, kind, fields):
    assert convert_records(sh, values) == (kind, fields)


def test_the_last_record_affects_the_schema_at_any_thread_count(sh):
    text = "".join(f'{{"id":{i},"k{i // 20000}":1}}\n' for i in range(100000)) + '{"id":0.5}'
    one, many = (sh(f"from-ndjson --jobs {jobs}", stdin=text).lines for jobs in (1, 5))
    columns = json.loads(many[0])["columns"]
    assert [column["name"] for column in columns] == ["id", "k0", "k1", "k2", "k3", "k4"]
    assert columns[0]["type"] == "decimal(38,9)"
    assert one[1:-1] == many[1:-1]
    assert json.loads(many[-1])["rows"] == len(many) - 2 == 100001


def test_a_printed_schema_keeps_types_and_spellings(sh):
    sh("from-ndjson --print-schema >s", stdin='{"n":1.5,"m":[],"gone":true}{"m":{}}')
    fields = json.loads((sh.dir / "s").read_text())
    assert [field["type"] for field in fields] == ["NUMERIC", "STRING", "BOOL"]
    rows = sh("from-ndjson --schema s", stdin='{"new":1,"m":"x","N":2}').lines
    assert rows[1] == '2.000000000\t"x"\t\\N\t1'
    failed = sh.fails("from-ndjson --schema s --key id", stdin='{"id":7,"n":"many"}')
    assert "record 1, id=7, column 'n' (decimal(38,9)): 'many' is not" in failed.stderr
    assert failed.json()["$diffsync"] == "abort"


def test_rows_survive_a_round_trip_through_ndjson(sh, pg):
    pg.sql(r"""CREATE TABLE t AS SELECT 9007199254740993 AS id, 1.50::numeric(9,2) AS d,
        '007'::text AS s, '{"a": 1}'::json AS j, '\x00ff'::bytea AS b, 'NaN'::float8 AS f""")
    before = sh("db-extract $PG_URL --table t --key id | tee rows").lines
    after = sh("to-ndjson <rows | ndjson-map -- cat | from-ndjson").lines
    assert after[1:-1] == before[1:-1]
    for part in ("columns", "key", "snapshot"):
        assert json.loads(after[0])[part] == json.loads(before[0])[part]


def test_names_are_mapped_and_never_merged(sh):
    text = '{"a.b":1,"a_b":2,"$x":3}'
    assert "--rename 'a_b=a_b_2'" in sh.fails("from-ndjson", stdin=text).stderr
    begin = json.loads(sh("from-ndjson --rename a_b=c --key a.b", stdin=text).lines[0])
    assert [column["name"] for column in begin["columns"]] == ["a_b", "c", "_x"]
    assert begin["key"] == ["a_b"]


def test_a_given_type_converts(sh):
    assert convert_records(
        sh, ['"2024-01-31 09:00"'], "--type v=timestamp --timezone Asia/Tokyo"
    ) == (
        "timestamp",
        ["2024-01-31T00:00:00Z"],
    )


@pytest.mark.parametrize(
    ("options", "text", "words"),
    [
        ("", "".join(f'{{"u{i}":1}}\n' for i in range(10001)), "the limit is 10000"),
        ("", '{"a":1,"a":2}', "the same name twice"),
        ("", r'{"a":"\ud800"}', "half of a surrogate pair"),
        ("", "{}", "no members"),
        ("--key di", '{"id":1}', "--key names 'di'"),
        ("--max-temp 1", '{"id":1}', "--max-temp"),
    ],
    ids=range(6),
)
def test_errors_name_the_cause(sh, options, text, words):
    assert words in sh.fails(f"from-ndjson {options}", stdin=text).stderr


def sync_and_idle(sh, destination, options=""):
    """Returns the receipt of a run that finds one object, which has no records."""
    command = (
        f"state-get s | lake-cat in --state - | from-ndjson --key id {options} | {destination}"
    )
    (sh.dir / "in").mkdir()
    states = set()
    for name, text in ("a", '{"id":1,"at":"2024-01-31"}'), ("b", "[]"):
        (sh.dir / "in" / f"{name}.json").write_text(text)
        receipt = sh(f"{command} | state-put s").json()
        states.add(json.dumps(json.loads((sh.dir / "s").read_text())["position"]))
    assert len(states) == 2
    return receipt


def test_no_records_are_a_success_in_a_lake(sh):
    destination = "to-parquet --partition-by y=at:%Y | lake-put lake"
    assert sync_and_idle(sh, destination, "--type at=date")["rows"] == 0
    assert len(list(sh.dir.glob("lake/y=2024/*.parquet"))) == 1


def test_no_records_are_a_success_in_bigquery(sh, bq):
    destination = "to-ndjson | gzip-chunk | bq-load $DATASET.t | bq-merge"
    assert sync_and_idle(sh, destination)["rows"] == 0
    assert bq.rows("t", "id") == [(1,)]


def test_a_printed_schema_renders_a_mixed_column_as_inference_does(sh):
    records, render = '{"v":1.50}{"v":"a"}', "to-ndjson --plain"
    sh("from-ndjson --print-schema >schema", stdin=records)
    for options, expected in ("", "1.5"), ("--schema schema", "1.5"), ("--type v=string", "1.50"):
        result = sh(f"from-ndjson {options} | {render}", stdin=records)
        assert result.records() == [{"v": expected}, {"v": "a"}]


def test_the_hint_for_a_mixed_key_covers_tables_with_quoted_keys(sh):
    result = sh.fails("from-ndjson --key k", stdin='{"k":"abc"}{"k":7}')
    assert "needs 'k=json' or a replace" in result.stderr


def test_a_typed_column_may_be_absent_after_the_first_batch_of_a_sync(sh):
    read = "state-get state | lake-cat log --state - | from-ndjson --type"
    (sh.dir / "log").write_text('{"id":1,"n":5}')
    assert "which no record has" in sh.fails(f"{read} misspelt=int64").stderr
    sh(f"{read} n=int64 | to-parquet | lake-put lake | state-put state")
    (sh.dir / "log").write_text('{"id":1,"n":5}{"id":2}')
    assert sh(f"{read} n=int64 | to-ndjson --plain").records() == [{"id": 2, "n": None}]
