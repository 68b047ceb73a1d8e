"""Keeping a Glue table's partitions up to date."""

import json
from datetime import datetime

from bench.measure import BenchError
from bench.report import Target
from bench.scoring import Bench
from helpers.services.aws import Moto
from helpers.services.glue import Glue, Relay
from helpers.services.hourly import RECORD, SCHEMA, serve_hourly_logs

HOURS = 10_000
PATH_FORMAT = "t/%Y/%m/%d/%H/"
NEW_HOUR = datetime(2024, 3, 5, 12)


def measure_scan(bench: Bench) -> list[Target]:
    """the requests that glue-register takes to add one hour to 10,000 partitions"""
    (bench.timer.directory / "schema.json").write_text(SCHEMA)
    with (
        serve_hourly_logs(PATH_FORMAT, NEW_HOUR, HOURS) as (minio, logs),
        Moto() as moto,
        Relay(minio) as s3,
        Glue(moto) as glue,
    ):

        def count_register_requests(expected: int, *options: str) -> int:
            s3.requests.clear()
            glue.requests.clear()
            relays = [f"AWS_ENDPOINT_URL_S3={s3.url}", f"AWS_ENDPOINT_URL_GLUE={glue.url}"]
            settings = [f"{name}={value}" for name, value in minio.environment().items()]
            command = ["glue-register", "logs.t", "--scan", f"{logs.url}/t/", *options]
            bench.timer.run([["env", *settings, *relays, *command]], peaks=False)
            added = json.loads(bench.timer.output.read_text())["catalog"]["partitions_added"]
            if added != expected:
                raise BenchError(f"glue-register added {added:,} partitions, not {expected:,}")
            return len(s3.requests) + len(glue.requests)

        count_register_requests(HOURS, "--schema", "schema.json")
        logs.put(f"{NEW_HOUR:{PATH_FORMAT}}log.gz", RECORD)
        requests = count_register_requests(1, "--since", f"{NEW_HOUR:%F %H:%M}")
    return [Target(f"One new hour among {HOURS:,} partitions: requests", requests, 10)]
