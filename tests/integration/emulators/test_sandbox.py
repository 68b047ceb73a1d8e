"""scripts/sandbox: what a command finds inside, and what is left afterwards."""

import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from helpers.services.paths import BIN, BUILD, CACHE, ROOT
from helpers.services.ports import is_listening
from helpers.services.server import wait_until

TOUR = r"""
set -e
psql "$PG_URL" -Atc 'SELECT current_database()'
mariadb --defaults-file="$MYSQL_CNF" -Ne 'SELECT DATABASE()'
api=$DIFFSYNC_BIGQUERY_URL/bigquery/v2/projects/$GOOGLE_CLOUD_PROJECT
curl -fsS --oauth2-bearer "$SANDBOX_TOKEN" "$api/datasets/demo" | jq -r .location
curl -fsS --oauth2-bearer "$SANDBOX_TOKEN" "$api/queries" -H 'Content-Type: application/json' \
    -d '{"query": "SELECT 6 * 7", "useLegacySql": false}' | jq -r '.rows[0].f[0].v'
query "SELECT 'é' AS a, NULL AS bb, TIMESTAMP '2024-01-31' AS c" >table
query 'SELECT * FROM demo.absent' 2>errors || echo "status $?" >>errors
"$PYTHON" -c 'import boto3
print(boto3.client("s3").list_buckets()["Buckets"][0]["Name"])
print(boto3.client("dynamodb").list_tables()["TableNames"])'
jq -cn env
"""


@pytest.fixture
def scratch(sh):
    """The sandbox's TMPDIR, which PostgreSQL's account must be able to enter."""
    directory = Path(tempfile.mkdtemp(prefix="diffsync-"))
    directory.chmod(0o755)
    sh.env |= {
        "TMPDIR": str(directory),
        "XDG_CACHE_HOME": str(CACHE.parent),
        "BUILD": str(BUILD),
        "PATH": f"{ROOT / 'scripts'}:{os.environ['PATH']}",
    }
    yield directory
    shutil.rmtree(directory)


def start_idle(sh):
    """Return a sandbox in which a command is waiting, and its PostgreSQL's port."""
    job = sh.start("""sandbox --only postgres sh -c 'echo "$PG_URL" >url; exec sleep 60'""")
    wait_until(lambda: "sleep" in job.list_stages(), "the command to start")
    return job, urlsplit((sh.dir / "url").read_text()).port


def test_every_service_answers_and_the_users_cloud_settings_are_hidden(sh, scratch):
    user_variables = {"AWS_PROFILE": "production", "PGSSLMODE": "require", "EDITOR": "ed"}
    result = sh(
        ["sandbox", "sh", "-c", TOUR], env=user_variables | {"PYTHON": f"{CACHE}/python/bin/python"}
    )

    assert result.lines[:-1] == ["demo", "demo", "asia-northeast1", "42", "demo", "[]"]
    assert sh("cat table").lines == ["  a   bb     c", "  é   NULL   2024-01-31T00:00:00Z"]
    assert re.fullmatch(r"query: Not found.*absent.*\nstatus 1\n", sh("cat errors").stdout)
    env = json.loads(result.lines[-1])
    assert {name: env.get(name) for name in user_variables} == dict.fromkeys(user_variables) | {
        "EDITOR": "ed"
    }
    assert env["PATH"].startswith(f"{BIN}:")
    assert env["AWS_EC2_METADATA_DISABLED"] == "true"
    assert env["GCE_METADATA_HOST"].startswith("127.0.0.1:")
    addresses = [urlsplit(value) for name, value in env.items() if "_URL" in name]
    assert {address.hostname for address in addresses} == {"127.0.0.1"}
    assert not any(is_listening(address.port) for address in addresses)
    assert not list(scratch.iterdir())


def test_default_command_is_a_shell_whose_status_comes_back(sh, scratch):
    result = sh.fails("sandbox --only postgres", stdin='psql "$PG_URL" -Atc "SELECT 1"; exit 7')
    assert (result.status, result.lines) == (7, ["1"])


def test_missing_command_is_named(sh, scratch):
    result = sh.fails("sandbox --only postgres no-such-command --help")
    assert result.status == 127
    assert "cannot run no-such-command" in result.stderr
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_the_command_and_leaves_nothing(sh, scratch, number):
    job, port = start_idle(sh)
    job.signal("python", number)
    assert job.wait().status == 128 + number
    assert not is_listening(port)
    assert not list(scratch.iterdir())


def test_servers_end_even_when_the_sandbox_is_killed(sh, scratch):
    job, port = start_idle(sh)
    job.kill()
    job.wait()
    wait_until(lambda: not is_listening(port), "PostgreSQL to end", 10)
    wait_until(lambda: not list(scratch.glob("*/data/postmaster.pid")), "its clean-up", 10)
