"""lake-put swaps a partition or an unpartitioned table in one operation, or refuses."""

import io
import json
import random
import tarfile

import duckdb
import pytest

from helpers.chunking import single_member
from helpers.loading import assert_rejected, make_random_rows, make_saved_state, save, stream
from helpers.putting import (
    BY_V,
    FIRST_RUN,
    OLD,
    PUT,
    PUT_GZIP,
    SWAP,
    delete_staged_uploads,
    interrupt_commit,
    lake_fixture,  # noqa: F401
    make_diff,
    make_large_file,
    make_rows,
    on_every_store,
    on_gcs,
    on_s3,
    resume_run,
    start_paused_run,
)
from helpers.services.server import wait_until

CHUNKERS = ["to-parquet", "to-ndjson | gzip-chunk"]
TIMES = {"id": "int64", "v": "string", "created": "timestamp", "updated": "timestamp"}
TIMED_ROW = (1, "a", "2024-01-31T20:00:00Z", "2024-02-02T00:00:00Z")


@on_every_store
@pytest.mark.parametrize("chunker", CHUNKERS)
def test_many_chunks_overwrite_one_file(sh, lake, chunker):
    put = f'{chunker} --size 8K | lake-put "$LAKE"'
    sh(put, stdin=stream(make_random_rows(300)))
    [name] = lake.list_data_names()
    expected = make_random_rows(700)
    receipt = sh(put, stdin=stream(expected, at=1)).json()
    assert (lake.list_data_names(), lake.read_rows(), lake.list_staged_objects()) == (
        [name],
        expected,
        [],
    )
    assert (receipt["files"], receipt["bytes"]) == (1, len(lake.get(name)))
    if name.endswith(".gz"):
        assert single_member(lake.get(name)).count(b"\n") == len(expected)


@pytest.mark.parametrize("seed", range(4))
def test_joined_row_groups_keep_their_offsets_and_statistics(sh, lake, seed):
    generator = random.Random(seed)
    values = [None, "a", "b" * 70, *(str(generator.random()) for _ in range(10**seed))]
    expected = [(n, generator.choice(values)) for n in range(generator.randint(500, 5000))]
    sh(f'to-parquet --size {2**seed}K | lake-put "$LAKE"', stdin=stream(expected))
    [name] = lake.list_data_names()
    query = "SELECT id, v FROM read_parquet(?) WHERE id >= 400 ORDER BY id"
    assert duckdb.execute(query, [str(lake.directory / name)]).fetchall() == expected[400:]
    assert lake.read_rows() == expected


@pytest.mark.parametrize("chunker", CHUNKERS)
def test_chunks_of_a_partition_need_not_be_adjacent(sh, lake, chunker):
    small = sh.dir / "chunks.tar"
    expected = make_random_rows(200)
    keyed = [(n, text, n % 3) for n, text in expected]
    text = stream(keyed, {"id": "int64", "v": "string", "k": "int64"})
    sh(f"{chunker} --size 2K --partition-by k >{small}", stdin=text)
    with tarfile.open(small) as source, tarfile.open(sh.dir / "mixed.tar", "w") as out:
        begin, *members, end = source.getmembers()
        random.Random(1).shuffle(members)
        for member in (begin, *members, end):
            out.addfile(member, source.extractfile(member))
    sh('lake-put "$LAKE" <mixed.tar')
    assert (len(lake.list_data_names()), lake.read_rows()) == (3, expected)


def rewrite_chunks(sh, name, transform):
    with tarfile.open(sh.dir / name) as source, tarfile.open(sh.dir / "changed.tar", "w") as out:
        for member in source:
            data = source.extractfile(member).read()
            out.addfile(member, io.BytesIO(data if member.name[0] == "_" else transform(data)))


def test_gzip_chunks_without_the_length_flag_are_joined(sh, lake):
    expected = make_random_rows(300)
    name = save(sh, stream(expected), "--size 8K")[1:]
    rewrite_chunks(sh, name, lambda data: data[:3] + b"\0" + data[4:])
    sh('lake-put "$LAKE" <changed.tar')
    assert lake.read_rows() == expected


@pytest.mark.parametrize("chunker", CHUNKERS)
def test_a_chunk_with_an_invalid_footer_is_rejected(sh, lake, chunker):
    sh(f"{chunker} --size 8K >chunks.tar", stdin=stream(make_random_rows(300)))
    rewrite_chunks(sh, "chunks.tar", lambda data: data[:-12] + b"\xff" * 12)
    assert_rejected(sh.fails('lake-put "$LAKE" <changed.tar'), 1, "header or footer")
    assert (lake.list_data_names(), lake.list_staged_objects()) == ([], [])


@on_gcs
@pytest.mark.parametrize("call", ["objects.compose", "objects.delete"])
def test_a_kill_during_the_commit_shows_the_old_rows_or_the_new(sh, lake, call):
    new = make_random_rows(300)
    sh(PUT_GZIP, stdin=stream(OLD))
    chunks = save(sh, stream(new, at=1), "--size 8K")
    with lake.google.inject_fault("hold", about=lake.bucket, call=call) as fault:
        job = sh.start(f'lake-put "$LAKE" {chunks}')
        wait_until(lambda: fault.fired, "the request", 30)
        job.signal("lake-put")
        job.wait()
        assert lake.read_rows() == (OLD if call == "objects.compose" else new)
    sh(PUT_GZIP, stdin=stream([(3, "c")], at=2))
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(3, "c")], [])


def test_an_old_file_is_not_mistaken_for_a_lost_upload(sh, lake):
    sh(BY_V, stdin=stream(OLD))
    # The last partition is published first, so the run stops before it overwrites v=b.
    interrupt_commit(sh, lake, f"{SWAP} --jobs 1", stream([(3, "b"), (4, "c")], at=1))
    assert lake.read_rows() == OLD
    [created] = [name for name in lake.list_staged_objects() if name.endswith("-00001.parquet.1")]
    lake.put(f"v=c/{created.removeprefix('_diffsync/_')[:-2]}", lake.get(created))
    delete_staged_uploads(lake)
    assert_rejected(sh.fails(SWAP, stdin=stream([(5, "e")], at=2)), 1, "run that pipeline again")


@on_every_store
def test_a_newer_run_survives_the_commit_of_an_older_one(sh, lake):
    new = make_random_rows(100)
    sh(PUT_GZIP, stdin=stream(OLD))
    job = start_paused_run(sh, lake, stream(new, at=2))
    sh(PUT_GZIP, stdin=stream([(3, "c")], at=1))
    assert resume_run(sh, job).status == 0
    assert (lake.read_rows(), lake.list_staged_objects()) == (new, [])


@on_gcs
def test_more_parts_than_one_compose_request_takes(sh, lake):
    make_large_file(sh, 33 * 5 << 20)
    sh('lake-put "$LAKE" --jobs 16 <large.tar')
    [name] = lake.list_data_names()
    with tarfile.open(sh.dir / "large.tar") as archive:
        is_equal = archive.extractfile(archive.getmembers()[1]).read() == lake.get(name)
    assert (is_equal, lake.list_staged_objects()) == (True, [])


@on_s3
@pytest.mark.parametrize("is_killed", [False, True])
def test_an_overwriting_multipart_upload_lasts_as_long_as_its_run(sh, lake, is_killed):
    new = make_random_rows(90, 200_000)
    sh(PUT_GZIP, stdin=stream(OLD))
    job = start_paused_run(sh, lake, stream(new, at=2), "--jobs 16", "--size 1M")
    wait_until(lake.list_uploads, "a multipart upload", 30)
    if is_killed:
        job.signal("lake-put")
    sh(PUT_GZIP, stdin=stream([(3, "c")], at=3 if is_killed else 1))
    resume_run(sh, job)
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(3, "c")] if is_killed else new, [])


def test_a_run_that_would_add_a_second_file_exits_4(sh, lake):
    job = start_paused_run(sh, lake, stream(make_random_rows(100), at=2))
    sh(PUT_GZIP, stdin=stream(OLD, at=1))
    assert_rejected(resume_run(sh, job), 4, "run it again")
    assert (lake.read_rows(), lake.list_staged_objects()) == (OLD, [])


@on_gcs
def test_a_commit_between_the_metadata_read_and_the_listing_is_a_conflict(sh, lake):
    job = start_paused_run(sh, lake, stream(make_random_rows(100), at=2))
    with lake.google.inject_fault("hold", about=lake.bucket, call="objects.list", count=1) as fault:
        (sh.dir / "go").touch()
        wait_until(lambda: fault.fired, "the listing", 30)
        sh(PUT_GZIP, stdin=stream(OLD, at=1))
    assert_rejected(job.wait(), 4, "run it again")
    assert lake.read_rows() == OLD


def test_an_overwritten_partition_keeps_its_snapshot(sh, lake):
    sh(BY_V, stdin=stream(OLD))
    sh(SWAP, stdin=stream([(3, "a")], at=5))
    for command in (SWAP, BY_V):
        assert_rejected(sh.fails(command, stdin=stream([(4, "a")], at=3)), 4, "later snapshot")
    sh(SWAP, stdin=stream([(5, "b")], at=3))
    assert lake.read_rows() == [(3, "a"), (5, "b")]


@on_s3
def test_several_old_files_need_an_option_once(sh, lake):
    old = make_random_rows(100)
    sh('to-parquet --size 8K | lake-put "$LAKE" --keep-chunks', stdin=stream(old))
    assert len(lake.list_data_names()) > 1
    assert_rejected(sh.fails(PUT, stdin=stream(OLD, at=1)), 1, "atomically", "--allow-non-atomic")
    assert (lake.read_rows(), lake.list_staged_objects()) == (old, [])
    sh(f"{PUT} --allow-non-atomic", stdin=stream(OLD, at=1))
    sh(PUT, stdin=stream([(3, "c")], at=2))
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(3, "c")], [])


@pytest.mark.parametrize("keys", ["", "--partition-by v"])
def test_several_old_files_in_a_directory_are_swapped_without_an_option(sh, lake, keys):
    put = f'to-parquet --size 1K {keys} | lake-put "$LAKE"'
    sh(f"{put} --keep-chunks", stdin=stream(make_rows(1, 600)))
    assert len(lake.list_data_names()) > 3
    sh(put, stdin=stream(make_rows(3, 3), at=1))
    assert (lake.read_rows(), len(lake.list_data_names())) == (make_rows(3, 3), 1)
    assert [path.name for path in (lake.directory / "_diffsync").iterdir()] == ["_ledger"]
    assert not any(path.is_symlink() for path in lake.directory.rglob("*"))


def test_an_interrupted_swap_of_several_files_shows_none_of_the_old_rows(sh, lake):
    put = 'to-parquet --size 1K --partition-by v | lake-put "$LAKE"'
    sh(f"{put} --keep-chunks", stdin=stream(make_rows(1, 600)))
    interrupt_commit(sh, lake, put, stream([(1, "c"), (3, "v0")], at=1))
    assert lake.read_rows() == [(3, "v0")]
    sh(SWAP, stdin=stream([(5, "d")], at=2))
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(1, "c"), (3, "v0"), (5, "d")], [])
    assert not any(path.is_symlink() for path in lake.directory.rglob("*"))


@pytest.mark.parametrize("command", [BY_V, PUT_GZIP])
def test_a_change_of_schema_needs_an_option(sh, lake, command):
    sh(PUT, stdin=stream(OLD))
    assert_rejected(sh.fails(command, stdin=stream([(3, "c")], at=1)), 1, "--allow-non-atomic")
    assert lake.read_rows() == OLD
    sh(f"{command} --allow-non-atomic", stdin=stream([(3, "c")], at=1))
    assert lake.read_rows() == [(3, "c")]


@on_s3
def test_a_dropped_column_cannot_return_with_another_type(sh, lake):
    sh(PUT, stdin=stream(OLD))
    sh(PUT, stdin=stream([(1,)], {"id": "int64"}, at=1))
    retyped = stream([(1, 2)], {"id": "int64", "v": "int64"}, at=2)
    assert_rejected(sh.fails(PUT, stdin=retyped), 1, "'v' is string")


@pytest.mark.parametrize("mode", ["replace", "replace-partitions", "append"])
@pytest.mark.parametrize(
    ("key", "expected_message"),
    [
        ("dt=updated:%F", "from column 'created'"),
        ("dt=created:%F --timezone Asia/Tokyo", "--timezone UTC"),
        ("dt=created:%Y-%m", "dt=%Y-%m/"),
    ],
)
def test_a_partition_key_with_another_definition_is_rejected(sh, lake, mode, key, expected_message):
    put = 'to-parquet --partition-by {} | lake-put "$LAKE"'
    sh(put.format("dt=created:%F"), stdin=stream([TIMED_ROW], TIMES))
    result = sh.fails(f"{put.format(key)} --mode {mode}", stdin=stream([TIMED_ROW], TIMES, at=1))
    assert_rejected(result, 1, expected_message)
    assert lake.read_rows() == [(1, "a")]


@pytest.mark.parametrize("command", [BY_V, SWAP])
@pytest.mark.parametrize(
    "appended", [make_diff(1, 3), stream(make_rows(1, 3))], ids=["sync", "stream"]
)
def test_a_replace_erases_appended_rows_only_with_an_option(sh, lake, command, appended):
    sh(f"{BY_V} --mode append", stdin=appended)
    assert_rejected(sh.fails(command, stdin=stream(make_rows(4, 6), at=9)), 1, "--discard-history")
    assert lake.read_rows() == make_rows(1, 3)
    sh(f"{command} --discard-history", stdin=stream(make_rows(4, 6), at=9))
    sh(command, stdin=stream(make_rows(7, 9), at=10))
    assert lake.read_rows() == make_rows(7, 9)


@on_every_store
def test_a_retried_append_overwrites_its_first_attempt(sh, lake):
    put = f"{PUT} --manifest manifest"
    sh(put, stdin=make_diff(1, 3))
    [name] = lake.list_data_names()
    for _ in range(2):
        sh(put, stdin=make_diff(1, 5))
        [entry] = json.loads((sh.dir / "manifest").read_text())["entries"]
        assert entry["url"].endswith(name)
        assert entry["meta"]["content_length"] == len(lake.get(name))
    assert (lake.list_data_names(), lake.read_rows(), lake.list_staged_objects()) == (
        [name],
        make_rows(1, 5),
        [],
    )


def test_a_retried_append_of_several_files_only_moves_the_state(sh, lake):
    put = 'to-parquet --size 1K | lake-put "$LAKE"'
    sh(put, stdin=make_diff(1, 500))
    receipt = sh(put, stdin=make_diff(1, 510)).json()
    assert (lake.read_rows(), receipt["more"]) == (make_rows(1, 500), True)
    sh(put, stdin=make_diff(501, 510, make_saved_state(receipt)))
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 510), [])


def test_a_sync_with_another_fingerprint_never_overwrites_a_batch(sh, lake):
    other = make_diff(4, 6).replace('"fingerprint": "f"', '"fingerprint": "g"')
    sh(PUT, stdin=make_diff(1, 3))
    assert_rejected(sh.fails(PUT, stdin=other), 75, "another fingerprint")
    sh(PUT, stdin=other)
    assert (lake.read_rows(), lake.list_staged_objects()) == (make_rows(1, 6), [])


RESTART = "--mode replace --allow-filtered --allow-non-atomic"


@on_every_store
def test_a_retry_after_a_restart_overwrites_the_inherited_file(sh, lake):
    sh(PUT, stdin=stream(OLD))
    sh(f"{PUT} {RESTART}", stdin=make_diff(1, 2))
    for last in 3, 4:
        sh(PUT, stdin=make_diff(1, last))
        assert lake.read_rows() == make_rows(1, last)


def test_a_batch_whose_files_are_not_found_is_not_superseded(sh, lake):
    sh(PUT, stdin=make_diff(1, 2))
    (name,) = lake.list_data_names()
    (lake.directory / name).rename(lake.directory / "compacted.parquet")
    assert sh(PUT, stdin=make_diff(1, 3)).json()["more"]
    assert lake.read_rows() == make_rows(1, 2)


def test_an_inherited_file_name_does_not_hide_a_sync(sh, lake):
    state = FIRST_RUN | {"url": "state"}
    sh(PUT, stdin=stream(OLD))
    sh(f"{PUT} {RESTART}", stdin=make_diff(1, 2, state))
    assert_rejected(sh.fails(PUT, stdin=stream(OLD, at=9)), 1, "--discard-history")
    assert lake.read_rows() == make_rows(1, 2)


@on_s3
@pytest.mark.parametrize("mode", ["append", "replace-partitions"])
def test_a_dropped_column_cannot_return_with_another_type_in_a_partial_write(sh, lake, mode):
    columns = {"id": "int64", "v": "string"}
    put = 'to-parquet --partition-by p=v | lake-put "$LAKE"'
    sh(put, stdin=stream([(1, "a", 5)], columns | {"n": "int64"}))
    sh(put, stdin=stream([(1, "a")], at=1))
    retyped = stream([(2, "a", "x")], columns | {"n": "string"}, at=2)
    assert_rejected(sh.fails(f"{put} --mode {mode}", stdin=retyped), 1, "'n' is int64")
    assert (lake.read_rows(), lake.list_staged_objects()) == ([(1, "a")], [])


@on_s3
def test_the_hint_for_a_format_change_names_the_catalog(sh, lake):
    sh(PUT, stdin=stream(OLD))
    assert_rejected(sh.fails(PUT_GZIP, stdin=stream(OLD, at=1)), 1, "dropped and registered again")
