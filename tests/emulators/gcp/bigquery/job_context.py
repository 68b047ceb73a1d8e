"""The context of a running job, and the checks that all kinds of job share."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ..errors import ApiError, Json, make_not_found_error
from ..policy import DAY, Policy, make_rate_limit_error
from ..sql.evaluator import Evaluator
from ..sql.zetasql import ZetaSql
from ..storage import Storage
from ..web.messages import Caller
from .catalog import Catalog, Conflict, Table, Transaction, find_live_table
from .engine import Cursor, Engine
from .names import Ref
from .schema import Columns

T = TypeVar("T")
MAX_SEGMENTS = 12


class Backend:
    def __init__(self, directory: Path, zetasql: ZetaSql, policy: Policy, storage: Storage) -> None:
        self.catalog = Catalog()
        self.engine = Engine(directory)
        self.evaluator = Evaluator(zetasql, self.engine)
        self.zetasql = zetasql
        self.policy = policy
        self.storage = storage
        self.outstanding_dml: Counter[Ref] = Counter()

    def check_permission(self, caller: Caller, verb: str, ref: Ref) -> None:
        self.policy.check_project(ref.project)
        self.catalog.get_dataset(ref.project, ref.dataset)
        self.policy.check_permission(caller, f"bigquery.{verb}", ref.scope, f"Table {ref}")

    def count_update(self, caller: Caller, ref: Ref, is_dml: bool = False) -> None:
        """Charge a change to the table's name. DML counts, but is not rejected."""
        table = find_live_table(self.catalog.tables, ref)
        limit = self.policy.get_setting("table_updates_per_10s", ref.scope)
        limit *= 10 if table and table.partitioning.unit else 1
        if not self.policy.consume_quota(
            caller, f"update {ref}", math.inf if is_dml else limit, 10
        ):
            raise make_rate_limit_error("table update operations for this table")

    def count_job(self, caller: Caller, ref: Ref) -> None:
        limit = self.policy.get_setting("table_jobs_per_day", ref.scope)
        if not self.policy.consume_quota(caller, f"jobs {ref}", limit, DAY):
            message = "Your table exceeded quota for imports or query appends per table."
            raise ApiError("quotaExceeded", f"Quota exceeded: {message}")
        self.count_update(caller, ref)


@dataclass(frozen=True)
class Result:
    columns: Columns
    rows: Any  # an Arrow table


@dataclass
class JobContext:
    backend: Backend
    cursor: Cursor
    caller: Caller
    project: str
    location: str
    statistics: Json
    # Waits out a scripted delay; raises if the job has been cancelled.
    before_commit: Callable[[], None]
    dry_run: bool = False
    result: Result | None = None
    # Each statement of a script: its SQL and statistics.
    children: list[tuple[str, Json]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.transaction = Transaction(self.backend.catalog)

    def find_table(self, ref: Ref, verb: str) -> Table | None:
        """Look a table up, for a job in this location that needs this permission."""
        self.backend.check_permission(self.caller, verb, ref)
        if self.backend.catalog.get_dataset(ref.project, ref.dataset)["location"] != self.location:
            where = f"{ref.project}:{ref.dataset} was not found in location {self.location}"
            raise make_not_found_error(f"Dataset {where}")
        return self.transaction.find(ref)

    def get_table(self, ref: Ref, verb: str) -> Table:
        table = self.find_table(ref, verb)
        if table is None:
            raise make_not_found_error(f"Table {ref} was not found in location {self.location}")
        return table

    def run_atomically(self, action: Callable[[], T]) -> T:
        """Run `action` on a fresh snapshot and commit; on a conflict, run it again."""
        reruns = 0
        while True:
            self.begin()
            outcome = action()
            try:
                self.commit()
            except Conflict as conflict:
                reruns += 1
                if reruns > self.backend.policy.get_setting("dml_reruns", conflict.ref.scope):
                    raise
            else:
                return outcome

    def commit(self) -> None:
        if self.transaction.changes:
            self.before_commit()
            self.transaction.commit()
            for ref in {ref for ref, _ in self.transaction.changes}:
                self.compact(ref)

    def compact(self, ref: Ref) -> None:
        """Merge many segments into one, invisibly to readers and writers."""
        snapshot_table = self.backend.catalog.tables.get(ref)
        if (
            snapshot_table is None
            or len(snapshot_table.segments + snapshot_table.removed) <= MAX_SEGMENTS
        ):
            return
        compacted = self.backend.engine.store_existing_rows(
            self.cursor, snapshot_table.build_rows_sql(), snapshot_table.columns
        )

        def swap_segments(table: Table | None) -> Table | None:
            return (
                replace(snapshot_table, segments=(compacted,), removed=())
                if table is snapshot_table
                else table
            )

        self.backend.catalog.change_table(ref, swap_segments)

    def check_partitions(self, ref: Ref, touched: int) -> None:
        limit = self.backend.policy.get_setting("partitions_per_job", ref.scope)
        if touched > limit:
            message = f"Too many partitions produced by the job, allowed {limit}, got {touched}"
            raise ApiError("resourcesExceeded", message)
