"""From each database to compressed NDJSON and to Parquet, for each shape of table."""

import shlex
import sys
from collections.abc import Callable

from bench.data import COLUMNS, build_psql_command, build_tls_url
from bench.measure import Candidate, compute_median_wall
from bench.report import Target, print_table
from bench.scoring import Bench
from bench.shapes import BENCH_DIRECTORY, SMALL_ROWS, WIDE, Shape
from helpers.services.database import Database
from helpers.services.mysql import Mysql
from helpers.services.paths import find_installed_path
from helpers.services.server import Command

UNPACK = "tar -xO --wildcards '*.gz' | igzip -dc"
GZIP_LINES = "igzip -dc | wc -l"
IGZIP = ["igzip", "-2", "-c"]
# Rows by the footers, of one file or of those in an archive.
PARQUET_ROWS = """
import pyarrow.parquet as pq, sys, tarfile
if sys.argv[1] == "file":
    print(pq.read_metadata("/dev/stdin").num_rows)
else:
    with tarfile.open("/dev/stdin") as tar:
        files = (tar.extractfile(m) for m in tar if m.name.endswith(".parquet"))
        print(sum(pq.read_metadata(file).num_rows for file in files))
"""

CandidateFactory = Callable[[Database], list[Candidate]]


def build_parquet_counter(kind: str) -> str:
    return shlex.join([sys.executable, "-c", PARQUET_ROWS, kind])


def build_extract_command(table: Database, *options: str) -> Command:
    return ["db-extract", table.url, "--table", "t", *options]


def make_ndjson_candidate(table: Database, *options: str) -> Candidate:
    stages = [build_extract_command(table, *options), ["to-ndjson"], ["gzip-chunk"]]
    return Candidate("db-extract | to-ndjson | gzip-chunk", stages, f"{UNPACK} | wc -l")


def make_parquet_candidate(table: Database) -> Candidate:
    stages = [build_extract_command(table), ["to-parquet"]]
    return Candidate("db-extract | to-parquet", stages, build_parquet_counter("archive"))


def build_select_list(columns: list[tuple[str, str]], conversions: dict[str, str]) -> list[str]:
    return [conversions.get(kind, "{}").format(name) for name, kind, *_ in columns]


def make_row_to_json_peer(table: Database, where: str = "") -> Candidate:
    # BigQuery takes bytes in base64.
    columns = build_select_list(table.sql(COLUMNS), {"bytea": "encode({0}, 'base64') AS {0}"})
    rows = f"SELECT row_to_json(t) FROM (SELECT {', '.join(columns)} FROM t {where}) AS t"
    # As CSV with unused delimiters, since plain COPY would double JSON's backslashes.
    copy = rf"COPY ({rows}) TO STDOUT (FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02')"
    return Candidate(
        "row_to_json | igzip -2", [build_psql_command(table, "-c", copy), IGZIP], GZIP_LINES
    )


def make_arrow_peer(table: Database, output_format: str) -> Candidate:
    if table.kind == "postgres":
        # ADBC returns these as undecoded bytes.
        columns = build_select_list(
            table.sql(COLUMNS), dict.fromkeys(("uuid", "jsonb"), "{}::text")
        )
        name, directory, url = "ADBC", "peers", table.url
    else:
        columns = ["*"]
        name, directory, url = "ConnectorX", "connectorx", table.url.partition("?")[0]
    python, query = (
        find_installed_path(f"{directory}/bin/python", "bench"),
        f"SELECT {', '.join(columns)} FROM t",
    )
    script: Command = [
        python,
        BENCH_DIRECTORY / "arrow_peer.py",
        name.lower(),
        output_format,
        url,
        query,
    ]
    if output_format == "parquet":
        return Candidate(f"{name} + pyarrow zstd", [script], build_parquet_counter("file"))
    return Candidate(f"{name} + polars | igzip -2", [script, IGZIP], GZIP_LINES)


def build_mariadb_command(table: Database, query: str) -> Command:
    assert isinstance(table.server, Mysql)
    login = f"--defaults-file={table.server.write_client_file(table.name)}"
    tls = "--ssl" if table.url == build_tls_url(table, True) else "--skip-ssl"
    return ["mariadb", login, tls, "--quick", "--batch", "--raw", "-N", "-e", query]


def make_json_object_peer(table: Database) -> Candidate:
    columns = table.sql("SHOW COLUMNS FROM t")
    values = build_select_list(columns, {"longblob": "TO_BASE64({})"})
    members = ", ".join(f"'{c[0]}', {value}" for c, value in zip(columns, values, strict=True))
    client = build_mariadb_command(table, f"SELECT JSON_OBJECT({members}) FROM t")
    return Candidate("JSON_OBJECT | igzip -2", [client, IGZIP], GZIP_LINES)


def make_floor(table: Database, where: str = "") -> Candidate:
    if table.kind == "mysql":
        return Candidate("floor: SELECT *", [build_mariadb_command(table, "SELECT * FROM t")])
    rows = f"(SELECT * FROM t {where})" if where else "t"
    return Candidate(
        "floor: COPY", [build_psql_command(table, "-c", f"COPY {rows} TO STDOUT (FORMAT binary)")]
    )


def list_ndjson_candidates(table: Database) -> list[Candidate]:
    peers = [
        make_row_to_json_peer(table) if table.kind == "postgres" else make_json_object_peer(table)
    ]
    # This ConnectorX has no TLS for MySQL.
    if table.kind == "postgres" or table.url != build_tls_url(table, True):
        peers.append(make_arrow_peer(table, "ndjson"))
    return [make_ndjson_candidate(table), *peers, make_floor(table)]


def list_parquet_candidates(table: Database) -> list[Candidate]:
    return [make_parquet_candidate(table), make_arrow_peer(table, "parquet"), make_floor(table)]


def measure_each_shape(
    bench: Bench,
    case: str,
    make: Callable[[int, Shape], Database],
    list_candidates: CandidateFactory,
) -> list[Target]:
    for shape in bench.shapes:
        for size, rows in bench.list_sizes(shape.count_rows(bench.rows), shape.small_rows):
            table = make(rows, shape)
            bench.compare_candidates(
                f"{case}: {shape.name}", size, rows, list_candidates(table), table.server
            )
    return []


def measure_postgres(bench: Bench) -> list[Target]:
    """PostgreSQL to gzip NDJSON, against ADBC with polars, and row_to_json"""
    return measure_each_shape(
        bench, "PostgreSQL", bench.servers.get_postgres_table, list_ndjson_candidates
    )


def measure_mysql(bench: Bench) -> list[Target]:
    """MariaDB to gzip NDJSON, against ConnectorX with polars, and JSON_OBJECT"""
    return measure_each_shape(
        bench, "MariaDB", bench.servers.get_mysql_table, list_ndjson_candidates
    )


def measure_parquet(bench: Bench) -> list[Target]:
    """PostgreSQL to Parquet, against ADBC with pyarrow"""
    return measure_each_shape(
        bench, "Parquet", bench.servers.get_postgres_table, list_parquet_candidates
    )


def measure_tls(bench: Bench) -> list[Target]:
    """the wide table over TLS, from each database"""
    servers = bench.servers
    for name, make in (
        ("PostgreSQL", servers.get_postgres_table),
        ("MariaDB", servers.get_mysql_table),
    ):
        for size, rows in bench.list_sizes(bench.rows // 2):
            table = make(rows, WIDE)
            table.url = build_tls_url(table, True)
            bench.compare_candidates(
                f"{name}: TLS", size, rows, list_ndjson_candidates(table), table.server
            )
    return []


def measure_diff(bench: Bench) -> list[Target]:
    """the newest 100 rows of the wide table, against row_to_json"""
    table = bench.servers.get_postgres_table(bench.rows)
    newest = f"SELECT updated_at::text FROM t ORDER BY t.updated_at DESC OFFSET {SMALL_ROWS - 1}"
    since = table.value(f"{newest} LIMIT 1")
    where = f"WHERE updated_at >= '{since}'"
    diffsync_candidate = make_ndjson_candidate(table, "--cursor", "updated_at", "--since", since)
    candidates = [
        diffsync_candidate,
        make_row_to_json_peer(table, where),
        make_floor(table, where),
    ]
    bench.compare_candidates("PostgreSQL: by cursor", "small", SMALL_ROWS, candidates)
    return []


def measure_size(bench: Bench) -> list[Target]:
    """the wide table's chunks and Parquet against its NDJSON through gzip -6"""
    table, timer = bench.servers.get_postgres_table(bench.rows), bench.timer
    columns, chunks = (
        timer.run(make(table).stages).size
        for make in (make_parquet_candidate, make_ndjson_candidate)
    )
    baseline = timer.read_number(f"{UNPACK} | gzip -6 | wc -c")
    return [
        Target(
            f"Size: chunks against {baseline / 1e6:.0f} MB of gzip -6", chunks / baseline, 1.12, "x"
        ),
        Target("Size: Parquet against the same", columns / baseline, 0.72, "x"),
    ]


def measure_scale(bench: Bench) -> list[Target]:
    """time and memory of each shape at a tenth of the rows and at all of them"""
    report, times, growths = [["Ten times the rows", "x the time", "more MiB"]], [], []
    for shape in bench.shapes:
        for make in (make_ndjson_candidate, make_parquet_candidate):
            figures = []
            for rows in (shape.count_rows(bench.rows // 10), shape.count_rows(bench.rows)):
                candidate = make(bench.servers.get_postgres_table(rows, shape))
                [runs] = bench.timer.run_interleaved([candidate], rows, 1).values()
                figures.append((compute_median_wall(runs), sum(runs[0].peaks.values())))
            (short, small), (long, large) = figures
            times.append(long / short)
            growths.append(large - small)
            case = f"{shape.name}, {candidate.stages[1][0]}"
            report.append([case, f"{times[-1]:.1f}", f"{growths[-1]:.0f}"])
    print_table(report)
    return [
        Target("Ten times the rows: maximum time", max(times), 11, "x"),
        Target("Ten times the rows: maximum memory added", max(growths), 32, " MiB"),
    ]
