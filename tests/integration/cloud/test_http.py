"""The retry loop and S3's replies, seen through the state tools and a scripted server."""

import base64
import gzip
import hashlib
import signal
import ssl

import pytest

from helpers.receipts import get_saved_value, receipt, run_sync
from helpers.scripted_server import scripted_server  # noqa: F401
from helpers.services.server import wait_until
from helpers.services.tls import Authority

READ_STATE = "state-get s3://bucket/users --history --verbose"


def make_error_reply(status, code, headers=None):
    return status, f"<Error><Code>{code}</Code><Message>Words.</Message></Error>", headers or {}


NO_KEY = make_error_reply(404, "NoSuchKey")
FIRST_RECEIPT = receipt("r1", {"first_run": True}, "1")


@pytest.fixture(autouse=True)
def _set_s3_endpoint(sh, server):
    sh.env |= {
        "AWS_ENDPOINT_URL_S3": server.url,
        "AWS_ACCESS_KEY_ID": "AKID",
        "AWS_SECRET_ACCESS_KEY": "secret",
    }


@pytest.mark.parametrize(
    "failure",
    [
        None,
        (502, "<html>"),
        make_error_reply(503, "SlowDown"),
        make_error_reply(400, "RequestTimeout"),
        make_error_reply(409, "OperationAborted"),
    ],
)
def test_transient_errors_are_retried(sh, server, failure):
    server.replies(failure, failure, NO_KEY)
    assert sh(READ_STATE).json()["first_run"] is True
    assert len(server.requests) == 3


def test_the_connection_is_kept_alive(sh, server):
    server.replies(NO_KEY, make_error_reply(412, "PreconditionFailed"))
    sh("state-get s3://bucket/users")
    first, second = server.requests
    assert first.client_port == second.client_port


@pytest.mark.parametrize(
    ("name", "knows_authority", "trusted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("other.test", True, False)],
)
def test_tls_checks_the_authority_and_the_name(sh, server, name, knows_authority, trusted):
    authority = Authority()
    (sh.dir / "server.pem").write_text("".join(authority.issue([name])))
    (sh.dir / "ca.pem").write_text((authority if knows_authority else Authority()).pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sh.dir / "server.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.replies(NO_KEY)
    env = {"AWS_ENDPOINT_URL_S3": server.url.replace("http", "https"), "SSL_CERT_FILE": "ca.pem"}
    result = sh(READ_STATE, env=env, check=False)
    assert (result.status, len(server.requests)) == ((0, 1) if trusted else (1, 0)), result
    assert trusted or "cannot trust" in result.stderr


def test_exhausted_retries_exit_75(sh, server):
    server.replies(make_error_reply(500, "InternalError"))
    result = sh.fails(READ_STATE, env={"DIFFSYNC_RETRY_TIME": "300ms"})
    assert result.status == 75
    assert f"gave up after {len(server.requests)} attempts: Words. (InternalError)" in result.stderr


def test_retry_after_sets_the_wait_or_ends_the_retries(sh, server):
    server.replies(make_error_reply(503, "SlowDown", {"Retry-After": 1}), NO_KEY)
    assert "trying again in 1000 ms" in sh(READ_STATE).stderr
    server.replies(
        make_error_reply(503, "SlowDown", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    )
    assert sh.fails(READ_STATE).status == 75
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("reply", "expected_message", "requests"),
    [
        (make_error_reply(403, "AccessDenied"), "s3:ListBucket", 1),
        (make_error_reply(403, "RequestTimeTooSkewed"), "clock is wrong", 1),
        (make_error_reply(400, "ExpiredToken"), "have expired", 2),
        (make_error_reply(400, "TokenRefreshRequired"), "have expired", 2),
        (make_error_reply(403, "InvalidObjectState"), "restore-object", 1),
        ((404, "<html>a proxy</html>"), "HTTP 404", 1),
    ],
)
def test_an_error_reply_is_not_a_first_run(sh, server, reply, expected_message, requests):
    server.replies(reply)
    result = sh.fails(READ_STATE)
    assert (result.status, expected_message in result.stderr) == (1, True), result
    assert len(server.requests) == requests


def test_a_bucket_that_is_read_only_shows_before_the_run(sh, server):
    server.replies(NO_KEY, make_error_reply(403, "AccessDenied"))
    assert "s3:PutObject" in sh.fails("state-get s3://bucket/users").stderr


def test_a_redirect_is_not_followed_but_signed_anew(sh, server):
    moved = make_error_reply(301, "PermanentRedirect", {"Location": f"{server.url}/elsewhere"})
    server.replies(moved, (301, "", {"x-amz-bucket-region": "eu-west-1"}), NO_KEY)
    sh(READ_STATE)
    assert [r.path for r in server.requests] == ["/bucket/users", "/bucket/", "/bucket/users"]
    assert "/eu-west-1/s3/" in server.requests[-1].headers["Authorization"]


def test_a_write_whose_reply_is_lost_is_read_back(sh, server):
    written = []

    def reply(request):
        if request.method == "GET":
            return (200, written[0], {"ETag": '"1"'}) if written else NO_KEY
        assert request.headers["If-None-Match"] == "*"
        written.append(request.body.decode())
        return make_error_reply(412, "PreconditionFailed") if len(written) > 1 else None

    server.reply = reply
    sh("state-put s3://bucket/users", stdin=FIRST_RECEIPT)
    assert [request.method for request in server.requests] == ["GET", "PUT", "PUT", "GET"]


def test_an_idle_server_times_out_and_a_signal_ends_the_wait(sh, server):
    server.reply = lambda _: server.stopping.wait() and None
    result = sh.fails(
        READ_STATE, env={"DIFFSYNC_HTTP_TIMEOUT": "200ms", "DIFFSYNC_RETRY_TIME": "0"}
    )
    assert (result.status, "was silent for 0.2 s" in result.stderr) == (75, True), result
    job = sh.start(READ_STATE)
    wait_until(lambda: len(server.requests) == 2, "the request", 10)
    job.signal("state-get", signal.SIGTERM)
    assert job.wait().status == 128 + signal.SIGTERM


def test_bigquery_is_asked_for_gzip_and_a_damaged_reply_is_asked_for_again(sh, server, google):
    packed = gzip.compress(b'{"error": {"message": "Unpacked words."}}')
    encoding = {"Content-Encoding": "gzip"}
    server.replies((400, packed[:10] + b"\xff" + packed[11:], encoding), (400, packed, encoding))
    result = sh.fails("bq-merge --from d.a --into d.b", env={"DIFFSYNC_BIGQUERY_URL": server.url})
    assert "Unpacked words." in result.stderr
    assert [r.headers["Accept-Encoding"] for r in server.requests] == ["gzip", "gzip"]
    assert "gzip" in server.requests[0].headers["User-Agent"]


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_an_object_stored_as_gzip_arrives_as_it_is(sh, server, google, scheme):
    packed = gzip.compress(b'{"Item":{"id":{"N":"1"}}}\n')
    summary = {"outputFormat": "DYNAMODB_JSON", "exportTime": "2024-01-31T00:00Z", "itemCount": 1}
    md5 = base64.b64encode(hashlib.md5(packed).digest()).decode()
    version = {"ETag": '"1"', "x-goog-generation": 1}
    server.replies(
        (200, summary, version),
        (200, {"dataFileS3Key": "a.json.gz", "itemCount": 1, "md5Checksum": md5}, version),
        (200, packed, version | {"Content-Encoding": "gzip"}),
    )
    env = {"DIFFSYNC_GCS_URL": server.url, "DIFFSYNC_BIGQUERY_URL": server.url}
    assert sh(f"ddb-scan --export {scheme}://bucket/bigquery/", env=env).json()["rows"] == 1


def test_secrets_stay_out_of_the_log(sh, server):
    server.replies(None)
    env = {
        "AWS_ENDPOINT_URL_S3": server.url.replace("//", "//me:hunter2@"),
        "AWS_SESSION_TOKEN": "hunter3",
        "DIFFSYNC_RETRY_TIME": "0",
    }
    result = sh.fails(READ_STATE, env=env)
    assert f"GET {server.url}/bucket/users" in result.stderr
    assert "hunter" not in result.stderr
    result = sh.fails(READ_STATE, env=env | {"AWS_SESSION_TOKEN": "hunter3\n"})
    assert "x-amz-security-token holds a line break" in result.stderr
    assert "hunter" not in result.stderr


@pytest.mark.parametrize("variable", ["DIFFSYNC_RETRY_TIME", "DIFFSYNC_HTTP_TIMEOUT"])
def test_a_mistyped_setting_is_named(sh, variable):
    result = sh.fails(READ_STATE, env={variable: "soon"})
    assert (result.status, f"{variable} takes a duration" in result.stderr) == (2, True)


class StateBucket:
    """One object, in a store that may ignore preconditions or require encryption headers."""

    def __init__(self, ignored_header="", required_headers=None):
        self.ignored_header = ignored_header
        self.required_headers = required_headers or {}
        self.content = b""

    def __call__(self, request):
        etag = f'"{hashlib.md5(self.content).hexdigest()}"'
        if request.method == "GET":
            return (200, self.content, {"ETag": etag}) if self.content else NO_KEY
        if any(request.headers[name] != value for name, value in self.required_headers.items()):
            return make_error_reply(403, "AccessDenied")
        del request.headers[self.ignored_header]
        if request.headers.get("If-Match", etag) != etag or (
            self.content and request.headers["If-None-Match"]
        ):
            return make_error_reply(412, "PreconditionFailed")
        self.content = request.body
        return 200, ""


@pytest.mark.parametrize(
    ("env", "algorithm", "key"),
    [
        ({"DIFFSYNC_STATE_SSE": "AES256"}, "AES256", None),
        ({"DIFFSYNC_STATE_SSE": "aws:kms"}, "aws:kms", None),
        ({"DIFFSYNC_STATE_KMS_KEY": "alias/state"}, "aws:kms", "alias/state"),
    ],
)
def test_every_state_write_has_the_encryption_headers(sh, server, env, algorithm, key):
    header = "x-amz-server-side-encryption"
    server.reply = StateBucket(
        required_headers={header: algorithm, f"{header}-aws-kms-key-id": key}
    )
    sh.env["STATE"] = "s3://bucket/users"
    assert "encryption headers" in sh.fails('state-get "$STATE"').stderr
    sh.env |= env
    run_sync(sh, "r1", "1")
    run_sync(sh, "r2", "2")
    sh('state-put "$STATE" --set 3')
    assert get_saved_value(sh) == "3"


@pytest.mark.parametrize(
    "env",
    [
        {"DIFFSYNC_STATE_SSE": "kms"},
        {"DIFFSYNC_STATE_SSE": "AES256", "DIFFSYNC_STATE_KMS_KEY": "k"},
    ],
)
def test_invalid_state_encryption_is_rejected(sh, server, env):
    result = sh.fails(READ_STATE, env=env)
    assert (result.status, "DIFFSYNC_STATE_SSE" in result.stderr, server.requests) == (2, True, [])


def test_a_store_that_ignores_if_match_is_rejected_and_keeps_its_state(sh, server):
    server.reply = bucket = StateBucket("If-Match")
    sh.env["STATE"] = "s3://bucket/users"
    sh('state-put "$STATE"', stdin=FIRST_RECEIPT)
    saved_content = bucket.content
    for command in ('state-get "$STATE"', 'state-put "$STATE"', 'state-put "$STATE" --reset'):
        result = sh.fails(command, stdin=receipt("r2", {"run": "r1"}, "2"))
        assert (result.status, "ignores If-Match" in result.stderr) == (1, True), result
    assert bucket.content == saved_content
    sh.env["DIFFSYNC_S3_SINGLE_WRITER"] = "true"
    run_sync(sh, "r2", "2")
    assert get_saved_value(sh) == "2"


def test_a_store_that_ignores_if_none_match_is_reported(sh, server):
    server.reply = StateBucket("If-None-Match")
    result = sh.fails("state-put s3://bucket/users", stdin=FIRST_RECEIPT)
    assert (result.status, "ignores If-None-Match" in result.stderr) == (1, True), result


def test_a_directory_bucket_is_rejected_before_any_request(sh, server):
    server.replies(NO_KEY)
    result = sh.fails("state-get s3://ops--usw2-az1--x-s3/users --history")
    assert (result.status, "S3 Express" in result.stderr, server.requests) == (2, True, [])


def test_a_cloud_storage_policy_violation_is_not_a_write_conflict(sh, google, gcs):
    fault = {"status": 412, "reason": "orgPolicyConstraintFailed", "message": "CMEK is required"}
    google.inject_fault("error", about=gcs, call="upload.media", count=None, **fault)
    for command in ('state-get "$GCS/users"', 'state-put "$GCS/users"'):
        result = sh.fails(command, stdin=FIRST_RECEIPT)
        assert (result.status, "CMEK is required" in result.stderr) == (1, True), result
