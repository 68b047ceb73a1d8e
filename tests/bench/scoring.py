"""One case at one size, against its best peer and its floor; and the result on all of them."""

from dataclasses import dataclass, field
from statistics import geometric_mean

from bench.data import Servers
from bench.measure import Candidate, PipelineTimer, Run, compute_median, compute_median_wall
from bench.report import Target, print_runs, print_table
from bench.shapes import SMALL_ROWS, Shape
from helpers.services.server import Server

MIN_SPEEDUP = 1.5
MAX_FLOOR_RATIO = 1.1
SIZES = ("small", "large")


@dataclass
class Score:
    case: str
    size: str
    wall: float
    cpu: float
    peak: float  # MiB, summed over the stages
    speedup: float | None  # against the best peer, if there is one
    floor_ratio: float

    @property
    def met(self) -> bool:
        """Only a case with a peer can miss."""
        return (
            not self.speedup or self.speedup >= MIN_SPEEDUP or self.floor_ratio <= MAX_FLOOR_RATIO
        )


@dataclass
class Bench:
    servers: Servers
    timer: PipelineTimer
    rows: int
    repeats: int
    shapes: list[Shape]
    requested_sizes: list[str]
    table_counts: list[int]  # ascending
    scores: list[Score] = field(default_factory=list)

    def list_sizes(self, large: int, small: int = SMALL_ROWS) -> list[tuple[str, int]]:
        pairs = zip(SIZES, (small, large), strict=True)
        return [(size, rows) for size, rows in pairs if size in self.requested_sizes]

    def compare_candidates(
        self,
        case: str,
        size: str,
        rows: int,
        candidates: list[Candidate],
        server: Server | None = None,
    ) -> dict[str, list[Run]]:
        """`candidates` is diffsync, then any peers, then the floor."""
        runs_by_name = self.timer.run_interleaved(candidates, rows, self.repeats, server)
        print_runs(f"{case}, {rows:,} rows", runs_by_name)
        diffsync_runs, *peers, floor = runs_by_name.values()
        wall = compute_median_wall(diffsync_runs)
        speedup = min(map(compute_median_wall, peers)) / wall if peers else None
        cpu, peak = (
            compute_median(diffsync_runs, lambda run: run.cpu),
            sum(diffsync_runs[0].peaks.values()),
        )
        self.scores.append(
            Score(case, size, wall, cpu, peak, speedup, wall / compute_median_wall(floor))
        )
        return runs_by_name


def evaluate_scores(scores: list[Score]) -> list[Target]:
    """Print the scores, and return the targets for each size."""
    targets = []
    for size in SIZES:
        if not (sized := [score for score in scores if score.size == size]):
            continue
        rows = [[size.capitalize(), "wall s", "CPU s", "MiB", "x best peer", "x floor", ""]]
        for s in sized:
            speedup = f"{s.speedup:.2f}" if s.speedup else "-"
            figures = [f"{s.wall:.4f}", f"{s.cpu:.3f}", f"{s.peak:.0f}", speedup]
            rows.append([s.case, *figures, f"{s.floor_ratio:.2f}", "" if s.met else "MISSED"])
        print_table(rows)
        missed = f"under {MIN_SPEEDUP}x their best peer and not near the floor"
        targets.append(Target(f"Cases, {size}: {missed}", sum(not s.met for s in sized), 0))
        if speedups := [score.speedup for score in sized if score.speedup]:
            mean = geometric_mean(speedups)
            targets.append(Target(f"Cases, {size}: geometric mean", mean, 2, "x", at_least=True))
    return targets
