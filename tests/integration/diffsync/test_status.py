"""diffsync --status and --metrics."""

from helpers.syncing import SYNC, only_postgres, read_gauges, read_status

pytestmark = only_postgres
STATUS = "diffsync --status --state state"


def test_the_status_follows_each_run(sh, shop, bq):
    assert "no run has saved a status" in sh.fails(STATUS).stderr
    sh(SYNC)
    shop.sql("DELETE FROM users WHERE id = 1")
    sh(SYNC)
    good = read_status(sh)["users"]
    billed = sum(
        int(job["statistics"].get("query", {}).get("totalBytesBilled", 0)) for job in bq.list_jobs()
    )
    assert (good["strategy"], good["result"], good["last_error"]) == ("diff", "ok", None)
    assert sum(row["bytes_billed"] for row in read_status(sh).values()) == billed > 0
    assert "replace" in sh(STATUS).stdout

    sh.fails(f"{SYNC} users --options '--mask emial=null'")
    assert sh.fails(STATUS).status == 1
    bad = read_status(sh)["users"]
    assert (bad["last_success"], "emial" in bad["last_error"]) == (good["last_success"], True)


def test_a_refused_connection_reaches_the_metrics_and_the_status(sh, shop):
    sh(f"{SYNC} --metrics m.prom")
    before = read_gauges(sh)
    sh.fails(f"{SYNC} --metrics m.prom", env={"DB": shop.build_url("nobody", "wrong")})
    after = read_gauges(sh)
    assert (before["run_success"], after["run_success"]) == (1, 0)
    assert after['success{table="users"}'] == 0
    name = 'last_success_timestamp_seconds{table="users"}'
    assert after[name] == before[name]
    assert read_status(sh)["users"]["result"] == "failed"


def test_lag_counts_the_rows_that_an_append_holds_back(sh, shop):
    shop.sql("INSERT INTO users VALUES (4, 'd', now() - interval '2 hours')")
    sh(
        'diffsync "$DB" ./lake users --append --state state --metrics m.prom'
        " --options '--lookback 3h'"
    )
    assert read_gauges(sh)['lag_seconds{table="users"}'] >= 2 * 3600
