"""ddb-to-json against boto3's deserializer, and ddb-scan against moto and exports."""

import base64
import gzip
import json
import random
from decimal import Decimal

import pyarrow.parquet
import pytest
from boto3.dynamodb.types import TypeDeserializer

from helpers.dynamodb_exports import format_ndjson, make_export
from helpers.loading import CHUNKS, LOAD
from helpers.services.database import make_unique_name

NAMES = ["S", "M", "Item", "Keys", "1.25", "$diffsync", 'a"\\\n', "名前😀", "", "x" * 40]
DELETED = "_diffsync_deleted"


def make_random_value(rng, depth):
    def make_number():
        digits = str(rng.randrange(10 ** rng.randint(1, 38)))
        form = rng.choice(["{}", "-{}", "+{}", "0.{}", ".{}", "{}.", "00{}", "{}E-90", "{}.e+5"])
        return form.format(digits)

    scalars = {
        "S": lambda: "".join(rng.choices(NAMES, k=rng.randrange(4))),
        "N": make_number,
        "B": lambda: base64.b64encode(rng.randbytes(rng.randrange(40))).decode(),
    }
    tag = rng.choice([*scalars, "SS", "NS", "BS", "BOOL", "NULL", *"ML" * depth])
    if tag in ("BOOL", "NULL"):
        return {tag: tag == "NULL" or rng.random() < 0.5}
    if tag == "M":
        return {tag: make_random_item(rng, depth - 1)}
    if tag == "L":
        return {tag: [make_random_value(rng, depth - 1) for _ in range(rng.randrange(4))]}
    make = scalars[tag[0]]
    return {tag: make() if tag in scalars else [make() for _ in range(rng.randint(1, 3))]}


def make_random_item(rng, depth):
    return {name: make_random_value(rng, depth) for name in rng.sample(NAMES, rng.randrange(5))}


class Reference(TypeDeserializer):
    """Leaves base64 as it is on the wire, and sets in their order."""

    def _deserialize_b(self, value):
        return value

    def _deserialize_ss(self, value):
        return value

    _deserialize_bs = _deserialize_ss

    def _deserialize_ns(self, value):
        return [self._deserialize_n(number) for number in value]


@pytest.mark.parametrize(
    "dump",
    [
        lambda items: format_ndjson({"Item": item} for item in items),
        lambda items: format_ndjson(items).replace('{"$', '{ "$'),
        lambda items: json.dumps({"Count": 1, "Items": items, "ConsumedCapacity": None}, indent=4),
    ],
    ids=["export", "bare", "scan"],
)
def test_random_items_match_boto3(sh, dump):
    rng = random.Random(7)
    items = [{"id": {"S": "first"}}, *(make_random_item(rng, 3) for _ in range(3000))]
    lines = sh("ddb-to-json", stdin=dump(items)).lines
    assert not any(line.startswith('{"$diffsync"') for line in lines)
    got = [json.loads(line, parse_float=Decimal) for line in lines]
    assert got == [Reference().deserialize({"M": item}) for item in items]


@pytest.mark.parametrize(
    "text",
    [
        '{"id":{"s":"k"},"t":{"sS":["a"]},"ok":{"bOOL":true},"z":{"nULLValue":true}}',
        'id\3{"s":"k"}\2t\3{"sS":["a"]}\2ok\3{"bOOL":true}\2z\3{"nULL":true}',
    ],
)
def test_data_pipeline_spellings(sh, text):
    assert sh("ddb-to-json", stdin=text).stdout == '{"id":"k","t":["a"],"ok":true,"z":null}\n'


def test_attributes_may_be_named_like_an_input_format(sh):
    assert sh("ddb-to-json", stdin='{"Item":{"S":"x"}}').records() == [{"Item": "x"}]
    assert sh("ddb-to-json", stdin='{"Item":{"S":{"S":"x"}}}').records() == [{"S": "x"}]
    text = '{"Item":{"M":{"M":{"S":{"S":"x"}}}}}'
    assert sh("ddb-to-json --layout export", stdin=text).records() == [{"M": {"S": "x"}}]
    assert "--layout items" in sh.fails("ddb-to-json --layout items", stdin=text).stderr


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ('{"N":"1x"}', "not a number"),
        ('{"B":"a"}', "not base64"),
        ('{"X":"a"}', "unknown type descriptor"),
        ('{"S":"a","N":"1"}', "expected '}' after one type descriptor"),
        ('{"NULL":false}', "expected true"),
    ],
)
def test_a_malformed_item_is_named_by_line_and_path(sh, value, words):
    text = f'{{"a":{{"S":""}}}}\n{{"a":{{"L":[{{"S":""}},{{"M":{{"b":{value}}}}}]}}}}\n'
    assert f"line 2: .a[1].b: {words}" in sh.fails("ddb-to-json", stdin=text).stderr


def test_a_partial_scan_commits_nothing(sh):
    page = {"Items": [{"id": {"S": "a"}}], "LastEvaluatedKey": {"id": {"S": "a"}}}
    result = sh.fails("ddb-to-json | from-ndjson", stdin=json.dumps(page))
    assert result.statuses == [3, 3]
    assert "the dump is partial" in result.stderr
    assert sh("ddb-to-json", stdin=format_ndjson([page, {"Items": []}])).records() == [{"id": "a"}]


def test_binaries_keep_their_type(sh):
    item = {"b": {"B": "AAE="}, "t": {"S": "AAE="}, "bs": {"BS": ["AAE="]}, "l": {"SS": ["AAE="]}}
    result = sh("ddb-to-json --markers | from-ndjson --print-schema", stdin=format_ndjson([item]))
    binary, text, binaries, texts = json.loads(result.stdout)
    assert (binary["type"], text["type"]) == ("BYTES", "STRING")
    assert "BYTES" in binaries["description"]
    assert "BYTES" not in texts["description"]


def test_stream_events_carry_their_order(sh):
    change = {"Keys": {"id": {"N": "1"}}, "SequenceNumber": "123"}
    events = {"Records": [{"eventName": "REMOVE", "dynamodb": change}]}
    assert sh("ddb-to-json", stdin=json.dumps(events)).records() == [
        {"id": 1, "_ddb_sequence": "123".zfill(40), DELETED: True}
    ]
    keys_only = json.dumps(events).replace("REMOVE", "MODIFY")
    assert "no NewImage" in sh.fails("ddb-to-json", stdin=keys_only).stderr


@pytest.fixture
def table(moto):
    client, name = moto.client("dynamodb"), make_unique_name("table")
    client.create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "N"}],
        BillingMode="PAY_PER_REQUEST",
    )
    for i in range(30):
        client.put_item(TableName=name, Item={"id": {"N": str(i)}, "v": {"S": "x" * 50000}})
    return name


@pytest.mark.parametrize("options", ["", "--jobs 1", "--jobs 3 --max-rcu 100"])
def test_a_scan_gives_each_item_once_with_the_key(sh, table, options):
    begin, *rows, end = sh(f"ddb-scan {table} {options} | ddb-to-json | from-ndjson").lines
    header = json.loads(begin)
    assert (header["key"], header["scope"]) == (["id"], "whole")
    assert header["columns"][0] == {"name": "id", "type": "int64"}
    assert sorted(int(row.split("\t")[0]) for row in rows) == list(range(30))
    assert json.loads(end)["counters"]["read_units"] > 0


def test_a_filtered_table_refreshes_a_lake_when_it_is_declared_full(sh, table):
    for limit in (20, 3):
        sh(
            f"ddb-scan {table} | ddb-to-json | ndjson-map --whole -- jq -c 'select(.id < {limit})'"
            " | from-ndjson --key id | to-parquet | lake-put lake/"
        )
        ids = pyarrow.parquet.read_table(sh.dir / "lake")["id"].to_pylist()
        assert sorted(ids) == list(range(limit))


def test_a_missing_table_names_the_region(sh, moto):
    result = sh.fails("ddb-scan nowhere | ddb-to-json | from-ndjson")
    assert result.statuses == [1, 1, 1]
    assert "cannot open table 'nowhere'" in result.stderr
    assert "ap-northeast-1" in result.stderr


def test_a_full_export_is_checked_against_its_manifest(sh, s3):
    items = [{"Item": {"id": {"N": str(i)}}} for i in range(30000)]
    objects = make_export(
        "01/data", [items[:9], [], items[9:]], exportTime="2024-01-31T00:00:00.5Z"
    )
    for key, body in objects.items():
        s3.put(key, body)
    command = "ddb-scan --export $S3/p/AWSDynamoDB/01 | ddb-to-json"
    begin, *records, _ = sh(command).records()
    assert (begin["scope"], begin["snapshot"]) == ("whole", "2024-01-31T00:00:00.500000Z")
    assert sorted(record["id"] for record in records) == list(range(30000))
    key = "p/AWSDynamoDB/01/data/0.json.gz"
    for body, words in (
        (gzip.compress(format_ndjson(items[:8]).encode()), "8 items, but the manifest counts 9"),
        (gzip.compress(format_ndjson(items[1:10]).encode()), "the file's MD5 sum is"),
        (objects[key][:-4], "stops short"),
    ):
        s3.put(key, body)
        result = sh.fails(command)
        assert words in result.stderr
        assert result.json()["$diffsync"] == "abort"


def make_change(number, micros=1, **images):
    key = {"id": {"N": str(number)}}
    images = {name: key | {"v": {"S": text}} for name, text in images.items()}
    return {"Metadata": {"WriteTimestampMicros": {"N": str(micros)}}, "Keys": key, **images}


def test_an_incremental_export_carries_deletes_and_its_own_time(sh, s3):
    changes = [make_change(1, NewImage="new", OldImage="old"), make_change(2, OldImage="old")]
    times = {"exportType": "INCREMENTAL_EXPORT", "exportToTime": "2024-02-01T00:00:00.000Z"}
    for key, body in make_export("data", [changes], **times).items():
        s3.put(key, body)
        (sh.dir / key).parent.mkdir(parents=True, exist_ok=True)
        (sh.dir / key).write_bytes(body)
    for url in ("$S3/p/AWSDynamoDB/01/manifest-summary.json", "p/AWSDynamoDB/01"):
        result = sh(f"ddb-scan --export {url} | ddb-to-json | from-ndjson | to-ndjson")
        begin, *records, _ = result.records()
        assert (begin["scope"], begin["key"]) == ("changes", ["id"])
        assert begin["snapshot"] == "2024-02-01T00:00:00Z"
        assert records == [
            {"id": 1, "v": "new", "_ddb_sequence": "1".zfill(40), DELETED: False},
            {"id": 2, "v": None, "_ddb_sequence": "1".zfill(40), DELETED: True},
        ]


@pytest.mark.parametrize("line", [b'{"id":{"s":"a"}}\n', b'id\3{"s":"a"}\n'])
def test_a_data_pipeline_dump_is_read_by_its_manifest(sh, s3, line):
    s3.put("d/manifest", json.dumps({"entries": [{"url": f"{s3.url}/d/one"}]}).encode())
    s3.put("d/one", line)
    s3.put("d/stray", line)
    assert sh("ddb-scan --export $S3/d/ | ddb-to-json").records()[1:-1] == [{"id": "a"}]


def test_the_last_change_of_a_key_reaches_the_table(sh, bq):
    sync = f"ddb-to-json --markers | from-ndjson | {CHUNKS} | {LOAD} --trust-input | bq-merge"
    sh(sync, stdin=format_ndjson(make_change(i, NewImage="first") for i in range(4)))
    changes = [make_change(1, 10, NewImage="a"), make_change(1, 9, NewImage="z")]
    changes += [make_change(2, 9, NewImage="z"), make_change(2, 10), make_change(3, 9)]
    changes += [make_change(3, NewImage="back") | {"Metadata": {"WriteTimestampMicros": "10"}}]
    sh(sync, stdin=format_ndjson(changes))
    assert {row[0]: row[1] for row in bq.rows("t")} == {0: "first", 1: "a", 3: "back"}


@pytest.mark.parametrize(
    ("stages", "missing"),
    [("cat", "ddb-to-json | from-ndjson"), ("ddb-to-json | ndjson-map -- cat", "from-ndjson")],
)
def test_items_are_not_chunked_as_if_they_had_only_a_key(sh, table, stages, missing):
    sh(f"ddb-scan {table} | {stages} >items")
    result = sh.fails("gzip-chunk <items")
    assert result.status == 2
    assert f"put '{missing} | to-ndjson' before" in result.stderr


def test_a_key_that_a_filter_removed_is_rejected(sh, table):
    renamed = f"ddb-scan {table} | ddb-to-json | ndjson-map -- jq -c '{{user: .id}}' | from-ndjson"
    assert "no record has the key column 'id'" in sh.fails(renamed).stderr
    assert json.loads(sh(f"{renamed} --key user").lines[0])["key"] == ["user"]


@pytest.mark.parametrize("gone", [{}, {"n": {"NULL": True}}])
def test_an_attribute_that_no_changed_item_has_becomes_null(sh, bq, gone):
    def write_file(number, attributes):
        return make_change(number) | {"NewImage": {"id": {"N": str(number)}} | attributes}

    sync = f"ddb-to-json | from-ndjson --key id | {CHUNKS} | {LOAD} --trust-input | bq-merge"
    sh(sync, stdin=format_ndjson(write_file(i, {"n": {"N": "7"}}) for i in range(2)))
    sh(sync, stdin=format_ndjson([write_file(1, gone)]))
    assert bq.rows("t", "id, n") == [(0, 7), (1, None)]


def test_a_tool_that_reads_rows_names_from_ndjson(sh):
    result = sh.fails("ddb-to-json --markers | to-parquet", stdin='{"id":{"N":"1"}}')
    assert "put 'from-ndjson' before it" in result.stderr
