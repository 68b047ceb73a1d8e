"""What an administrator decides: projects, billing, permissions and quotas."""

import threading
import time
from collections import defaultdict, deque
from typing import Any, TypedDict

from .errors import ApiError, make_not_found_error
from .web.messages import Caller

DAY = 86400


class Settings(TypedDict, total=False):
    """Set on a project, a `project.dataset`, a `gs://bucket` or an account's email."""

    billing: bool
    denied: list[str]  # IAM permissions, such as bigquery.tables.updateData
    table_updates_per_10s: int  # ten times as many on a partitioned table
    table_jobs_per_day: int
    dml_per_10s: int
    dml_outstanding: int
    dml_reruns: int
    dataset_updates_per_10s: int
    project_loads_per_day: int
    partitions_per_job: int
    object_writes_per_10s: int
    queries_fill_required: bool  # undocumented: may a query's result go into REQUIRED columns?
    foreign_zone: bool  # the default time zone is not UTC; SQL that depends on it is rejected
    masked: bool  # queries report that they read masked values
    discard_loads: bool  # for benchmarks: a load counts its lines, and checks and keeps nothing


DEFAULTS = Settings(
    billing=True,
    denied=[],
    table_updates_per_10s=5,
    table_jobs_per_day=1500,
    dml_per_10s=25,
    dml_outstanding=22,
    dml_reruns=3,
    dataset_updates_per_10s=5,
    project_loads_per_day=100_000,
    partitions_per_job=4000,
    object_writes_per_10s=10,
    queries_fill_required=True,
    foreign_zone=False,
    masked=False,
    discard_loads=False,
)


class Policy:
    def __init__(self) -> None:
        self.projects: set[str] = set()
        self.settings: dict[str, dict[str, Any]] = {}
        self.spent: dict[str, deque[float]] = defaultdict(deque)
        self.lock = threading.Lock()

    def configure(self, scope: str, settings: dict[str, Any]) -> None:
        if unknown := settings.keys() - DEFAULTS.keys():
            raise ValueError(f"unknown settings {sorted(unknown)}")
        self.settings[scope] = self.settings.get(scope, {}) | settings

    def get_setting(self, name: str, scope: str) -> Any:
        """Look in `scope`, then in the project that holds it."""
        for candidate_scope in (scope, scope.rpartition(".")[0]):
            if name in self.settings.get(candidate_scope, {}):
                return self.settings[candidate_scope][name]
        return dict(DEFAULTS)[name]

    def check_project(self, project: str) -> None:
        if project not in self.projects:
            raise make_not_found_error(f"Project {project}")

    def allows(self, caller: Caller, permission: str, scope: str) -> bool:
        denied = self.settings.get(caller.email, {}).get("denied", [])
        return caller.is_control or permission not in denied + self.get_setting("denied", scope)

    def check_permission(self, caller: Caller, permission: str, scope: str, what: str) -> None:
        if not self.allows(caller, permission, scope):
            raise ApiError(
                "accessDenied",
                f"Access Denied: {what}: Permission {permission} denied (or it may not exist).",
            )

    def consume_quota(self, caller: Caller, counter: str, limit: float, seconds: float) -> bool:
        """Count one use, unless the last `seconds` already hold `limit` of them."""
        if caller.is_control:
            return True
        now = time.monotonic()
        with self.lock:
            uses = self.spent[counter]
            while uses and uses[0] <= now - seconds:
                uses.popleft()
            if len(uses) >= limit:
                return False
            uses.append(now)
            return True


def make_rate_limit_error(what: str) -> ApiError:
    return ApiError("rateLimitExceeded", f"Exceeded rate limits: too many {what}.")
