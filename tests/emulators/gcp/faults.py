"""Scripted faults: which requests and jobs they pick, and what they do."""

import random
import re
import threading
from dataclasses import dataclass, field
from typing import Literal, get_args

Action = Literal[
    "error",  # answer with `status` and `reason`; an empty reason sends a proxy's HTML page
    "reset",  # drop the connection
    "latency",  # wait `seconds` first
    "hold",  # keep the request waiting until the fault is removed
    "partial",  # store only the fraction `keep` of an upload's chunk; then `status`, if given
    "kill_upload",  # this upload answers `status` and `reason` from now on
    "expire_token",  # the token that the request carries expires
    "job_error",  # the job ends with `reason` in its errorResult, having changed nothing
    "job_delay",  # the job takes its snapshot, works, and waits `seconds` before it commits
    "job_hold",  # the same, until the fault is removed
    "job_pending",  # the job does not start for `seconds`, or else until the fault is removed
]


@dataclass
class Fault:
    """One rule. It applies where all of its conditions hold."""

    action: Action
    # A dataset, project, bucket or account that the request, its job or its upload names.
    about: str = ""
    # Regular expressions: the whole name of the call, any part of the path or the SQL.
    call: str = ""
    path: str = ""
    sql: str = ""
    method: str = ""
    # load, query or copy; object for an upload to Cloud Storage.
    kind: str = ""
    # Of the matches: ignore the first `skip`, then take each `every`th, with `probability`,
    # at most `count` times (None: unlimited).
    skip: int = 0
    every: int = 1
    probability: float = 1.0
    seed: int = 0
    count: int | None = 1
    # For error, reset, latency and hold: do the work first, so that only the reply is affected.
    after: bool = False
    status: int = 0
    reason: str = "backendError"
    message: str = "Scripted fault"
    seconds: float = 0.0
    keep: float = 0.5


@dataclass(frozen=True)
class Event:
    """A request, or the creation of a job."""

    subject: str
    kind: str = ""
    sql: str = ""
    call: str = ""
    method: str = ""
    path: str = ""


def contains_word(subject: str, name: str) -> bool:
    """Whether `name` occurs in `subject` as a whole word."""
    if not name:
        return True
    return name in subject and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", subject))


@dataclass
class ArmedFault:
    rule: Fault
    rng: random.Random
    match_count: int = 0
    fired: int = 0
    jobs_waiting: list[str] = field(default_factory=list)
    removed: threading.Event = field(default_factory=threading.Event)

    def count_injections(self) -> int:
        """How often it has taken effect, which for a held job is later than it fires."""
        pauses = self.rule.action in ("job_hold", "job_delay")
        return len(self.jobs_waiting) if pauses else self.fired

    def matches(self, event: Event) -> bool:
        rule = self.rule
        return (
            rule.action.startswith("job_") == (not event.call)
            and (rule.action != "partial" or event.call in ("upload.chunk", "upload.finish"))
            and (rule.action != "kill_upload" or event.method == "PUT")
            and rule.method in ("", event.method)
            and rule.kind in ("", event.kind)
            and bool(re.fullmatch(rule.call or ".*", event.call))
            and bool(re.search(rule.path, event.path))
            and bool(re.search(rule.sql, event.sql))
            and contains_word(event.subject, rule.about)
        )

    def fires(self, event: Event) -> bool:
        rule = self.rule
        if self.removed.is_set() or self.fired == rule.count or not self.matches(event):
            return False
        self.match_count += 1
        due = self.match_count > rule.skip and (self.match_count - rule.skip) % rule.every == 0
        if due and self.rng.random() < rule.probability:
            self.fired += 1
            return True
        return False


class Faults:
    def __init__(self) -> None:
        self.armed: list[ArmedFault] = []
        self.lock = threading.Lock()

    def add(self, rule: Fault) -> int:
        if rule.action not in get_args(Action):
            raise ValueError(f"unknown action {rule.action}")
        if rule.action.startswith("job_") and (rule.call or rule.path or rule.method):
            raise ValueError("a job is picked by about, kind and sql, not by a request")
        with self.lock:
            self.armed.append(ArmedFault(rule, random.Random(rule.seed)))
            return len(self.armed) - 1

    def select_faults(self, event: Event) -> list[ArmedFault]:
        with self.lock:
            return [fault for fault in self.armed if fault.fires(event)]
