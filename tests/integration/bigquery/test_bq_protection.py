"""Tables with their own encryption key, row policies or column policies."""

import json

import pytest

from helpers.loading import (
    APPEND,
    CHUNKS,
    LOAD,
    REPLACE,
    SYNC,
    assert_rejected,
    disable_rate_limits,
    list_statements,
    stream,
)

KEY = "projects/p/locations/asia-northeast1/keyRings/r/cryptoKeys/k"
ID, V = {"name": "id", "type": "INTEGER"}, {"name": "v", "type": "STRING"}
TAGGED = {"policyTags": {"names": ["projects/p/locations/l/taxonomies/1/policyTags/2"]}}
MASKED = {"dataPolicies": [{"name": "projects/p/locations/l/dataPolicies/d"}]}
AS_EDITOR = ["bigquery.rowAccessPolicies.list"]
APART = '--staging-dataset "$PRIVATE"'


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


@pytest.fixture
def private(sh, bq):
    sh.env["PRIVATE"] = bq.control.create_dataset()
    return sh.env["PRIVATE"]


def add_row_policy(bq):
    path = f"{bq.control.get_table_path(bq.table('t'))}/rowAccessPolicies"
    reference = bq.describe("t")["tableReference"] | {"policyId": "all"}
    bq.control.call(
        "POST", path, {"rowAccessPolicyReference": reference, "filterPredicate": "TRUE"}
    )
    return path


def created_tables(bq):
    return [request.json for request in bq.list_requests() if request.call == "tables.insert"]


@pytest.mark.parametrize("layout", ["", "PARTITION BY RANGE_BUCKET(id, GENERATE_ARRAY(0, 9))"])
def test_every_copy_of_the_rows_has_the_key_of_the_target(sh, bq, layout):
    options = f"OPTIONS (kms_key_name = '{KEY}')"
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, v STRING) {layout} {options}")
    ours = len(bq.list_jobs())
    sh(APPEND, stdin=stream([(0, "a")]))
    sh(f"{REPLACE} --backup old", stdin=stream([(1, "b")], at=1))
    sh(f"{CHUNKS} | {LOAD} --staging-table diff | bq-merge", stdin=stream([(2, "c")], at=2))
    sh(
        f'bq-diff "$DATASET.t" | {SYNC} --strategy rewrite',
        stdin=stream([(1, "b"), (2, "d")], at=3),
    )
    for name in ("t", "old", "diff"):
        assert bq.describe(name)["encryptionConfiguration"]["kmsKeyName"].startswith(KEY)
    assert [t["encryptionConfiguration"]["kmsKeyName"] for t in created_tables(bq)] == [KEY] * 4
    queries = [job["configuration"].get("query", {"query": ""}) for job in bq.list_jobs()[ours:]]
    selects = [query for query in queries if query["query"].startswith("SELECT")]
    assert {query["destinationEncryptionConfiguration"]["kmsKeyName"] for query in selects} == {KEY}
    assert bq.rows("t", "id, v") == [(1, "b"), (2, "d")]


@pytest.mark.parametrize("guard", ["tag", "data policy", "rows", "rows, as an editor"])
def test_hidden_values_are_never_staged_beside_their_table(sh, bq, private, guard):
    column = V | {"tag": TAGGED, "data policy": MASKED}.get(guard, {})
    bq.control.create_table(bq.table("t"), [ID, column])
    if guard.startswith("rows"):
        add_row_policy(bq)
    bq.control.configure(bq.id, denied=AS_EDITOR if "editor" in guard else [])
    rows = stream([(1, "secret")])
    for options in ("", '--staging-dataset "$DATASET"', f'{APART} --staging-table "$DATASET.d"'):
        assert_rejected(
            sh.fails(f"{CHUNKS} | {LOAD} {options}", stdin=rows), 2, "--staging-dataset"
        )
    assert created_tables(bq) == []
    sh(f"{CHUNKS} | {LOAD} {APART} --staging-table d | bq-merge", stdin=rows)
    assert {table["tableReference"]["datasetId"] for table in created_tables(bq)} <= {private}
    assert (bq.list_tables(), bq.control.list_tables(private)) == (["t"], ["d"])
    assert bq.rows("t", "id, v") == [(1, "secret")]


def test_a_new_table_with_policy_tags_is_staged_apart_too(sh, bq, private):
    (sh.dir / "schema.json").write_text(json.dumps([ID, V | TAGGED]))
    append, rows = f"{APPEND} --schema schema.json", stream([(1, "secret")])
    assert_rejected(sh.fails(append, stdin=rows), 2, "--staging-dataset")
    sh(f"{append} {APART}", stdin=rows)
    assert (bq.rows("t"), bq.control.list_tables(private)) == ([(1, "secret")], [])


def test_a_staging_dataset_that_cannot_serve_is_refused(sh, bq):
    far = bq.control.create_dataset(location="EU")
    for name, status, word in ((far, 1, "is in EU"), ("none", 1, "create it"), ("a/b", 2, "takes")):
        options = f"--staging-dataset {name} --create-dataset --location asia-northeast1"
        result = sh.fails(f"{APPEND} {options}", stdin=stream([(1, "a")]))
        assert_rejected(result, status, word)


def test_an_account_that_may_not_list_row_policies(sh, bq):
    sh(REPLACE, stdin=stream([(1, "a")]))
    bq.control.configure(bq.id, denied=AS_EDITOR)
    sh(REPLACE, stdin=stream([(2, "b")], at=1))
    assert list_statements(bq)[-1].startswith("MERGE") and bq.rows("t") == [(2, "b")]
    rewrite = sh.fails(f"{SYNC} --strategy rewrite", stdin=stream([(2, "c")], at=2))
    assert_rejected(rewrite, 1, "roles/bigquery.dataOwner", "--strategy merge")


def test_an_editor_is_told_how_to_replace_where_dml_cannot(sh, google):
    project = google.create_project(billing=False, denied=AS_EDITOR)
    sh.env["DATASET"] = f"{project}.{google.create_dataset(project=project)}"
    sh(f"{REPLACE} --partition-by _PARTITIONTIME", stdin=stream([(1, "a")]))
    for command, cause in (
        (REPLACE, "Billing"),
        (REPLACE.replace(".t", ".t\\$20240131"), "ingest"),
    ):
        assert_rejected(sh.fails(command, stdin=stream([(2, "b")], at=1)), 1, cause, AS_EDITOR[0])


def test_replace_keeps_row_policies(sh, bq, private):
    sh(REPLACE, stdin=stream([(1, "a")]))
    path = add_row_policy(bq)
    sh(f"{REPLACE} {APART}", stdin=stream([(2, "b")], at=1))
    assert bq.rows("t") == [(2, "b")]
    assert bq.control.call("GET", path)["rowAccessPolicies"]
    rewrite = f"{CHUNKS} | {LOAD} {APART} | bq-merge --strategy rewrite"
    result = sh.fails(rewrite, stdin=stream([(2, "c")], at=2))
    assert_rejected(result, 1, "row policies", "--strategy merge")


@pytest.mark.parametrize("guard", [TAGGED, MASKED])
def test_replace_keeps_column_policies_and_descriptions(sh, bq, private, guard):
    secret = V | guard | {"description": "secret"}
    bq.control.create_table(bq.table("t"), [ID, secret])
    wider = stream([(2, "b", 1)], {"id": "int64", "v": "string", "w": "int64"})
    sh(f"{REPLACE} {APART}", stdin=wider)
    assert list_statements(bq)[-1].startswith("MERGE")
    assert secret.items() <= bq.describe("t")["schema"]["fields"][1].items()


def test_masked_values_are_not_compared(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    bq.control.configure(bq.id, masked=True)
    assert_rejected(sh.fails('bq-diff --check "$DATASET.t"', stdin=stream([(1, "a")])), 1, "masks")


def test_an_editor_detects_row_policies_on_a_table_with_rows(sh, bq):
    sh(SYNC, stdin=stream([(1, "a")]))
    add_row_policy(bq)
    bq.control.configure(bq.id, denied=AS_EDITOR)
    job_count = len(bq.list_jobs())
    assert_rejected(sh.fails(SYNC, stdin=stream([(2, "secret")], at=1)), 2, "--staging-dataset")
    assert len(bq.list_jobs()) == job_count


def test_an_editor_loads_an_empty_table_without_row_policies(sh, bq):
    bq.control.create_table(bq.table("t"), [ID, V])
    bq.control.configure(bq.id, denied=AS_EDITOR)
    sh(SYNC, stdin=stream([(1, "a")]))
    assert bq.rows("t", "id, v") == [(1, "a")]
