"""The emulator rejects the requests, names, schemas and jobs that BigQuery rejects."""

import time

import pytest

from helpers.emulator_api import ID, Api, format_job_error


@pytest.fixture
def api(bq):
    return Api(bq)


@pytest.mark.parametrize(
    ("resource", "error_summary"),
    [
        ({"expiry": "1"}, 'Unknown name "expiry"'),
        ({"expirationTime": "soon"}, "Invalid value at 'Table.expirationTime' (int64)"),
        ({"expirationTime": "1"}, "must be in the future"),
        ({"labels": {"Team": "a"}}, "Label key"),
        ({"labels": {"team": "a.b"}}, "Label value"),
        ({"table": "a.b"}, "Invalid table ID"),
        ({"fields": [{"name": "a(b)", "type": "INT64"}]}, "Invalid field name"),
        ({"fields": [{"name": "名・前", "type": "INT64"}]}, "Invalid field name"),
        ({"fields": [{"name": "_partition_x", "type": "INT64"}]}, "prefixes"),
        ({"fields": [*ID, {"name": "ID", "type": "INT64"}]}, "already exists in schema"),
        ({"fields": [{"name": "a", "type": "TEXT"}]}, "TEXT is not a valid value"),
        ({"fields": [{"name": "a", "type": "RECORD"}]}, "subfields"),
        ({"fields": [{"name": "a", "type": "NUMERIC", "precision": "30"}]}, "precision"),
        ({"fields": [ID[0] | {"description": "x" * 1025}]}, "too long"),
        ({"timePartitioning": {"type": "DAY", "field": "id"}}, "can only be of type"),
        ({"clustering": {"fields": ["other"]}}, "cannot be found"),
        ({"fields": [{"name": "a", "type": "BYTES"}], "clustering": {"fields": ["a"]}}, "BYTES"),
        ({"requirePartitionFilter": True}, "not partitioned"),
    ],
)
def test_a_bad_table_is_rejected(api, bq, resource, error_summary):
    reply = api.create(**resource)
    assert reply.status == 400
    assert error_summary in reply.error_summary
    assert bq.list_tables() == []


def test_requests_are_checked_against_the_discovery_document(api):
    assert 'Unknown name "limit"' in api.send("GET", f"{api.tables}?limit=1").error_summary
    assert "'maxResults'" in api.send("GET", f"{api.tables}?maxResults=all").error_summary
    assert "missing: project" in api.send("GET", "/storage/v1/b").error_summary
    assert "missing: tableReference" in api.send("POST", api.tables, {}).error_summary
    assert "parseError" in api.send("POST", api.tables, b"{").error_summary
    assert (
        "Unsupported content" in api.send("POST", api.tables, {}, Content_Type="a/b").error_summary
    )
    assert api.send("GET", "/bigquery/v3/projects").status == 404


@pytest.mark.parametrize(
    ("fields", "error_summary"),
    [
        ([{"name": "b", "type": "INT64"}], "Field id is missing"),
        ([{"name": "b", "type": "INT64"}, *ID], "changed position"),
        ([{"name": "id", "type": "NUMERIC"}], "changed type from INTEGER to NUMERIC"),
        ([ID[0] | {"mode": "REQUIRED"}], "changed mode"),
        ([*ID, {"name": "b", "type": "INT64", "mode": "REQUIRED"}], "Cannot add required"),
    ],
)
def test_a_patch_may_only_add_or_relax(api, fields, error_summary):
    api.create()
    assert (
        error_summary
        in api.send("PATCH", f"{api.tables}/t", {"schema": {"fields": fields}}).error_summary
    )


def test_a_patch_merges_labels_and_old_rows_gain_nulls(api, bq):
    api.create(labels={"a": "1", "b": "2"}, description="kept")
    api.load(b'{"id":1}')
    fields = [*ID, {"name": "v", "type": "BOOL"}]
    patch = {"labels": {"a": None, "c": "3"}, "schema": {"fields": fields}}
    table = api.send("PATCH", f"{api.tables}/t", patch).json
    assert (table["labels"], table["description"]) == ({"b": "2", "c": "3"}, "kept")
    assert bq.rows("t") == [(1, None)]


def test_fields_trims_a_reply(api):
    api.create()
    reply = api.send("GET", f"{api.tables}/t?fields=numRows,schema/fields(name)")
    assert reply.json == {"numRows": "0", "schema": {"fields": [{"name": "id"}]}}
    assert "Invalid field selection" in api.send("GET", f"{api.tables}/t?fields=a(").error_summary


def test_table_names_respect_case_and_column_names_do_not(api):
    api.create()
    api.run("SELECT ID FROM t")
    assert format_job_error(api.query("SELECT id FROM T")).startswith("notFound")


def test_a_table_expires(api, bq):
    expires = time.time() + 1
    assert api.create(expirationTime=str(int(expires * 1000))).status == 200
    time.sleep(max(0, expires - time.time()))
    assert api.send("GET", f"{api.tables}/t").status == 404


def test_a_datasets_default_expiry_reaches_loaded_tables(api, bq):
    path = f"datasets/{bq.name}"
    assert "at least" in api.send("PATCH", path, {"defaultTableExpirationMs": "1000"}).error_summary
    assert "cannot be changed" in api.send("PATCH", path, {"location": "US"}).error_summary
    api.send("PATCH", path, {"defaultTableExpirationMs": "3600000"})
    api.load(b"")
    table = bq.describe("t")
    assert round((int(table["expirationTime"]) - int(table["creationTime"])) / 60_000) == 60
    assert "resourceInUse" in api.send("DELETE", path).error_summary


def test_dataset_creation(api, bq):
    def create_resource(name, **resource):
        return api.send("POST", "datasets", {"datasetReference": {"datasetId": name}, **resource})

    assert create_resource(f"{bq.name}_us").json["location"] == "US"
    assert create_resource(bq.name).status == 409
    assert "Invalid dataset ID" in create_resource("a-b").error_summary
    assert "location" in create_resource("a", location="tokyo").error_summary


def test_a_job_id_runs_once_and_needs_its_location(api, bq):
    api.create()
    job = api.make_query_job("INSERT t VALUES (1)") | {"jobReference": {"jobId": bq.name}}
    first = api.send("POST", "jobs", job)
    assert first.json["status"] == {"state": "RUNNING"}
    assert api.send("POST", "jobs", job).error_summary.startswith("409 duplicate")
    api.wait(first)
    assert bq.rows("t") == [(1,)]
    for path in (f"jobs/{bq.name}", f"jobs/{bq.name}?location=US", f"queries/{bq.name}"):
        assert api.send("GET", path).error_summary.startswith("404 notFound")


def test_bad_jobs(api):
    api.create()
    job = api.make_query_job("SELECT * FROM t")
    elsewhere = api.send("POST", "jobs", job | {"jobReference": {"location": "US"}})
    assert "was not found in location US" in format_job_error(api.wait(elsewhere))
    bad_id = api.send("POST", "jobs", job | {"jobReference": {"jobId": "a.b"}})
    assert "Invalid job ID" in bad_id.error_summary
    assert "legacy SQL" in api.submit("SELECT 1", useLegacySql=None).error_summary
    assert "priority" in api.submit("SELECT 1", priority="LOW").error_summary
    assert "too large" in api.submit("SELECT 1" + " " * 2**20).error_summary
    assert "exactly one" in api.send("POST", "jobs", {"configuration": {}}).error_summary


def test_table_updates_are_rate_limited_but_dml_is_not_rejected(api):
    api.configure(table_updates_per_10s=2)
    api.create()
    assert not format_job_error(api.load(b""))
    assert format_job_error(api.load(b"")).startswith("rateLimitExceeded")
    assert api.send("PATCH", f"{api.tables}/t", {}).error_summary.startswith(
        "403 rateLimitExceeded"
    )
    api.run("INSERT t VALUES (1)")


def test_the_daily_quota_counts_failures_and_outlives_the_table(api):
    api.configure(table_jobs_per_day=2)
    assert format_job_error(api.load(b"junk")).startswith("invalid")
    assert not format_job_error(api.load(b""))
    assert api.send("DELETE", f"{api.tables}/t").status == 204
    assert format_job_error(api.load(b"")).startswith("quotaExceeded")


def test_dml_has_its_own_limits(api, bq):
    api.create()
    api.configure(dml_per_10s=2, dml_outstanding=1)
    with bq.inject_fault("job_hold") as hold:
        api.submit("DELETE t WHERE TRUE")
        hold.wait()
        assert "Too many DML statements" in format_job_error(api.query("DELETE t WHERE TRUE"))
    assert format_job_error(api.query("DELETE t WHERE TRUE")).startswith("rateLimitExceeded")


def test_a_project_without_billing_loads_but_runs_no_dml(api, google):
    api.project = google.create_project(billing=False)
    assert not format_job_error(api.load(b'{"id":1}'))
    assert format_job_error(api.query("DELETE t WHERE TRUE")).startswith("billingNotEnabled")


def test_denied_permissions(api, google):
    api.create()
    api.configure(denied=["bigquery.tables.create", "bigquery.tables.updateData"])
    assert "bigquery.tables.create denied" in api.create("u").error_summary
    assert format_job_error(api.query("DELETE t WHERE TRUE")).startswith("accessDenied")
    api.project = google.create_project(denied=["bigquery.jobs.create"])
    assert api.submit("SELECT 1").error_summary.startswith("403 accessDenied")
