"""What tests use to set the emulator up, script its faults and inspect its state.

Its own calls are not logged, trigger no faults and use no quota.
"""

import base64
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from http.client import HTTPConnection
from pathlib import Path
from secrets import token_hex
from typing import Any, Self, Unpack
from urllib.parse import quote, urlencode, urlsplit

from .errors import ApiError, Json
from .faults import Action, Fault
from .policy import Settings

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DECODERS: dict[str, Callable[[str], Any]] = {
    "INTEGER": int,
    "FLOAT": float,
    "NUMERIC": Decimal,
    "BIGNUMERIC": Decimal,
    "BOOLEAN": lambda text: text == "true",
    "BYTES": base64.b64decode,
    "DATE": date.fromisoformat,
    "TIME": time_of_day.fromisoformat,
    "DATETIME": datetime.fromisoformat,
    "TIMESTAMP": lambda text: EPOCH + timedelta(microseconds=int(text)),
}


def decode_cell(value: Any, field: Json) -> Any:
    if value is None:
        return None
    if field.get("mode") == "REPEATED":
        return [decode_cell(item["v"], field | {"mode": "NULLABLE"}) for item in value]
    if field["type"] == "RECORD":
        cells = zip(value["f"], field["fields"], strict=True)
        return {inner["name"]: decode_cell(cell["v"], inner) for cell, inner in cells}
    return DECODERS.get(field["type"], str)(value)


@dataclass(frozen=True)
class LoggedRequest:
    time: float
    call: str
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    json: Json
    account: str
    faults: list[str]
    status: int  # 0 if no answer was sent
    seconds: float  # from `time`, when the body had arrived, until the answer was ready
    bytes_in: int
    bytes_out: int


@dataclass(frozen=True)
class ScriptedFault:
    """An active fault. Leaving a `with` block removes it."""

    control: "Control"
    number: int

    @property
    def fired(self) -> int:
        return int(self.control.send_command("fired", fault=self.number))

    def wait(self, times: int = 1, timeout: float = 30) -> None:
        """Return once it has fired; a job_hold, once the job has done all but commit."""
        deadline = time.monotonic() + timeout
        while self.control.send_command("reached", fault=self.number) < times:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the fault fired {self.fired} of {times} times")
            time.sleep(0.005)

    def remove(self) -> None:
        """Stop it, and release whatever it holds."""
        self.control.send_command("remove_fault", fault=self.number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


@dataclass(frozen=True)
class Credentials:
    email: str
    info: Json

    def write(self, path: Path) -> Path:
        """Save it, for GOOGLE_APPLICATION_CREDENTIALS."""
        path.write_text(json.dumps(self.info))
        return path


@dataclass(frozen=True)
class Control:
    """Datasets are named `dataset` or `project.dataset`, and tables likewise."""

    origin: str
    token: str
    project: str

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        return cls(env["DIFFSYNC_BIGQUERY_URL"], env["SANDBOX_TOKEN"], env["GOOGLE_CLOUD_PROJECT"])

    def send(self, method: str, path: str, body: bytes = b"") -> bytes:
        """Call any of the services; a failure raises ApiError."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "X-Control-Token": self.token,
            "Content-Type": "application/json",
        }
        connection = HTTPConnection(urlsplit(self.origin).netloc)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            data = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            error = json.loads(data)["error"]
            raise ApiError(error["errors"][0]["reason"], error["message"], response.status)
        return data

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        data = b"" if body is None else json.dumps(body).encode()
        return dict(json.loads(self.send(method, path, data) or b"{}"))

    def bigquery(self, method: str, path: str, body: Json | None = None, project: str = "") -> Json:
        """Call BigQuery, with `path` below the project."""
        return self.call(method, f"/bigquery/v2/projects/{project or self.project}/{path}", body)

    def send_command(self, name: str, /, **arguments: Any) -> Any:
        return self.call("POST", f"/control/{name}", arguments)["result"]

    # Faults and logs

    def inject_fault(self, action: Action, **rule: Any) -> ScriptedFault:
        """Script a fault; the keywords are the fields of faults.Fault."""
        return ScriptedFault(self, self.send_command("add_fault", **asdict(Fault(action, **rule))))

    def clear_faults(self, about: str = "") -> None:
        self.send_command("clear_faults", about=about)

    def list_requests(self, about: str = "") -> list[LoggedRequest]:
        """Return the requests that name a dataset, project, bucket or account, oldest first."""
        return [LoggedRequest(**entry) for entry in self.send_command("requests", about=about)]

    def list_jobs(self, about: str = "") -> list[Json]:
        """Return such jobs as jobs.get would, oldest first, without scripts' child jobs."""
        return list(self.send_command("jobs", about=about))

    # Projects, datasets and tables

    def configure(self, scope: str, **settings: Unpack[Settings]) -> None:
        """Change settings on a project, `project.dataset`, `gs://bucket` or account's email."""
        self.send_command("configure", scope=scope, settings=settings)

    def create_project(self, project: str = "", **settings: Unpack[Settings]) -> str:
        project = project or f"project-{token_hex(4)}"
        self.send_command("create_project", project=project)
        self.configure(project, **settings)
        return project

    def create_dataset(
        self, name: str = "", location: str = "asia-northeast1", project: str = "", **resource: Any
    ) -> str:
        """Create a dataset, and its project if need be; return the dataset's bare name."""
        name, project = name or f"ds_{token_hex(4)}", self.create_project(project or self.project)
        reference = {"projectId": project, "datasetId": name}
        body = {"datasetReference": reference, "location": location, **resource}
        self.bigquery("POST", "datasets", body, project)
        return name

    def get_dataset_path(self, dataset: str) -> str:
        project, _, name = dataset.rpartition(".")
        return f"/bigquery/v2/projects/{project or self.project}/datasets/{name}"

    def get_table_path(self, table: str) -> str:
        dataset, _, name = table.rpartition(".")
        return f"{self.get_dataset_path(dataset)}/tables/{quote(name, safe='')}"

    def create_table(self, table: str, fields: list[Json], **resource: Any) -> Json:
        dataset, _, name = table.rpartition(".")
        project, _, bare = dataset.rpartition(".")
        reference = {"projectId": project or self.project, "datasetId": bare, "tableId": name}
        body = {"tableReference": reference, "schema": {"fields": fields}, **resource}
        return self.call("POST", f"{self.get_dataset_path(dataset)}/tables", body)

    def table(self, table: str) -> Json:
        return self.call("GET", self.get_table_path(table))

    def list_tables(self, dataset: str) -> list[str]:
        path = f"{self.get_dataset_path(dataset)}/tables?maxResults=1000"
        pages = [self.call("GET", path)]
        while token := pages[-1].get("nextPageToken"):
            pages.append(self.call("GET", f"{path}&pageToken={quote(token, safe='')}"))
        tables = [table for page in pages for table in page.get("tables", [])]
        return [table["tableReference"]["tableId"] for table in tables]

    def query(self, sql: str, project: str = "") -> list[tuple[Any, ...]]:
        """Run SQL and return exact values: Decimal, aware datetime for TIMESTAMP, JSON as text."""
        options = {"timeoutMs": 200_000, "formatOptions": {"useInt64Timestamp": True}}
        body = {"query": sql, "useLegacySql": False, **options}
        page = self.bigquery("POST", "queries", body, project)
        if not page["jobComplete"]:
            raise TimeoutError(sql)
        job, rows = page["jobReference"], page.get("rows", [])
        while "pageToken" in page:
            arguments = {"location": job["location"], "pageToken": page["pageToken"]}
            query = urlencode(arguments | {"formatOptions.useInt64Timestamp": "true"})
            page = self.bigquery("GET", f"queries/{job['jobId']}?{query}", project=project)
            rows += page["rows"]
        record = {"type": "RECORD", **page.get("schema", {})}
        return [tuple(decode_cell(row, record).values()) for row in rows]

    # Cloud Storage

    def create_bucket(self, name: str = "") -> str:
        name = name or f"bucket-{token_hex(4)}"
        self.call("POST", f"/storage/v1/b?project={self.project}", {"name": name})
        return name

    def put_object(self, bucket: str, name: str, data: bytes) -> None:
        query = urlencode({"uploadType": "media", "name": name})
        self.send("POST", f"/upload/storage/v1/b/{bucket}/o?{query}", data)

    def get_object(self, bucket: str, name: str) -> bytes:
        return self.send("GET", f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media")

    def objects(self, bucket: str) -> list[str]:
        reply = self.call("GET", f"/storage/v1/b/{bucket}/o")
        return [item["name"] for item in reply.get("items", [])]

    # Credentials

    def create_credentials(
        self, kind: str, token_seconds: float = 3600, **provider: Any
    ) -> Credentials:
        email = f"account-{token_hex(4)}@{self.project}.iam.gserviceaccount.com"
        account = {"email": email, "token_seconds": token_seconds, "project": self.project}
        return Credentials(
            email, self.send_command("credentials", kind=kind, **account, **provider)
        )

    def create_service_account(self, token_seconds: float = 3600) -> Credentials:
        return self.create_credentials("service_account", token_seconds)

    def create_authorized_user(self, token_seconds: float = 3600) -> Credentials:
        """What `gcloud auth application-default login` saves, plus a token_uri."""
        return self.create_credentials("authorized_user", token_seconds)

    def create_aws_account(
        self, access_key: str, secret_key: str, session_token: str = ""
    ) -> Credentials:
        """Workload identity federation that trusts this AWS key."""
        key: Json = {
            "access_key": access_key,
            "secret_key": secret_key,
            "session_token": session_token,
        }
        return self.create_credentials("external_account", source={}, **key)

    def create_external_account(self, subject_token: str, source: Json) -> Credentials:
        """Federation that trusts a token which the credential_source `source` supplies."""
        return self.create_credentials(
            "external_account", source=source, subject_token=subject_token
        )

    def create_impersonated_credentials(self, source: Credentials, email: str) -> Credentials:
        """Credentials with which `source` acts as the service account `email`."""
        url = f"{self.origin}/v1/projects/-/serviceAccounts/{email}:generateAccessToken"
        info = source.info
        if info["type"] != "external_account":
            info = {"type": "impersonated_service_account", "source_credentials": info}
        return Credentials(email, info | {"service_account_impersonation_url": url})

    def revoke(self, email: str) -> None:
        """Invalidate an account's key or refresh token, and its access tokens."""
        self.send_command("revoke", email=email)
