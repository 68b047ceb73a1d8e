"""A model of diffsync under default options, driven by one seed.

`SourceModel` changes the database and records which remedies each change justifies. `SyncModel`
runs the command, and checks the target after every run. Both sides are read without our tools.
"""

import itertools
import os
import random
import re
import shlex
import signal
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from helpers.datasets import EmulatorDataset
from helpers.services.database import Database
from helpers.services.server import wait_until
from helpers.shell import FOR_RANDOM_KILLS, Job, Result, Shell

MIN_GUARDED_ROWS = 1000
GUARDED_ROW_COUNT = 1200
LARGE_ROW_COUNT = 115_000  # above the threshold of 100,000 by more than an estimate's error
MAX_REMEDY_ROUNDS = 8
HELD_CALLS = ["tables.get", "tables.(insert|patch)", "upload.*", "jobs.insert", "jobs.get.*"]
REMEDY_OPTIONS = ("--resync", "--adopt", "--repair")
COMMAND_HINT = re.compile(r"^[\w-]+: hint: [^:]+: (diffsync .+)$", re.M)
EXCLUDE_HINT = re.compile(r"^diffsync: hint: .* --exclude (\S+)$", re.M)
NOW = "CURRENT_TIMESTAMP(6)"

Record = dict[str, Any]


@dataclass
class Table:
    name: str
    has_key: bool
    has_cursor: bool
    columns: dict[str, str]  # the types of those besides id and updated_at
    is_dropped: bool = False
    rows_at_drop: list[Record] = field(default_factory=list)
    is_foreign: bool = False  # the target was there first, and has not been adopted
    has_grown: bool = False
    # Now integers, which a STRING column of the target holds exactly.
    former_text_columns: set[str] = field(default_factory=set)
    justified_remedies: set[str] = field(default_factory=set)
    # Rows that a cursor must deliver without a reconciliation.
    cursor_visible_ids: set[int] = field(default_factory=set)

    def list_columns(self) -> list[str]:
        return ["id", *(["updated_at"] if self.has_cursor else []), *self.columns]


class SourceModel:
    """The changes to the source. No id, column name or table name is used twice."""

    def __init__(self, db: Database, rng: random.Random, history: list[str]) -> None:
        self.db, self.rng, self.history = db, rng, history
        self.tables: dict[str, Table] = {}
        self.is_postgres = db.kind == "postgres"
        self._numbers = itertools.count(1)
        if not self.is_postgres:
            db.sql("SET time_zone = '+00:00'")

    def list_live_tables(self) -> list[Table]:
        return [table for table in self.tables.values() if not table.is_dropped]

    def read_rows(self, table: Table) -> list[Record]:
        if table.is_dropped:
            return table.rows_at_drop
        columns = table.list_columns()
        rows = self.db.sql(f"SELECT {', '.join(columns)} FROM {table.name}")
        return [dict(zip(columns, map(add_utc_zone, row), strict=True)) for row in rows]

    def _execute(self, statement: str) -> None:
        self.history.append(statement[:160])
        self.db.sql(statement)

    def _alter(self, table: Table, clause: str) -> None:
        self._execute(f"ALTER TABLE {table.name} {clause}")
        table.cursor_visible_ids.clear()

    def _make_value(self, column_type: str) -> str:
        """Text holds digits, so that it can be retyped."""
        number = self.rng.randrange(10**6)
        if number % 8 == 0:
            return "NULL"
        return f"'{number}'" if column_type == "text" else str(number)

    def _choose_id(self, table: Table) -> int:
        """0, which no row has, if the table is empty."""
        ids = self.db.sql(f"SELECT id FROM {table.name} ORDER BY id LIMIT 20")
        return int(self.rng.choice(ids or [(0,)])[0])

    def _insert(self, table: Table, row_count: int, time: str) -> list[int]:
        ids = list(itertools.islice(self._numbers, row_count))
        times = [time] if table.has_cursor else []
        rows = (
            ", ".join([str(row_id), *times, *map(self._make_value, table.columns.values())])
            for row_id in ids
        )
        columns = ", ".join(table.list_columns())
        self._execute(f"INSERT INTO {table.name} ({columns}) VALUES ({'), ('.join(rows)})")
        return ids

    def _update(self, table: Table, row_id: int, assignment: str, sets_cursor: bool) -> None:
        cursor = f", updated_at = {NOW}" if sets_cursor and table.has_cursor else ""
        self._execute(f"UPDATE {table.name} SET {assignment}{cursor} WHERE id = {row_id}")

    def _make_assignment(self, table: Table) -> str:
        column = self.rng.choice(list(table.columns))
        return f"{column} = {self._make_value(table.columns[column])}"

    def create_table(self, has_key: bool, has_cursor: bool, row_count: int) -> Table:
        table = Table(f"t{len(self.tables)}", has_key, has_cursor, {"a": "int", "b": "text"})
        self.tables[table.name] = table
        time_type = "timestamptz" if self.is_postgres else "timestamp(6) NULL"
        key = " PRIMARY KEY" if has_key else ""
        cursor = f", updated_at {time_type}" if has_cursor else ""
        self._execute(f"CREATE TABLE {table.name} (id int{key}{cursor}, a int, b text)")
        if has_cursor and self.rng.random() < 0.7:
            self._execute(f"CREATE INDEX {table.name}_cursor ON {table.name} (updated_at)")
        if row_count:
            self._insert(table, row_count, "'2024-01-01'")
        return table

    def drop_table(self, table: Table) -> None:
        if len(self.list_live_tables()) > 1:
            table.rows_at_drop = self.read_rows(table)
            self._execute(f"DROP TABLE {table.name}")
            table.is_dropped = True
            table.justified_remedies.add("--exclude")

    def insert_rows(self, table: Table) -> None:
        table.cursor_visible_ids.update(self._insert(table, self.rng.randint(1, 4), NOW))

    def grow_table(self, table: Table) -> None:
        self._insert(table, LARGE_ROW_COUNT, "'2024-01-02'")
        self._execute(f"ANALYZE {'' if self.is_postgres else 'TABLE '}{table.name}")
        table.has_grown = True

    def update_row(self, table: Table) -> None:
        row_id = self._choose_id(table)
        self._update(table, row_id, self._make_assignment(table), sets_cursor=True)
        table.cursor_visible_ids.add(row_id)

    def update_row_without_cursor(self, table: Table) -> None:
        row_id = self._choose_id(table)
        self._update(table, row_id, self._make_assignment(table), sets_cursor=False)
        table.cursor_visible_ids.discard(row_id)

    def update_key(self, table: Table) -> None:
        new_id = next(self._numbers)
        self._update(table, self._choose_id(table), f"id = {new_id}", sets_cursor=True)
        table.cursor_visible_ids.add(new_id)

    def delete_row(self, table: Table) -> None:
        self._execute(f"DELETE FROM {table.name} WHERE id = {self._choose_id(table)}")

    def _delete_in_bulk(self, table: Table, statement: str) -> None:
        if self.db.value(f"SELECT count(*) FROM {table.name}") >= MIN_GUARDED_ROWS:
            table.justified_remedies.add("--repair")
        self._execute(statement)

    def delete_most_rows(self, table: Table) -> None:
        last_id = self._choose_id(table)
        self._delete_in_bulk(table, f"DELETE FROM {table.name} WHERE id > {last_id}")

    def truncate_table(self, table: Table) -> None:
        self._delete_in_bulk(table, f"TRUNCATE TABLE {table.name}")

    def add_column(self, table: Table) -> None:
        column = f"c{next(self._numbers)}"
        table.columns[column] = self.rng.choice(["int", "text"])
        has_default = table.columns[column] == "int" and self.rng.random() < 0.7
        self._alter(table, f"ADD {column} {table.columns[column]}{' DEFAULT 7' * has_default}")

    def drop_column(self, table: Table) -> None:
        if len(table.columns) > 1:
            column = self.rng.choice(list(table.columns))
            del table.columns[column]
            self._alter(table, f"DROP COLUMN {column}")

    def rename_column(self, table: Table) -> None:
        column, new_name = self.rng.choice(list(table.columns)), f"c{next(self._numbers)}"
        table.columns[new_name] = table.columns.pop(column)
        self._alter(table, f"RENAME COLUMN {column} TO {new_name}")

    def retype_column(self, table: Table, column: str = "") -> None:
        column = column or self.rng.choice(list(table.columns))
        new_type = table.columns[column] = "int" if table.columns[column] == "text" else "text"
        table.former_text_columns.discard(column)
        if new_type == "int":
            table.former_text_columns.add(column)
        if self.is_postgres:
            self._alter(
                table,
                f"ALTER {column} DROP DEFAULT, "
                f"ALTER {column} TYPE {new_type} USING {column}::{new_type}",
            )
        else:
            self._alter(table, f"MODIFY {column} {new_type}")
        table.justified_remedies.add("--resync")

    def toggle_primary_key(self, table: Table) -> None:
        constraint = f"CONSTRAINT {table.name}_pkey" if self.is_postgres else "PRIMARY KEY"
        self._alter(table, f"DROP {constraint}" if table.has_key else "ADD PRIMARY KEY (id)")
        table.has_key = not table.has_key
        table.justified_remedies.add("--resync")

    def _apply_one(self, changes: list[Callable[[Table], None]]) -> None:
        self.rng.choice(changes)(self.rng.choice(self.list_live_tables()))

    def change_rows(self) -> None:
        """Takes no table lock, so it can run while a sync is held."""
        updates = [self.update_row, self.update_row_without_cursor, self.update_key]
        self._apply_one([self.insert_rows, self.delete_row, *updates])

    def change_table(self) -> None:
        deletes = [self.truncate_table, self.delete_most_rows, self.drop_table]
        columns = [self.add_column, self.drop_column, self.rename_column, self.retype_column]
        self._apply_one([*deletes, *columns, self.toggle_primary_key])


def add_utc_zone(value: Any) -> Any:
    """MySQL's driver returns a timestamp without its zone."""
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value


def parse_integers(row: Record, columns: set[str]) -> Record:
    return row | {name: int(row[name]) for name in columns if row.get(name) is not None}


def count_rows(rows: list[Record], columns: list[str]) -> Counter[tuple[Any, ...]]:
    return Counter(tuple(row.get(column, "no such column") for column in columns) for row in rows)


def collect_ids(rows: list[Record]) -> set[int]:
    return {row["id"] for row in rows}


class SyncModel:
    def __init__(self, sh: Shell, db: Database, bq: EmulatorDataset, seed: int) -> None:
        self.sh, self.bq = sh, bq
        self.rng = random.Random(f"{seed} {db.kind}")
        self.history: list[str] = []
        self.source = SourceModel(db, self.rng, self.history)
        self.followed_remedies: list[str] = []
        self._command = 'diffsync "$DB" $DATASET --state state'
        self._targets: dict[str, list[Record]] = {}  # as last read
        (sh.dir / "state").mkdir()

    def _require(self, condition: object, message: str) -> None:
        __tracebackhide__ = True
        if not condition:
            raise AssertionError("\n".join([message, "history:", *self.history]))

    def _read_target(self, name: str) -> list[Record]:
        columns = list(self.bq.columns(name))
        return [dict(zip(columns, row, strict=True)) for row in self.bq.rows(name)]

    def _check_no_loss(self, table: Table, before: list[Record], after: list[Record]) -> None:
        if table.is_foreign:
            self._require(before == after, f"{table.name} was overwritten without --adopt")
            return
        self._require(
            len(before) < MIN_GUARDED_ROWS or 2 * len(after) >= len(before),
            f"{table.name} went from {len(before)} rows to {len(after)} without confirmation",
        )
        if removed_ids := collect_ids(before) - collect_ids(after):
            lost_ids = sorted(removed_ids & collect_ids(self.source.read_rows(table)))
            self._require(not lost_ids, f"{table.name} lost the source's rows {lost_ids[:5]}")

    def _check_targets(self, confirmed_table: Table | None = None) -> None:
        """After any run: no row is destroyed, except by a remedy for `confirmed_table`."""
        previous = self._targets
        names = [name for name in self.bq.list_tables() if name in self.source.tables]
        self._targets = {name: self._read_target(name) for name in names}
        for name, before in previous.items():
            self._require(name in self._targets, f"the target {name} was dropped")
            if self.source.tables[name] is not confirmed_table:
                self._check_no_loss(self.source.tables[name], before, self._targets[name])

    def _check_equal(self, table: Table, is_reconciled: bool) -> None:
        """The target may keep columns that the source has dropped."""
        self._require(table.name in self._targets, f"the run succeeded without {table.name}")
        expected, actual = self.source.read_rows(table), self._targets[table.name]
        if table.has_grown and not is_reconciled:
            ids = table.cursor_visible_ids & collect_ids(expected)
            expected = [row for row in expected if row["id"] in ids]
            actual = [row for row in actual if row["id"] in ids]
        columns = table.list_columns()
        actual = [parse_integers(row, table.former_text_columns) for row in actual]
        source, target = count_rows(expected, columns), count_rows(actual, columns)
        self._require(
            source == target,
            f"the run succeeded, but {table.name} {columns} lacks {list(source - target)[:3]} "
            f"and has extra {list(target - source)[:3]}",
        )

    def _record_result(self, result: Result) -> Result:
        self.history.append(f"$ {result.script}: status {result.status}")
        self.history += [f"    {line}" for line in result.stderr.splitlines()]
        return result

    def _run_command(self, command: str, confirmed_table: Table | None = None) -> Result:
        result = self._record_result(self.sh(command, check=False))
        self._check_targets(confirmed_table)
        return result

    def _accept_remedy(self, option: str, qualified_name: str) -> Table:
        table = self.source.tables[qualified_name.rpartition(".")[2]]
        self._require(
            option in table.justified_remedies, f"no change justifies {option} for {table.name}"
        )
        self.followed_remedies.append(option)
        return table

    def _follow_remedies(self, failure: Result, depth: int = 0) -> None:
        """Run each hint's command as it is printed. A remedy may fail with a further remedy."""
        commands = COMMAND_HINT.findall(failure.stderr)
        excluded_names = EXCLUDE_HINT.findall(failure.stderr)
        self._require(commands or excluded_names, "the run failed without a remedy")
        self._require(depth < len(REMEDY_OPTIONS), "the remedies form a cycle")
        for name in excluded_names:
            self._accept_remedy("--exclude", shlex.split(name)[0])
            self._command += f" --exclude {name}"
        for command in commands:
            words = shlex.split(command)
            index = next(i for i, word in enumerate(words) if word in REMEDY_OPTIONS)
            table = self._accept_remedy(words[index], words[index - 1])
            result = self._run_command(command, table)
            table.is_foreign &= "--adopt" not in words
            if result.status:
                self._follow_remedies(result, depth + 1)

    def run_sync(self, is_reconciled: bool = False) -> Result:
        """`is_reconciled` stands for the day after which a reconciliation is due."""
        result = self._run_command(self._command + " --reconcile-every 0" * is_reconciled)
        if result.status == 0:
            for table in self.source.list_live_tables():
                self._check_equal(table, is_reconciled)
        return result

    def _sync_until_success(self, is_reconciled: bool) -> None:
        for _ in range(MAX_REMEDY_ROUNDS):
            if (result := self.run_sync(is_reconciled)).status == 0:
                return
            self._follow_remedies(result)
        self._require(False, f"the run still fails after {MAX_REMEDY_ROUNDS} rounds of remedies")

    def converge(self) -> None:
        """Sync, and follow the remedies, until the target equals the source."""
        self._sync_until_success(is_reconciled=False)
        if any(table.has_grown for table in self.source.list_live_tables()):
            self._sync_until_success(is_reconciled=True)
        for table in self.source.list_live_tables():
            table.justified_remedies.clear()

    def _interrupt_sync(self, interrupt: Callable[[Job], None]) -> None:
        """Call `interrupt` while one request of a run is held, or after a run that made none."""
        call, skip_count = self.rng.choice(HELD_CALLS), self.rng.choice([0, 0, 1, 2])
        self.source.change_rows()
        self.history.append(f"{interrupt.__name__} at {call} after {skip_count} such requests")
        with self.bq.inject_fault("hold", call=call, skip=skip_count) as fault:
            job = self.sh.start(f"echo $$ >pid; exec {self._command}", env=FOR_RANDOM_KILLS)
            wait_until(lambda: fault.fired or not job.running, f"a request {call}", 60)
            if not job.running:
                fault.remove()
            interrupt(job)
        self._record_result(job.wait())
        wait_until(self._are_jobs_done, "the jobs of the interrupted run to end", 60)
        self._check_targets()

    def _are_jobs_done(self) -> bool:
        return all(job["status"]["state"] == "DONE" for job in self.bq.list_jobs())

    def _send_sigkill(self, job: Job) -> None:
        if job.running:
            os.kill(int((self.sh.dir / "pid").read_text()), signal.SIGKILL)
            wait_until(lambda: not job.list_stages(), "the stages to end with diffsync", 20)

    def _run_newer_sync(self, _: Job) -> None:
        self.source.change_rows()
        self._record_result(self.sh(self._command, check=False))

    def kill_sync(self) -> None:
        self._interrupt_sync(self._send_sigkill)

    def overlap_syncs(self) -> None:
        """The older run ends last, with rows that are out of date."""
        self._interrupt_sync(self._run_newer_sync)

    def create_foreign_target(self, table: Table) -> None:
        statement = f"CREATE TABLE `{self.bq.table(table.name)}` AS SELECT -1 AS id, 'x' AS note"
        self.history.append(statement)
        self.bq.query(statement)
        self._targets[table.name] = self._read_target(table.name)
        table.is_foreign = True
        table.justified_remedies |= {"--adopt", "--resync"}

    def create_random_table(self) -> None:
        row_count = self.rng.choice([0, 5, 5, GUARDED_ROW_COUNT, GUARDED_ROW_COUNT])
        has_key, has_cursor = self.rng.random() < 0.85, self.rng.random() < 0.6
        table = self.source.create_table(has_key, has_cursor, row_count)
        if self.rng.random() < 0.15:
            self.create_foreign_target(table)

    def run_sequence(self, round_count: int, includes_growth: bool) -> None:
        """Each round makes a few changes and then runs diffsync in some way."""
        source = self.source
        changes = [source.change_rows, source.change_table, self.create_random_table]
        runs: list[Callable[[], object]] = [self.run_sync, self.converge]
        runs += [self.kill_sync, self.overlap_syncs]
        for _ in range(self.rng.randint(1, 2)):
            self.create_random_table()
        self.rng.choices(runs, [1, 6, 1, 1])[0]()
        if includes_growth:
            source.grow_table(source.list_live_tables()[0])
        for _ in range(round_count):
            for change in self.rng.choices(changes, [8, 8, 1], k=self.rng.randint(1, 3)):
                change()
            self.rng.choice(runs)()
        self.converge()
