"""A JSON member that is null in every record neither sets nor conflicts with a column's type."""

import json
import random

import duckdb
import pytest

from helpers.putting import PUT, PUT_GZIP, lake_fixture, on_s3  # noqa: F401


def put_records(sh, records, command):
    return sh(f"from-ndjson | {command} --trust-input", stdin="".join(map(json.dumps, records)))


def select_rows(lake):
    files = f"read_parquet('{lake.directory}/*.parquet', union_by_name = true)"
    return duckdb.sql(f"SELECT id, n FROM {files} ORDER BY id").fetchall()


@pytest.mark.parametrize("values", [(None, 5, None), (5, None, 6), (None, "a", None)])
def test_nulls_and_values_are_appended_in_any_order(sh, lake, values):
    for index, value in enumerate(values):
        put_records(sh, [{"n": value, "id": index}], f"{PUT} --mode append")
    assert select_rows(lake) == list(enumerate(values))


@on_s3
@pytest.mark.parametrize("command", [PUT, PUT_GZIP])
def test_nulls_and_values_replace_each_other(sh, lake, command):
    for value in None, 5, None, 6:
        receipt = put_records(sh, [{"id": 1, "n": value}], command).json()
        types = [column["type"] for column in receipt["lake"]["columns"]]
        assert types == ["int64"] * (2 if value else 1)
        (name,) = lake.list_data_names()
        assert [record.get("n") for record in lake.read_records(name)] == [value]


def test_a_saved_stream_is_recognised_after_its_null_column_gets_a_type(sh, lake):
    sh("from-ndjson | to-parquet >saved", stdin='{"id":1,"n":null}')
    sh('lake-put "$LAKE" --mode append <saved')
    put_records(sh, [{"id": 2, "n": "a"}], f"{PUT} --mode append")
    sh('lake-put "$LAKE" --mode append <saved')
    assert select_rows(lake) == [(1, None), (2, "a")]


@pytest.mark.parametrize("seed", range(6))
def test_any_subset_of_columns_is_omitted_from_joined_chunks(sh, lake, seed):
    generator = random.Random(seed)
    names = [f"c{index}" for index in range(12 + 4 * seed)]
    kept = generator.sample(names, generator.randrange(1, len(names)))
    expected = [{name: generator.getrandbits(60) for name in kept} for _ in range(3000)]
    records = [dict.fromkeys(names) | record for record in expected]
    put_records(sh, records, 'to-parquet --size 64K | lake-put "$LAKE"')
    (name,) = lake.list_data_names()
    assert lake.read_records(name) == expected
