"""bq-load | bq-merge: what arrives, and what is refused."""

import json
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from helpers.loading import (
    CHUNKS,
    LOAD,
    SYNC,
    WITH_DELETES,
    assert_rejected,
    disable_rate_limits,
    list_statements,
    make_random_rows,
    make_saved_state,
    save,
    stream,
)

STRATEGIES = pytest.mark.parametrize("sync", [SYNC, f"{SYNC} --strategy rewrite"])


@pytest.mark.live
def test_a_table_is_kept_in_step_with_its_source(sh, db, bq):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    pipeline = f'db-extract "$DB" --table t | {SYNC}'
    sh(pipeline)
    db.sql("UPDATE t SET v = 'B' WHERE id = 2")
    db.sql("INSERT INTO t VALUES (3, NULL)")
    result = sh(pipeline)
    assert bq.rows("t", "id, v") == [(1, "a"), (2, "B"), (3, None)]
    receipt = result.json()
    assert (receipt["status"], receipt["rows"], receipt["inserted"]) == ("committed", 3, 1)
    assert receipt["target"]["name"] == bq.table("t")
    assert result.stderr == ""
    assert bq.list_tables() == ["t"]
    assert bq.describe("t")["clustering"] == {"fields": ["id"]}


@pytest.mark.live
def test_every_type_arrives_exactly(sh, bq):
    wide = "9" * 60
    cases = [
        ("int64", "-9223372036854775808", "INTEGER", -(2**63)),
        ("bool", "true", "BOOLEAN", True),
        ("float64", "-Infinity", "FLOAT", float("-inf")),
        ("decimal(38,9)", "1.000000001", "NUMERIC", Decimal("1.000000001")),
        ("decimal(38,18)", f"1.{1:018}", "BIGNUMERIC", Decimal(f"1.{1:018}")),
        ("decimal", "0.5", "BIGNUMERIC", Decimal("0.5")),
        ("decimal(65,0)", wide, "STRING", wide),
        ("bytes", "AP8KXA==", "BYTES", b"\0\xff\n\\"),
        ("date", "0001-01-01", "DATE", date.min),
        ("time", "23:59:59.999999", "TIME", time.max),
        ("datetime", "9999-12-31 23:59:59.999999", "DATETIME", datetime.max),
        ("timestamp", "2024-01-31T12:00:00Z", "TIMESTAMP", datetime(2024, 1, 31, 12, tzinfo=UTC)),
        ("json", '{"b": 1.10}', "STRING", '{"b": 1.10}'),
    ]
    columns = {f"c{n}": case[0] for n, case in enumerate(cases)}
    sh(SYNC, stdin=stream([[case[1] for case in cases]], columns, key=["c0"]))
    assert list(bq.columns("t").values())[:-1] == [case[2] for case in cases]
    assert bq.rows("t", ", ".join(columns)) == [tuple(case[3] for case in cases)]


@STRATEGIES
def test_the_later_snapshot_wins_whatever_the_order_of_arrival(sh, bq, sync):
    disable_rate_limits(bq)
    sh(sync, stdin=stream([(1, "newer")], at=2))
    sh(sync, stdin=stream([(1, "older"), (2, "older")], at=1))
    assert bq.rows("t", "id, v") == [(1, "newer"), (2, "older")]


@STRATEGIES
def test_copies_of_a_key_have_one_winner_whatever_their_order(sh, bq, sync):
    columns = {"id": "int64", "v": "string", "u": "int64"}
    rows = [(1, "z", 1), (1, "a", 2), (1, "b", 2), (2, "b", 2), (2, "a", 2), (2, "z", 1)]
    sh(sync, stdin=stream(rows, columns, cursor="u"))
    assert bq.rows("t", "id, v") == [(1, "b"), (2, "b")]


@STRATEGIES
def test_null_and_nan_keys_match_themselves(sh, bq, sync):
    disable_rate_limits(bq)
    columns = {"a": "int64", "b": "float64", "v": "string"}
    for at, v in enumerate(["old", "new"]):
        rows = [(None, 1.5, v), (1, None, v), (1, "NaN", v)]
        sh(sync, stdin=stream(rows, columns, key=["a", "b"], at=at))
    assert bq.rows("t", "v") == [("new",)] * 3


@STRATEGIES
def test_text_keys_match_as_bytes(sh, bq, sync):
    disable_rate_limits(bq)
    for at, v in enumerate(["old", "new"]):
        rows = [(key, v) for key in (None, "", "a", "A")]
        sh(sync, stdin=stream(rows, {"id": "string", "v": "string"}, at=at))
    assert bq.rows("t", "v") == [("new",)] * 4
    # The emulator has no collations, so only the SQL can show that one would not count.
    for sql in list_statements(bq):
        assert set(re.findall(r"PARTITION BY (\w+)", sql)) == {"CAST"}
        assert all("AS BYTES)" in on for on in re.findall("^ON .*", sql, re.MULTILINE))


@STRATEGIES
def test_columns_match_by_name_and_dropped_ones_become_null(sh, bq, sync):
    disable_rate_limits(bq)
    sh(sync, stdin=stream([(1, "a", "kept")], {"id": "int64", "v": "string", "w": "string"}))
    sh(sync, stdin=stream([("A", 1), ("B", 2)], {"V": "string", "id": "int64"}, at=1))
    assert bq.rows("t", "id, v, w") == [(1, "A", None), (2, "B", None)]


@STRATEGIES
def test_deletes_apply_only_from_a_snapshot_as_late(sh, bq, sync):
    disable_rate_limits(bq)
    sh(sync, stdin=stream([(1, "a"), (2, "b")], at=1))
    sh(sync, stdin=stream([(2, "again")], at=3))
    rows = [(1, None, "true"), (2, None, "true"), (3, None, "true"), (4, "d", "false")]
    sh(sync, stdin=stream(rows, WITH_DELETES, at=2))
    assert bq.rows("t", "id, v") == [(2, "again"), (4, "d")]
    assert list(bq.columns("t")) == ["id", "v", "_diffsync_at"]


@pytest.mark.live
def test_odd_names_stay_names(sh, bq):
    disable_rate_limits(bq)
    columns = {
        "it's": "int64",
        "名前": "string",
        "a b%": "string",
        "select": "string",
        "t": "string",
    }
    pipeline = f'{CHUNKS} | bq-load "${{DATASET/./:}}.顧客 list-1" | bq-merge'
    for at in range(2):
        sh(pipeline, stdin=stream([(1, "あ", "b", "c", at)], columns, key=["it's"], at=at))
    assert bq.rows("顧客 list-1", "* EXCEPT (_diffsync_at)") == [(1, "あ", "b", "c", "1")]


def test_a_name_without_a_project_is_in_the_default_one(sh, bq):
    receipt = sh(f"{CHUNKS} | bq-load {bq.name}.t | bq-merge", stdin=stream([(1, "a")])).json()
    assert receipt["target"]["name"] == bq.table("t")


def test_no_changes_start_no_job_but_still_name_the_target(sh, bq):
    receipt = sh(SYNC, stdin=stream([], position=5)).json()
    assert receipt["target"]["created"] and receipt["position"]["value"] == "5"
    assert sh(SYNC, stdin=stream([], state=make_saved_state(receipt))).json()["rows"] == 0
    assert (bq.list_jobs(), bq.list_tables()) == ([], ["t"])


def test_staging_expires_and_its_receipt_says_that_nothing_is_committed(sh, bq):
    receipt = sh(f"{CHUNKS} | {LOAD}", stdin=stream([(1, "a")])).json()
    (staging,) = bq.list_tables()
    assert "expirationTime" in bq.describe(staging)
    assert receipt["status"] == "staged" and "unchanged until bq-merge" in receipt["note"]
    result = sh.fails(f'bq-merge --from "$DATASET.{staging}" --into "$DATASET.t"')
    assert_rejected(result, 2, "may hold only part of a load")


def test_a_saved_receipt_can_be_given_again(sh, bq):
    sh(f"{CHUNKS} | {LOAD} >receipt", stdin=stream([(1, "a")]))
    with bq.inject_fault("job_error", kind="query", reason="invalidQuery"):
        sh.fails("bq-merge <receipt")
    assert sh("bq-merge <receipt").json()["inserted"] == 1
    assert "committed already" in sh("bq-merge <receipt").stderr
    assert bq.list_tables() == ["t"]


def test_keep_staging(sh, bq):
    sh(f"{SYNC} --keep-staging", stdin=stream([(1, "a")]))
    assert len(bq.list_tables()) == 2


def test_a_cut_stream_commits_nothing_and_leaves_no_staging(sh, bq):
    whole = sh(f"{CHUNKS} --size 64K", stdin=stream(make_random_rows(2000))).data
    for length in (0, 100, len(whole) // 2, whole.index(b"_end.json"), len(whole) - 1):
        assert_rejected(sh.fails(f"{LOAD} | bq-merge", stdin=whole[:length]), 3)
        assert bq.list_tables() == []
    assert bq.list_jobs()


def test_rows_that_bigquery_did_not_load_fail_the_run(sh, bq):
    begin, _, end = sh("to-ndjson", stdin=stream([(1, "a")])).lines
    blank_line = "\n".join([begin, " ", end, ""])
    result = sh.fails(f"gzip-chunk | {LOAD} | bq-merge", stdin=blank_line)
    assert_rejected(result, 1, "loaded 0 rows, but 1 were sent")
    assert bq.list_tables() == []


def test_a_merge_without_a_key_is_refused_before_any_upload(sh, bq):
    rows = save(sh, stream([(1, "a"), (1, "b")], key=[]))
    assert_rejected(
        sh.fails(f"{LOAD} {rows} | bq-merge"), 2, "needs a key", "--key", "--mode replace"
    )
    assert_rejected(sh.fails(f"{LOAD} --key nope {rows}"), 2, "'nope' is not among the columns")
    assert (bq.list_jobs(), bq.list_tables()) == ([], [])
    sh(f"{LOAD} --key ID {rows} | bq-merge")
    assert bq.rows("t", "id, v") == [(1, "b")]


def test_state_is_refused_for_another_a_vanished_or_a_recreated_target(sh, bq):
    disable_rate_limits(bq)
    state = make_saved_state(sh(SYNC, stdin=stream([(1, "a")], position=1)).json())
    diff = save(sh, stream([(2, "b")], state=state, scope="changes"))
    staged = sh(f"{LOAD} {diff}").data
    jobs = len(bq.list_jobs())
    assert_rejected(
        sh.fails(f'bq-load "$DATASET.other" {diff}'), 1, f"belongs to '{bq.table('t')}'"
    )
    bq.query(f"DROP TABLE `{bq.table('t')}`")
    assert_rejected(sh.fails(f"{LOAD} {diff}"), 1, "vanished", "state-put --reset")
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, v STRING)")
    assert_rejected(sh.fails(f"{LOAD} {diff}"), 1, "recreated", "state-put --reset")
    assert_rejected(sh.fails("bq-merge", stdin=staged), 1, "recreated")
    assert len(bq.list_jobs()) == jobs


def test_a_small_diff_makes_few_requests(sh, bq):
    account = bq.control.create_service_account()
    sh.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(account.write(sh.dir / "key.json"))
    sh(SYNC, stdin=stream(make_random_rows(100)))
    before = len(bq.control.list_requests(account.email))
    sh(SYNC, stdin=stream(make_random_rows(100), at=1))
    calls = [request.call for request in bq.control.list_requests(account.email)[before:]]
    assert calls.count("token") == 2
    # How often a running load is polled depends on this machine, so that counts once.
    polls = calls.index("token", 1) - calls.index("upload.multipart") - 1
    assert calls.count("rowAccessPolicies.list") == 1  # staging must not expose hidden rows
    assert len(calls) - polls + 1 <= 13, calls


def test_job_options_reach_every_job_and_bq_merge(sh, bq):
    payer = bq.control.create_project()
    options = f"--billing-project {payer} --label team=data --priority batch"
    receipt = sh(f"{CHUNKS} | {LOAD} {options} | bq-merge", stdin=stream([(1, "a")])).json()
    load, merge = bq.list_jobs()
    for job in (load, merge):
        assert job["jobReference"]["projectId"] == payer
        assert job["configuration"]["labels"]["team"] == "data"
    assert merge["configuration"]["query"]["priority"] == "BATCH"
    assert receipt["bytes_billed"] == int(merge["statistics"]["query"]["totalBytesBilled"]) > 0
    result = sh.fails(SYNC, stdin=stream([(1, "b")]))
    assert_rejected(result, 1, f"commits run in project '{payer}'", "--billing-project")


def test_max_bytes_billed(sh, bq):
    result = sh.fails(f"{SYNC} --max-bytes-billed 1M", stdin=stream([(1, "a")]))
    assert_rejected(result, 1, "raise --max-bytes-billed")
    assert (bq.rows("t"), bq.list_tables()) == ([], ["t"])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"denied": ["bigquery.tables.create"]}, ["Access Denied", "roles/bigquery.dataEditor"]),
        ({"denied": ["bigquery.jobs.create"]}, ["Access Denied", "roles/bigquery.jobUser"]),
        ({"billing": False}, ["enable billing", "--strategy rewrite"]),
        ({"project_loads_per_day": 0}, ["Quota exceeded", "run less often"]),
    ],
)
def test_what_the_project_forbids_is_named_with_its_hint(sh, google, setting, words):
    project = google.create_project(**setting)
    sh.env["DATASET"] = f"{project}.{google.create_dataset(project=project)}"
    expiry_notes = int("billing" in setting)
    assert_rejected(sh.fails(SYNC, stdin=stream([(1, "a")])), 1, *words, notes=expiry_notes)


def test_a_revoked_key_is_named(sh, bq):
    account = bq.control.create_service_account()
    sh.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(account.write(sh.dir / "key.json"))
    bq.control.revoke(account.email)
    assert_rejected(sh.fails(SYNC, stdin=stream([(1, "a")])), 1, account.email, "hint:")


def test_datasets_and_their_location(sh, bq):
    rows = save(sh, stream([(1, "a")]))
    new = f'bq-load "${{DATASET}}_new.t" {rows}'
    assert_rejected(sh.fails(f"{LOAD} --location US {rows}"), 1, "is in asia-northeast1, not in US")
    assert_rejected(sh.fails(new), 1, "cannot use dataset", "--create-dataset --location")
    assert_rejected(sh.fails(f"{new} --create-dataset"), 2, "needs --location")
    sh(f"{new} --create-dataset --location europe-west1 | bq-merge")
    assert bq.control.table(f"{bq.id}_new.t")["location"] == "europe-west1"


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("bq-load users", "not the name of a BigQuery table"),
        ("bq-load 'ds.a`b'", "not the name of a BigQuery table"),
        ("bq-load ds.t --backup b", "only for --mode replace"),
        ("bq-load ds.t --label Team=x", "cannot be a label"),
        ("bq-load ds.t --type v=TEXT", "not a BigQuery type"),
        ("bq-load ds.t --partition-by v:week", "--partition-by takes"),
        ("bq-load ds.t --via s3://b/p", "gs://"),
        ("bq-merge --into ds.t", "needs --from"),
    ],
)
def test_bad_usage(sh, command, word):
    assert_rejected(sh.fails(command), 2, word)


def test_a_damaged_receipt_is_refused(sh, bq):
    receipt = sh(f"{CHUNKS} | {LOAD}", stdin=stream([(1, "a")])).json()
    for damage in (
        {"fields": [{}]},
        {"tables": [7]},
        {"tables": [bq.table("t")]},
        {"tables": []},
        {"settings": {"types": 1}},
    ):
        damaged = receipt | {"staging": receipt["staging"] | damage}
        assert_rejected(
            sh.fails("bq-merge --keep-staging", stdin=json.dumps(damaged)), 1, "damaged"
        )
