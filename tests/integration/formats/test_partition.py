"""--partition-by, on both tools."""

import json
import random

import duckdb
import pytest

from helpers.chunking import chunks, escape
from helpers.loading import assert_rejected, stream

DEFAULT = "__HIVE_DEFAULT_PARTITION__"
TIMES = {"id": "int64", "at": "timestamp", "local": "datetime", "day": "date"}


@pytest.fixture(params=["to-parquet", "to-ndjson | gzip-chunk"])
def tool(request):
    return request.param


def test_values_are_escaped_as_hive_does_and_stay_inside(sh, tool):
    directories = {
        None: DEFAULT,
        "": DEFAULT,
        "..": "..",
        "../../x": "..%2F..%2Fx",
        "/etc": "%2Fetc",
        "12:00 +}": "12%3A00 +}",
        "\"#%'*=?\\{[]^\x7f\t\n": "%22%23%25%27%2A%3D%3F%5C%7B%5B%5D%5E%7F%09%0A",
        "東京" * 42: "東京" * 42,
    }
    rows = stream([(n, escape(value)) for n, value in enumerate(directories)])
    archive = chunks(sh, f"{tool} --partition-by v | tee t.tar", rows)
    expected = {}
    for n, directory in enumerate(directories.values()):
        expected.setdefault(f"v={directory}", []).append(n)
    assert archive.group_ids_by_directory() == expected
    kept = {record["id"]: record["v"] for name in archive.files for record in archive.records(name)}
    assert kept == dict(enumerate(directories))
    assert sh("mkdir out; tar -xf t.tar -C out").stderr == ""
    extracted = {str(path.relative_to(sh.dir / "out")) for path in sh.dir.rglob("part-*")}
    assert extracted == set(archive.files)


def test_formats_show_instants_in_the_zone(sh, tool):
    keys = "year=at:%Y", "hour=at:%m%d-%H:%M", "week=local:%G-W%V-%u_%j", "day=day:%Y-%m-%d"
    options = " ".join(f"--partition-by {key}" for key in keys)
    row = (1, "2023-12-31T15:04:00Z", "2023-01-01 23:00:00", "0099-02-03")
    rows = stream([row, (2, None, None, None)], TIMES)
    archive = chunks(sh, f"{tool} {options} --timezone Asia/Tokyo", rows)
    assert archive.group_ids_by_directory() == {
        "year=2024/hour=0101-00%3A04/week=2022-W52-7_001/day=0099-02-03": [1],
        "/".join(f"{name}={DEFAULT}" for name in ("year", "hour", "week", "day")): [2],
    }
    first = {"name": "year", "column": "at", "format": "%Y", "zone": "Asia/Tokyo"}
    assert archive.begin["partition_by"][0] == first
    in_utc = chunks(sh, f"{tool} --partition-by y=at:%Y", rows, env={"TZ": "Asia/Tokyo"})
    assert in_utc.group_ids_by_directory()["y=2023"] == [1]


def test_duckdb_decodes_the_directories(sh):
    rows = [(1, "a/b"), (2, "50% = x")]
    sh("to-parquet --partition-by k=v | tar -x", stdin=stream(rows))
    files = duckdb.connect().read_parquet(f"{sh.dir}/*/*.parquet", hive_partitioning=True)
    assert files.select("id, k").order("id").fetchall() == rows


def test_a_path_may_be_nearly_as_long_as_s3_allows(sh, tool):
    options = " ".join(f"--partition-by {name}=v" for name in "abcd")
    listed = sh(f"{tool} {options} | tar -t", stdin=stream([(1, "x" * 245)])).lines[1]
    assert listed.startswith("".join(f"{name}={'x' * 245}/" for name in "abcd") + "part-00000.")
    for length, cause in ((246, "too long for S3"), (254, "longer than 255 bytes")):
        assert_rejected(
            sh.fails(f"{tool} {options}", stdin=stream([(1, "x" * length)])), 1, "'v'", cause
        )


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    """A batch of rows in one partition, then five batches in 2,000 partitions."""
    r = random.Random(3)
    rows = [(n, r.randrange(2000) if n > 9000 else 7, f"{n:04000}") for n in range(32_000)]
    path = tmp_path_factory.mktemp("scattered") / "rows"
    path.write_text(stream(rows, {"id": "int64", "k": "int64", "v": "string"}))
    expected = {}
    for n, k, _ in rows:
        expected.setdefault(f"k={k}", []).append(n)
    return path, expected


@pytest.mark.parametrize(
    ("options", "max_file_count"), [("", 2001), ("--max-temp 2M", 1 + 5 * 2000)]
)
def test_thousands_of_partitions_in_random_order(sh, tool, scattered, options, max_file_count):
    path, expected = scattered
    limits = "ulimit -n 20" + ("; ulimit -f 2048" if options else "")
    archive = chunks(sh, f"({limits}; <{path} {tool} --partition-by k {options}) | cat")
    assert archive.group_ids_by_directory() == expected
    assert len(archive.files) <= max_file_count


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("nope", "no column 'nope'"),
        ("at:%Y", "dt=created_at:%Y"),
        ("_x=id", "named '_x'"),
        ("../x=id", "named '../x'"),
        ("id --partition-by id", "two partition keys"),
        ("x=id:%Y", "'id' is int64"),
        ("x=at:%Q", "%Y %y"),
        ("x=at:%Y/%m", "once for each directory level"),
        ("day=at:%F", "hide column 'day'"),
        ("x=local:%F --timezone UTC", "--type local=timestamp"),
        ("x=at:%F --timezone Mars/Base", "unknown time zone"),
    ],
)
def test_a_bad_key_is_rejected_before_any_row(sh, options, words):
    rows = stream([], TIMES, timezone="Asia/Tokyo")
    assert_rejected(sh.fails(f"to-parquet --partition-by {options}", stdin=rows), 2, words)


def test_a_bad_value_is_still_named_after_sorting(sh):
    rows, columns = [(1, "b", 5), (2, "a", "x")], {"id": "int64", "k": "string", "v": "int64"}
    script = "to-parquet --partition-by k"
    assert_rejected(sh.fails(script, stdin=stream(rows, columns)), 1, "row id=2, column 'v'")
    assert_rejected(
        sh.fails(script, stdin=stream(rows, columns, key=())), 1, "row '2", "column 'v'"
    )


def test_unmarked_records(sh):
    records = [{"day": None}, {}, {"x": {"day": "no"}, "day": "é"}, {"day": 1.5}, {"day": True}]
    text = "".join(json.dumps({"id": n} | record) + "\n" for n, record in enumerate(records))
    assert chunks(sh, "gzip-chunk --partition-by day", text).group_ids_by_directory() == {
        f"day={DEFAULT}": [0, 1],
        "day=é": [2],
        "day=1.5": [3],
        "day=true": [4],
    }
    assert "no record has a member 'dya'" in sh("gzip-chunk --partition-by dya", stdin=text).stderr
    assert_rejected(sh.fails("gzip-chunk --partition-by x", stdin=text), 1, "record 3", "an object")
    assert_rejected(
        sh.fails("gzip-chunk --partition-by y=day:%Y", stdin=text), 1, "record 3", "not a date"
    )


def test_a_partitioned_stream_loads_with_every_column(sh, bq):
    script = 'to-ndjson | gzip-chunk --partition-by v | bq-load "$DATASET.t" --mode replace'
    sh(script, stdin=stream([(1, "a"), (2, "b/c")]))
    assert sorted(row[:2] for row in bq.rows("t")) == [(1, "a"), (2, "b/c")]
