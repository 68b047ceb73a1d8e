"""All that the manual's examples name: the tables, datasets, buckets and files of one shop."""

import gzip
import io
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import quote

import pyarrow.parquet

from emulators.gcp.errors import ApiError
from helpers.dynamodb_exports import make_export
from helpers.services.aws import Bucket

PROJECT = "my-project"
DATASETS = ("shop", "new_shop")
TABLES = """
    CREATE TABLE users (id int PRIMARY KEY, email text, updated_at timestamptz);
    INSERT INTO users SELECT i, 'u' || i, '2024-01-31 12:00Z' FROM generate_series(1, 3) i;
    CREATE TABLE plans AS SELECT 1 AS id;
    CREATE TABLE orders (id int PRIMARY KEY, day date, created_at timestamptz);
    INSERT INTO orders VALUES (1, '2024-01-30', '2024-01-30 20:00Z'),
        (2, '2024-01-31', '2024-01-31 20:00Z');
    CREATE TABLE stats AS TABLE orders;
    CREATE TABLE events (id serial PRIMARY KEY, created_at timestamptz DEFAULT '2024-01-31');
    INSERT INTO events SELECT FROM generate_series(1, 3)
"""
SYNC_USERS = """state-get gs://ops/state/users |
    db-extract "$DB" --table users --cursor updated_at --state - | to-ndjson | gzip-chunk |
    bq-load shop.users | bq-merge | state-put gs://ops/state/users"""
ITEMS = [{"id": {"N": str(i)}, "email": {"S": f"d{i}"}, "active": {"BOOL": i == 1}} for i in (1, 2)]
EXPORT = "AWSDynamoDB/01706659200000-1a2b3c4d"
LOG = b'{"time":"2024-01-31T20:00:00Z","id":1}\n'
LOG_SCHEMA = json.dumps([{"name": "time", "type": "TIMESTAMP"}, {"name": "id", "type": "INT64"}])


def make_embulk_config(server, database, target, mode, **source):
    login = {"host": server.host, "port": server.port, "user": server.superuser}
    return json.dumps(
        {
            "in": {"type": "postgresql", **login, "database": database, **source},
            "out": {"type": "bigquery", "dataset": "shop", "table": target, "mode": mode},
        },
        indent=1,
    )


@cache
def get_client(server, service):
    return server.client(service)


def populate_aws(minio, moto):
    """What the examples only read."""
    logs, dumps = (minio.create_bucket(name) for name in ("logs", "dumps"))
    for name in ("ops", "lake"):
        minio.create_bucket(name)
    logs.put("firehose/2024/01/31/20/a.gz", gzip.compress(LOG))
    logs.put("clicks/2024/01/31/20/a.gz", gzip.compress(LOG))
    logs.put(
        f"clicks/{datetime.now(UTC) - timedelta(hours=1):%Y/%m/%d/%H}/a.gz", gzip.compress(LOG)
    )
    objects = make_export(
        "01/data", [[{"Item": item} for item in ITEMS]], exportTime="2024-01-31T00:00:00Z"
    )
    for key, body in objects.items():
        is_manifest = "manifest" in key
        body = body.replace(b"p/AWSDynamoDB/01", EXPORT.encode()) if is_manifest else body
        dumps.put(key.replace("p/AWSDynamoDB/01", EXPORT), body)
    dynamodb = get_client(moto, "dynamodb")
    dynamodb.create_table(
        TableName="users",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "N"}],
        BillingMode="PAY_PER_REQUEST",
    )
    for item in ITEMS:
        dynamodb.put_item(TableName="users", Item=item)


class Shop:
    """As it is before its first sync. `close` removes what an example has written."""

    def __init__(self, sh, pg, google, minio, moto):
        self.sh, self.pg, self.google = sh, pg, google
        self.glue = get_client(moto, "glue")
        self.ops, self.lake = (Bucket(get_client(minio, "s3"), name) for name in ("ops", "lake"))
        sh.env |= minio.environment() | moto.environment()
        sh.env |= {"DB": pg.url, "PGPASSWORD": pg.server.password, "GOOGLE_CLOUD_PROJECT": PROJECT}
        pg.sql(TABLES)
        google.create_dataset("shop", project=PROJECT)
        google.configure(PROJECT, table_updates_per_10s=1000, dml_per_10s=1000)
        self._write_files()

    def _write_files(self):
        source = self.pg.server, self.pg.name
        recent = "updated_at > now() - interval '1 day'"
        by_id = {"incremental": True, "incremental_columns": ["id"]}
        files = {
            "users.yml": make_embulk_config(
                *source, "diff_users", "replace", where=recent, table="users"
            ),
            "events.yml.liquid": make_embulk_config(
                *source, "events", "append", table="events", **by_id
            ),
            "events.diff.yml": "in: {last_record: [1]}\nout: {}\n",
            "logs.json": LOG_SCHEMA,
            "clicks.json": LOG_SCHEMA,
            "log.ndjson": LOG.decode(),
            "monday.json": '{"id":1,"price":1.5}',
            "tuesday.json": '{"id":2,"price":2}',
        }
        for name, text in files.items():
            (self.sh.dir / name).write_text(text)
        (self.sh.dir / "data").mkdir()
        lines = "".join(json.dumps({"Item": item}) + "\n" for item in ITEMS)
        (self.sh.dir / "data/0.json.gz").write_bytes(gzip.compress(lines.encode()))

    def sync_users(self):
        return self.sh(SYNC_USERS).json()

    def change_users(self):
        """One write that a cursor sees, and a delete that it does not."""
        self.pg.sql("UPDATE users SET email = 'new', updated_at = now() WHERE id = 2")
        self.pg.sql("DELETE FROM users WHERE id = 3")

    def select_column(self, table, column="id", dataset="shop"):
        rows = self.google.query(f"SELECT {column} FROM `{PROJECT}.{dataset}.{table}` ORDER BY id")
        return [value for (value,) in rows]

    def get_position(self, url):
        return self.sh(["state-get", url, "--field", "position.value"]).stdout.strip()

    def read_lake_ids(self, prefix):
        keys = [key for key in self.lake.keys(prefix) if key.endswith(".parquet")]
        tables = [pyarrow.parquet.read_table(io.BytesIO(self.lake.get(key))) for key in keys]
        return sorted(value for table in tables for value in table["id"].to_pylist())

    def list_partitions(self, database, table):
        found = self.glue.get_partitions(DatabaseName=database, TableName=table)["Partitions"]
        return sorted("/".join(partition["Values"]) for partition in found)

    def close(self):
        for dataset in DATASETS:
            with suppress(ApiError):
                self.google.bigquery(
                    "DELETE", f"datasets/{dataset}?deleteContents=true", None, PROJECT
                )
        for name in self.google.objects("ops"):
            self.google.send("DELETE", f"/storage/v1/b/ops/o/{quote(name, safe='')}")
        for bucket in (self.ops, self.lake):
            for key in bucket.keys(""):
                bucket.client.delete_object(Bucket=bucket.name, Key=key)
        for name in ("analytics", "logs", "shop"):
            with suppress(self.glue.exceptions.EntityNotFoundException):
                self.glue.delete_database(Name=name)
