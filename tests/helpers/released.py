"""Scenarios that a released version began, and what it stored for each in tests/fixtures/.

A fixture holds the files, bucket objects and BigQuery tables verbatim. Restoring changes only what
no test can choose: the working directory, and the creation time of a table.
"""

import base64
import json
import os
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from emulators.gcp.errors import ApiError

FIXTURES = Path(__file__).parents[1] / "fixtures"
TABLE_MEMBERS = ("schema", "labels", "description", "clustering", "timePartitioning")
LOG_TIME = 1_700_000_000

CREATE_SOURCE = """
CREATE TABLE t (id bigint PRIMARY KEY, v varchar(9), ssn varchar(9), at timestamp(6) NOT NULL);
INSERT INTO t VALUES (1, 'a', 's1', '2024-01-01 00:00:00'), (2, 'b', 's2', '2024-01-02 00:00:00'),
  (3, 'c', 's3', '2024-01-03 00:00:00')"""
EXTRACT = 'db-extract "$DB" --table t --timezone UTC'
CHUNKS = "to-ndjson | gzip-chunk"
LOAD = 'bq-load "$DATASET.t"'
MERGE = f"{CHUNKS} | {LOAD} | bq-merge"


def build_stateful_pipeline(options, destination):
    return (
        f'state-get "$GCS/s" | {EXTRACT} --state - {options} | {destination} | state-put "$GCS/s"'
    )


@dataclass(frozen=True)
class Scenario:
    script: str
    database: str = "pg"


SETTLED = "--cursor id --settled"
SCENARIOS = {
    "time_cursor": Scenario(build_stateful_pipeline("--cursor at", MERGE)),
    "time_cursor_mysql": Scenario(build_stateful_pipeline("--cursor at", MERGE), "mysql"),
    "xmin": Scenario(build_stateful_pipeline("--cursor xmin", MERGE)),
    "first_load": Scenario(build_stateful_pipeline("--cursor at --max-rows 2", MERGE)),
    "rewound_state": Scenario(
        build_stateful_pipeline("--cursor at", MERGE)
        + '; state-put "$GCS/s" --set "2024-01-03 00:00:00"'
    ),
    "reset_state": Scenario(
        build_stateful_pipeline("--cursor at", MERGE) + '; state-put "$GCS/s" --reset'
    ),
    "append": Scenario(build_stateful_pipeline(SETTLED, f"{CHUNKS} | {LOAD} --mode append")),
    "replace": Scenario(f"{EXTRACT} | {CHUNKS} | {LOAD} --mode replace --partition-by at"),
    "excluded_column": Scenario(build_stateful_pipeline("--cursor at --exclude ssn", MERGE)),
    "soft_delete": Scenario(
        f"{EXTRACT} | {MERGE}; {EXTRACT} --where 'id > 1' | "
        f'bq-diff "$DATASET.t" --target-where TRUE | {MERGE} --soft-delete deleted_at'
    ),
    "saved_streams": Scenario(
        f'state-get "$GCS/s" | {EXTRACT} --state - --cursor at >rows; to-ndjson <rows >ndjson; '
        "gzip-chunk <ndjson >gzip.tar; to-parquet <rows >parquet.tar"
    ),
    "staged_receipt": Scenario(
        f'state-get "$GCS/s" | {EXTRACT} --state - --cursor at | {CHUNKS} | {LOAD} >receipt'
    ),
    "committed_receipt": Scenario(
        f'state-get "$GCS/s" | {EXTRACT} --state - --cursor at | {MERGE} >receipt'
    ),
    "named_staging": Scenario(
        f'state-get "$GCS/s" | {EXTRACT} --state - --cursor at | {CHUNKS} | '
        f"{LOAD} --staging-table diff"
    ),
    "lake_replace": Scenario(f'{EXTRACT} --exclude ssn | to-parquet | lake-put "$GCS/t/"'),
    "lake_partitions": Scenario(
        f'{EXTRACT} | to-parquet --partition-by dt=at:%F | lake-put "$GCS/t/"'
    ),
    "lake_append": Scenario(build_stateful_pipeline(SETTLED, f'{CHUNKS} | lake-put "$GCS/t/"')),
    "lake_cat": Scenario(
        f"mkdir logs; echo '{{\"id\":1}}' >logs/a.json; touch -d @{LOG_TIME} logs/a.json; "
        'state-get "$GCS/s" | lake-cat logs --state - | gzip-chunk | lake-put "$GCS/t/" | '
        'state-put "$GCS/s"'
    ),
    "whole_database": Scenario('diffsync "$DB" "$DATASET" --state "$GCS/"'),
}


def encode_bytes(data):
    try:
        return data.decode() if b"\0" not in data else {"base64": base64.b64encode(data).decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def decode_bytes(stored, replacements):
    if not isinstance(stored, str):
        return base64.b64decode(stored["base64"])
    for old, new in replacements.items():
        stored = stored.replace(old, new)
    return stored.encode()


def format_creation_time(table):
    """As a state and a receipt have it."""
    time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(table["creationTime"]))
    return time.isoformat().replace("+00:00", "Z")


class Environment:
    """A database, a dataset and a bucket, with the names that the fixture was recorded under."""

    def __init__(self, name, sh, google, database):
        self.name, self.sh, self.google, self.db = name, sh, google, database
        self.dataset = f"{google.project}.{google.create_dataset(f'released_{name}')}"
        self.bucket = f"released-{name}".replace("_", "-")
        with suppress(ApiError):  # an earlier test has left it empty
            google.create_bucket(self.bucket)
        google.configure(self.dataset, table_updates_per_10s=1000, dml_per_10s=1000)
        google.configure(f"gs://{self.bucket}", object_writes_per_10s=1000)
        sh.env |= {"DB": database.url, "DATASET": self.dataset, "GCS": f"gs://{self.bucket}"}
        database.sql(CREATE_SOURCE)

    def drop_storage(self):
        google, bucket_path = self.google, f"/storage/v1/b/{self.bucket}"
        google.call("DELETE", f"{google.get_dataset_path(self.dataset)}?deleteContents=true")
        for name in google.objects(self.bucket):
            google.call("DELETE", f"{bucket_path}/o/{quote(name, safe='')}")

    def select_rows(self, columns="id, v"):
        return self.google.query(f"SELECT {columns} FROM `{self.dataset}.t` ORDER BY id")

    def _dump_table(self, name):
        table = self.google.table(f"{self.dataset}.{name}")
        rows = self.google.query(f"SELECT * FROM `{self.dataset}.{name}` ORDER BY 1")
        return {
            "created": format_creation_time(table),
            "resource": {member: table[member] for member in TABLE_MEMBERS if member in table},
            "rows": [[None if value is None else str(value) for value in row] for row in rows],
        }

    def save_fixture(self, version):
        directory, google = self.sh.dir, self.google
        paths = sorted(path for path in directory.rglob("*") if path.is_file())
        objects = google.objects(self.bucket)
        fixture = {
            "files": {str(p.relative_to(directory)): encode_bytes(p.read_bytes()) for p in paths},
            "objects": {o: encode_bytes(google.get_object(self.bucket, o)) for o in objects},
            "tables": {name: self._dump_table(name) for name in google.list_tables(self.dataset)},
        }
        text = json.dumps(fixture, indent=1).replace(str(directory), "@DIRECTORY@")
        (FIXTURES / version / f"{self.name}.json").write_text(text + "\n")

    def _restore_table(self, name, stored):
        table, fields = f"{self.dataset}.{name}", stored["resource"]["schema"]["fields"]
        created = self.google.create_table(table, fields, **stored["resource"])
        types = [field["type"].replace("INTEGER", "INT64") for field in fields]
        types = [kind.replace("BOOLEAN", "BOOL") for kind in types]
        rows = [
            ", ".join(f"CAST({json.dumps(v)} AS {t})" for v, t in zip(row, types, strict=True))
            for row in stored["rows"]
        ]
        self.google.query(f"INSERT `{table}` VALUES ({'), ('.join(rows)})")
        return format_creation_time(created)

    def restore_fixture(self, version):
        fixture = json.loads((FIXTURES / version / f"{self.name}.json").read_text())
        replacements = {"@DIRECTORY@": str(self.sh.dir)}
        for name, stored in fixture["tables"].items():
            replacements[stored["created"]] = self._restore_table(name, stored)
        for name, stored in fixture["objects"].items():
            self.google.put_object(self.bucket, name, decode_bytes(stored, replacements))
        for name, stored in fixture["files"].items():
            path = self.sh.dir / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(decode_bytes(stored, replacements))
            os.utime(path, (LOG_TIME, LOG_TIME))


@contextmanager
def open_environment(name, request):
    sh, google = request.getfixturevalue("sh"), request.getfixturevalue("google")
    server = request.getfixturevalue(f"{SCENARIOS[name].database}_server")
    with server.create_database(f"released_{name}") as database:
        environment = Environment(name, sh, google, database)
        try:
            yield environment
        finally:
            environment.drop_storage()
