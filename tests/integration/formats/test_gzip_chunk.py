"""gzip-chunk, and the archive that it writes."""

import io
import os
import pty
import random
import tarfile

import pytest

from helpers.chunking import chunks
from helpers.loading import assert_rejected, stream


def make_records(count, width=50):
    r = random.Random(count)
    return b"".join(
        b'{"id":%d,"v":"%s"}\n' % (n, r.randbytes(width).hex().encode()) for n in range(count)
    )


@pytest.mark.parametrize("level", range(1, 10))
def test_each_level_makes_one_member_of_many_blocks(sh, level):
    text = make_records(12_000)
    archive = chunks(sh, f"gzip-chunk --level {level}", text)
    assert archive.rows == {"part-00000.json.gz": 12_000}
    assert archive.text() == text


@pytest.mark.parametrize("option", ["--size", "--max-temp"])
def test_files_end_at_lines_within_the_size(sh, option):
    text = make_records(5000)
    archive = chunks(sh, f"gzip-chunk {option} 20K", text)
    assert 10 << 10 < max(map(len, archive.files.values())) <= 20 << 10
    assert archive.group_ids_by_directory() == {"": list(range(5000))}


def test_files_grow_and_are_the_same_at_any_jobs(sh):
    text = make_records(2500, 10_000)
    (sh.dir / "in").write_bytes(text)
    archive = chunks(sh, "gzip-chunk --jobs 1 <in")
    assert [round(len(data) / 2**20) for data in archive.files.values()][:2] == [8, 16]
    assert archive.text() == text
    for command in ("cat in | gzip-chunk --jobs 7 | cat", "gzip-chunk <in >>out; cat out"):
        assert chunks(sh, command).files == archive.files
    cut = sh.fails("ulimit -f 20000; gzip-chunk <in >cut.tar")
    assert "cannot write the output" in cut.stderr
    assert "_end.json" not in sh.fails("tar tf cut.tar").stdout
    failed = sh.fails("ulimit -f 1024; trap '' XFSZ; gzip-chunk <in | wc -c")
    assert "cannot write a temporary file" in failed.stderr
    assert "TMPDIR" in failed.stderr


def test_tar_lists_and_extracts(sh):
    listing = sh("gzip-chunk | tee t.tar | tar -t", stdin=make_records(3))
    assert (listing.lines, listing.stderr) == (
        ["_begin.json", "part-00000.json.gz", "_end.json"],
        "",
    )
    assert sh("tar -xf t.tar; gzip -dc part-00000.json.gz").data == make_records(3)


def test_tar_rejects_the_archive_of_a_failed_run(sh):
    cut = stream([(1, "a")]).rpartition("{")[0]
    assert sh.fails("to-ndjson | gzip-chunk | tar -t", stdin=cut).statuses == [3, 3, 2]


@pytest.mark.parametrize("tool", ["to-ndjson | gzip-chunk", "to-parquet"])
def test_a_full_disk_fails_the_run(sh, tool):
    assert_rejected(sh.fails(f"{tool} >/dev/full", stdin=stream([(1, "a")])), 1, "No space left")


@pytest.mark.parametrize("tool", ["gzip-chunk", "to-parquet"])
def test_no_binary_goes_to_a_terminal(sh, tool):
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb", buffering=0) as typed:
        assert_rejected(sh.fails(f"{tool} >{os.ttyname(terminal)}"), 2, "terminal")
        typed.write(b"nothing")
        assert shown.read(100) == b"nothing"


def repack_archive(data, **pax_headers):
    out = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(data)) as old, tarfile.open(fileobj=out, mode="w") as new:
        for member in old.getmembers():
            if member.pax_headers:
                member.pax_headers |= pax_headers
            new.addfile(member, old.extractfile(member))
    return out.getvalue()


def test_the_reader_rejects_names_that_lead_elsewhere(sh, bq):
    data = sh("to-ndjson | gzip-chunk --partition-by v", stdin=stream([(1, "a")])).data
    load = 'bq-load "$DATASET.t" --mode replace'
    for name in [
        "/v=a/x",
        "../x",
        "v=a/..",
        "v=a/../../x",
        "v=a//x",
        "v=/x",
        "w=a/x",
        "x",
        "v=a/..\\x",
    ]:
        assert_rejected(
            sh.fails(load, stdin=repack_archive(data, path=name)), 1, "not the name of a chunk"
        )
    assert_rejected(
        sh.fails(load, stdin=repack_archive(data, comment="rows 2")), 1, "the chunks have 2 rows"
    )
    assert "t" not in bq.list_tables()
    assert sh(load, stdin=repack_archive(data)).json()["rows"] == 1
