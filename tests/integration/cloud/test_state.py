"""state-get and state-put: on every kind of store, then what is particular to each."""

import fcntl
import json
import signal

import pytest

from helpers.extracting import extract
from helpers.receipts import get_saved_value, receipt, run_sync
from helpers.services.paths import BIN

FIRST_RUN = {"first_run": True}
AWKWARD_NAME = "dt=1 日本+%3A&?#.json"


@pytest.fixture
def file(sh):
    sh.env["STATE"] = AWKWARD_NAME
    return sh.dir / AWKWARD_NAME


@pytest.fixture(params=["file", "s3", "gcs"])
def stored(request, sh):
    """Sets $STATE, and returns a reader of the stored bytes that is not ours."""
    location, key = request.getfixturevalue(request.param), f"state/{AWKWARD_NAME}"
    if request.param == "file":
        return location.read_bytes
    if request.param == "s3":
        sh.env["STATE"] = f"{location.url}/{key}"
        return lambda: location.get(key)
    google = request.getfixturevalue("google")
    sh.env["STATE"] = f"gs://{location}/{key}"
    return lambda: google.get_object(location, key)


def test_a_position_is_saved_and_read_back(sh, stored):
    first = sh('state-get "$STATE"').json()
    assert first["first_run"] is True
    line = receipt("r1", first, "10")
    assert sh('state-put "$STATE"', stdin=line).json() == json.loads(line)
    assert json.loads(stored())["position"] == {"value": "10", "fingerprint": "f"}

    run_sync(sh, "r2", "20")
    state = sh('state-get "$STATE"').json()
    assert set(state) == {"$diffsync", "version", "run", "saved", "target", "position", "url"}
    assert (state["run"], state["position"]["value"]) == ("r2", "20")
    assert state["url"] == first["url"]


def test_a_repeated_receipt_changes_nothing_even_after_later_runs(sh, stored):
    lines = [run_sync(sh, f"r{n}", str(n)) for n in range(3)]
    before = stored()
    for line in lines:
        sh('state-put "$STATE"', stdin=line)
    assert stored() == before


@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_of_racing_runs_exactly_one_wins(sh, stored, earlier_runs):
    for n in range(earlier_runs):
        run_sync(sh, f"earlier{n}", "0")
    state = sh('state-get "$STATE"').json()
    jobs = [sh.start('state-put "$STATE"') for _ in range(8)]
    for n, job in enumerate(jobs):
        job.stdin.write(receipt(f"r{n}", state, str(n)).encode())
    for job in jobs:
        job.stdin.close()
    results = [job.wait() for job in jobs]
    statuses = [result.status for result in results]
    assert sorted(statuses) == [0] + [4] * 7
    assert json.loads(stored())["run"] == f"r{statuses.index(0)}"
    assert "after this run had read it" in results[statuses.index(4)].stderr


def test_set_and_reset_conflict_with_a_run_that_began_before_them(sh, stored):
    run_sync(sh, "r1", "10")
    late = receipt("r2", sh('state-get "$STATE"').json(), "20")
    moved = sh('state-put "$STATE" --set 5').json()
    assert moved["position"] == {"value": "5", "fingerprint": "f", "reread": True}
    assert moved["target"] == {"name": "p.d.t", "created": "1"}
    assert sh.fails('state-put "$STATE"', stdin=late).status == 4

    sh('state-put "$STATE" --reset')
    state = sh('state-get "$STATE" --history').json()
    assert state["first_run"] is True
    assert not {"position", "target"} & set(state)
    assert [entry["position"]["value"] for entry in state["history"]] == ["5", "10"]
    assert sh.fails('state-put "$STATE"', stdin=late).status == 4
    run_sync(sh, "r3", "30")
    assert get_saved_value(sh) == "30"


def test_the_store_interface(sh, stored):
    """Spooled uploads, streamed reads, deletes, and listings of more than a page."""
    prefix = sh.env["STATE"].removesuffix(AWKWARD_NAME)
    sh([BIN.parent / "unit/test_store", prefix or "./", "1001" if prefix else "3"])


@pytest.mark.parametrize(
    ("changes", "status", "expected_message"),
    [
        ({"status": "staged"}, 2, "put 'bq-merge' before this tool"),
        ({"status": None}, 1, "does not say that a run committed"),
        ({"status": "dry-run"}, 0, "dry run"),
        ({"position": None}, 0, ""),
        ({"state": {"run": "elsewhere"}}, 4, "the same URL"),
    ],
)
def test_receipts_that_save_nothing(sh, file, changes, status, expected_message):
    line = receipt(**{"run": "r1", "state": FIRST_RUN, "value": "1"} | changes)
    result = sh('state-put "$STATE"', stdin=line, check=False)
    assert (result.status, expected_message in result.stderr) == (status, True), result
    assert result.json()["$diffsync"] == ("abort" if status else "receipt")
    assert not list(sh.dir.iterdir())


def test_a_truncated_or_aborted_receipt_saves_nothing(sh, file):
    line = receipt("r1", FIRST_RUN, "1")
    for length in [*range(0, len(line) - 2, 17), len(line) - 2]:
        assert sh.fails('state-put "$STATE"', stdin=line[:length]).status == 3
    result = sh.fails('state-put "$STATE"', stdin='{"$diffsync":"abort","version":1,"status":75}\n')
    assert (result.status, result.stderr) == (75, "")
    assert not file.exists()


def test_a_run_without_state_may_seed_but_not_overwrite(sh, file):
    sh('state-put "$STATE"', stdin=receipt("r1", None, "1"))
    result = sh.fails('state-put "$STATE"', stdin=receipt("r2", None, "2"))
    assert (result.status, get_saved_value(sh)) == (4, "1")
    assert "db-extract --state -" in result.stderr


def test_dry_runs_say_what_would_move(sh, file):
    run_sync(sh, "r1", "10")
    before, line = file.read_bytes(), receipt("r2", {"run": "r1"}, "20")
    for options, to in [("", "20"), ("--set 5", "5"), ("--reset", "a first run")]:
        result = sh(f'state-put "$STATE" --dry-run {options}', stdin=line)
        assert f"would move from 10 to {to}\n" in result.stderr
    sh('state-put "$STATE"', stdin=receipt("r2", {"run": "r1"}, "20", dry_run=True))
    assert file.read_bytes() == before


def test_history_is_bounded_and_idle_runs_do_not_fill_it(sh, file):
    for n, value in enumerate([*range(13), 12, 12]):
        run_sync(sh, f"r{n}", str(value))
    history = json.loads(sh('state-get "$STATE" --field history').stdout)
    assert [int(entry["position"]["value"]) for entry in history] == list(range(11, 1, -1))
    assert sh('state-get "$STATE" --field history.1.position.value').stdout == "10\n"


def test_a_first_run_has_no_value_to_print_or_move(sh, file):
    assert sh('state-get "$STATE" --field first_run').stdout == "true\n"
    assert sh.fails('state-get "$STATE" --field position.value').stdout == ""
    assert "--since" in sh.fails('state-put "$STATE" --set 1').stderr
    assert "no state" in sh.fails('state-put "$STATE" --reset').stderr
    assert not file.exists()


@pytest.mark.parametrize(
    ("saved", "value"), [("7", "2024-01-01"), ("2024-01-01", "1d"), ("7", "9" * 38)]
)
def test_a_value_that_the_cursor_cannot_have_is_rejected_at_once(sh, file, saved, value):
    run_sync(sh, "r1", saved)
    assert f"--set '{saved}'" in sh.fails(f'state-put "$STATE" --set {value}').stderr
    assert sh('state-get "$STATE" --field position.value').stdout == f"{saved}\n"


def test_tools_that_take_no_input_leave_stdin_alone(sh, file):
    run_sync(sh, "r1", "1")
    script = '(state-get "$STATE"; state-put "$STATE" --reset) >/dev/null; cat'
    assert sh(script, stdin="unread").stdout == "unread"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "the file is empty"),
        ('{"$diffsync":"state","vers', "invalid JSON"),
        ('{"my": "data"}', "something other than state"),
        ('{"$diffsync":"state","version":1,"run":"r"}', 'must have a "position"'),
        ('{"$diffsync":"state","version":9,"run":"r","position":{}}', "upgrade diffsync"),
    ],
)
def test_a_damaged_file_is_no_first_run_and_is_not_overwritten(sh, file, content, expected_message):
    file.write_text(content)
    for command in ('state-get "$STATE"', 'state-put "$STATE"', 'state-put "$STATE" --reset'):
        result = sh.fails(command, stdin=receipt("r1", FIRST_RUN, "1"))
        assert (result.status, expected_message in result.stderr) == (1, True), result
    assert file.read_text() == content


@pytest.mark.parametrize(
    ("script", "status", "expected_message"),
    [
        ("state-get missing/users", 1, "mkdir -p"),
        ("ln -s gone link; state-get link", 1, "link to a file that does not exist"),
        ("mkfifo pipe; state-get pipe", 1, "not a regular file"),
        ("state-get /proc/users.state", 1, "could not save its state"),
        ("state-get ''", 2, ""),
        ("state-get -", 2, "is a pipe"),
        ("state-get s3://bucket", 2, "names a directory"),
        ("state-get s3:///key", 2, "a bucket's name"),
        ("state-get postgres://me:hunter2@host/db", 2, "postgres:// is not a kind of store"),
    ],
)
def test_invalid_state_locations_are_rejected(sh, script, status, expected_message):
    result = sh.fails(script)
    assert (result.status, expected_message in result.stderr) == (status, True), result
    assert "hunter2" not in result.stderr


def test_an_edited_file_is_read_and_keeps_its_link_and_mode(sh, file):
    run_sync(sh, "r1", "1")
    real = sh.dir / "real"
    text = json.dumps(json.loads(file.read_text()), indent=2, sort_keys=True)
    real.write_text("\ufeff" + text, newline="\r\n")
    real.chmod(0o640)
    file.unlink()
    file.symlink_to(real)
    run_sync(sh, "r2", "2")
    assert file.is_symlink()
    assert (json.loads(real.read_text())["run"], real.stat().st_mode & 0o777) == ("r2", 0o640)


def test_a_writer_waits_for_a_live_lock_but_not_for_a_dead_one(sh, file):
    line = receipt("r1", FIRST_RUN, "1")
    with (sh.dir / f".{file.name}.diffsync-draft").open("w") as staged:
        fcntl.flock(staged, fcntl.LOCK_EX)
        staged.write("what a killed writer left" * 1000)
        result = sh.fails('state-put "$STATE"', stdin=line, env={"DIFFSYNC_RETRY_TIME": "100ms"})
        assert result.status == 75
    run_sync(sh, "r1", "1")
    assert get_saved_value(sh) == "1"
    assert list(sh.dir.iterdir()) == [file]


def test_a_failed_write_keeps_the_old_state(sh, file):
    run_sync(sh, "r1", "1")
    line = receipt("r2", {"run": "r1"}, "2" * 5000)
    script = f"trap '' {int(signal.SIGXFSZ)}; ulimit -f 2; state-put \"$STATE\""
    assert "File too large" in sh.fails(script, stdin=line).stderr
    assert get_saved_value(sh) == "1"
    assert list(sh.dir.iterdir()) == [file]


def test_a_missing_bucket_is_no_first_run(sh, google, s3):
    for scheme, hint in [("gs", "gcloud storage buckets create"), ("s3", "aws s3 mb")]:
        result = sh.fails(f"state-get {scheme}://no-such-bucket/users")
        assert f"{hint} {scheme}://no-such-bucket" in result.stderr


@pytest.mark.parametrize("permission", ["storage.objects.get", "storage.objects.create"])
def test_gcs_permission_errors_are_reported_before_the_run(sh, google, gcs, permission):
    google.configure(f"gs://{gcs}", denied=[permission])
    result = sh.fails('state-get "$GCS/users"')
    assert permission in result.stderr
    assert "roles/storage.objectUser" in result.stderr


@pytest.mark.parametrize("action", ["reset", "error"])
def test_gcs_write_whose_reply_is_lost(sh, google, gcs, action):
    sh.env["STATE"] = f"gs://{gcs}/users"
    fault = google.inject_fault(action, about=gcs, call="upload.media", after=True)
    sh('state-put "$STATE"', stdin=receipt("r1", FIRST_RUN, "1"))
    assert (fault.fired, get_saved_value(sh)) == (1, "1")


def test_gcs_write_that_loses_between_its_read_and_its_write(sh, google, gcs):
    sh.env["STATE"] = f"gs://{gcs}/users"
    with google.inject_fault("hold", about=gcs, call="upload.media") as fault:
        slow = sh.start('state-put "$STATE"')
        slow.stdin.write(receipt("slow", FIRST_RUN, "1").encode())
        slow.stdin.close()
        fault.wait()
        run_sync(sh, "quick", "2")
    assert (slow.wait().status, get_saved_value(sh)) == (4, "2")


def test_s3_finds_the_region_and_a_first_read_creates_nothing(sh, s3):
    sh.env |= {"STATE": f"{s3.url}/users", "AWS_REGION": "us-west-2"}
    sh('state-get "$STATE"')
    assert s3.keys() == []
    run_sync(sh, "r1", "1")
    assert s3.keys() == ["users"]


@pytest.mark.parametrize(
    ("variable", "expected_message"),
    [("AWS_ACCESS_KEY_ID", "inactive or deleted"), ("AWS_SECRET_ACCESS_KEY", "does not belong")],
)
def test_s3_with_a_wrong_key(sh, s3, variable, expected_message):
    result = sh.fails('state-get "$S3/users" --verbose', env={variable: "WRONGWRONG"})
    assert expected_message in result.stderr
    assert "WRONGWRONG" not in result.stderr


@pytest.mark.parametrize("is_decimal", [False, True])
def test_a_position_above_int64_is_set_and_resumed(sh, db, file, is_decimal):
    start = 10**36 if is_decimal else 2**64 - 10
    unsigned_type = "bigint unsigned" if db.kind == "mysql" else "numeric(20)"
    db.sql(f"CREATE TABLE c (id {'decimal(37)' if is_decimal else unsigned_type} PRIMARY KEY)")
    db.sql(f"INSERT INTO c VALUES (1), ({start}), ({start + 1}), ({start + 2})")
    arguments = db.url, "--table", "c", "--cursor", "id", "--state", "-"
    first = extract(sh, *arguments, stdin=sh('state-get "$STATE"').stdout)
    sh('state-put "$STATE"', stdin=receipt("r1", FIRST_RUN, "", position=first.end["position"]))
    sh(f'state-put "$STATE" --set {start + 1}')
    second = extract(sh, *arguments, stdin=sh('state-get "$STATE"').stdout)
    assert second.ids == [start + 1, start + 2]
