"""Google's own clients work through the emulator: this checks its protocol."""

import gzip
import io
import json
import signal
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from google.api_core import exceptions
from google.auth.transport.requests import Request
from google.cloud import bigquery
from google.oauth2 import credentials, service_account

from emulators.gcp.errors import ApiError
from helpers.services.environment import PYTHON_ENVIRONMENT
from helpers.services.paths import find_installed_path

WIDEST = Decimal("-578960446186580977117854925043439539266.34992332820282019728792003956564819968")
VALUES = {
    "i": ("INT64", str(-(2**63)), -(2**63)),
    "f": ("FLOAT64", 1.5e300, 1.5e300),
    "n": ("NUMERIC", "9" * 29 + ".999999999", Decimal("9" * 29 + ".999999999")),
    "big": ("BIGNUMERIC", str(WIDEST), WIDEST),
    "b": ("BOOL", True, True),
    "名前": ("STRING", "a\0'é😀", "a\0'é😀"),
    "raw": ("BYTES", "AP8=", b"\0\xff"),
    "d": ("DATE", "0001-01-01", date.min),
    "tod": ("TIME", "23:59:59.999999", time.max),
    "dt": ("DATETIME", "9999-12-31 23:59:59.999999", datetime.max),
    "ts": (
        "TIMESTAMP",
        "1970-01-01 08:59:59.5+09",
        datetime(1969, 12, 31, 23, 59, 59, 500000, UTC),
    ),
    "j": ("JSON", {"a": [1, None]}, {"a": [1, None]}),
}
ID = [bigquery.SchemaField("id", "INT64")]


@pytest.fixture
def client(emulator, sh, monkeypatch):
    monkeypatch.setenv("https_proxy", sh.env["https_proxy"])
    env = emulator.environment()
    key = service_account.Credentials.from_service_account_file(
        env["GOOGLE_APPLICATION_CREDENTIALS"], scopes=bigquery.Client.SCOPE
    )
    # Given the key itself, the client would ask the real IAM service for its access boundary.
    key.refresh(Request())
    token = credentials.Credentials(key.token)
    options = {"api_endpoint": env["DIFFSYNC_BIGQUERY_URL"]}
    with bigquery.Client(env["GOOGLE_CLOUD_PROJECT"], token, client_options=options) as client:
        yield client


def test_every_type_is_loaded_queried_and_read_exactly(client, bq):
    schema = [bigquery.SchemaField(name, kind) for name, (kind, _, _) in VALUES.items()]
    record = {name: text for name, (_, text, _) in VALUES.items()}
    config = bigquery.LoadJobConfig(schema=schema)
    job = client.load_table_from_json([record, {}], bq.table("t"), job_config=config).result()
    assert (job.output_rows, job.location) == (2, "asia-northeast1")

    expected = [tuple(value for _, _, value in VALUES.values()), (None,) * len(VALUES)]
    sql = f"SELECT * FROM `{bq.table('t')}` ORDER BY i DESC"
    for rows in client.list_rows(bq.table("t")), client.query(sql), client.query_and_wait(sql):
        assert [row.values() for row in rows] == expected


def test_resumable_gzip_upload_and_paging(client, bq):
    data = gzip.compress(b"".join(b'{"id":%d}\n' % n for n in range(2500)))
    config = bigquery.LoadJobConfig(schema=ID, source_format="NEWLINE_DELIMITED_JSON")
    client.load_table_from_file(io.BytesIO(data), bq.table("t"), job_config=config).result()
    assert "upload.finish" in [request.call for request in bq.list_requests()]

    query = client.query(f"SELECT id FROM `{bq.table('t')}` ORDER BY id").result(page_size=1000)
    for rows in query, client.list_rows(bq.table("t"), page_size=1000):
        pages = [[row.id for row in page] for page in rows.pages]
        assert pages == [list(range(n, min(n + 1000, 2500))) for n in (0, 1000, 2000)]


def test_nested_and_repeated_fields(client, bq):
    schema = [bigquery.SchemaField("r", "RECORD", "REPEATED", fields=ID)]
    config = bigquery.LoadJobConfig(schema=schema)
    records = [{"r": [{"id": 1}, {}]}, {"r": None}]
    client.load_table_from_json(records, bq.table("t"), job_config=config).result()
    assert [row.r for row in client.list_rows(bq.table("t"))] == [[{"id": 1}, {"id": None}], []]


def test_table_life_cycle(client, bq):
    stale = client.create_table(bigquery.Table(bq.table("t"), ID))
    assert stale.schema[0].field_type == "INTEGER"
    with pytest.raises(exceptions.Conflict):
        client.create_table(bigquery.Table(bq.table("t"), ID))
    stale.labels = {"team": "data"}
    assert client.update_table(stale, ["labels"]).labels == {"team": "data"}
    with pytest.raises(exceptions.PreconditionFailed):
        client.update_table(stale, ["labels"])
    client.copy_table(bq.table("t"), bq.table("u")).result()
    client.delete_table(bq.table("t"))
    assert [table.table_id for table in client.list_tables(bq.id)] == ["u"]


def test_parameters_and_dml_statistics(client, bq):
    client.create_table(bigquery.Table(bq.table("t"), ID))
    parameters = [
        bigquery.ArrayQueryParameter("ids", "INT64", [1, 2, 3]),
        bigquery.ScalarQueryParameter("since", "TIMESTAMP", datetime(2024, 1, 2, tzinfo=UTC)),
    ]
    job = client.query(
        f"INSERT {bq.name}.t SELECT id FROM UNNEST(@ids) id WHERE id >= EXTRACT(DAY FROM @since)",
        bigquery.QueryJobConfig(query_parameters=parameters, labels={"a": "b"}, priority="BATCH"),
    )
    job.result()
    assert (job.dml_stats.inserted_row_count, job.labels, job.priority) == (2, {"a": "b"}, "BATCH")
    assert job.job_id in [listed.job_id for listed in client.list_jobs(max_results=5)]


def test_a_failed_query_raises(client):
    with pytest.raises(exceptions.BadRequest, match="Unrecognized name: nothing"):
        client.query("SELECT nothing").result()


@pytest.mark.compat
def test_bq_shows_heads_and_queries(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('t')}` AS SELECT 7 AS id, TIMESTAMP '2024-01-31' AS t")
    sdk = next(find_installed_path("gcloud/share", "compat").glob("google-cloud-sdk*"))
    command = [
        sys.executable,
        str(sdk / "platform/bq/bq.py"),
        f"--api={sh.env['DIFFSYNC_BIGQUERY_URL']}",
        f"--discovery_file={sdk}/platform/bq/discovery_next/bigquery.json",
        f"--oauth_access_token={sh.env['SANDBOX_TOKEN']}",
        *["--nouse_google_auth", "--nouse_gcloud_config", "--headless", "--quiet"],
        f"--project_id={bq.project}",
        "--format=json",
    ]
    sh.env["PYTHONPATH"] = str(sdk / "platform/bq/third_party")
    rows = [{"id": "7", "t": "2024-01-31 00:00:00"}]
    assert json.loads(sh([*command, "show", f"{bq.name}.t"]).stdout)["numRows"] == "1"
    assert json.loads(sh([*command, "head", f"{bq.name}.t"]).stdout) == rows
    query = ["query", "--nouse_legacy_sql", f"SELECT * FROM {bq.name}.t"]
    assert json.loads(sh([*command, *query]).stdout) == rows


@pytest.mark.parametrize("how", ["stdin", "signal"])
def test_it_exits_with_zetasql(tmp_path, how):
    command = [sys.executable, "-m", "emulators.gcp", "--dir", tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=PYTHON_ENVIRONMENT, **pipes) as process:
        assert json.loads(process.stdout.readline())["GOOGLE_CLOUD_PROJECT"] == "sandbox"
        (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        if how == "stdin":
            process.stdin.close()
        else:
            process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=30) == 0
    assert not Path(f"/proc/{child}").exists()


def test_an_unknown_project_is_not_found(google):
    with pytest.raises(ApiError, match="Not found: Project nowhere"):
        google.query("SELECT 1", project="nowhere")
