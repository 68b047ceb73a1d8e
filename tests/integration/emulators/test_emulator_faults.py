"""Each fault that a test can script has its documented effect, only on matching requests."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers.emulator_api import Api, format_job_error

QUANTUM = 256 * 1024
BLOCKS = (b'{"id":1}'.ljust(QUANTUM - 1) + b"\n") * 2


@pytest.fixture
def api(bq):
    return Api(bq)


def collect_statuses(api, count):
    return [api.send("GET", api.tables).status for _ in range(count)]


def test_faults_count_their_matches_and_leave_other_datasets_alone(api, bq):
    fault = bq.inject_fault(
        "error", call="tables.list", reason="rateLimitExceeded", skip=1, every=2, count=2
    )
    assert api.send("GET", "datasets/demo/tables").status == 200
    assert collect_statuses(api, 7) == [200, 200, 403, 200, 403, 200, 200]
    assert fault.fired == 2
    assert [request.status for request in bq.list_requests()] == [200, 200, 403, 200, 403, 200, 200]


def test_a_seed_repeats_its_faults(api, bq):
    runs = []
    for _ in range(2):
        with bq.inject_fault("error", reason="", status=502, probability=0.5, seed=7, count=None):
            runs.append(collect_statuses(api, 12))
    assert runs[0] == runs[1]
    assert set(runs[0]) == {200, 502}


@pytest.mark.parametrize("after", [False, True])
def test_a_reset_before_or_after_the_work(api, bq, after):
    bq.inject_fault("reset", call="tables.insert", after=after)
    with pytest.raises(ConnectionResetError):
        api.create()
    assert bq.list_tables() == (["t"] if after else [])


def test_a_lost_reply_then_409_then_404(api, bq):
    job = api.make_query_job("SELECT 1") | {"jobReference": {"jobId": "only_" + bq.name}}
    bq.inject_fault("error", call="jobs.insert", status=503, after=True)
    bq.inject_fault("error", call="jobs.get", reason="notFound")
    replies = [api.send("POST", "jobs", job) for _ in range(2)]
    replies += [api.send("GET", f"jobs/only_{bq.name}") for _ in range(2)]
    assert [reply.status for reply in replies] == [503, 409, 404, 200]


def test_part_of_a_chunk_is_stored(api, bq):
    bq.inject_fault("partial")
    uri, size = api.begin_upload(api.make_load_job()), len(BLOCKS)
    assert api.put(uri, f"0-{size - 1}/{size}", BLOCKS).headers["Range"] == f"bytes=0-{QUANTUM - 1}"
    api.wait(api.put(uri, f"{QUANTUM}-{size - 1}/{size}", BLOCKS[QUANTUM:]))
    assert bq.rows("t") == [(1,), (1,)]


@pytest.mark.parametrize("status", [404, 410])
def test_a_dead_upload_stays_dead(api, bq, status):
    bq.inject_fault("kill_upload", status=status)
    uri = api.begin_upload(api.make_load_job())
    assert api.put(uri, f"0-{len(BLOCKS) - 1}/*", BLOCKS).status == status
    assert api.put(uri, "*/*").status == status


def test_a_job_fails_without_effect(api, bq):
    api.create()
    bq.inject_fault("job_error", kind="query", sql="^INSERT")
    assert not format_job_error(api.load(b""))
    job = api.query("INSERT t VALUES (1)")
    assert format_job_error(job) == "backendError: Scripted fault"
    results = api.send("GET", "queries/{jobId}?location={location}".format(**job["jobReference"]))
    assert results.error_summary.startswith("400 jobBackendError")
    assert bq.rows("t") == []


@pytest.mark.parametrize(("action", "state"), [("job_hold", "RUNNING"), ("job_pending", "PENDING")])
def test_a_held_job_can_be_cancelled(api, bq, action, state):
    api.create()
    hold = bq.inject_fault(action)
    reply = api.submit("INSERT t VALUES (1)")
    hold.wait()
    name, location = reply.json["jobReference"]["jobId"], "location=asia-northeast1"
    assert api.get_job(reply.json)["status"]["state"] == state
    assert api.send("GET", f"queries/{name}?{location}&timeoutMs=10").json["jobComplete"] is False
    api.send("POST", f"jobs/{name}/cancel?{location}")
    assert format_job_error(api.wait(reply)).startswith("stopped")
    assert bq.rows("t") == []


def test_delays(api, bq):
    bq.inject_fault("latency", call="jobs.insert", seconds=0.05)
    bq.inject_fault("job_delay", seconds=0.05)
    statistics = api.query("SELECT 1")["statistics"]
    assert int(statistics["endTime"]) - int(statistics["startTime"]) >= 50
    assert bq.list_requests()[0].seconds >= 0.05


def test_a_held_request_waits_while_others_are_served(api, bq):
    with ThreadPoolExecutor() as pool:
        with bq.inject_fault("hold", call="tables.insert") as hold:
            creating = pool.submit(api.create)
            hold.wait()
            assert api.send("GET", f"{api.tables}/t").status == 404
        assert creating.result().status == 200
