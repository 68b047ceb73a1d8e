"""The emulator's uploads, NDJSON rules and write dispositions."""

import gzip
import math
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from helpers.emulator_api import ID, Api, format_job_error

QUANTUM = 256 * 1024
BLOCK = b'{"id":1}'.ljust(QUANTUM - 1) + b"\n"
DAYS = [*ID, {"name": "day", "type": "DATE"}]
BY_DAY = {"type": "DAY", "field": "day"}


@pytest.fixture
def api(bq):
    return Api(bq)


def test_a_resumable_upload_becomes_a_job_at_its_last_chunk(api, bq):
    uri = api.begin_upload(api.make_load_job())
    assert "Range" not in api.put(uri, "*/*").headers
    assert "multiple of 262144" in api.put(uri, "0-8/*", BLOCK[:9]).error_summary
    assert "exceeds" in api.put(uri, f"{QUANTUM}-{2 * QUANTUM - 1}/*", BLOCK).error_summary
    assert "byte(s) in the body" in api.put(uri, f"0-{QUANTUM}/*", BLOCK).error_summary
    for reply in api.put(uri, f"0-{QUANTUM - 1}/*", BLOCK), api.put(uri, "*/*"):
        assert (reply.status, reply.headers["Range"]) == (308, f"bytes=0-{QUANTUM - 1}")
    assert bq.list_jobs() == []
    job = api.wait(api.put(uri, f"*/{QUANTUM}"))
    assert job["statistics"]["load"]["outputRows"] == "1"
    assert api.put(uri, "*/*").json["jobReference"] == job["jobReference"]


def test_a_reused_job_id_shows_only_at_the_end_of_an_upload(api, bq):
    job = api.make_load_job() | {"jobReference": {"jobId": bq.name}}
    api.wait(api.upload(BLOCK, job))
    assert api.upload(BLOCK, job).status == 409
    assert bq.rows("t") == [(1,)]


@pytest.mark.parametrize(
    ("data", "error_message"),
    [
        (gzip.compress(b'{"id":1}\n', mtime=0) * 2, "follows the first gzip member"),
        (gzip.compress(b'{"id":1}\n', mtime=0)[:-3], "cut short"),
        (gzip.compress(b'{"id":1}\n', mtime=0)[:-8] + bytes(8), "Invalid gzip data"),
        (b'{"id":1}\n{"other":1}', "No such field: other"),
        (b'{"id":1,"ID":2}', "Multiple definitions"),
        (b'{"id":\n1}', "parsing error"),
        (b'{"id":1}{"id":2}', "parsing error"),
        (b"[1]", "Expected a JSON object"),
        (b'{"id":"\xff"}', "utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_loads_nothing(api, bq, data, error_message):
    assert error_message in format_job_error(api.load(data))
    assert bq.list_tables() == []


def load_value(api, kind, text, **field):
    return api.load(b'{"v":%s}' % text.encode(), fields=[{"name": "v", "type": kind, **field}])


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("INT64", ["9007199254740993", '"9223372036854775808"', "1.5", '"1_0"', "true", "[1]"]),
        ("FLOAT64", ["NaN", "1e999", '"x"']),
        ("NUMERIC", ['"0.0000000001"', '"1e29"', '"NaN"', "0.12345678901234567891e18"]),
        ("BIGNUMERIC", ['"5.8e38"', '"1e-39"']),
        ("BOOL", ['"maybe"', "2"]),
        ("STRING", [r'"\ud800"', '{"a":1}', '"\t"']),
        ("BYTES", ['"AP8"', '"A-_="', r'"AAAA\nAAAA"']),
        ("DATE", ['"0000-00-00"', '"2023-02-29"', '"infinity"', '"2024-01-31 00:00:00"']),
        ("TIME", ['"24:00:00"', '"838:00:00"']),
        ("DATETIME", ['"2024-01-31 00:00:00Z"', '"2024-01-31 00:00:00.1234567"']),
        ("TIMESTAMP", ['"0001-01-01 00:00:00+01"', '"10000-01-01 00:00:00"']),
        ("JSON", ["[" * 502 + "]" * 502, r'["\ud800"]']),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_values_fail_the_load(api, kind, texts):
    api.configure(table_updates_per_10s=100)
    for text in texts:
        assert format_job_error(load_value(api, kind, text)).startswith(
            "invalid: Error while read"
        ), text


@pytest.mark.parametrize(
    ("kind", "text", "field", "expected"),
    [
        ("FLOAT64", '"-Infinity"', {}, -math.inf),
        ("NUMERIC", '"-1.005"', {"precision": "3", "scale": "2"}, Decimal("-1.01")),
        ("BOOL", '"Y"', {}, True),
        ("TIMESTAMP", '"2024-01-31 23:59:60 UTC"', {}, datetime(2024, 2, 1, tzinfo=UTC)),
        ("JSON", '{"b":1, "a":2, "b":3}', {}, '{"a":2,"b":1}'),
        ("JSON", '"{}"', {}, '"{}"'),
    ],
)
def test_values_arrive_as_bigquery_stores_them(api, bq, kind, text, field, expected):
    assert not format_job_error(load_value(api, kind, text, **field))
    assert bq.query(f"SELECT v FROM `{bq.table('t')}`") == [(expected,)]


def test_modes_and_lengths_are_enforced(api):
    assert "Missing required field" in format_job_error(
        load_value(api, "BOOL", "null", mode="REQUIRED")
    )
    assert "without nulls" in format_job_error(load_value(api, "BOOL", "[null]", mode="REPEATED"))
    assert "maximum length" in format_job_error(load_value(api, "STRING", '"abc"', maxLength="2"))


def test_dispositions(api, bq):
    api.configure(table_updates_per_10s=100)
    assert format_job_error(api.load(b"", createDisposition="CREATE_NEVER")).startswith("notFound")
    assert "No schema" in format_job_error(api.load(b"", fields=[]))
    api.load(b'{"id":1}')
    assert format_job_error(api.load(b"", writeDisposition="WRITE_EMPTY")).startswith("duplicate")
    assert "Cannot add fields" in format_job_error(api.load(b"", fields=DAYS))
    assert "changed type" in format_job_error(
        api.load(b"", fields=[{"name": "id", "type": "STRING"}])
    )
    assert "Incompatible" in format_job_error(api.load(b"", clustering={"fields": ["id"]}))
    options = {"schemaUpdateOptions": ["ALLOW_FIELD_ADDITION"]}
    truncating = api.make_load_job(writeDisposition="WRITE_TRUNCATE", **options)
    assert "Schema update options" in api.upload(b"", truncating).error_summary
    assert not format_job_error(api.load(b'{"id":2}', fields=DAYS[::-1], **options))
    assert bq.rows("t") == [(1, None), (2, None)]


def write(api, method, disposition):
    if method == "load":
        return api.load(b'{"id":2}', writeDisposition=disposition)
    if method == "query":
        to = {"destinationTable": api.make_reference("t"), "writeDisposition": disposition}
        return api.query("SELECT 2 AS id", **to)
    if method == "copy":
        api.load(b'{"id":2}', "source")
        return api.copy("source", "t", writeDisposition=disposition)
    return api.query(disposition)


@pytest.mark.parametrize(
    ("method", "disposition", "keeps_controls", "keeps_description"),
    [
        ("load", "WRITE_TRUNCATE", False, True),
        ("query", "WRITE_TRUNCATE", False, True),
        ("copy", "WRITE_TRUNCATE", False, True),
        ("load", "WRITE_TRUNCATE_DATA", True, True),
        ("query", "WRITE_TRUNCATE_DATA", True, True),
        ("sql", "CREATE OR REPLACE TABLE t AS SELECT 2 AS id", False, False),
        ("sql", "TRUNCATE TABLE t; INSERT t VALUES (2)", True, True),
    ],
)
def test_what_replacing_keeps(api, bq, method, disposition, keeps_controls, keeps_description):
    field = ID[0] | {"description": "key", "policyTags": {"names": ["secret"]}}
    keys = {"primaryKey": {"columns": ["id"]}}
    api.create(fields=[field], description="users", tableConstraints=keys)
    policy = {"rowAccessPolicyReference": {"policyId": "all"}, "filterPredicate": "TRUE"}
    api.send("POST", f"{api.tables}/t/rowAccessPolicies", policy)
    api.load(b'{"id":1}')

    assert not format_job_error(write(api, method, disposition))
    table = bq.describe("t")
    controls = [
        "policyTags" in table["schema"]["fields"][0],
        "description" in table["schema"]["fields"][0],
        "tableConstraints" in table,
        bool(api.send("GET", f"{api.tables}/t/rowAccessPolicies").json),
    ]
    assert controls == [keeps_controls] * 4
    assert ("description" in table) == keeps_description
    assert bq.rows("t") == [(2,)]


def test_a_decorator_replaces_one_partition(api, bq):
    api.load(
        b'{"id":1,"day":"2024-01-30"}\n{"id":2,"day":"2024-01-31"}',
        "t",
        DAYS,
        timePartitioning=BY_DAY,
    )
    row, truncate = b'{"id":3,"day":"2024-01-31"}', {"writeDisposition": "WRITE_TRUNCATE"}
    assert "different partitions" in format_job_error(api.load(row, "t$20240130", DAYS, **truncate))
    assert "Invalid partition key" in format_job_error(api.load(row, "t$202401", DAYS, **truncate))
    assert not format_job_error(api.load(row, "t$20240131", DAYS, **truncate))
    assert bq.rows("t", "id") == [(1,), (3,)]
    api.load(row, "plain", DAYS)
    assert "not partitioned" in format_job_error(api.load(row, "plain$20240131", DAYS))
    assert "Non partitioned" in format_job_error(api.copy("plain", "t", **truncate))
    assert "Incompatible" in format_job_error(api.copy("t", "plain", **truncate))


def test_a_job_may_touch_only_so_many_partitions(api):
    api.configure(partitions_per_job=1)
    job = api.load(
        b'{"day":"2024-01-30"}\n{"day":"2024-01-31"}', "t", DAYS, timePartitioning=BY_DAY
    )
    assert "Too many partitions" in format_job_error(job)


def test_rows_of_an_expired_partition_vanish(api, bq):
    api.create("t", DAYS, timePartitioning=BY_DAY | {"expirationMs": "86400000"})
    api.load(b'{"id":1,"day":"2000-01-01"}\n{"id":2,"day":"2150-01-01"}', "t", DAYS)
    assert bq.rows("t", "id") == [(2,)]


def test_loads_from_cloud_storage(api, bq, google, gcs):
    def load(*names):
        job = api.make_load_job(sourceUris=[f"gs://{gcs}/{name}" for name in names])
        return format_job_error(api.wait(api.send("POST", "jobs", job)))

    google.put_object(gcs, "a/1.gz", gzip.compress(b'{"id":1}'))
    google.put_object(gcs, "a/b/2.gz", gzip.compress(b'{"id":2}'))
    google.put_object(gcs, "plain", b'{"id":3}')
    assert load("missing").startswith("notFound")
    assert "cannot be mixed" in load("a/1.gz", "plain")
    assert not load("a/*.gz")
    assert bq.rows("t") == [(1,), (2,)]


def test_discarded_loads_are_only_counted(api, bq):
    api.configure(discard_loads=True)
    assert api.load(b"a\nb\n")["statistics"]["load"]["outputRows"] == "2"
    assert (bq.describe("t")["numRows"], bq.rows("t")) == ("2", [])
