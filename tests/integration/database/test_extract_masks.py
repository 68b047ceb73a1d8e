"""What --exclude and --mask hide never leaves the machine."""

import hashlib
import hmac

import pytest

from helpers.extracting import IncrementalExtractor, extract, get_extract_error

KEY = "0123456789abcdef"


def compute_token(text):
    return hmac.new(KEY.encode(), text.encode(), hashlib.sha256).hexdigest()


@pytest.fixture
def people(sh, db):
    sh.env["DIFFSYNC_MASK_KEY"] = KEY + "\n"
    db.sql("""CREATE TABLE people (id int PRIMARY KEY, email text, pay decimal(6,2), born date);
        INSERT INTO people VALUES (7, 'a@example.com', 1.50, '1980-01-02'), (8, NULL, 10, NULL)""")
    return db.url, "--table", "people"


def test_hmac_tokens_join_across_types_and_null_stays_null(sh, people):
    masks = [f"--mask={name}" for name in ("id=hmac", "email=hmac", "pay=hmac", "born=null")]
    stream = extract(sh, *people, *masks)
    assert stream.types == ["string", "string", "string", "date"]
    assert stream.rows == [
        (compute_token("7"), compute_token("a@example.com"), compute_token("1.5"), None),
        (compute_token("8"), None, compute_token("10"), None),
    ]


def test_an_excluded_column_is_not_even_read(sh, people):
    stream = extract(sh, *people, "--exclude", "email,pay", "--verbose")
    assert (stream.names, stream.begin["scope"]) == (["id", "born"], "whole")
    assert "email" not in stream.stderr
    computed = extract(sh, *people, "--select", "id, upper(email) AS e, born", "--exclude", "e")
    assert computed.rows[0] == ("7", "1980-01-02")
    query = extract(sh, people[0], "--query", "SELECT email, id FROM people", "--exclude", "email")
    assert query.rows == [("7",), ("8",)]


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--exclude", "emial"], "--exclude names 'emial'"),
        (["--select", "id, upper(email) AS e", "--exclude", "email"], "--exclude names 'email'"),
        (["--mask", "emial=null"], "--mask names 'emial'"),
        (["--mask", "email=sha1"], "null or hmac"),
        (["--mask", "id=null"], "all rows would be one"),
        (["--exclude", "id,email,pay,born"], "leaves no column"),
    ],
)
def test_a_usage_error_sends_no_rows(sh, people, options, expected_text):
    assert expected_text in get_extract_error(sh, *people, *options, status=2)


@pytest.mark.parametrize("key", [None, "short"])
def test_hmac_needs_a_long_key(sh, people, key):
    env = {"DIFFSYNC_MASK_KEY": key}
    assert "DIFFSYNC_MASK_KEY" in get_extract_error(
        sh, *people, "--mask", "email=hmac", status=2, env=env
    )


def test_a_message_names_a_masked_key_by_its_token(sh, people):
    message = get_extract_error(
        sh, *people, "--key", "email", "--mask", "email=hmac", "--type", "pay=int64"
    )
    assert compute_token("a@example.com") in message
    assert "example.com" not in message


def test_state_notices_another_mask_or_key(sh, people):
    extractor = IncrementalExtractor(sh, *people, "--cursor", "id")
    extractor.sync("--mask", "email=hmac")
    assert "another --mask" in extractor.get_extract_error()
    assert "--since" not in extractor.get_extract_error(), "old rows would keep their values"
    sh.env["DIFFSYNC_MASK_KEY"] = KEY.upper()
    assert "DIFFSYNC_MASK_KEY" in extractor.get_extract_error("--mask", "email=hmac")
    assert "cannot be masked" in extractor.get_extract_error(
        "--settled", "--mask", "id=hmac", status=2
    )


@pytest.mark.parametrize(("select", "name"), [("*", "id"), ("id AS person, pay", "person")])
def test_batches_keep_a_masked_key_out_of_the_state(sh, people, select, name):
    extractor = IncrementalExtractor(
        sh, *people, "--select", select, f"--mask={name}=hmac", "--max-rows=1"
    )
    assert len(extract(sh, *extractor.build_arguments(), stdin=extractor.build_state()).rows) == 2


def test_the_log_of_ranges_does_not_show_a_masked_key(sh, mysql):
    sh.env["DIFFSYNC_MASK_KEY"] = KEY
    rows = ", ".join(f"({5550100 + n})" for n in range(9))
    mysql.sql(f"CREATE TABLE t (phone int PRIMARY KEY); INSERT INTO t VALUES {rows}")
    options = mysql.url, "--table", "t", "--jobs", "2", "--verbose"
    assert "555010" in extract(sh, *options).stderr
    assert "555010" not in extract(sh, *options, "--mask", "phone=hmac").stderr
