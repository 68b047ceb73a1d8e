"""Loading through faults, signals and limits."""

import signal
from pathlib import Path

import pytest

from helpers.loading import (
    APPEND,
    LOAD,
    SYNC,
    assert_rejected,
    disable_rate_limits,
    list_job_types,
    make_random_rows,
    save,
    stream,
)

ROWS = 6000  # about 650 KB of gzip, which is over two units of a resumable upload


def count(bq):
    return bq.query(f"SELECT COUNT(*), COUNT(DISTINCT id) FROM `{bq.table('t')}`")[0]


def ranges(bq):
    puts = [request for request in bq.list_requests() if request.method == "PUT"]
    return [request.headers["content-range"].split()[1].split("/")[0] for request in puts]


@pytest.mark.parametrize(
    ("action", "rule"),
    [
        ("error", {"call": "upload.start", "status": 503}),
        ("error", {"call": "upload.finish", "status": 503, "after": True}),
        ("error", {"call": "upload.finish", "status": 502, "reason": ""}),
        ("error", {"call": "upload.finish", "status": 400, "reason": "jobBackendError"}),
        ("reset", {"call": "upload.finish", "after": True, "count": 2}),
        ("kill_upload", {"status": 404}),
        ("kill_upload", {"status": 410}),
        ("kill_upload", {"status": 403, "reason": "rateLimitExceeded"}),
        ("kill_upload", {"status": 400, "reason": "jobBackendError"}),
        ("expire_token", {"call": "upload.finish"}),
        ("error", {"call": "jobs.get", "status": 404, "reason": "notFound", "count": 2}),
        ("error", {"call": "tables.insert", "status": 503, "after": True, "every": 2}),
        ("error", {"call": "jobs.insert", "status": 503, "after": True}),
        ("error", {"call": "jobs.insert", "status": 403, "reason": "rateLimitExceeded"}),
        ("error", {"call": "jobs.insert", "status": 400, "reason": "jobInternalError"}),
        ("error", {"call": "jobs.getQueryResults", "status": 500, "count": None}),
        ("error", {"call": "tables.patch", "status": 503, "count": None}),
        ("error", {"call": "tables.delete", "status": 503, "after": True}),
        ("error", {"call": "jobs.insert", "status": 409, "reason": "abortd"}),
        ("error", {"call": "tables.insert", "status": 409, "reason": "aborted"}),
        ("error", {"call": "jobs.get", "status": 403, "reason": "apiLimitExceeded"}),
        ("kill_upload", {"status": 409, "reason": "abortd"}),
        ("job_error", {"kind": "load", "reason": "storageUnusable"}),
        ("job_error", {"kind": "load", "reason": "backendError"}),
        ("job_error", {"kind": "query", "reason": "rateLimitExceeded"}),
        (
            "job_error",
            {"kind": "query", "reason": "invalidQuery", "message": "Could not serialize access"},
        ),
    ],
    ids=str,
)
def test_a_passing_fault_costs_nothing_and_repeats_nothing(sh, bq, action, rule):
    fault = bq.inject_fault(action, **rule)
    result = sh(SYNC, stdin=stream(make_random_rows(ROWS)))
    assert fault.fired and result.stderr == ""
    assert (count(bq), bq.list_tables()) == ((ROWS, ROWS), ["t"])
    succeeded = [job for job in bq.list_jobs() if "errorResult" not in job["status"]]
    assert [job["configuration"]["jobType"] for job in succeeded] == ["LOAD", "QUERY"]


def test_a_small_load_whose_reply_was_lost_is_adopted(sh, bq):
    bq.inject_fault("error", call="upload.multipart", status=503, after=True)
    sh(SYNC, stdin=stream([(1, "a")]))
    assert list_job_types(bq) == ["LOAD", "QUERY"]


@pytest.mark.parametrize(("status", "requests"), [(0, 2), (503, 3)])
def test_an_upload_resumes_where_the_server_says(sh, bq, status, requests):
    bq.inject_fault("partial", keep=0.5, status=status)
    sh(SYNC, stdin=stream(make_random_rows(ROWS)))
    sent = ranges(bq)
    assert len(sent) == requests and not sent[-1].startswith(("0-", "*"))
    assert count(bq) == (ROWS, ROWS)


def test_an_outage_ends_as_worth_retrying(sh, bq):
    bq.inject_fault("error", call="upload.(finish|status)", status=503, count=None)
    result = sh.fails(
        SYNC, stdin=stream(make_random_rows(ROWS)), env={"DIFFSYNC_RETRY_TIME": "300ms"}
    )
    assert_rejected(result, 75, "part-00000.json.gz", "rerunning this command is safe")
    assert bq.list_tables() == []


def test_one_failed_chunk_merges_nothing(sh, bq):
    bq.inject_fault("job_error", kind="load", skip=1, reason="invalid", message="bad row")
    rows = save(sh, stream(make_random_rows(ROWS)), "--size 128K")
    assert_rejected(sh.fails(f"{LOAD} {rows} | bq-merge"), 1, "bad row")
    assert bq.list_tables() == []


def test_many_chunks_stay_within_the_limits_of_each_table(sh, bq):
    bq.inject_fault("job_error", kind="load", every=12, reason="backendError", count=1)
    receipt = sh(
        f"{LOAD} {save(sh, stream(make_random_rows(ROWS)), '--size 24K')} | bq-merge"
    ).json()
    assert receipt["chunks"] > 25
    assert (count(bq), bq.list_tables()) == ((ROWS, ROWS), ["t"])
    failures = [job["status"].get("errorResult", {}).get("reason") for job in bq.list_jobs()]
    assert failures.count("rateLimitExceeded") <= 1  # the repeated load took a sixth update


def spooled(pid):
    files = [fd for fd in Path(f"/proc/{pid}/fd").iterdir() if "(deleted)" in str(fd.readlink())]
    return sum(fd.stat().st_size for fd in files)


def test_chunks_upload_side_by_side_within_max_temp(sh, bq):
    rows = save(sh, stream(make_random_rows(ROWS)), "--size 64K")
    with bq.inject_fault("job_hold", kind="load", count=None) as held:
        job = sh.start(f"{LOAD} --max-temp 150K {rows} | bq-merge")
        held.wait(3)
        assert 64 << 10 < spooled(job.list_stages()["bq-load"]) <= 150 << 10
    assert job.wait().statuses == [0, 0]
    assert count(bq) == (ROWS, ROWS)
    assert_rejected(sh.fails(f"{LOAD} --max-temp 10K {rows}"), 1, "more than --max-temp", "--size")


def test_threads_share_one_new_token(sh, bq, google):
    account = google.create_service_account()
    key = {"GOOGLE_APPLICATION_CREDENTIALS": str(account.write(sh.dir / "key.json"))}
    rows = save(sh, stream(make_random_rows(ROWS)), "--size 64K")
    with bq.inject_fault("job_hold", kind="load", count=None) as held:
        job = sh.start(f"{LOAD} --mode append {rows}", env=key)
        held.wait(8)
        bq.inject_fault("expire_token", call="jobs.get")
    assert job.wait().statuses == [0]
    assert [request.call for request in google.list_requests(account.email)].count("token") == 2
    assert count(bq) == (ROWS, ROWS)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("tool", "kind"), [("bq-load", "load"), ("bq-merge", "query")])
def test_a_signal_cancels_the_job_and_removes_staging(sh, bq, tool, kind, stop):
    disable_rate_limits(bq)
    sh(SYNC, stdin=stream([(1, "a")]))
    with bq.inject_fault("job_hold", kind=kind) as held:
        job = sh.start(f"{LOAD} {save(sh, stream([(1, 'b')], at=1))} | bq-merge")
        held.wait()
        job.signal(tool, stop)
        assert_rejected(job.wait(), 128 + stop, stop.name)
    assert [request.status for request in bq.list_requests() if request.call == "jobs.cancel"] == [
        200
    ]
    assert (bq.rows("t", "id, v"), bq.list_tables()) == ([(1, "a")], ["t"])


@pytest.mark.parametrize("mode", ["| bq-merge", "--mode append"])
def test_via_loads_all_chunks_in_one_job_and_removes_them(sh, bq, gcs, mode):
    rows = save(sh, stream(make_random_rows(ROWS)), "--size 64K")
    receipt = sh(f'{LOAD} {rows} --via "$GCS/tmp/" {mode}').json()
    assert len(bq.list_jobs()[0]["configuration"]["load"]["sourceUris"]) == receipt["chunks"] > 5
    assert list_job_types(bq).count("LOAD") == 1
    assert (count(bq), bq.control.objects(gcs)) == ((ROWS, ROWS), [])


def test_via_leaves_nothing_after_a_cut_stream(sh, bq, gcs):
    whole = sh("to-ndjson | gzip-chunk --size 64K", stdin=stream(make_random_rows(ROWS))).data
    assert_rejected(sh.fails(f'{LOAD} --via "$GCS"', stdin=whole[:-3000]), 3)
    assert any(request.call.startswith("upload") for request in bq.control.list_requests(gcs))
    assert (bq.list_jobs(), bq.control.objects(gcs)) == ([], [])
    assert_rejected(
        sh.fails(f"{LOAD} --via gs://no-such-bucket", stdin=whole), 1, "gs://no-such-bucket/"
    )


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("invalid", "Concurrent conflicting update"),
        ("invalidQuery", "Transaction is aborted due to concurrent update against table t"),
        ("quotaExceeded", "Too many concurrent WRITE_TRUNCATE jobs"),
    ],
)
def test_a_job_that_conflicts_with_another_writer_is_retried(sh, bq, reason, message):
    fault = bq.inject_fault("job_error", kind="query", reason=reason, message=message)
    sh(SYNC, stdin=stream([(1, "a")]))
    assert (fault.fired, bq.rows("t", "id, v")) == (1, [(1, "a")])


@pytest.mark.parametrize("call", ["tables.insert", "upload.multipart", "jobs.insert"])
@pytest.mark.parametrize(("status", "reason"), [(412, "conditionNotMet"), (409, "invalid")])
def test_only_the_reason_duplicate_means_that_a_resource_exists(sh, bq, call, status, reason):
    message = "An encryption key is required"
    bq.inject_fault("error", call=call, status=status, reason=reason, message=message, count=None)
    result = sh.fails(SYNC, stdin=stream([(1, "a")]), env={"DIFFSYNC_RETRY_TIME": "1s"})
    assert_rejected(result, 1, message)
    assert "set_label" not in result.stderr


def test_an_interrupted_copy_job_is_not_appended_twice(sh, bq):
    disable_rate_limits(bq)
    header = {"scope": "changes", "settled_column": "id", "position": 100}
    rows = save(sh, stream(make_random_rows(100), **header), "--size 4K")
    with bq.inject_fault("job_hold", kind="copy") as hold:
        job = sh.start(f"{LOAD} --mode append {rows}")
        hold.wait()
        job.signal("bq-load", signal.SIGTERM)
        assert job.wait().status == 128 + signal.SIGTERM
    sh(f"{LOAD} --mode append {rows}")
    assert count(bq) == (100, 100)


@pytest.mark.parametrize("pipeline", [SYNC, APPEND])
def test_a_string_key_is_clustered_despite_a_default_collation(sh, google, pipeline):
    dataset = google.create_dataset(defaultCollation="und:ci")
    rows = stream([("a", "x"), ("A", "y")], {"id": "string", "v": "string"})
    sh(pipeline, stdin=rows, env={"DATASET": f"{google.project}.{dataset}"})
    table = google.table(f"{dataset}.t")
    assert table["clustering"] == {"fields": ["id"]}
    assert [field.get("collation") for field in table["schema"]["fields"][:2]] == [None, "und:ci"]


def test_a_key_with_an_explicit_collation_is_not_clustered(sh, bq):
    (sh.dir / "schema.json").write_text('[{"name":"id","type":"STRING","collation":"und:ci"}]')
    rows = stream([("a",)], {"id": "string"})
    command = f"{APPEND} --schema schema.json"
    assert_rejected(sh.fails(f"{command} --cluster-by id", stdin=rows), 2, "collated")
    sh(command, stdin=rows)
    assert "clustering" not in bq.describe("t")


def test_a_load_over_the_partition_limit_names_the_remedy(sh, bq):
    rows = stream((number, "a") for number in range(4001))
    result = sh.fails(f"{APPEND} --partition-by id:0:5000:1", stdin=rows)
    assert_rejected(result, 1, "at most 4,000 partitions", "--partition-by COL:month")


def test_the_sandbox_hint_states_the_storage_cost_of_a_rewrite(sh, google):
    project = google.create_project(billing=False)
    sh.env["DATASET"] = f"{project}.{google.create_dataset(project=project)}"
    assert "lifetime storage limit" in sh.fails(SYNC, stdin=stream([(1, "a")])).stderr
