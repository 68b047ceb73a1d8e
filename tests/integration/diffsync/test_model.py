"""After any sequence of changes, kills and overlaps, diffsync or its remedies restore equality.

`make test-crash` runs the long form. A failure prints the sequence; to repeat one, set
DIFFSYNC_MODEL_SEED to the number in the test's name and DIFFSYNC_MODEL_SEQUENCES to 1.
"""

import os
from functools import partial

import pytest

from helpers.loading import disable_rate_limits
from helpers.sync_model import GUARDED_ROW_COUNT, SourceModel, SyncModel

FIRST_SEED = int(os.environ.get("DIFFSYNC_MODEL_SEED", "1"))
SEQUENCE_COUNT = int(os.environ.get("DIFFSYNC_MODEL_SEQUENCES", "2"))
ROUND_COUNT = 4
GROWTH_INTERVAL = 25  # in seeds; a large table is slow


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEQUENCE_COUNT))
def test_a_random_sequence_converges_without_silent_loss(sh, db, bq, seed):
    model = SyncModel(sh, db, bq, seed)
    model.run_sequence(ROUND_COUNT, includes_growth=seed % GROWTH_INTERVAL == 0)


@pytest.mark.parametrize(
    ("change", "row_count", "expected_remedies"),
    [
        (SourceModel.truncate_table, GUARDED_ROW_COUNT, ["--repair"]),
        (SourceModel.update_row_without_cursor, 5, []),
        (SourceModel.toggle_primary_key, 5, ["--resync"]),
        pytest.param(partial(SourceModel.retype_column, column="a"), 5, ["--resync"], id="retype"),
    ],
)
def test_a_change_needs_exactly_its_remedy(sh, pg, bq, change, row_count, expected_remedies):
    sh.env["DB"] = pg.url
    model = SyncModel(sh, pg, bq, seed=0)
    table = model.source.create_table(has_key=True, has_cursor=True, row_count=row_count)
    model.converge()
    change(model.source, table)
    model.converge()
    assert model.followed_remedies == expected_remedies


def test_a_foreign_target_and_a_dropped_table_need_their_remedies(sh, pg, bq):
    sh.env["DB"] = pg.url
    model = SyncModel(sh, pg, bq, seed=0)
    foreign, dropped = (model.source.create_table(True, False, row_count=5) for _ in range(2))
    model.create_foreign_target(foreign)
    model.converge()
    model.source.drop_table(dropped)
    model.converge()
    assert model.followed_remedies == ["--adopt", "--exclude"]
