"""A whole database: its list of tables, many idle tables, and a distant server."""

from dataclasses import dataclass
from statistics import median

from bench.bigquery import NO_QUOTAS
from bench.data import build_psql_command, build_tls_url
from bench.extract import make_ndjson_candidate
from bench.load import create_dataset
from bench.measure import BenchError, Candidate, compute_median_wall
from bench.report import Target, print_runs, print_table
from bench.scoring import Bench
from bench.slow_link import SlowLink
from emulators.gcp.control import Control
from helpers.services.database import Database, DatabaseServer, Session
from helpers.services.server import Command, wait_until

IDLE_TABLE_COUNTS = (300, 3000)
IDLE_ROW_COUNT = 100
IDLE_JOBS = 4
MAX_IDLE_SECONDS = 1.5  # for each 300 tables
MAX_GROWTH_RATIO = 1.25  # of the time per table, with allowance for noise
LINK_LATENCY = 0.02
LINK_RATE = 5e6


@dataclass
class IdleCost:
    table_count: int
    seconds: float
    connection_count: int
    job_count: int


def create_idle_tables(db: Database, numbers: range) -> None:
    """Only every tenth has a cursor: the others' first sync is a replace, which is quicker."""
    time_type = "timestamptz" if db.kind == "postgres" else "timestamp NULL"
    rows = ", ".join(f"({row}, 'v', '2024-01-01')" for row in range(IDLE_ROW_COUNT))
    for number in numbers:
        time_column = "shipped_on" if number % 10 else "updated_at"
        db.sql(f"""CREATE TABLE t{number} (id int PRIMARY KEY, v text, {time_column} {time_type});
            INSERT INTO t{number} VALUES {rows}""")
    db.disconnect()


def count_connections(admin: Session, db: Database) -> int:
    """The server's own running total."""
    if db.kind == "mysql":
        return int(admin.sql("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])
    # A backend may report its session as late as its exit.
    backends = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND client_port IS NOT NULL"
    wait_until(lambda: not admin.sql(backends, [db.name]), "the backends to exit", 20)
    return int(admin.value("SELECT sessions FROM pg_stat_database WHERE datname = %s", [db.name]))


def measure_idle_cost(
    bench: Bench, db: Database, google: Control, dataset: str, table_count: int
) -> IdleCost:
    """Sync the new tables, untimed; then the median time and the highest counts of idle runs."""
    state = bench.timer.directory / f"{dataset}.state"
    state.mkdir(exist_ok=True)
    command: Command = ["diffsync", db.url, dataset, "--state", state, "--jobs", str(IDLE_JOBS)]
    bench.timer.run([command], peaks=False)
    if (synced_count := len(google.list_tables(dataset))) != table_count:
        raise BenchError(f"diffsync wrote {synced_count:,} tables, not {table_count:,}")
    walls, connection_counts, job_counts = [], [], []
    with db.server.connect() as admin:
        for _ in range(bench.repeats):
            connections, jobs = count_connections(admin, db), len(google.list_jobs(dataset))
            walls.append(bench.timer.run([command], peaks=False).wall)
            connection_counts.append(count_connections(admin, db) - connections)
            job_counts.append(len(google.list_jobs(dataset)) - jobs)
    return IdleCost(table_count, median(walls), max(connection_counts), max(job_counts))


def list_idle_targets(kind: str, costs: list[IdleCost]) -> list[Target]:
    targets = []
    for cost in costs:
        name = f"{cost.table_count:,} idle tables, {kind}"
        max_seconds = MAX_IDLE_SECONDS * max(1, cost.table_count / IDLE_TABLE_COUNTS[0])
        targets += [
            Target(f"{name}: time", cost.seconds, max_seconds, " s"),
            Target(f"{name}: connections", cost.connection_count, IDLE_JOBS + 1),
            Target(f"{name}: BigQuery jobs", cost.job_count, 0),
        ]
    if len(costs) > 1:
        first, last = costs[0], costs[-1]
        ratio = (last.seconds / last.table_count) / (first.seconds / first.table_count)
        name = f"Time per idle table, {kind}: {last.table_count:,} against {first.table_count:,}"
        targets.append(Target(name, ratio, MAX_GROWTH_RATIO, "x"))
    return targets


def measure_idle(bench: Bench, server: DatabaseServer) -> list[Target]:
    """One database grows through the table counts, so that each table is first synced once."""
    google, dataset = create_dataset(bench, **NO_QUOTAS)
    costs: list[IdleCost] = []
    with server.create_database() as db:
        db.url = build_tls_url(db, False)
        for table_count in bench.table_counts:
            create_idle_tables(db, range(costs[-1].table_count if costs else 0, table_count))
            costs.append(measure_idle_cost(bench, db, google, dataset, table_count))
    rows = [[f"idle tables, {server.kind}", "wall s", "connections", "BigQuery jobs"]]
    for cost in costs:
        counts = [str(cost.connection_count), str(cost.job_count)]
        rows.append([f"{cost.table_count:,}", f"{cost.seconds:.3f}", *counts])
    print_table(rows)
    return list_idle_targets(server.kind, costs)


def measure_idle_postgres(bench: Bench) -> list[Target]:
    """diffsync on 300 and 3,000 small PostgreSQL tables that have not changed"""
    return measure_idle(bench, bench.servers.postgres)


def measure_idle_mysql(bench: Bench) -> list[Target]:
    """the same on MySQL"""
    return measure_idle(bench, bench.servers.mysql)


def measure_jobs(bench: Bench) -> list[Target]:
    """db-extract --jobs 4 against --jobs 1, with 20 ms of latency and 5 MB/s a connection"""
    rows, targets = bench.rows // 10, []
    for table in (bench.servers.get_postgres_table(rows), bench.servers.get_mysql_table(rows)):
        with SlowLink(table.server.port, LINK_LATENCY, LINK_RATE) as link:
            candidates = [make_ndjson_candidate(table, "--jobs", count) for count in ("1", "4")]
            for candidate in candidates:
                extract, *rest = candidate.stages
                url = table.url.replace(f":{table.server.port}/", f":{link.port}/")
                candidate.stages = [[extract[0], url, *extract[2:]], *rest]
                candidate.name = f"--jobs {extract[-1]}"
            runs_by_name = bench.timer.run_interleaved(candidates, rows, 1, table.server)
        print_runs(f"{table.kind} over a slow link, {rows:,} rows", runs_by_name)
        one, four = map(compute_median_wall, runs_by_name.values())
        targets.append(Target(f"--jobs 4 against 1, {table.kind}", one / four, 3, "x", True))
    return targets


def measure_listing(bench: Bench) -> list[Target]:
    """db-tables on 10 and 1,000 tables, against psql's list of their sizes"""
    for size, count in bench.list_sizes(1000, 10):
        with bench.servers.postgres.create_database() as db:
            db.url = build_tls_url(db, False)
            for number in range(count):
                db.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY, updated_at timestamptz)")
            diffsync_candidate = Candidate("db-tables", [["db-tables", db.url]], "wc -l")
            floor = Candidate(r"floor: \dt+", [build_psql_command(db, "-c", r"\dt+")])
            bench.compare_candidates(
                diffsync_candidate.name, size, count, [diffsync_candidate, floor], db.server
            )
    return []
