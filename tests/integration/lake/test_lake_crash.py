"""After any kills and overlaps, clean runs make the lake equal the source.

The seed fixes each choice, though not the timing.
"""

import itertools
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from helpers.lakes import Lake
from helpers.shell import FOR_RANDOM_KILLS

SEED = os.environ.get("DIFFSYNC_CRASH_SEED", "1")
KILLS = int(os.environ.get("DIFFSYNC_CRASH_FAULTS", "8"))
EXTRACT = 'db-extract "$PG_URL" --table t'
PUT = 'to-parquet --partition-by v | lake-put --verbose "$LAKE"'
DIFF = f"state-get state | {EXTRACT} --cursor id --lookback 0 --settled --state -"
SYNCS = {
    "replace": f"{EXTRACT} | {PUT}",
    "replace-partitions": f"{EXTRACT} | {PUT} --mode replace-partitions",
    "append": f"{DIFF} | {PUT} | state-put state",
}


def wait_for_kill_time(job, rng, usual_seconds):
    """Half of the time in the short span after the commit, which a uniform delay would miss."""
    if rng.random() < 0.5:
        time.sleep(rng.uniform(0.3, 1) * usual_seconds)
        return
    while job.running and "the commit is recorded" not in job.stderr:
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.1) * usual_seconds)


@pytest.mark.parametrize("mode", SYNCS)
@pytest.mark.parametrize("kind", ["directory", "s3"])
def test_the_lake_equals_the_source_after_kills(sh, pg, request, kind, mode):
    lake, sync = Lake(request, sh, kind), SYNCS[mode]
    pg.sql("CREATE TABLE t (id serial PRIMARY KEY, v text)")
    statuses = Counter()

    def run_with_kills(name):
        rng, session, usual = random.Random(f"{SEED} {name}"), pg.connect(), 0.1
        for iteration in itertools.count():
            if statuses["killed"] >= KILLS and iteration >= 6:
                return
            session.sql("INSERT INTO t (v) SELECT n % 6 FROM generate_series(1, 12) n")
            started, job = time.monotonic(), sh.start(sync, env=FOR_RANDOM_KILLS)
            target = rng.choice(["lake-put", "lake-put", "state-put", None])
            if target:
                wait_for_kill_time(job, rng, usual)
                with suppress(KeyError, ProcessLookupError):
                    os.kill(job.list_stages()[target], signal.SIGKILL)
            result = job.wait()
            assert result.status in {0, 3, 4, 137}, result
            statuses[result.status] += 1
            statuses["completed"] += "completing the last commit" in result.stderr
            statuses["killed"] += 137 in result.statuses
            if result.status == 0:
                usual = min(time.monotonic() - started, 1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run_with_kills, "ab"))
    if sh(sync).json().get("more"):
        sh(sync)
    print(f"\n{kind} {mode}: {dict(statuses)}")
    assert lake.read_rows() == pg.sql("SELECT id, v FROM t ORDER BY id")
    assert lake.list_staged_objects() == []
