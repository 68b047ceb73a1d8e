"""The jobs resource."""

import json
import os
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import IO

from ..errors import (
    ApiError,
    Json,
    make_invalid_error,
    make_not_found_error,
    make_unsupported_error,
    require_member,
)
from ..faults import Event, Faults, contains_word
from ..sql import script
from ..web.messages import Caller, Handler, Request
from . import transfers
from .job import KINDS, Job, get_job_kind
from .job_context import Backend, JobContext, Result
from .names import Ref, check_labels, normalize_location
from .tables import build_row_page, parse_page_bounds

QUERY_MEMBERS = (
    "query",
    "useLegacySql",
    "defaultDataset",
    "parameterMode",
    "queryParameters",
    "maximumBytesBilled",
    "destinationEncryptionConfiguration",
)
REPORTED = ("totalBytesProcessed", "numDmlAffectedRows", "cacheHit")


def duplicate_media(media: IO[bytes]) -> IO[bytes]:
    """The job outlives the request that brought its data."""
    return media if isinstance(media, BytesIO) else os.fdopen(os.dup(media.fileno()), "rb")


def load_and_close(config: Json, media: IO[bytes], context: JobContext) -> None:
    with media:
        transfers.run_load(context, config, media)


class Jobs:
    def __init__(self, backend: Backend, faults: Faults) -> None:
        self.backend = backend
        self.policy = backend.policy
        self.faults = faults
        self.jobs: dict[tuple[str, str], Job] = {}

    def get_handlers(self) -> dict[str, Handler]:
        return {
            "jobs.insert": self.insert,
            "jobs.get": lambda request: self.find(request).to_json(),
            "jobs.list": self.list_jobs,
            "jobs.cancel": self.cancel,
            "jobs.query": self.query,
            "jobs.getQueryResults": self.get_results,
        }

    def list_matching_jobs(self, about: str) -> list[Json]:
        jobs = [job for job in list(self.jobs.values()) if not job.caller.is_control]
        return [job.to_json() for job in jobs if contains_word(job.subject, about)]

    def find_configuration(self, request: Request) -> Json:
        """The job that a request starts or asks about. The request is not validated yet."""
        if job := self.jobs.get(
            (request.params.get("projectId", ""), request.params.get("jobId", ""))
        ):
            return job.configuration
        if request.call == "jobs.query":
            return {"query": request.json}
        configuration = request.json.get("configuration")
        if isinstance(configuration, dict):
            return {name: value for name, value in configuration.items() if isinstance(value, dict)}
        return {}

    def list_project_jobs(self, project: str) -> Iterator[Job]:
        for job in reversed(list(self.jobs.values())):
            if job.project == project:
                yield from reversed(job.children)
                yield job

    def find(self, request: Request) -> Job:
        project, name = request.params["projectId"], request.params["jobId"]
        job = self.jobs.get((project, name))
        job = job or next(
            (child for child in self.list_project_jobs(project) if child.id == name), None
        )
        stated = request.query.get("location")
        locations = [normalize_location(stated)] if stated else ["US", "EU"]
        if job is None or job.location not in locations:
            raise make_not_found_error(f"Job {project}:{name}")
        if job.caller.email != request.caller.email:
            self.policy.check_permission(
                request.caller, "bigquery.jobs.get", project, f"Job {project}:{name}"
            )
        return job

    def insert(self, request: Request) -> Json:
        reference = request.json.get("jobReference") or {}
        configuration = require_member(request.json, "configuration")
        if reference.get("projectId") not in (None, request.params["projectId"]):
            raise make_invalid_error("The project of jobReference differs from the one in the URL.")
        job = self.create(request.caller, request.params["projectId"], reference, configuration)
        return self.start(job, self.prepare_action(job, request.media))

    def create(self, caller: Caller, project: str, reference: Json, configuration: Json) -> Job:
        self.policy.check_permission(caller, "bigquery.jobs.create", project, f"Project {project}")
        name = reference.get("jobId") or f"job_{secrets.token_urlsafe(21)}"
        if not re.fullmatch("[A-Za-z0-9_-]{1,1024}", name):
            raise make_invalid_error(
                f'Invalid job ID "{name}". Job IDs must be alphanumeric (plus underscores and '
                "dashes) and must be at most 1024 characters long."
            )
        if sum(configuration.get(kind) is not None for kind in KINDS) != 1:
            raise make_invalid_error(
                "Job configuration must contain exactly one job-specific configuration."
            )
        check_labels(configuration.get("labels"))
        location = reference.get("location") or self.infer_location(project, configuration)
        sql = (configuration.get("query") or {}).get("query") or ""
        subject = f"{project} {caller.email} {sql} {json.dumps(configuration, ensure_ascii=False)}"
        return Job(project, name, normalize_location(location), caller, configuration, subject)

    def infer_location(self, project: str, configuration: Json) -> str:
        config = configuration[get_job_kind(configuration)]
        refs = [Ref.from_json(config["destinationTable"])] if config.get("destinationTable") else []
        if config.get("query"):
            refs += script.list_referenced_tables(self.backend.zetasql, project, config)
        datasets = (self.backend.catalog.datasets.get((r.project, r.dataset)) for r in refs)
        return next((dataset["location"] for dataset in datasets if dataset), "US")

    def prepare_action(self, job: Job, media: IO[bytes] | None) -> Callable[[JobContext], None]:
        """Check what is checked before the job exists, and return its work."""
        kind = get_job_kind(job.configuration)
        config = job.configuration[kind]
        if kind == "query":
            script.check_query(config)
            return lambda context: script.run(context, config)
        if kind == "extract" or job.configuration.get("dryRun"):
            raise make_unsupported_error("extract jobs, nor dry runs of anything but queries")
        if kind == "copy":
            transfers.check_copy(config)
            return lambda context: transfers.run_copy(context, config)
        transfers.check_load(config, has_media=media is not None)
        self.backend.check_permission(
            job.caller, "tables.updateData", Ref.from_json(config["destinationTable"])
        )
        if media is None:
            return lambda context: transfers.run_load(context, config, None)
        return partial(load_and_close, config, duplicate_media(media))

    def start(self, job: Job, action: Callable[[JobContext], None]) -> Json:
        """Return the job as it stands before any of its work is done."""
        if job.configuration.get("dryRun"):
            job.run(self.backend, action)
            if job.error:
                raise job.error
            return job.to_json() | {
                "jobReference": {"projectId": job.project, "location": job.location}
            }
        if self.jobs.setdefault((job.project, job.id), job) is not job:
            raise ApiError("duplicate", f"Already Exists: Job {job.to_json()['id']}")
        if not job.caller.is_control:
            sql = (job.configuration.get("query") or {}).get("query", "")
            job.faults = self.faults.select_faults(
                Event(job.subject, get_job_kind(job.configuration), sql)
            )
        job.state = "PENDING" if job.get_scripted_faults("job_pending") else "RUNNING"
        reply = job.to_json()
        threading.Thread(target=job.run, args=(self.backend, action), daemon=True).start()
        return reply

    def list_jobs(self, request: Request) -> Json:
        project, query = request.params["projectId"], request.query
        permission = (
            "bigquery.jobs.listAll" if request.get_flag("allUsers") else "bigquery.jobs.list"
        )
        self.policy.check_permission(request.caller, permission, project, f"Project {project}")
        first, last = int(query.get("minCreationTime", 0)), int(query.get("maxCreationTime", 2**63))
        jobs = [
            job
            for job in self.list_project_jobs(project)
            if not job.caller.is_control
            and (request.get_flag("allUsers") or job.caller.email == request.caller.email)
            and job.statistics.get("parentJobId") == query.get("parentJobId")
            and job.state.lower() in query.get("stateFilter", job.state).lower().split(",")
            and first <= int(job.statistics["creationTime"]) <= last
        ]
        page, more = request.get_page(jobs, 50)
        entries = [job.to_json() for job in page]
        for entry in entries:
            entry |= {name: value for name, value in entry["status"].items() if name != "errors"}
            if query.get("projection", "").lower() != "full":
                del entry["configuration"]
        return {"kind": "bigquery#jobList", **({"jobs": entries} if entries else {}), **more}

    def cancel(self, request: Request) -> Json:
        job = self.find(request)
        job.cancelled = True
        return {"kind": "bigquery#jobCancelResponse", "job": job.to_json()}

    def query(self, request: Request) -> Json:
        body, project = request.json, request.params["projectId"]
        configuration: Json = {
            name: body[name] for name in ("dryRun", "labels", "jobTimeoutMs") if name in body
        }
        configuration["query"] = {name: body[name] for name in QUERY_MEMBERS if name in body}
        reference = {"location": body.get("location")}
        if body.get("requestId"):
            reference["jobId"] = f"job_{body['requestId'].encode().hex()}"
        job = self.jobs.get((project, reference.get("jobId") or ""))
        if job is None:
            job = self.create(request.caller, project, reference, configuration)
            self.start(job, self.prepare_action(job, None))
        reply = self.build_results(request, job, body.get("timeoutMs"))
        if reply["jobComplete"]:
            statistics = job.statistics["query"]
            reply |= {k: statistics[k] for k in ("dmlStats", "totalBytesBilled") if k in statistics}
        return reply | {"kind": "bigquery#queryResponse"}

    def get_results(self, request: Request) -> Json:
        job = self.find(request)
        if get_job_kind(job.configuration) != "query":
            raise make_invalid_error(f"Job {job.id} is not a query.")
        reply = self.build_results(request, job, request.query.get("timeoutMs"))
        return reply | {"kind": "bigquery#getQueryResultsResponse"}

    def build_results(self, request: Request, job: Job, timeout_ms: str | int | None) -> Json:
        complete = job.done.wait(
            min(int(10_000 if timeout_ms is None else timeout_ms), 200_000) / 1000
        )
        reply: Json = {"jobReference": job.reference, "jobComplete": complete}
        if not complete:
            return reply
        if job.error:
            reason = job.error.reason
            if reason in ("backendError", "internalError", "rateLimitExceeded"):
                reason = f"job{reason[0].upper()}{reason[1:]}"
            raise ApiError(reason, job.error.message)
        statistics = job.statistics["query"]
        reply |= {name: statistics[name] for name in REPORTED if name in statistics}
        if job.result:
            start, size = parse_page_bounds(request)
            page = Result(job.result.columns, job.result.rows.slice(start, size))
            reply["schema"] = {"fields": [column.to_json() for column in page.columns]}
            reply |= build_row_page(request, page, start, job.result.rows.num_rows)
        return reply
