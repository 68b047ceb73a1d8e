"""Run a workflow's commands in the way that digdag's sh> operator does."""

import itertools
import json
import re
import tempfile
from pathlib import Path

import yaml

from helpers.services.server import wait_until

IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
SESSION = {"session_time": "2027-01-02T00:00:00+00:00", "session_uuid": "0-0-0-0-0"}


def format_value(value):
    return value if isinstance(value, str) else json.dumps(value)


def evaluate(text, params, secrets):
    """${} is JavaScript, pasted in unquoted; a name is all of it that is modelled here."""

    def substitute_match(match):
        if match[0] == "$$":
            return "$"
        kind, _, name = match[1].rpartition(":")
        return secrets[name] if kind == "secret" else format_value(params[match[1]])

    return re.sub(r"\$\$|\$\{(.*?)\}", substitute_match, text)


class Digdag:
    """Each workflow run is one attempt. `log` holds each command's result, retries included."""

    def __init__(self, sh, secrets=None):
        self.sh = sh
        self.secrets = secrets or {}
        self.log = []
        self._attempts = itertools.count(1)

    def run(self, text):
        return self._run_task(yaml.safe_load(text), SESSION | {"attempt_id": next(self._attempts)})

    def _run_task(self, task, params):
        params = params | task.get("_export", {})
        retry = task.get("_retry", 0)
        max_attempts = 1 + (retry["limit"] if isinstance(retry, dict) else retry)
        return any(self._run_attempt(task, params) for _ in range(max_attempts))

    def _run_attempt(self, task, params):
        if "sh>" in task:
            return self._run_command(task, params)
        if "for_each>" in task:
            lists = task["for_each>"]
            return all(
                self._run_task(task["_do"], params | dict(zip(lists, values, strict=True)))
                for values in itertools.product(*lists.values())
            )
        return all(self._run_task(child, params) for name, child in task.items() if name[0] == "+")

    def _run_command(self, task, params):
        env = {name: format_value(v) for name, v in params.items() if IDENTIFIER.fullmatch(name)}
        env |= {k: evaluate(v, params, self.secrets) for k, v in task.get("_env", {}).items()}
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "runner.sh").write_text(evaluate(task["sh>"], params, {}))
            job = self.sh.start(f"cd {directory}; /bin/sh runner.sh 2>&1", env=env)
            # Until now its stdin is a pipe that is neither written nor closed.
            wait_until(lambda: not job.running, "the task to end", 60)
            self.log.append(job.wait())
        return self.log[-1].status == 0
