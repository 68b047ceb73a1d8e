"""lake-cat: the records of a prefix, and with a state each object once."""

import base64
import gzip
import hashlib
import json
import os
import time

import pytest

from helpers.lakes import Lake
from helpers.loading import assert_rejected

CAT = 'lake-cat "$LAKE"'
NEW = f"state-get state | {CAT} --state -"
KEEP = "gzip-chunk | lake-put copy"
on_every_store = pytest.mark.parametrize("lake", ["directory", "s3", "gcs"], indirect=True)


@pytest.fixture
def lake(request, sh):
    return Lake(request, sh, getattr(request, "param", "directory"))


def make_record(number):
    return b'{"id":%d}' % number


def read_ids(sh, options="", url='"$LAKE"'):
    return [item["id"] for item in sh(f"lake-cat {url} --plain {options}").records()]


def run_sync(sh, options=""):
    return sh(f"{NEW} {options} | {KEEP} | state-put state").json()["rows"]


def set_age(lake, name, days):
    os.utime(lake.directory / name, (time.time() - days * 86400,) * 2)


@on_every_store
def test_files_of_other_programs_are_read(sh, lake):
    lake.put("2024/01/31/00/firehose", gzip.compress(make_record(1) + make_record(2)))
    lake.put("a é+.json", b"\xef\xbb\xbf" + make_record(3) + b"\r\n" + b'{\n "id": 4\n}')
    lake.put("b.gz", gzip.compress(make_record(5) + b'\n{"i') + gzip.compress(b'd":6}\n'))
    lake.put("empty", b"")
    lake.put("_manifest", b"not JSON")
    lake.put("_temporary/part", b"not JSON")
    assert read_ids(sh) == read_ids(sh, url='"$LAKE/"') == [1, 2, 3, 4, 5, 6]
    assert read_ids(sh, url='"$LAKE/b.gz"') == [5, 6]
    lake.put("20240/neighbour", make_record(7))
    assert read_ids(sh, url='"$LAKE/2024"') == [1, 2]


def test_large_objects_are_read_in_parallel_without_splitting_a_line(sh, lake):
    for part in range(3):
        numbers = range(part * 9000, (part + 1) * 9000)
        text = "".join(json.dumps({"id": n, "pad": "x" * 100}) for n in numbers)
        lake.put(f"{part}.gz", gzip.compress(text.encode(), 1))
    assert sorted(read_ids(sh, "--jobs 64")) == read_ids(sh, "--jobs 1") == list(range(27000))


@pytest.mark.parametrize(
    ("data", "status", "expected_message"),
    [
        (gzip.compress(make_record(2))[:-4], 3, "stops short"),
        (b'{"id":2', 3, "stopped inside"),
        (b"id,v\n2,a\n", 1, "must be a JSON object"),
    ],
    ids=["gzip", "json", "csv"],
)
def test_a_bad_object_fails_the_whole_pipeline(sh, lake, data, status, expected_message):
    lake.put("a", make_record(1))
    lake.put("b", data)
    assert_rejected(sh.fails(f"{NEW} | {KEEP} | state-put state"), status, "t/b'", expected_message)
    assert not (sh.dir / "state").exists()
    assert not list(sh.dir.glob("copy/*.gz"))


def test_a_missing_directory_is_not_an_empty_one(sh, lake):
    assert_rejected(sh.fails(CAT), 1, "No such file")


@on_every_store
def test_each_object_is_copied_once_even_after_a_lost_state_put(sh, lake):
    lake.put("2024/02/01/b", make_record(1))
    assert (run_sync(sh), run_sync(sh)) == (1, 0)
    lake.put("2024/01/01/late", make_record(2))
    sh(f"{NEW} | {KEEP}")
    lake.put("2024/02/02/c", make_record(3))
    assert (run_sync(sh), run_sync(sh)) == (2, 0)
    assert sorted(read_ids(sh, url="copy")) == [1, 2, 3]


def test_an_arrival_with_an_old_time_and_a_rewritten_object_are_read(sh, lake):
    lake.put("b", make_record(1))
    run_sync(sh)
    lake.put("a", make_record(2))
    set_age(lake, "a", 400)
    lake.put("b", make_record(33))
    run_sync(sh)
    assert sorted(read_ids(sh, url="copy")) == [1, 2, 33]


ENCODINGS = {
    "lines": lambda records: b"\n".join(records),
    "array": lambda records: b"[" + b",".join(records) + b"]",
    "recompressed": lambda records: gzip.compress(b"".join(records)),
    "members": lambda records: b"".join(map(gzip.compress, records)),
}


@on_every_store
def test_only_the_new_records_of_a_grown_object_are_read(sh, lake):
    def write_objects(count):
        for index, (name, encode) in enumerate(ENCODINGS.items()):
            lake.put(name, encode([make_record(10 * index + n) for n in range(count)]))

    for count, expected_rows in (1, 4), (3, 8), (3, 0), (4, 4):
        write_objects(count)
        assert run_sync(sh) == expected_rows
    assert sorted(read_ids(sh, url="copy")) == [
        10 * index + n for index in range(4) for n in range(4)
    ]


def test_a_large_file_is_continued_after_a_touch_and_reread_after_a_truncation(sh, lake):
    def write_records(numbers):
        lake.put("log", b"\n".join(map(make_record, numbers)))

    write_records(range(50_000))
    run_sync(sh)
    set_age(lake, "log", 1)
    assert run_sync(sh) == 0
    write_records(range(90_000))
    assert run_sync(sh) == 40_000
    write_records([-1])
    assert run_sync(sh) == 1
    assert sorted(read_ids(sh, url="copy")) == list(range(-1, 90_000))


def test_a_position_with_only_hashes_gains_entries_without_repeating_records(sh, lake):
    lake.put("log", make_record(1))
    status = (lake.directory / "log").stat()
    digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns // 1000} log".encode()).digest()
    position = {"value": None, "fingerprint": lake.url}
    position["seen"] = base64.b64encode(digest)[:11].decode()
    state = {"$diffsync": "state", "version": 1, "run": "r1", "position": position}
    _, end = sh(f"{CAT} --state -", stdin=json.dumps(state)).lines
    lake.put("log", make_record(1) + make_record(2))
    state["position"] = json.loads(end)["position"]
    assert sh(f"{CAT} --state -", stdin=json.dumps(state)).lines[1:-1] == ['{"id":2}']


def is_sanitized(sh):
    """AddressSanitizer quarantines freed memory, so the peak says nothing."""
    return "libasan" in sh('ldd "$(command -v lake-cat)"').stdout


def measure_peak_mebibytes(sh):
    return int((sh.dir / "peak").read_text().split()[-1]) // 1024


def test_memory_is_bounded_by_one_large_record(sh, lake):
    measured = f"env time -f %M -o peak {CAT} --plain"
    bomb = gzip.compress(b'{"a":"') + gzip.compress(b"x" * 2**20) * 200
    for index in range(8):
        lake.put(f"{index}.gz", bomb)
    assert_rejected(sh.fails(measured), 1, "100 MiB")
    assert is_sanitized(sh) or measure_peak_mebibytes(sh) < 200
    largest = gzip.compress(b'{"a":"' + b"x" * (2**20 - 8)) + gzip.compress(b"x" * 2**20) * 99
    for index in range(8):
        lake.put(f"{index}.gz", largest + gzip.compress(b'"}') if index < 3 else make_record(index))
    assert sh(f"{measured} | wc -lc").stdout.split() == ["8", str(3 * (100 * 2**20 + 1) + 5 * 9)]
    assert is_sanitized(sh) or measure_peak_mebibytes(sh) < 300


def test_the_state_forgets_what_is_deleted_or_past_the_lookback(sh, lake):
    def remembered():
        position = json.loads((sh.dir / "state").read_text())["position"]
        return len(position["seen"] + position["objects"])

    for days in range(4):
        lake.put(f"{days}", make_record(days))
        set_age(lake, f"{days}", days)
    run_sync(sh)
    each = remembered() // 4
    (lake.directory / "3").unlink()
    assert (run_sync(sh), remembered()) == (0, 3 * each)
    lake.put("during_an_outage", make_record(9))
    set_age(lake, "during_an_outage", 9)
    assert (run_sync(sh, "--lookback 12h"), remembered()) == (1, each)
    assert run_sync(sh) == 0


def test_since_seeds_only_a_first_run(sh, lake):
    for days in (0, 5):
        lake.put(f"{days}", make_record(days))
        set_age(lake, f"{days}", days)
    assert read_ids(sh, "--since 2d") == [0]
    assert (run_sync(sh, "--since 2d"), run_sync(sh, "--since 9d"), run_sync(sh)) == (1, 0, 0)


def test_a_state_belongs_to_one_prefix(sh, lake):
    lake.put("a/1", make_record(1))
    run_sync(sh)
    assert_rejected(sh.fails('state-get state | lake-cat "$LAKE/a" --state -'), 1, "its own state")


def test_a_dry_run_saves_nothing(sh, lake):
    lake.put("a", make_record(1))
    assert "would read 1 of 1" in sh(f"{NEW} --dry-run | {KEEP} | state-put state").stderr
    assert os.listdir(sh.dir) == ["lake"]


def test_the_position_passes_through_typed_rows_to_bigquery(sh, lake, bq):
    load = "from-ndjson --key id | to-ndjson | gzip-chunk | bq-load $DATASET.t | bq-merge"
    for number in (1, 2):
        lake.put(f"{number}", make_record(number))
        sh(f"{NEW} | {load} | state-put state")
    assert sorted(bq.rows("t", "id")) == [(1,), (2,)]


def test_an_idle_run_passes_through_to_parquet(sh, lake):
    lake.put("a", make_record(1))
    (sh.dir / "schema").write_text('[{"name": "id", "type": "INT64"}]')
    command = f"{NEW} | from-ndjson --schema schema | to-parquet | lake-put copy | state-put state"
    assert [sh(command).json()["rows"] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("count", [1, 20_000])
def test_rotated_logs_are_not_repeated(sh, lake, count):
    def append_records(batch):
        with open(lake.directory / "log", "ab") as log:
            log.writelines(make_record(n) for n in range(batch * count, (batch + 1) * count))

    lake.put("log", b"")
    for rotation in range(3):
        append_records(2 * rotation)
        run_sync(sh, "--jobs 1")
        append_records(2 * rotation + 1)
        for index in reversed(range(rotation)):
            (lake.directory / f"log.{index}").rename(lake.directory / f"log.{index + 1}")
        (lake.directory / "log").rename(lake.directory / "log.0")
    assert (run_sync(sh), run_sync(sh)) == (count, 0)
    assert sorted(read_ids(sh, url="copy")) == list(range(6 * count))


def test_a_copy_is_read_and_only_one_object_continues_a_vanished_one(sh, lake):
    lake.put("a", make_record(1))
    run_sync(sh)
    lake.put("a", make_record(1) + make_record(2))
    lake.put("b", make_record(1))
    assert run_sync(sh) == 2
    (lake.directory / "b").rename(lake.directory / "c")
    lake.put("d", make_record(1))
    assert run_sync(sh) == 1
    lake.put("b", make_record(1))
    assert run_sync(sh) == 1


def test_a_file_that_returns_after_an_absence_is_not_repeated(sh, lake):
    lake.put("a", make_record(1))
    lake.put("b", make_record(2))
    run_sync(sh)
    (lake.directory / "a").rename(sh.dir / "a")
    assert (run_sync(sh), run_sync(sh)) == (0, 0)
    (sh.dir / "a").rename(lake.directory / "a")
    assert run_sync(sh) == 0
