"""glue-register --scan, over files that others wrote."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from helpers.cataloging import catalog_fixture  # noqa: F401
from helpers.loading import assert_rejected
from helpers.services.glue import Relay
from helpers.services.hourly import RECORD, SCHEMA, serve_hourly_logs

WITH_SCHEMA = "--schema schema.json"
CLOCK = ("year", "month", "day", "hour")


@pytest.fixture
def put(s3, sh):
    (sh.dir / "schema.json").write_text(SCHEMA)
    return lambda *directories: [
        s3.put(f"t/{directory}log.gz", RECORD) for directory in directories
    ]


@pytest.fixture
def listings(minio, sh, catalog):
    with Relay(minio) as relay:
        sh.env["AWS_ENDPOINT_URL_S3"] = relay.url
        yield relay.requests


def get_added_count(result):
    assert result.status == 0, result
    return result.json()["catalog"]["partitions_added"]


def test_copy_by_prefix_never_loads_the_table_metadata(catalog, put, s3):
    put("")
    options = f"{WITH_SCHEMA} --print-ddl redshift"
    assert f"FROM '{catalog.location}'" in catalog.scan(options).stdout
    s3.put("t/_diffsync/_ledger", b"{}")
    assert_rejected(catalog.scan(options), 2, "table metadata", "--manifest")


def test_key_value_directories_are_found_without_listing_objects(catalog, put, listings):
    put("Land=a b+%2F/dt=1/", "Land=東京/dt=1/", "Land=東京/dt=2/", "_diffsync/x=1/")
    assert get_added_count(catalog.scan(WITH_SCHEMA)) == 3
    assert [key["Name"] for key in catalog.table()["PartitionKeys"]] == ["land", "dt"]
    assert catalog.get_directories()["a b+/", "1"] == "Land=a b+%2F/dt=1/"
    put("Land=東京/dt=3/")
    listings.clear()
    assert get_added_count(catalog.scan()) == 1
    assert len(listings) == 3
    assert all("delimiter=%2F" in request for request in listings)
    assert (get_added_count(catalog.scan()), catalog.get_writes()) == (0, [])


def test_firehose_directories_leave_out_failures_and_hide_no_column(catalog, put, sh):
    put("2024/01/31/23/", "2024/02/01/00/", "processing-failed/2024/02/01/00/")
    (sh.dir / "schema.json").write_text('[{"name": "day", "type": "DATE"}]')
    result = catalog.scan(f"{WITH_SCHEMA} --projection")
    assert get_added_count(result) == 2
    assert "processing-failed" in result.stderr
    assert catalog.get_directories()["2024", "01", "31", "23"] == "2024/01/31/23/"
    assert catalog.get_columns() == [("day", "date")]
    template = catalog.table()["Parameters"]["storage.location.template"]
    assert template == catalog.location + "${year}/${month}/${arrival_day}/${hour}/"


def test_one_key_may_stand_for_all_of_firehoses_levels(catalog, put):
    catalog.create({"id": "int"}, ["datehour"])
    put("2024/01/31/23/")
    assert get_added_count(catalog.scan()) == 1
    assert catalog.get_directories() == {("2024/01/31/23",): "2024/01/31/23/"}


@pytest.mark.parametrize("since", ["", "--since 2024-01-01"])
@pytest.mark.parametrize(
    ("keys", "values"), [(CLOCK, ["2024", "1", "2", "3"]), (["datehour"], ["2024-01-02-03"])]
)
def test_a_directory_registered_under_other_values_is_not_doubled(
    catalog, put, keys, values, since
):
    catalog.create({"id": "int"}, keys)
    catalog.add(values, f"{catalog.location}2024/01/02/03")
    put("2024/01/02/03/", "2024/01/02/04/")
    catalog.relay.once["GetPartitions"] = lambda _: {"Partitions": [], "NextToken": "0"}
    assert get_added_count(catalog.scan(since)) == 1
    assert len(catalog.get_partitions()) == 2


@pytest.mark.parametrize(
    "layout", ["year=%Y/month=%-m/day=%-d/hour=%-H/", "shard=2001/dt=%Y%m%d/h=%H/box=07/"]
)
def test_since_keeps_the_directory_that_holds_the_time(catalog, put, layout):
    hours = [datetime(2024, 9, 30, 22) + timedelta(hours=n) for n in range(4)]
    put(*(hour.strftime(layout) for hour in hours))
    since = "--since 2024-09-30T14:30:00Z --timezone Asia/Tokyo"
    assert get_added_count(catalog.scan(f"{WITH_SCHEMA} {since}")) == 3
    assert hours[0].strftime(layout) not in catalog.get_directories().values()


def test_since_takes_a_duration(catalog, put):
    now = datetime.now(UTC)
    put(*(f"{now - timedelta(hours=back):%Y/%m/%d/%H/}" for back in (0, 1, 30)))
    assert get_added_count(catalog.scan(f"{WITH_SCHEMA} --since 3h")) == 2


@pytest.mark.parametrize("layout", ["%Y/%m/%d/%H/", "dt=%Y-%m-%d-%H/"])
def test_one_new_hour_among_10000_takes_at_most_10_requests(catalog, put, sh, layout):
    new_year = datetime(2024, 1, 1)  # the worst case: every level changes
    with serve_hourly_logs(f"t/{layout}", new_year, 10_000) as (minio, logs), Relay(minio) as s3:
        sh.env |= {"AWS_ENDPOINT_URL_S3": s3.url, "S3": logs.url}
        assert get_added_count(catalog.scan(WITH_SCHEMA)) == 10_000
        logs.put(f"t/{new_year:{layout}}log.gz", RECORD)
        s3.requests.clear()
        assert get_added_count(catalog.scan("--since '2023-12-31 22:00'")) == 1
    assert len(s3.requests) + len(catalog.relay.requests) <= 10


def test_an_inferred_schema_finds_the_members_it_renamed(catalog, s3, sh):
    records = b'{"@timestamp":"x","userId":1,"tags":{"Env":"a","env":"b"},"a.b":true}\n'
    s3.put("t/dt=1/log.gz", gzip.compress(records))
    sh("from-ndjson --print-schema >schema.json", stdin=records.decode())
    assert get_added_count(catalog.scan(WITH_SCHEMA)) == 1
    assert catalog.get_serde_parameters() == {
        "case.insensitive": "false",
        "mapping._timestamp": "@timestamp",
        "mapping.userid": "userId",
        "mapping.a_b": "a.b",
    }
    s3.put("t/dt=2/log.gz", RECORD)
    assert catalog.scan(WITH_SCHEMA).json()["catalog"]["columns_added"] == []


def test_what_a_scan_cannot_show_is_mentioned(catalog, put, sh):
    put("at=1:2/", "at=1%3A2/")
    (sh.dir / "schema.json").write_text(SCHEMA.replace("]", ', {"name": "a.b", "type": "BOOL"}]'))
    result = catalog.scan(WITH_SCHEMA)
    assert get_added_count(result) == 1
    assert "only one of 'at=1%3A2/' and 'at=1:2/'" in result.stderr
    assert "such as 'a.b'" in result.stderr
    assert catalog.get_serde_parameters()["mapping.a_b"] == "a.b"


def test_a_sample_may_end_inside_a_record(catalog, put, s3):
    s3.put("t/dt=1/log.gz", gzip.compress(b'{"ID":1,"pad":"..."}\n' * 200_000))
    assert get_added_count(catalog.scan(WITH_SCHEMA)) == 1
    assert catalog.get_serde_parameters()["mapping.id"] == "ID"


def test_a_new_column_reaches_old_partitions_even_with_since(catalog, put, sh):
    put("dt=2020-01-01/", "dt=2024-01-01/")
    catalog.scan(WITH_SCHEMA)
    (sh.dir / "schema.json").write_text('[{"name": "v", "type": "STRING"}]')
    assert get_added_count(catalog.scan(f"{WITH_SCHEMA} --since 2024-01-01")) == 0
    for partition in catalog.get_partitions().values():
        assert catalog.get_columns(partition) == [("id", "bigint"), ("v", "string")]


@pytest.mark.parametrize("member", ["price", "absent"])
def test_a_schema_that_conflicts_with_the_table_is_rejected(catalog, s3, sh, member):
    catalog.create({"price": "bigint", "tags": "array<string>", "at": "timestamp"})
    s3.put("t/dt=1/log.gz", gzip.compress(b'{"%s":0.75}\n' % member.encode()))
    schema = {"tags": "JSON", "at": "TIMESTAMP", "price": "FLOAT64"}
    fields = [{"name": name, "type": kind} for name, kind in schema.items()]
    (sh.dir / "schema.json").write_text(json.dumps(fields))
    assert_rejected(catalog.scan(WITH_SCHEMA), 1, "'price' is bigint", "double")
    assert catalog.get_writes() == []
    assert get_added_count(catalog.scan(f"{WITH_SCHEMA} --allow-lossy")) == 1


def test_parquet_is_known_by_its_content(catalog, put, s3):
    s3.put("t/000000_0", b"PAR1....")
    assert get_added_count(catalog.scan(WITH_SCHEMA)) == 0
    assert catalog.table()["Parameters"]["classification"] == "parquet"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("log", RECORD, "only if named .gz"),
        ("log", b'{"id":1}{"id":2}', "several records on a line"),
        ("log.csv", b"id\n1\n", "neither Parquet nor JSON"),
        ("_SUCCESS", b"x", "no files"),
    ],
)
def test_files_that_athena_would_misread_are_rejected(catalog, put, s3, name, content, words):
    s3.put(f"t/dt=1/{name}", content)
    assert_rejected(catalog.scan(WITH_SCHEMA), 1, words)
    assert catalog.get_writes() == []


def test_a_scan_that_cannot_work_says_why(catalog, put):
    put("land=jp/")
    assert_rejected(catalog.scan(), 2, "--schema")
    assert_rejected(catalog.scan(f"{WITH_SCHEMA} --since 1h"), 2, "do not contain a time")
    assert get_added_count(catalog.scan(f"{WITH_SCHEMA} --dry-run")) == 1
    assert "PARTITION (`land` = 'jp')" in catalog.scan(f"{WITH_SCHEMA} --print-ddl athena").stdout
    assert catalog.relay.requests == []
    catalog.create({"id": "int"})
    assert_rejected(catalog.scan(), 1, "land=jp/")
