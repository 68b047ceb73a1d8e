"""Read a stream of chunks without the project's own reader."""

import io
import json
import tarfile
import zlib
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from helpers.shell import Shell

ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r", "\0": r"\000"})


def escape(text: str | None) -> str | None:
    return None if text is None else text.translate(ESCAPES)


def single_member(data: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=31)
    uncompressed = inflater.decompress(data)
    assert inflater.eof
    assert not inflater.unused_data
    return uncompressed


@dataclass
class Archive:
    begin: dict[str, Any]
    files: dict[str, bytes]
    rows: dict[str, int]
    end: dict[str, Any]

    @classmethod
    def parse(cls, data: bytes) -> "Archive":
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            members = tar.getmembers()
            files = {m.name: file.read() for m in members if (file := tar.extractfile(m))}
        assert len(files) == len(members)
        assert (members[0].name, members[-1].name) == ("_begin.json", "_end.json")
        begin, end = json.loads(files.pop("_begin.json")), json.loads(files.pop("_end.json"))
        rows = {m.name: int(m.pax_headers["comment"].split()[1]) for m in members[1:-1]}
        assert (end["files"], end["rows"]) == (len(files), sum(rows.values()))
        return cls(begin, files, rows, end)

    def parquet(self) -> list[Any]:
        return [pq.ParquetFile(io.BytesIO(data)) for data in self.files.values()]

    def table(self) -> Any:
        return pa.concat_tables(file.read() for file in self.parquet())

    def text(self) -> bytes:
        return b"".join(map(single_member, self.files.values()))

    def records(self, name: str) -> list[Any]:
        found: list[Any]
        if name.endswith(".parquet"):
            found = pq.ParquetFile(io.BytesIO(self.files[name])).read(use_threads=False).to_pylist()
        else:
            found = [json.loads(line) for line in single_member(self.files[name]).splitlines()]
        assert len(found) == self.rows[name]
        return found

    def group_ids_by_directory(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for name in self.files:
            ids = [record["id"] for record in self.records(name)]
            found.setdefault(name.rpartition("/")[0], []).extend(ids)
        return found


def chunks(sh: Shell, script: str, stdin: str | bytes = b"", **options: Any) -> Archive:
    return Archive.parse(sh(script, stdin=stdin, **options).data)
