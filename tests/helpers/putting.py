"""Streams, commands and half-finished runs, for the tests of lake-put."""

import io
import json
import os
import tarfile

import pytest

from helpers.lakes import Lake
from helpers.loading import assert_rejected, save, stream
from helpers.services.server import wait_until

PUT = 'to-parquet | lake-put "$LAKE"'
PUT_GZIP = 'to-ndjson | gzip-chunk | lake-put "$LAKE"'
BY_V = 'to-parquet --partition-by v | lake-put "$LAKE"'
SWAP = f"{BY_V} --mode replace-partitions"
FIRST_RUN = {"$diffsync": "state", "version": 1, "first_run": True}
OLD = [(1, "a"), (2, "b")]
on_every_store = pytest.mark.parametrize("lake", ["directory", "s3", "gcs"], indirect=True)
on_s3 = pytest.mark.parametrize("lake", ["s3"], indirect=True)
on_gcs = pytest.mark.parametrize("lake", ["gcs"], indirect=True)


@pytest.fixture(name="lake")
def lake_fixture(request, sh):
    return Lake(request, sh, getattr(request, "param", "directory"))


def make_rows(first, last):
    return [(n, f"v{n % 3}") for n in range(first, last + 1)]


def make_diff(first, last, state=FIRST_RUN, **more):
    """A settled diff of those ids."""
    header = {"scope": "changes", "cursor": "id", "settled_column": "id", "state": state}
    return stream(make_rows(first, last), position=last, **{"at": last} | header | more)


def start_paused_run(sh, lake, text, options="", chunks="--size 8K"):
    """A run that has begun to upload, and gets its end marker once the file `go` exists."""
    name = save(sh, text, chunks)[1:]
    feed = f"head -c -2048 {name}; until [ -e go ]; do sleep 0.02; done; tail -c 2048 {name}"
    job = sh.start(f'({feed}) | lake-put "$LAKE" {options}')
    wait_until(lake.list_staged_objects, "an upload", 30)
    return job


def resume_run(sh, job):
    (sh.dir / "go").touch()
    return job.wait()


def interrupt_commit(sh, lake, command, text):
    """A file at the path of the partition v=c stops the run after it has recorded its commit."""
    lake.put("v=c", b"")
    assert_rejected(sh.fails(f"{command} --foreign keep", stdin=text), 1, "next run will complete")
    (lake.directory / "v=c").unlink()


def delete_staged_uploads(lake):
    for name in lake.list_staged_objects():
        if not name.endswith(".plan"):
            (lake.directory / name).unlink()


def make_large_file(sh, size):
    """Chunks whose only file is `size` random bytes, which lake-put does not look into."""
    data = os.urandom(size)
    small = sh.dir / save(sh, stream(OLD))[1:]
    with tarfile.open(small) as source, tarfile.open(sh.dir / "large.tar", "w") as out:
        for member in source:
            body = source.extractfile(member).read()
            if member.name == "_end.json":
                body = json.dumps(json.loads(body) | {"bytes": size}).encode()
            elif member.name != "_begin.json":
                body = data
            member.size = len(body)
            out.addfile(member, io.BytesIO(body))
    return data
