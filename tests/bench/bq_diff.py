"""bq-diff against the BigQuery emulator: its bytes, scans, CPU and memory."""

import json
import random
from dataclasses import dataclass
from statistics import median

from bench.load import create_dataset
from bench.measure import BenchError, Run
from bench.report import Target, print_table
from bench.scoring import Bench

LOAD = "to-ndjson | gzip-chunk | bq-load $0 | bq-merge"
CHANGED_FRACTION = 0.001
PEAK_MIB = 128


@dataclass
class Traffic:
    sent: int
    received: int
    scans: int


class TableCopy:
    """The benchmark table as a stream in the file `same`, and loaded into the emulator."""

    def __init__(self, bench: Bench, rows: int) -> None:
        self.timer = bench.timer
        self.google, self.dataset = create_dataset(bench, table_updates_per_10s=1000)
        url = bench.servers.get_postgres_table(rows).url
        self.timer.save_output("same", [["db-extract", url, "--table", "t"]])
        self.full = self.measure_traffic(f"<same {LOAD}")

    def run(self, script: str, keep: bool = False) -> Run:
        """In the script, $0 is the table."""
        shell = ["bash", "-o", "pipefail", "-c", script, f"{self.dataset}.t"]
        return self.timer.run([shell], keep=keep)

    def measure_traffic(self, script: str) -> Traffic:
        before = (
            len(self.google.list_requests(self.dataset)),
            len(self.google.list_jobs(self.dataset)),
        )
        self.run(script, keep=True)
        requests = self.google.list_requests(self.dataset)[before[0] :]
        jobs = self.google.list_jobs(self.dataset)[before[1] :]
        return Traffic(
            sum(request.bytes_in for request in requests),
            sum(request.bytes_out for request in requests),
            sum("query" in job["configuration"] for job in jobs),
        )

    def alter_rows(self, changed: float, deleted: float) -> dict[str, int]:
        """Write the file `altered`, in which those shares of the rows differ, and count them."""
        rng = random.Random(1)
        counts = {"changed": 0, "deleted": 0}
        directory = self.timer.directory
        with (directory / "same").open("rb") as same, (directory / "altered").open("wb") as altered:
            altered.write(next(same))
            for line in same:
                draw = rng.random()
                if line.startswith(b"{"):
                    end = json.loads(line)
                    end["rows"] -= counts["deleted"]
                    altered.write(json.dumps(end).encode() + b"\n")
                elif draw < deleted:
                    counts["deleted"] += 1
                elif draw < deleted + changed:
                    counts["changed"] += 1
                    altered.write(line.replace(b"\t", b"\t1", 1))
                else:
                    altered.write(line)
        return counts

    def measure_mismatch_peak(self) -> float:
        counts = self.alter_rows(0.9, 0.1)
        run = self.run("bq-diff $0 --max-temp 100G <altered | tail -n 1", keep=True)
        self.check_counters(counts)
        return run.peaks["bash"]

    def check_counters(self, counts: dict[str, int]) -> None:
        found = json.loads(self.timer.output.read_text()).get("counters", {})
        found.pop("compared_bytes_billed", None)
        if found != {name: count for name, count in counts.items() if count}:
            raise BenchError(f"bq-diff found {found}, not {counts}")


def measure_repair(bench: Bench) -> list[Target]:
    """bq-diff's bytes, scans and CPU when 0.1% of the rows have changed or gone"""
    copy = TableCopy(bench, bench.rows)
    idle = copy.measure_traffic("bq-diff --check $0 <same")
    counts = copy.alter_rows(CHANGED_FRACTION / 2, CHANGED_FRACTION / 2)
    scripts = "bq-diff $0 <altered", "to-ndjson <altered | gzip-chunk"
    iterations = [[copy.run(script) for script in scripts] for _ in range(bench.repeats)]
    diff_cpu, full = (median(run.cpu for run in runs) for runs in zip(*iterations, strict=True))
    repair_traffic = copy.measure_traffic(f"bq-diff $0 <altered | {LOAD}")
    copy.check_counters(counts)
    traffics = {"full load": copy.full, "audit, no difference": idle, "repair": repair_traffic}
    print_table(
        [
            [f"bq-diff, {bench.rows:,} rows", "sent MB", "received MB", "queries"],
            *(
                [name, f"{t.sent / 1e6:.2f}", f"{t.received / 1e6:.2f}", str(t.scans)]
                for name, t in traffics.items()
            ),
        ]
    )
    percent = 100 / copy.full.sent
    both = repair_traffic.sent + repair_traffic.received
    return [
        Target("Repair: bytes sent, of a full load", repair_traffic.sent * percent, 1, "%"),
        Target("Repair: bytes sent and received", both * percent, 3, "%"),
        Target("Repair: scans, the merge included", repair_traffic.scans, 3),
        Target("Repair: scans when nothing differs", idle.scans, 1),
        Target(
            f"Repair: CPU against to-ndjson | gzip-chunk ({full:.2f} s)", diff_cpu / full, 1.5, "x"
        ),
        Target(
            "Repair: peak",
            max(iteration[0].peaks["bash"] for iteration in iterations),
            PEAK_MIB,
            " MiB",
        ),
    ]


def measure_mismatch(bench: Bench) -> list[Target]:
    """bq-diff's peak when every row differs, at a tenth of the rows and at all of them"""
    small, large = (
        TableCopy(bench, n).measure_mismatch_peak() for n in (bench.rows // 10, bench.rows)
    )
    return [
        Target("Every row differs: peak", max(small, large), PEAK_MIB, " MiB"),
        Target("Every row differs: growth at 10x the rows", large - small, 8, " MiB"),
    ]
