"""Bare HTTP calls for the emulator's own tests, which must see every status and header."""

import json
import time
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from emulators.gcp.errors import Json
from helpers.datasets import EmulatorDataset

ID: list[Json] = [{"name": "id", "type": "INT64"}]


@dataclass
class Reply:
    status: int
    headers: Message
    data: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.data)

    @property
    def error_summary(self) -> str:
        """Such as "404 notFound: Not found: Table ..."."""
        error = self.json["error"]
        return f"{self.status} {error['errors'][0]['reason']}: {error['message']}"


def format_job_error(job: Json) -> str:
    """Such as "invalid: No such field", or empty if the job succeeded."""
    error = job["status"].get("errorResult")
    return f"{error['reason']}: {error['message']}" if error else ""


class Api:
    """Calls as an ordinary user, so that faults, quotas and permissions apply."""

    def __init__(self, dataset: EmulatorDataset) -> None:
        self.dataset = dataset
        self.control = dataset.control
        self.project = dataset.project
        self.token = self.control.token
        self.tables = f"datasets/{dataset.name}/tables"

    def send(self, method: str, path: str, body: Json | bytes = b"", **headers: str) -> Reply:
        """A path without a leading slash is below the BigQuery project."""
        path = path.removeprefix(self.control.origin)
        path = path if path[0] == "/" else f"/bigquery/v2/projects/{self.project}/{path}"
        sent = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        sent |= {name.replace("_", "-"): value for name, value in headers.items()}
        connection = HTTPConnection(urlsplit(self.control.origin).netloc)
        try:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            connection.request(method, path, data, sent)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def configure(self, **settings: Any) -> None:
        self.control.configure(self.dataset.id, **settings)

    def make_reference(self, table: str) -> Json:
        return {"projectId": self.dataset.project, "datasetId": self.dataset.name, "tableId": table}

    def create(self, table: str = "t", fields: list[Json] = ID, **resource: Any) -> Reply:
        body = {
            "tableReference": self.make_reference(table),
            "schema": {"fields": fields},
            **resource,
        }
        return self.send("POST", self.tables, body)

    def get_job(self, job: Json) -> Json:
        path = "jobs/{jobId}?location={location}".format(**job["jobReference"])
        return dict(self.send("GET", path).json)

    def wait(self, reply: Reply) -> Json:
        assert reply.status == 200, reply.data
        while (job := self.get_job(reply.json))["status"]["state"] != "DONE":
            time.sleep(0.002)
        return job

    def make_query_job(self, sql: str, **config: Any) -> Json:
        default = {"projectId": self.dataset.project, "datasetId": self.dataset.name}
        query = {"query": sql, "useLegacySql": False, "defaultDataset": default, **config}
        return {"configuration": {"query": query}}

    def submit(self, sql: str, **config: Any) -> Reply:
        return self.send("POST", "jobs", self.make_query_job(sql, **config))

    def query(self, sql: str, **config: Any) -> Json:
        return self.wait(self.submit(sql, **config))

    def run(self, sql: str, **config: Any) -> Json:
        """Run SQL that must succeed, and return its statistics."""
        job = self.query(sql, **config)
        assert not format_job_error(job), format_job_error(job)
        return dict(job["statistics"]["query"])

    def make_load_job(self, table: str = "t", fields: list[Json] = ID, **config: Any) -> Json:
        load = {
            "destinationTable": self.make_reference(table),
            "sourceFormat": "NEWLINE_DELIMITED_JSON",
        }
        return {"configuration": {"load": load | {"schema": {"fields": fields}} | config}}

    def begin_upload(self, job: Json) -> str:
        path = f"/upload/bigquery/v2/projects/{self.project}/jobs?uploadType=resumable"
        return self.send("POST", path, job).headers["Location"]

    def put(self, uri: str, span: str, data: bytes = b"") -> Reply:
        return self.send("PUT", uri, data, Content_Range=f"bytes {span}")

    def upload(self, data: bytes, job: Json) -> Reply:
        span = f"0-{len(data) - 1}" if data else "*"
        return self.put(self.begin_upload(job), f"{span}/{len(data)}", data)

    def load(self, data: bytes, table: str = "t", fields: list[Json] = ID, **config: Any) -> Json:
        return self.wait(self.upload(data, self.make_load_job(table, fields, **config)))

    def copy(self, source: str, table: str, **config: Any) -> Json:
        copy = {
            "sourceTable": self.make_reference(source),
            "destinationTable": self.make_reference(table),
            **config,
        }
        return self.wait(self.send("POST", "jobs", {"configuration": {"copy": copy}}))
