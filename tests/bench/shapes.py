"""The tables that the benchmark reads. Each is made in PostgreSQL, and copied to MariaDB."""

from dataclasses import dataclass
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).parent
SMALL_ROWS = 100


@dataclass(frozen=True)
class Shape:
    name: str
    share: float  # its rows, as a share of --rows
    small_rows: int = SMALL_ROWS

    @property
    def script(self) -> Path:
        """For psql, with the variable `rows`. It makes the table t."""
        return BENCH_DIRECTORY / "tables" / f"{self.name}.sql"

    def count_rows(self, scale: int) -> int:
        return max(round(scale * self.share), 1)


WIDE = Shape("wide", 1)
INTEGERS = Shape("integers", 4)
SHAPES = (
    WIDE,
    INTEGERS,
    Shape("sparse", 0.1),
    Shape("escapes", 0.000_1, small_rows=1),
    Shape("japanese", 0.3),
    Shape("blobs", 0.002, small_rows=4),
    Shape("nested", 0.2),
)
