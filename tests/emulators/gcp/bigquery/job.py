"""A job's life cycle, from PENDING to DONE."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import ApiError, Json, make_unsupported_error
from ..faults import ArmedFault
from ..web.messages import Caller
from .catalog import get_time_ms
from .job_context import Backend, JobContext, Result

KINDS = ("load", "query", "copy", "extract")
CANCELLED_MESSAGE = "Job execution was cancelled: User requested cancellation"


def get_job_kind(configuration: Json) -> str:
    return next((kind for kind in KINDS if configuration.get(kind) is not None), "")


@dataclass
class Job:
    project: str
    id: str
    location: str
    caller: Caller
    configuration: Json
    subject: str = ""
    faults: list[ArmedFault] = field(default_factory=list)
    state: str = "PENDING"
    statistics: Json = field(default_factory=lambda: {"creationTime": str(get_time_ms())})
    error: ApiError | None = None
    result: Result | None = None
    children: list["Job"] = field(default_factory=list)
    cancelled: bool = False
    has_paused: bool = False
    done: threading.Event = field(default_factory=threading.Event)

    @property
    def reference(self) -> Json:
        return {"projectId": self.project, "jobId": self.id, "location": self.location}

    @property
    def is_copy(self) -> bool:
        return get_job_kind(self.configuration) == "copy"

    def to_json(self) -> Json:
        status: Json = {"state": self.state}
        if status["state"] == "DONE" and self.error:
            status |= {
                "errorResult": self.error.to_error_proto(),
                "errors": [self.error.to_error_proto()],
            }
        return {
            "kind": "bigquery#job",
            "id": f"{self.project}:{self.location}.{self.id}",
            "jobReference": self.reference,
            "user_email": self.caller.email,
            "configuration": self.configuration
            | {"jobType": get_job_kind(self.configuration).upper()},
            "status": status,
            "statistics": self.statistics,
        }

    def run(self, backend: Backend, action: Callable[[JobContext], None]) -> None:
        """Do the work. Its statistics show only once it is DONE."""
        statistics: Json = {}
        try:
            for fault in self.get_scripted_faults("job_pending"):
                self.wait(fault, fault.rule.seconds or None)
            self.state = "RUNNING"
            self.statistics = self.statistics | {"startTime": str(get_time_ms())}
            for fault in self.get_scripted_faults("job_error"):
                self.pause_before_commit()
                raise ApiError(fault.rule.reason, fault.rule.message)
            self.execute_action(backend, action, statistics)
            if self.cancelled and self.is_copy:
                raise ApiError("stopped", CANCELLED_MESSAGE)
        except ApiError as error:
            self.error = error.with_traceback(None)
        except Exception as error:
            traceback.print_exc()
            self.error = make_unsupported_error(f"this job: {error!r}")
        self.finish(statistics)

    def execute_action(
        self, backend: Backend, action: Callable[[JobContext], None], statistics: Json
    ) -> None:
        with backend.engine.open_cursor() as cursor:
            dry_run = bool(self.configuration.get("dryRun"))
            project_and_location = self.project, self.location
            context = JobContext(
                backend,
                cursor,
                self.caller,
                *project_and_location,
                statistics,
                self.pause_before_commit,
                dry_run,
            )
            try:
                action(context)
            finally:
                for sql, child_statistics in context.children:
                    self.add_child(sql, child_statistics)
                if not self.has_paused:
                    self.pause_before_commit()
            self.result = context.result
            if dry_run and statistics.pop("rowLevelSecurityStatistics", None):
                statistics["totalBytesProcessed"] = statistics["query"]["totalBytesProcessed"] = "0"

    def add_child(self, sql: str, statistics: Json) -> None:
        name = f"script_job_{self.id}_{len(self.children)}"
        configuration = {"query": {"query": sql, "useLegacySql": False}}
        child = Job(self.project, name, self.location, self.caller, configuration, self.subject)
        child.finish({"query": statistics, "parentJobId": self.id})
        self.children.append(child)

    def finish(self, statistics: Json) -> None:
        now = str(get_time_ms())
        self.statistics = {"startTime": now} | self.statistics | statistics | {"endTime": now}
        self.state = "DONE"
        self.done.set()

    def get_scripted_faults(self, *actions: str) -> list[ArmedFault]:
        return [fault for fault in self.faults if fault.rule.action in actions]

    def pause_before_commit(self) -> None:
        """The moment before a commit; scripted delays fall on the first."""
        if not self.has_paused:
            self.has_paused = True
            for fault in self.get_scripted_faults("job_delay", "job_hold"):
                fault.jobs_waiting.append(self.id)
                self.wait(fault, fault.rule.seconds if fault.rule.action == "job_delay" else None)
        self.check_stopped()

    def wait(self, fault: ArmedFault, seconds: float | None) -> None:
        start = time.monotonic()
        while seconds is None or time.monotonic() - start < seconds:
            self.check_stopped()
            if fault.removed.wait(0.005):
                return

    def check_stopped(self) -> None:
        if self.cancelled and not self.is_copy:
            raise ApiError("stopped", CANCELLED_MESSAGE)
        timeout = int(self.configuration.get("jobTimeoutMs") or 0)
        if timeout and get_time_ms() > int(self.statistics["creationTime"]) + timeout:
            raise ApiError("stopped", "Job execution was cancelled: Job timed out")
