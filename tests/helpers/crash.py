"""Writers, overlapping syncs, faults and kills, all at once and from one seed."""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pymysql

from helpers.shell import FOR_RANDOM_KILLS

LONGEST_TRANSACTION = 3
REQUESTS = ["jobs.insert", "jobs.get.*", "tables.*", "datasets.get", "upload.*", "objects.*"]
FAULTS = [
    *({"action": "error", "call": call, "status": 503} for call in REQUESTS),
    *({"action": "error", "call": call, "status": 500, "after": True} for call in REQUESTS),
    *({"action": "reset", "call": call} for call in REQUESTS),
    *({"action": "reset", "call": call, "after": True} for call in REQUESTS),
    {"action": "error", "status": 403, "reason": "rateLimitExceeded"},
    {"action": "error", "status": 403, "reason": "accessDenied"},
    {"action": "kill_upload", "call": "upload.chunk|upload.finish", "status": 410},
    {"action": "partial", "call": "upload.chunk|upload.finish", "status": 503},
    {"action": "expire_token"},
    {"action": "job_error", "reason": "backendError"},
    {"action": "job_error", "reason": "invalid"},
    {"action": "job_delay", "seconds": 0.4},
    {"action": "job_delay", "kind": "query", "seconds": 0.4},
]


class Writers:
    """Inserts and updates in short and long transactions, some of which roll back.

    The cursor has whole seconds, so that ties are the rule.
    """

    def __init__(self, db, seed, changes):
        self.db, self.seed, self.changes = db, seed, changes
        self.stopping = threading.Event()
        self._ids = itertools.count(1)
        declared = "timestamptz(0)" if db.kind == "postgres" else "timestamp NULL"
        db.sql(f"CREATE TABLE t (id int PRIMARY KEY, v int, u {declared}, payload text)")
        db.sql("INSERT INTO t VALUES (0, 0, now(), '')")

    def _statement(self, rng):
        number = next(self._ids)
        payload = rng.randbytes(32).hex()
        recent = max(0, number - rng.randint(1, 40))
        return {
            "insert": f"INSERT INTO t VALUES ({number}, {number}, now(), '{payload}')",
            "update": f"UPDATE t SET v = {number}, u = now() WHERE id = {recent}",
            "delete": f"DELETE FROM t WHERE id = {recent} AND id > 0",
        }[rng.choice(self.changes)]

    def write(self, max_seconds):
        rng = random.Random(f"{self.seed} writer {max_seconds}")
        session = self.db.connect()
        while not self.stopping.wait(rng.uniform(0, 0.1)):
            with suppress(psycopg.errors.DeadlockDetected, pymysql.err.OperationalError):
                session.sql("BEGIN")
                for _ in range(rng.randint(1, 3)):
                    session.sql(self._statement(rng))
                self.stopping.wait(rng.uniform(max_seconds / 2, max_seconds))
                if rng.random() < 0.85:
                    session.sql("COMMIT")
            session.sql("ROLLBACK")


class FaultInjector:
    """Runs `sync` again and again, two at a time, until `faults` faults have been injected."""

    def __init__(self, sh, bq, sync, seed, faults, after_success=lambda: None):
        self.after_success = after_success
        self.sh, self.bq, self.sync, self.seed, self.faults = sh, bq, sync, seed, faults
        self.injected = Counter()
        self.statuses = Counter()

    def _kill_a_stage(self, job, rng, usual_seconds):
        time.sleep(rng.uniform(0, usual_seconds))
        stages = [pid for name, pid in sorted(job.list_stages().items()) if name != "bash"]
        with suppress(ProcessLookupError, IndexError):
            os.kill(rng.choice(stages), signal.SIGKILL)

    def _run_once(self, rng, usual_seconds):
        rule = rng.choice(FAULTS) if rng.random() < 0.6 else None
        fault = rule and self.bq.inject_fault(**rule, skip=rng.choice([0, 0, 1]))
        job = self.sh.start(self.sync, env=FOR_RANDOM_KILLS)
        if rng.random() < 0.4:
            self._kill_a_stage(job, rng, usual_seconds)
        result = job.wait()
        self.injected["kill"] += 128 + signal.SIGKILL in result.statuses
        if fault:
            self.injected[rule["action"]] += fault.fired
            fault.remove()
        self.statuses[result.status] += 1
        return result

    def run(self, name):
        rng = random.Random(f"{self.seed} sync {name}")
        usual_seconds = 0.3
        soonest_end = time.monotonic() + LONGEST_TRANSACTION + 1
        while self.injected.total() < self.faults or time.monotonic() < soonest_end:
            began = time.monotonic()
            if self._run_once(rng, usual_seconds).status == 0:
                usual_seconds = min(time.monotonic() - began, 1)
                self.after_success()


def run_concurrently(writers, *tasks):
    """Keep the writers going until each of the functions `tasks` has returned."""
    with ThreadPoolExecutor(8) as pool:
        writing = [
            pool.submit(writers.write, max_seconds)
            for max_seconds in (0.01, 0.3, LONGEST_TRANSACTION)
        ]
        try:
            for future in [pool.submit(task) for task in tasks]:
                future.result()
        finally:
            writers.stopping.set()
        for writer in writing:
            writer.result()
