"""Tables of figures, and the result on each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.measure import Run, compute_median, compute_median_wall


@dataclass
class Target:
    measure: str
    value: float
    limit: float
    unit: str = ""
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading; the first column is text and the rest are figures."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *figures in rows:
        cells = [figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True)]
        print("  ".join([name.ljust(widths[0]), *cells]).rstrip(), flush=True)


def print_runs(title: str, runs_by_name: Mapping[str, Sequence[Run]]) -> None:
    rows = [[title, "wall s", "range", "client CPU s", "server CPU s", "peak MiB", "output MB"]]
    for name, runs in runs_by_name.items():
        walls = [run.wall for run in runs]
        rows.append(
            [
                name,
                f"{compute_median_wall(runs):.4f}",
                f"{min(walls):.3f}-{max(walls):.3f}",
                f"{compute_median(runs, lambda run: run.cpu):.3f}",
                f"{runs[0].server_cpu:.2f}" if runs[0].server_cpu else "",
                "+".join(f"{peak:.0f}" for peak in runs[0].peaks.values()),
                f"{runs[0].size / 1e6:.2f}" if runs[0].size else "",
            ]
        )
    print_table(rows)


def print_targets(targets: Sequence[Target]) -> None:
    rows = [["Targets", "measured", "target", ""]]
    for target in targets:
        value = f"{target.value:.3f}".rstrip("0").rstrip(".")
        limit = f"{'>=' if target.at_least else '<='} {target.limit:g}{target.unit}"
        rows.append([target.measure, value + target.unit, limit, "met" if target.met else "MISSED"])
    print_table(rows)
