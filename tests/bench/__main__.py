"""Time the tools beside their peers. Compare figures only within one run."""

import argparse
import fcntl
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CalledProcessError

from bench import bigquery, bq_diff, catalog, database, documents, extract, filters, lake, load
from bench.data import Servers
from bench.measure import BenchError, PipelineTimer
from bench.report import Target, print_targets
from bench.scoring import SIZES, Bench, evaluate_scores
from bench.shapes import SHAPES
from helpers.services.environment import isolate_credentials, make_isolated_environment
from helpers.services.paths import ServiceError

CASES = {
    "postgres": extract.measure_postgres,
    "mysql": extract.measure_mysql,
    "parquet": extract.measure_parquet,
    "tls": extract.measure_tls,
    "diff": extract.measure_diff,
    "size": extract.measure_size,
    "scale": extract.measure_scale,
    "filters": filters.measure_filters,
    "mapping": filters.measure_mapping,
    "partitions": filters.measure_partitions,
    "infer": documents.measure_inference,
    "dynamodb": documents.measure_dynamodb,
    "lake": lake.measure_lake,
    "state": lake.measure_state,
    "register": lake.measure_register,
    "ddb_scan": lake.measure_ddb_scan,
    "scan": catalog.measure_scan,
    "loading": bigquery.measure_loading,
    "merging": bigquery.measure_merging,
    "whole_sync": bigquery.measure_full_sync,
    "memory": load.measure_memory,
    "upload": load.measure_upload,
    "sync": load.measure_sync,
    "repair": bq_diff.measure_repair,
    "mismatch": bq_diff.measure_mismatch,
    "listing": database.measure_listing,
    "idle": database.measure_idle_postgres,
    "idle_mysql": database.measure_idle_mysql,
    "jobs": database.measure_jobs,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        usage="make bench BENCH='[CASE]... [OPTION]...'",
        description=__doc__,
        epilog="cases:\n"
        + "\n".join(f"  {name:10} {case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--rows", type=int, default=2_000_000, help="default: %(default)s")
    names = [shape.name for shape in SHAPES]
    parser.add_argument("--shape", action="append", choices=names, help="default: all")
    parser.add_argument("--size", action="append", choices=SIZES, help="default: both")
    parser.add_argument(
        "--tables",
        action="append",
        type=int,
        metavar="COUNT",
        help="for the idle cases; may be repeated (default: 300 and 3000)",
    )
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    # Not in the home directory: as root, PostgreSQL's account could not enter that.
    parser.add_argument(
        "--data",
        type=Path,
        default=f"/var/tmp/diffsync-bench-{os.geteuid()}",
        metavar="DIRECTORY",
        help="where the tables are kept between runs (default: %(default)s)",
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case {unknown.pop()}; choose from {', '.join(CASES)}")
    if options.rows < 1000 or options.repeats < 1:
        parser.error("--rows must be at least 1000, and --repeats at least 1")
    options.tables = sorted(set(options.tables or database.IDLE_TABLE_COUNTS))
    if options.tables[0] < 1:
        parser.error(f"--tables must be at least 1, not {options.tables[0]}")
    return options


def lock_directory(directory: Path) -> None:
    """Lock `directory` until this process ends."""
    directory.mkdir(mode=0o755, parents=True, exist_ok=True)
    if directory.lstat().st_uid != os.geteuid():
        raise BenchError(f"{directory} belongs to another user; choose a directory with --data")
    try:
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BenchError(f"another benchmark is using {directory}") from None


def run_cases(options: argparse.Namespace) -> list[Target]:
    lock_directory(options.data)
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores shared by servers and clients; medians of {options.repeats} runs or more")
    with Servers(options.data.resolve()) as servers, tempfile.TemporaryDirectory() as scratch:
        isolate_credentials(Path(scratch))
        timer = PipelineTimer(Path(scratch), make_isolated_environment(Path(scratch)))
        shapes = [shape for shape in SHAPES if shape.name in (options.shape or [shape.name])]
        sizes = options.size or list(SIZES)
        bench = Bench(servers, timer, options.rows, options.repeats, shapes, sizes, options.tables)
        names = dict.fromkeys(options.cases or CASES)
        targets = [target for name in names for target in CASES[name](bench)]
    return evaluate_scores(bench.scores) + targets


def main() -> int:
    try:
        targets = run_cases(parse_options())
    except (BenchError, ServiceError, CalledProcessError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    print_targets(targets)
    return int(not all(target.met for target in targets))


if __name__ == "__main__":
    sys.exit(main())
