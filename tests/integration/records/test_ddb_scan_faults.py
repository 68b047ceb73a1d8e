"""ddb-scan's paging, retries and pacing, against a scripted DynamoDB."""

import json
import zlib
from datetime import UTC, datetime, timedelta

import pytest

from helpers.loading import SYNC, disable_rate_limits
from helpers.scripted_server import Handler, scripted_server  # noqa: F401

TABLE = {
    "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
    "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}],
}
DESCRIPTION = (200, {"Table": TABLE})


def make_key(number):
    return {"id": {"N": str(number)}}


def make_page(numbers, last=None, units=1):
    body = {"Items": [make_key(n) for n in numbers], "Count": len(numbers)}
    body |= {"ConsumedCapacity": {"CapacityUnits": units}}
    text = json.dumps(body if last is None else body | {"LastEvaluatedKey": make_key(last)})
    return 200, text, {"x-amz-crc32": zlib.crc32(text.encode())}


def make_error_response(code):
    return 400, {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": "not now"}


def scan(sh, server, options="", **env):
    env |= {"AWS_ENDPOINT_URL_DYNAMODB": server.url, "AWS_REGION": "us-east-1"}
    env |= {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret"}
    return sh(f"ddb-scan users --jobs 1 {options}", env=env, check=False)


def get_requests(server, name):
    return [json.loads(request.body).get(name) for request in server.requests[1:]]


def test_a_throttled_or_damaged_page_is_retried(sh, server):
    status, text, headers = make_page([2], last=2)
    server.replies(
        DESCRIPTION,
        make_page([1], last=1),
        make_error_response("ProvisionedThroughputExceededException"),
        make_error_response("RequestLimitExceeded"),
        (status, text.replace('"2"', '"7"'), headers),
        (status, text, headers),
        make_page([], last=3),
        make_page([4]),
    )
    result = scan(sh, server)
    assert result.status == 0
    assert result.records()[1:-1] == [make_key(1), make_key(2), make_key(4)]
    assert get_requests(server, "ExclusiveStartKey") == [
        None,
        *[make_key(1)] * 4,
        make_key(2),
        make_key(3),
    ]


def test_endless_throttling_is_a_transient_error(sh, server):
    server.replies(DESCRIPTION, make_page([1], last=1), make_error_response("ThrottlingException"))
    result = scan(sh, server, DIFFSYNC_RETRY_TIME="1s")
    assert result.status == 75
    assert result.json()["$diffsync"] == "abort"


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("AccessDeniedException", "dynamodb:Scan"),
        ("UnrecognizedClientException", "access key is mistyped"),
        ("InvalidSignatureException", "secret does not belong"),
    ],
)
def test_rejected_credentials_have_a_hint(sh, server, code, hint):
    server.replies(DESCRIPTION, make_error_response(code))
    result = scan(sh, server)
    assert (result.status, hint in result.stderr) == (1, True), result


def test_pages_grow_to_the_rate_limit_and_shrink_when_items_cost_more(sh, server):
    server.replies(
        DESCRIPTION,
        make_page([1], last=1, units=1),
        make_page([2, 3, 4, 5], last=5, units=4),
        make_page([6], last=6, units=20),
        make_page([7], units=1),
    )
    result = scan(sh, server, "--max-rcu 100")
    assert get_requests(server, "Limit") == [1, 4, 16, 5]
    assert result.json()["counters"] == {"read_units": 26}


@pytest.mark.parametrize(
    ("options", "expected"), [("", "12:00:00Z"), ("--eventually-consistent", "11:55:00Z")]
)
def test_an_eventually_consistent_scan_backdates_its_snapshot(
    sh, server, monkeypatch, options, expected
):
    monkeypatch.setattr(Handler, "date_time_string", lambda _: "Wed, 31 Jan 2024 12:00:00 GMT")
    server.replies(DESCRIPTION, make_page([1]))
    assert scan(sh, server, options).records()[0]["snapshot"] == f"2024-01-31T{expected}"


def test_a_copied_data_pipeline_dump_keeps_its_scheduled_time(sh):
    entry = {"url": "s3://dumps/users/2015-11-20-01-02-03/part"}
    (sh.dir / "manifest").write_text(json.dumps({"entries": [entry]}))
    (sh.dir / "part").write_text('{"id":{"s":"a"}}\n')
    assert sh("ddb-scan --export ./").records()[0]["snapshot"] == "2015-11-20T01:02:03Z"


def merge_incremental_export(sh, hours_ago, changes):
    name = f"AWSDynamoDB/{hours_ago}"
    end_time = datetime.now(UTC) - timedelta(hours=hours_ago)
    summary = {"outputFormat": "DYNAMODB_JSON", "exportType": "INCREMENTAL_EXPORT"}
    summary |= {"exportToTime": end_time.isoformat(), "itemCount": len(changes)}
    entry = {"dataFileS3Key": "changes.json", "itemCount": len(changes)}
    metadata = {"Metadata": {"WriteTimestampMicros": {"N": "1"}}}
    (sh.dir / name / "data").mkdir(parents=True)
    (sh.dir / name / "manifest-summary.json").write_text(json.dumps(summary))
    (sh.dir / name / "manifest-files.json").write_text(json.dumps(entry))
    lines = [f"{json.dumps(metadata | change)}\n" for change in changes]
    (sh.dir / name / "data/changes.json").write_text("".join(lines))
    return sh(f"ddb-scan --export {name} | ddb-to-json | from-ndjson | {SYNC}", check=False)


def test_an_older_incremental_export_cannot_restore_a_deleted_row(sh, bq):
    disable_rate_limits(bq)
    inserts = [{"Keys": make_key(number), "NewImage": make_key(number)} for number in (1, 2)]
    assert merge_incremental_export(sh, 3, inserts).status == 0
    assert merge_incremental_export(sh, 1, [{"Keys": make_key(1)}]).status == 0
    assert merge_incremental_export(sh, 2, inserts).status == 4
    assert bq.rows("t", "id") == [(2,)]
