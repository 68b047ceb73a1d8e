"""lake-put: its modes, its guards and its options."""

import hashlib
import os

import pytest

from helpers.loading import WITH_DELETES, assert_rejected, stream
from helpers.putting import (
    BY_V,
    OLD,
    PUT,
    SWAP,
    lake_fixture,  # noqa: F401
    make_large_file,
    on_every_store,
    on_s3,
)


@on_every_store
def test_replace_swaps_the_table(sh, lake):
    first = sh(BY_V, stdin=stream(OLD)).json()
    receipt = sh(BY_V, stdin=stream([(3, "b"), (4, "12:00 é+")], at=1)).json()
    assert lake.read_rows() == [(3, "b"), (4, "12:00 é+")]
    assert lake.list_staged_objects() == []
    assert receipt["target"] == first["target"]
    assert receipt["target"]["name"] == receipt["lake"]["location"] == lake.url + "/"
    assert (receipt["status"], receipt["mode"], receipt["rows"]) == ("committed", "replace", 2)
    assert receipt["bytes"] == sum(len(lake.get(name)) for name in lake.list_data_names())
    assert sorted(receipt["lake"]["partitions"]) == ["v=12%3A00 é+/", "v=b/"]
    assert receipt["lake"]["removed_partitions"] == ["v=a/"]
    assert receipt["lake"]["partition_by"] == [{"name": "v", "column": "v"}]
    assert not (lake.directory / "v=a").exists()


@on_every_store
def test_replace_partitions_leaves_the_others_and_still_names_them(sh, lake):
    sh(BY_V, stdin=stream([*OLD, (5, "bb")]))
    receipt = sh(SWAP, stdin=stream([(3, "b")], at=1, scope="filtered")).json()
    assert lake.read_rows() == [(1, "a"), (3, "b"), (5, "bb")]
    assert receipt["lake"]["partitions"] == ["v=b/"]
    assert sorted(receipt["lake"]["earlier_partitions"]) == ["v=a/", "v=bb/"]


def test_many_partitions_are_replaced_from_one_listing(sh, lake):
    sh(BY_V, stdin=stream([(n, n) for n in range(70)]))
    sh(SWAP, stdin=stream([(-n, n) for n in range(60)], at=1))
    assert lake.read_rows() == sorted((n if n >= 60 else -n, str(n)) for n in range(70))


@on_every_store
def test_a_large_file_goes_in_parts(sh, lake):
    data = make_large_file(sh, 17 << 20)
    sh('lake-put "$LAKE" <large.tar')
    [name] = lake.list_data_names()
    assert hashlib.md5(lake.get(name)).digest() == hashlib.md5(data).digest()
    assert lake.list_staged_objects() == []
    if lake.kind == "s3":
        etag = lake.s3.client.head_object(Bucket=lake.s3.name, Key=f"t/{name}")["ETag"]
        assert etag.endswith('-3"')


@on_every_store
def test_external_files_are_kept_unless_an_option_deletes_them(sh, lake):
    sh(PUT, stdin=stream(OLD))
    lake.put("_SUCCESS", b"")
    lake.put("theirs.parquet", lake.get(lake.list_data_names()[0]))
    again = stream([(3, "c")], at=1)
    assert_rejected(sh.fails(PUT, stdin=again), 1, "theirs.parquet", "--foreign delete")
    sh(f"{PUT} --foreign keep", stdin=again)
    assert lake.read_rows() == [*OLD, (3, "c")]
    assert_rejected(sh.fails(f"{PUT} --foreign delete", stdin=again), 1, "--allow-non-atomic")
    sh(f"{PUT} --foreign delete --allow-non-atomic", stdin=again)
    assert lake.read_rows() == [(3, "c")]
    assert "_SUCCESS" in lake.list_names()


def test_no_link_leads_a_delete_outside_the_table(sh, lake):
    sh(PUT, stdin=stream(OLD))
    sh('mkdir other && echo theirs >other/f && ln -s ../../other "$LAKE/link"')
    assert_rejected(
        sh.fails(f"{PUT} --foreign delete", stdin=stream(OLD, at=1)), 1, "outside the table"
    )
    assert (sh.dir / "other/f").exists()


def test_a_file_copied_from_another_table_is_external(sh, lake):
    sh(PUT, stdin=stream(OLD))
    sh('to-parquet | lake-put other && cp other/*.parquet "$LAKE"', stdin=stream(OLD))
    assert_rejected(sh.fails(PUT, stdin=stream(OLD, at=1)), 1, "did not write")


def test_an_empty_stream_empties_the_table_only_if_allowed(sh, lake):
    sh(PUT, stdin=stream([]))
    sh(PUT, stdin=stream(OLD))
    assert_rejected(sh.fails(PUT, stdin=stream([], at=1)), 1, "--allow-empty")
    assert lake.read_rows() == OLD
    sh(f"{PUT} --allow-empty", stdin=stream([], at=1))
    assert lake.read_rows() == []


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (stream(OLD, scope="filtered"), "--foreign delete", "no default"),
        (stream(OLD, scope="filtered"), "--mode replace", "--allow-filtered"),
        (stream(OLD, scope="changes"), "--mode replace-partitions", "'changes'"),
        (stream(OLD, scope="changes", cursor="id"), "", "--settled"),
        (stream(OLD, scope="changes", cursor="id"), "--mode append", "--settled"),
        (stream(OLD, scope="keys"), "--mode append", "only keys"),
        (stream([(1, "a", "true")], WITH_DELETES), "--mode append", "deletes"),
        (stream([(1, "a", "true")], WITH_DELETES), "", "deletes"),
        (stream(OLD, unmarked=True), "", "--trust-input"),
        (stream(OLD), '--manifest "$LAKE/manifest"', "as data"),
        (stream(OLD), "--kms-key k", "only for s3://"),
    ],
    ids=range(11),
)
def test_a_stream_that_the_mode_cannot_take_is_rejected(sh, lake, text, options, expected_message):
    assert_rejected(sh.fails(f"{BY_V} {options}", stdin=text), 2, expected_message)
    assert not lake.directory.exists()


def test_filtered_rows_start_a_table_but_replace_one_only_if_allowed(sh, lake):
    sh(PUT, stdin=stream(OLD, scope="filtered"))
    again = stream([(3, "c")], at=1, scope="filtered")
    assert_rejected(sh.fails(PUT, stdin=again), 2, "no default", "--allow-filtered")
    assert lake.read_rows() == OLD
    sh(f"{PUT} --allow-filtered", stdin=again)
    assert lake.read_rows() == [(3, "c")]


def test_files_of_another_schema_are_not_mixed_in(sh, lake):
    sh(PUT, stdin=stream(OLD))
    append = "--mode append"
    assert_rejected(sh.fails(f"{BY_V} {append}", stdin=stream(OLD)), 1, "v=*/*.parquet")
    retyped = stream(OLD, {"id": "string", "v": "string"})
    assert_rejected(sh.fails(f"{PUT} {append}", stdin=retyped), 1, "'id' is int64")
    assert lake.read_rows() == OLD


@on_every_store
def test_a_dry_run_changes_nothing(sh, lake):
    sh(f"{PUT} --dry-run --manifest m", stdin=stream(OLD))
    assert lake.list_names() == []
    assert os.listdir(sh.dir) == []
    sh(PUT, stdin=stream(OLD))
    before = {name: lake.get(name) for name in lake.list_names()}
    result = sh(f"{PUT} --dry-run", stdin=stream([(3, "c")], at=1))
    assert "publish 1 files" in result.stderr
    assert "delete 1" in result.stderr
    assert sh(PUT, stdin=stream([], at=1, dry_run=True)).json()["status"] == "dry-run"
    assert {name: lake.get(name) for name in lake.list_names()} == before


def test_every_object_is_encrypted_with_the_kms_key(sh, moto):
    """MinIO needs a key server for this; moto records the headers."""
    client = moto.client("s3")
    bucket = f"kms-{os.getpid()}"
    region = {"LocationConstraint": sh.env["AWS_REGION"]}
    client.create_bucket(Bucket=bucket, CreateBucketConfiguration=region)
    command = f"to-parquet | lake-put s3://{bucket} --kms-key k1 --manifest s3://{bucket}/_m"
    sh(command, stdin=stream(OLD), env={"AWS_ENDPOINT_URL_S3": moto.url})
    keys = [item["Key"] for item in client.list_objects_v2(Bucket=bucket)["Contents"]]
    heads = [client.head_object(Bucket=bucket, Key=key) for key in keys]
    assert [(h["ServerSideEncryption"], h["SSEKMSKeyId"]) for h in heads] == [("aws:kms", "k1")] * 3


@on_s3
def test_a_bucket_in_another_region_is_found(sh, lake):
    sh(PUT, stdin=stream(OLD), env={"AWS_REGION": "eu-west-1"})
    assert lake.read_rows() == OLD
