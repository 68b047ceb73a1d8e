"""A target refuses a column that earlier runs excluded or masked."""

import pytest

from helpers.loading import disable_rate_limits

EXTRACT = 'db-extract "$PG_URL" --table people'
CHUNKS = "to-ndjson | gzip-chunk"
ROUTES = {
    "merge": f"{CHUNKS} | bq-load $DATASET.people {{}} | bq-merge",
    "replace": f"{CHUNKS} | bq-load $DATASET.people --mode replace {{}}",
    "append": "to-parquet | bq-load $DATASET.people --mode append {}",
    "repair": f"bq-diff $DATASET.people --add-columns | {CHUNKS} | bq-load $DATASET.people {{}}"
    " | bq-merge",
    "named staging": f"{CHUNKS} | bq-load $DATASET.people --staging-table s {{}} >/dev/null"
    " && bq-merge --from $DATASET.s --into $DATASET.people",
    "through a filter": "to-ndjson | ndjson-map --whole -- cat | from-ndjson | to-parquet"
    " | bq-load $DATASET.people --mode replace {}",
}
WAYS_TO_HIDE = [
    "--exclude SSN",
    "--mask SSN=null",
    "--rename SSN=token --mask SSN=hmac",
    "--select id,name",
    "--select 'id, upper(name) AS name'",
]
WORDS = "earlier runs excluded, masked or did not select column 'SSN'"


@pytest.fixture
def people(sh, pg):
    sh.env["DIFFSYNC_MASK_KEY"] = "0123456789abcdef"
    pg.sql("""CREATE TABLE people (id int PRIMARY KEY, name text, "SSN" text);
        INSERT INTO people VALUES (1, 'a', 'secret')""")
    return pg


@pytest.mark.parametrize(
    ("route", "hiding"),
    [("merge", way) for way in WAYS_TO_HIDE] + [(r, WAYS_TO_HIDE[0]) for r in list(ROUTES)[1:]],
)
def test_bigquery_takes_a_hidden_column_only_once_it_is_revealed(
    sh, people, bq, google, route, hiding
):
    disable_rate_limits(bq)
    plain, revealing = ROUTES[route].format(""), ROUTES[route].format("--reveal ssn")
    sh(f"{EXTRACT} {hiding} | {plain}")
    sh(f"{EXTRACT} {hiding} | {plain}")
    before = len(google.list_requests())
    refused = sh.fails(f"{EXTRACT} | {plain}").stderr
    assert WORDS in refused
    assert "--reveal 'SSN'" in refused
    assert not [r for r in google.list_requests()[before:] if "/upload/" in r.path]
    assert "secret" not in str(bq.rows("people"))

    sh(f"{EXTRACT} | {revealing}")
    assert "secret" in str(bq.rows("people"))
    sh(f"{EXTRACT} | {plain}")


@pytest.mark.parametrize(
    "put", ["bq-load $DATASET.people --mode append", "lake-put l/ --mode append"]
)
def test_a_hidden_column_cannot_leave_under_another_name_or_under_none(sh, people, bq, put):
    disable_rate_limits(bq)
    people.sql('ALTER TABLE people ADD "born.at" timestamptz')
    sh(f"{EXTRACT} --exclude SSN,born.at | {CHUNKS} | {put}")
    renamed = f"{EXTRACT} --exclude born.at --rename SSN=tax | {CHUNKS} | {put}"
    assert WORDS in sh.fails(renamed).stderr
    settled = "--select id --cursor born.at --settled --state -"
    as_cursor = f"state-get s | {EXTRACT} {settled} | {CHUNKS} | {put}"
    assert "select column 'born_at'" in sh.fails(as_cursor).stderr
    unnamed = f"{EXTRACT} | to-ndjson --plain | gzip-chunk | {put}"
    assert "that these records may hold" in sh.fails(unnamed).stderr
    sh(f"{EXTRACT} | {CHUNKS} | {put} --reveal SSN,born.at")


def test_many_hidden_columns_are_remembered_and_revealed_one_by_one(sh, pg, bq):
    disable_rate_limits(bq)
    names = [f"c{number}" for number in range(300)]
    pg.sql(f"CREATE TABLE people (id int, x int, {', '.join(f'{name} int' for name in names)})")
    pg.sql("INSERT INTO people VALUES (1)")

    def command(hidden, options=""):
        select = f"--select id,x,{','.join(names[:15])}" if len(hidden) <= 15 else ""
        load = ROUTES["replace"].format(options)
        return f"{EXTRACT} {select} --exclude {','.join(hidden)} | {load}"

    assert "can record 280 hidden columns, not 300" in sh.fails(command(names)).stderr
    sh(command(names[:15]))
    assert "column 'c14'" in sh.fails(command(names[:14])).stderr
    assert "column 'c1'" in sh.fails(command(names[2:15], "--reveal c0")).stderr
    sh(command(names[2:15], "--reveal c0,c1"))
    assert "column 'c14'" in sh.fails(command(names[2:14])).stderr
    assert sum("hidden" in label for label in bq.describe("people")["labels"]) == 2


@pytest.mark.parametrize("hiding", WAYS_TO_HIDE)
def test_a_lake_takes_a_hidden_column_only_once_it_is_revealed(sh, people, hiding):
    put = f"{CHUNKS} | lake-put lake/"
    sh(f"{EXTRACT} {hiding} | {put}")
    assert WORDS in sh.fails(f"{EXTRACT} | {put}").stderr
    assert WORDS in sh.fails(f"{EXTRACT} | {put} --mode append").stderr
    assert "secret" not in sh("lake-cat lake/").stdout

    sh(f"{EXTRACT} | {put} --reveal ssn")
    assert "secret" in sh("lake-cat lake/").stdout
    sh(f"{EXTRACT} | {put}")


@pytest.mark.parametrize("action", ["", "--repair"])
def test_diffsync_without_its_options_uploads_nothing_hidden(sh, people, bq, action):
    disable_rate_limits(bq)
    sync = 'mkdir -p state && diffsync "$PG_URL" $DATASET --state state'
    assert "--options '--exclude COLUMN'" in sh.fails(f"{sync} --exclude SSN").stderr
    sh(f"{sync} --options '--exclude SSN'")
    assert WORDS in sh.fails(f"{sync} {action}").stderr
    assert "secret" not in str(bq.rows("people"))
    sh(f"{sync} --options '--reveal SSN' {action}")
    assert "secret" in str(bq.rows("people"))
