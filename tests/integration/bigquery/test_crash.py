"""After any faults, kills and overlaps, one clean sync makes the target equal the source.

`make test-crash` runs the long form. The seed fixes each choice, though not the timing.
"""

import os
import time

import pytest

from helpers.crash import FaultInjector, Writers, run_concurrently
from helpers.loading import disable_rate_limits

SEED = os.environ.get("DIFFSYNC_CRASH_SEED", "1")
FAULTS = int(os.environ.get("DIFFSYNC_CRASH_FAULTS", "8"))

# No allowance for late commits: only the watermark's own care stands between them and a loss.
EXTRACT = 'db-extract "$DB" --table t'
DIFF = f"state-get $STATE | {EXTRACT} --cursor u --lookback 0 --state -"
# Small chunks, so that runs have several jobs and resumable uploads.
LOAD = "to-ndjson | gzip-chunk --size $SIZE | bq-load $DATASET.t"
MERGE = f"{DIFF} | {LOAD} | bq-merge | state-put $STATE"
# The table starts with one row, so a few deletes can be most of it.
REPAIR = f"bq-diff $DATASET.t --max-delete 100% | {LOAD} | bq-merge"
DELETES = f"{EXTRACT} --select id | {REPAIR}"
# Each pipeline, what the writers may do under it, and where its state is.
MODES = {
    "merge": (MERGE, ["insert", "update"], "gcs"),
    "append": (f"{DIFF} --settled | {LOAD} --mode append | state-put $STATE", ["insert"], "s3"),
    "replace": (f"{EXTRACT} | {LOAD} --mode replace", ["insert", "update", "delete"], None),
}


def differences(db, bq):
    source, target = db.sql("SELECT id, v FROM t ORDER BY id"), bq.rows("t", "id, v")
    return sorted(set(source) ^ set(target)), len(target) - len(set(target))


@pytest.fixture(autouse=True)
def _many_syncs_in_little_time(sh, bq):
    disable_rate_limits(bq)
    sh.env |= {"STATE": "t.state", "SIZE": "1K"}


@pytest.mark.parametrize("mode", MODES)
def test_the_target_equals_the_source_after_a_storm(sh, db, bq, request, mode):
    sync, changes, store = MODES[mode]
    if mode == "replace":
        sh.env["SIZE"] = "32K"
    if store:
        request.getfixturevalue(store)
        sh.env["STATE"] = sh.env[store.upper()] + "/t.state"
    injector = FaultInjector(sh, bq, sync, SEED, FAULTS)
    run_concurrently(
        Writers(db, SEED, changes), lambda: injector.run("a"), lambda: injector.run("b")
    )

    time.sleep(2)  # until the last second has settled, and the last delayed job has ended
    sh(sync)
    print(f"\n{db.kind} {mode}: faults {dict(injector.injected)}, exits {dict(injector.statuses)}")
    assert differences(db, bq) == ([], 0)
    assert set(injector.statuses) <= {0, 1, 3, 4, 75, 137}


@pytest.mark.parametrize("repair", [DELETES, f"{EXTRACT} | {REPAIR}"], ids=["keys", "rows"])
def test_deletes_arrive_by_repairs_among_the_syncs(sh, db, bq, repair):
    writers = Writers(db, SEED, ["insert", "insert", "update", "delete"])
    sh(MERGE)
    syncs, repairs = (
        FaultInjector(sh, bq, pipeline, SEED, FAULTS / 2) for pipeline in (MERGE, repair)
    )
    run_concurrently(writers, lambda: syncs.run("a"), lambda: repairs.run("b"))

    time.sleep(2)
    db.sql("DELETE FROM t WHERE id = 0")
    # Keys alone restore nothing, so a row that a fault lost or set back stays that way.
    sh(MERGE)
    assert sh(DELETES).json()["deleted"] > 0
    statuses = syncs.statuses + repairs.statuses
    print(f"\n{db.kind}: faults {dict(syncs.injected + repairs.injected)}, exits {dict(statuses)}")
    assert differences(db, bq) == ([], 0)
    assert set(statuses) <= {0, 1, 3, 4, 75, 137}


def test_it_catches_a_watermark_that_is_just_the_newest_cursor(sh, pg, bq):
    sh.env["DB"] = pg.url

    def save_the_newest_cursor():
        [(newest,)] = bq.query(f"SELECT CAST(MAX(u) AS STRING) FROM {bq.table('t')}")
        sh(["state-put", "--set", newest, "t.state"])

    injector = FaultInjector(sh, bq, MERGE, SEED, 0, save_the_newest_cursor)

    def until_a_late_commit_has_fallen_behind():
        for attempt in range(8):
            injector.run(attempt)
            sh(MERGE)
            position = sh("state-get t.state --field position.value").lines[0]
            passed = pg.sql("SELECT id FROM t WHERE u < %s", [position])
            if set(passed) - set(bq.rows("t", "id")):
                return

    run_concurrently(Writers(pg, SEED, ["insert"]), until_a_late_commit_has_fallen_behind)
    sh(MERGE)
    assert differences(pg, bq)[0]
