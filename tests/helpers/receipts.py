"""Receipts written by hand, for testing state-put without the stages before it."""

import json


def receipt(run, state, value, **changes):
    """`state` is what the run read. A change of None removes that member."""
    members = {
        "$diffsync": "receipt",
        "version": 1,
        "run": run,
        "status": "committed",
        "rows": 3,
        "target": {"name": "p.d.t", "created": "1"},
        "state": state,
        "position": {"value": value, "fingerprint": "f"},
    } | changes
    return json.dumps({k: v for k, v in members.items() if v is not None}) + "\n"


def run_sync(sh, run, value):
    """Do with $STATE what one run does, and return its receipt."""
    line = receipt(run, sh('state-get "$STATE"').json(), value)
    sh('state-put "$STATE"', stdin=line)
    return line


def get_saved_value(sh):
    return sh('state-get "$STATE" --field position.value').stdout.strip()
