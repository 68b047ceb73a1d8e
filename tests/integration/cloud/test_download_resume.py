"""A download from S3 or Cloud Storage resumes after a broken connection."""

import base64
import gzip
import hashlib
import json
import random
import re

import pytest

from helpers.scripted_server import scripted_server  # noqa: F401

ITEM_COUNT = 5000
ITEMS = [{"Item": {"id": {"N": str(number**5)}}} for number in range(ITEM_COUNT)]
CONTENT = gzip.compress("".join(f"{json.dumps(item)}\n" for item in ITEMS).encode())


def create_version_headers(version):
    return {"ETag": f'"{version}"', "x-goog-generation": version}


def create_reply(request, byte_limit=None, version=1):
    """The requested range of CONTENT, truncated after `byte_limit` bytes."""
    headers = create_version_headers(version)
    match = re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
    start = int(match[1]) if match else 0
    if match:
        headers["Content-Range"] = f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}"
    headers["Content-Length"] = len(CONTENT) - start
    return 206 if match else 200, CONTENT[start:][:byte_limit], headers


@pytest.fixture(params=["s3", "gs"])
def read_export(request, sh, server, google):
    """Runs ddb-scan. The data file's first reply is truncated; `resume` gives the others."""
    md5 = base64.b64encode(hashlib.md5(CONTENT).digest()).decode()
    summary = {"outputFormat": "DYNAMODB_JSON", "exportTime": "2024-01-31T00:00Z"}
    manifests = [summary, {"dataFileS3Key": "a.json.gz", "md5Checksum": md5}]
    sh.env |= {"AWS_ENDPOINT_URL_S3": server.url, "DIFFSYNC_GCS_URL": server.url}
    sh.env |= {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "secret"}

    def run_scan(resume, **env):
        def reply(http_request):
            if manifests:
                return 200, manifests.pop(0) | {"itemCount": ITEM_COUNT}, create_version_headers(1)
            if len(server.requests) == 3:
                return create_reply(http_request, 1000)
            return resume(http_request)

        server.reply = reply
        return sh(f"ddb-scan --export {request.param}://bucket/export/", env=env, check=False)

    return run_scan


@pytest.mark.parametrize("seed", range(2))
def test_each_byte_is_delivered_once_after_disconnects(read_export, server, seed):
    generator = random.Random(seed)
    result = read_export(lambda request: create_reply(request, generator.randrange(len(CONTENT))))
    assert (result.status, result.records()[1:-1]) == (0, ITEMS), result
    resumed = server.requests[3]
    assert resumed.headers["Range"] == "bytes=999-"
    assert resumed.headers["If-Match"] == '"1"' or "ifGenerationMatch=1" in resumed.path


def test_a_server_that_ignores_range_causes_no_duplicates(read_export):
    result = read_export(lambda _: (200, CONTENT, create_version_headers(1)))
    assert (result.status, result.records()[1:-1]) == (0, ITEMS), result


@pytest.mark.parametrize(
    "resume",
    [
        lambda _: (412, "<Error><Code>PreconditionFailed</Code></Error>"),
        lambda _: (404, "<Error><Code>NoSuchKey</Code><Message>No such object</Message></Error>"),
        lambda request: create_reply(request, version=2),
    ],
    ids=["replaced", "deleted", "precondition ignored"],
)
def test_an_object_that_changes_during_its_download_fails(read_export, resume):
    result = read_export(resume)
    assert (result.status, result.json()["$diffsync"]) == (1, "abort")
    assert "replaced or deleted during its download, after byte 1000" in result.stderr


def test_a_range_that_leaves_a_gap_fails(read_export):
    headers = create_version_headers(1) | {"Content-Range": "bytes 1001-1002/1003"}
    result = read_export(lambda _: (206, "ab", headers))
    assert (result.status, "does not continue the download" in result.stderr) == (1, True)


def test_a_download_without_progress_exits_75(read_export):
    result = read_export(lambda request: create_reply(request, 1), DIFFSYNC_RETRY_TIME="200ms")
    assert (result.status, result.json()["$diffsync"]) == (75, "abort")
