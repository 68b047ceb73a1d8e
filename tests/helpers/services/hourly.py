"""Hourly logs in a bucket, by the ten thousand."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from helpers.services.aws import Bucket, Minio

SCHEMA = '[{"name": "id", "type": "INT64"}]'
RECORD = gzip.compress(b'{"id":1}\n', mtime=0)


class MinioInMemory(Minio):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._keep_in = directory


@contextmanager
def serve_hourly_logs(
    path_format: str, end: datetime, hours: int
) -> Iterator[tuple[Minio, Bucket]]:
    """A server with a file in the directory of each hour before `end`, named by strftime(`layout`).

    MinIO keeps a small object in one file, and linking that in memory is far quicker than a PUT.
    """
    with TemporaryDirectory(dir="/dev/shm") as files, MinioInMemory(Path(files)) as minio:
        bucket = minio.create_bucket("logs")
        bucket.put("_model", RECORD)
        root = minio.dir / "data" / bucket.name
        for hours_ago in range(1, hours + 1):
            directory = root / (end - timedelta(hours=hours_ago)).strftime(path_format) / "log.gz"
            directory.mkdir(parents=True)
            os.link(root / "_model/xl.meta", directory / "xl.meta")
        yield minio, bucket
