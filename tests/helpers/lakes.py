"""A table's location in a directory, S3 or Cloud Storage, read without the tools."""

import gzip
import io
import json
import shutil

import pyarrow.parquet as pq


class Lake:
    """$LAKE is its URL. Names are relative to it."""

    def __init__(self, request, sh, kind):
        self.kind = kind
        self.directory = sh.dir / "lake/t"
        self.url = str(self.directory)
        if kind == "s3":
            self.s3 = request.getfixturevalue("s3")
            self.url = f"{self.s3.url}/t"
        elif kind == "gcs":
            self.bucket = request.getfixturevalue("gcs")
            self.google = request.getfixturevalue("google")
            self.google.configure(f"gs://{self.bucket}", object_writes_per_10s=1000)
            self.url = f"gs://{self.bucket}/t"
        sh.env["LAKE"] = self.url

    def list_names(self):
        if self.kind == "directory":
            files = (path for path in self.directory.rglob("*") if path.is_file())
            return sorted(str(path.relative_to(self.directory)) for path in files)
        keys = self.s3.keys() if self.kind == "s3" else self.google.objects(self.bucket)
        return sorted(key[2:] for key in keys if key.startswith("t/"))

    def get(self, name):
        if self.kind == "directory":
            return (self.directory / name).read_bytes()
        if self.kind == "s3":
            return self.s3.get(f"t/{name}")
        return self.google.get_object(self.bucket, f"t/{name}")

    def put(self, name, data):
        if self.kind == "directory":
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_bytes(data)
        elif self.kind == "s3":
            self.s3.put(f"t/{name}", data)
        else:
            self.google.put_object(self.bucket, f"t/{name}", data)

    def drop(self):
        shutil.rmtree(self.directory)

    def list_data_names(self):
        """What an engine reads, even one that looks inside hidden directories."""
        return [name for name in self.list_names() if name.rpartition("/")[2][0] not in "_."]

    def read_records(self, name):
        if name.endswith(".parquet"):
            return pq.ParquetFile(io.BytesIO(self.get(name))).read().to_pylist()
        return [json.loads(line) for line in gzip.decompress(self.get(name)).splitlines()]

    def read_rows(self):
        records = (record for name in self.list_data_names() for record in self.read_records(name))
        return sorted((record["id"], record["v"]) for record in records)

    def list_uploads(self):
        if self.kind != "s3":
            return []
        listed = self.s3.client.list_multipart_uploads(Bucket=self.s3.name).get("Uploads", [])
        return [upload["Key"] for upload in listed if self._exists(upload)]

    def _exists(self, upload):
        """MinIO lists from a cache that all buckets share, and that may outlast an upload."""
        try:
            names = {name: upload[name] for name in ("Key", "UploadId")}
            self.s3.client.list_parts(Bucket=self.s3.name, **names)
        except self.s3.client.exceptions.NoSuchUpload:
            return False
        return True

    def list_staged_objects(self):
        staged = [name for name in self.list_names() if name.startswith("_diffsync/")]
        return [name for name in staged if name != "_diffsync/_ledger"] + self.list_uploads()
