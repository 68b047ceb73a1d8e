"""The tools that call AWS, against its command line and boto3. S3 is MinIO; the rest is moto."""

import json
import random
import subprocess
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from bench.documents import encode_attribute, make_order
from bench.extract import make_ndjson_candidate
from bench.filters import BODY_LINES, make_cat_floor
from bench.measure import Candidate, quote_command
from bench.report import Target
from bench.scoring import Bench
from helpers.services.aws import Bucket
from helpers.services.database import make_unique_name
from helpers.services.hourly import SCHEMA
from helpers.services.paths import find_installed_path
from helpers.services.server import Command

ADD_PARTITIONS = """
import boto3, sys
glue, bucket = boto3.client("glue"), sys.argv[1]
table = glue.get_table(DatabaseName="bench", Name="t")["Table"]["StorageDescriptor"]
pages = boto3.client("s3").get_paginator("list_objects_v2")
prefixes = [prefix["Prefix"] for page in pages.paginate(Bucket=bucket, Prefix="t/", Delimiter="/")
           for prefix in page["CommonPrefixes"]]
for start in range(0, len(prefixes), 100):
    glue.batch_create_partition(DatabaseName="bench", TableName="t", PartitionInputList=[
        {"Values": [prefix[4:-1]], "StorageDescriptor": {**table, "Location": f"s3://{bucket}/{prefix}"}}
        for prefix in prefixes[start : start + 100]])
"""


def build_aws_command(*arguments: str) -> Command:
    return [find_installed_path("awscli/bin/aws", "bench"), *arguments]


def make_request_floor(url: str) -> Candidate:
    return Candidate("floor: one request by curl", [["curl", "-s", url]])


def create_bucket(bench: Bench) -> Bucket:
    bench.timer.env |= bench.servers.minio.environment()
    return bench.servers.minio.create_bucket(make_unique_name("bench").replace("_", "-"))


def empty_bucket(bucket: Bucket) -> None:
    for key in bucket.keys(prefix=""):
        bucket.client.delete_object(Bucket=bucket.name, Key=key)


def measure_lake(bench: Bench) -> list[Target]:
    """lake-put and lake-cat, against aws s3 cp"""
    timer = bench.timer
    for size, rows in bench.list_sizes(bench.rows):
        timer.save_output(
            "chunks.tar", make_ndjson_candidate(bench.servers.get_postgres_table(rows)).stages
        )
        unpack = "rm -rf chunks && tar xf chunks.tar --one-top-level=chunks --exclude='_*.json'"
        subprocess.run(unpack, shell=True, cwd=timer.directory, check=True)
        bucket = create_bucket(bench)
        url, copy = (
            f"{bucket.url}/t/",
            build_aws_command("s3", "cp", "--recursive", "--only-show-errors"),
        )
        download = quote_command([*copy, url, "back", "--exclude", "_*"])
        fetch = f"rm -rf back; {download} && igzip -dc back/*.gz"
        stored, clear = f"{fetch} | wc -l", partial(empty_bucket, bucket)
        put = Candidate("lake-put", [["lake-put", url]], stored, "chunks.tar", clear)
        peer = Candidate("aws s3 cp", [[*copy, "chunks", url]], stored, prepare=clear)
        bench.compare_candidates(
            put.name, size, rows, [put, peer, make_cat_floor("chunks.tar")], bench.servers.minio
        )

        read = Candidate("lake-cat", [["lake-cat", url]], BODY_LINES)
        peer = Candidate("aws s3 cp, igzip -d", [["sh", "-c", fetch]], "wc -l")
        floor = Candidate("floor: igzip -d", [["sh", "-c", "igzip -dc chunks/*.gz"]])
        bench.compare_candidates(read.name, size, rows, [read, peer, floor], bench.servers.minio)
        clear()
    return []


def measure_state(bench: Bench) -> list[Target]:
    """state-put and state-get on S3, against aws s3 cp"""
    timer, bucket = bench.timer, create_bucket(bench)
    url, floor = f"{bucket.url}/t.state", make_request_floor(bench.servers.minio.url)
    table = bench.servers.get_postgres_table(100)
    follow = make_ndjson_candidate(
        table, "--cursor", "updated_at", "--state", "-", "--settled"
    ).stages
    timer.save_output("receipt", [["state-get", url], *follow, ["lake-put", "files/"]])
    clear = partial(empty_bucket, bucket)

    def count_saved_states() -> int:
        return bucket.keys().count("t.state")

    put = Candidate("state-put", [["state-put", url]], count_saved_states, "receipt", clear)
    peer = Candidate(
        "aws s3 cp",
        [build_aws_command("s3", "cp", "receipt", url)],
        count_saved_states,
        prepare=clear,
    )
    bench.compare_candidates(put.name, "small", 1, [put, peer, floor])
    clear()
    timer.run(put.stages, stdin="receipt")
    count = "grep -c position"
    get = Candidate("state-get", [["state-get", url]], count)
    peer = Candidate("aws s3 cp", [build_aws_command("s3", "cp", url, "-")], count)
    bench.compare_candidates(get.name, "small", 1, [get, peer, floor])
    return []


def measure_register(bench: Bench) -> list[Target]:
    """glue-register --scan for 1 and 1,000 new partitions, against boto3"""
    bench.timer.env |= bench.servers.moto.environment()
    glue, name = bench.servers.moto.client("glue"), {"DatabaseName": "bench", "TableName": "t"}

    def count_partitions() -> int:
        return sum(
            len(page["Partitions"])
            for page in glue.get_paginator("get_partitions").paginate(**name)
        )

    def recreate_table(table: dict[str, Any]) -> None:
        glue.delete_table(DatabaseName="bench", Name="t")
        glue.create_table(DatabaseName="bench", TableInput=table)

    for size, count in bench.list_sizes(1000, 1):
        bucket = create_bucket(bench)
        for number in range(count):
            bucket.put(f"t/k={number}/rows.json", b'{"id":1}\n')
        with suppress(glue.exceptions.EntityNotFoundException):
            glue.delete_database(Name="bench")
        command: Command = ["glue-register", "bench.t", "--scan", f"{bucket.url}/t/"]
        (bench.timer.directory / "schema.json").write_text(SCHEMA)
        bench.timer.run([[*command, "--schema", "schema.json"]])
        table = glue.get_table(DatabaseName="bench", Name="t")["Table"]
        preserved_keys = ("Name", "StorageDescriptor", "PartitionKeys", "TableType", "Parameters")
        prepare = partial(recreate_table, {key: table[key] for key in preserved_keys})
        script: Command = [sys.executable, "-c", ADD_PARTITIONS, bucket.name]
        candidates = [
            Candidate("glue-register", [command], count_partitions, prepare=prepare),
            Candidate("boto3", [script], count_partitions, prepare=prepare),
            make_request_floor(bench.servers.minio.url),
        ]
        bench.compare_candidates("glue-register", size, count, candidates, bench.servers.moto)
    return []


def measure_ddb_scan(bench: Bench) -> list[Target]:
    """ddb-scan of 1 KB items, against aws dynamodb scan"""
    moto = bench.servers.moto
    bench.timer.env |= moto.environment()
    client, rng = moto.client("dynamodb"), random.Random(1)
    for size, rows in bench.list_sizes(bench.rows // 1000):
        name = make_unique_name("items")
        client.create_table(
            TableName=name,
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "N"}],
            BillingMode="PAY_PER_REQUEST",
        )
        puts = [
            {"PutRequest": {"Item": encode_attribute(make_order(rng, 5))["M"]}} for _ in range(rows)
        ]
        for start in range(0, rows, 25):
            client.batch_write_item(RequestItems={name: puts[start : start + 25]})
        page = ["-H", "X-Amz-Target: DynamoDB_20120810.Scan", "-d", json.dumps({"TableName": name})]
        page += ["-H", "Content-Type: application/x-amz-json-1.0"]
        signed = ["--aws-sigv4", f"aws:amz:{bench.timer.env['AWS_REGION']}:dynamodb", "-u", "a:b"]
        candidates = [
            Candidate("ddb-scan", [["ddb-scan", name]], BODY_LINES),
            Candidate(
                "aws dynamodb scan",
                [build_aws_command("dynamodb", "scan", "--table-name", name)],
                "jq .Count",
            ),
            Candidate("floor: one page by curl", [["curl", "-sf", *signed, *page, moto.url]]),
        ]
        bench.compare_candidates("ddb-scan", size, rows, candidates, moto)
    return []
