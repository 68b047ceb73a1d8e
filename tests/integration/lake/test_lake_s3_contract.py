"""What S3's documentation allows or demands, and MinIO never shows."""

import base64
import hashlib
import zlib
from urllib.parse import parse_qs, urlsplit

import pytest

from helpers.loading import assert_rejected, make_random_rows, stream
from helpers.scripted_server import scripted_server  # noqa: F401

PUT = "to-parquet | lake-put s3://lake/t/"
COMPLETED = "<CompleteMultipartUploadResult><Key>k</Key></CompleteMultipartUploadResult>"
DONE = (200, f'  \n<?xml version="1.0" encoding="UTF-8"?>  \n{COMPLETED}')


def make_error_reply(status, code):
    return status, f"<Error><Code>{code}</Code><Message>no</Message></Error>"


class Bucket:
    """Keeps plain objects; a test scripts the replies to completing and to listing uploads."""

    def __init__(self):
        self.objects = {}
        self.agrees_to = {}
        self.crc_rejection = None
        self.enforces_preconditions = True
        self.completions = [DONE]
        self.uploads = [(200, "<ListMultipartUploadsResult><A/></ListMultipartUploadsResult>")]

    def is_precondition_false(self, request, path):
        if not self.enforces_preconditions or path not in self.objects:
            return False
        etag = f'"{len(self.objects[path])}"'
        return "If-None-Match" in request.headers or request.headers.get("If-Match", etag) != etag

    def __call__(self, request):
        url = urlsplit(request.path)
        query = parse_qs(url.query, keep_blank_values=True)
        if "uploads" in query and request.method == "POST":
            if self.crc_rejection and "x-amz-checksum-algorithm" in request.headers:
                return self.crc_rejection
            name = "InitiateMultipartUploadResult"
            return 200, f"<{name}><UploadId>a+b/c=</UploadId></{name}>", self.agrees_to
        if "uploads" in query:
            return self.uploads.pop(0)
        if "partNumber" in query:
            return 200, "", {"ETag": '"a&b"'}
        if "uploadId" in query:
            return self.completions.pop(0) if len(self.completions) > 1 else self.completions[0]
        if "list-type" in query:
            return 200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
        if request.method == "PUT":
            if self.is_precondition_false(request, url.path):
                return make_error_reply(412, "PreconditionFailed")
            self.objects[url.path] = request.body.decode()
        if url.path not in self.objects:
            return make_error_reply(404, "NoSuchKey")
        data = self.objects[url.path]
        return 200, data, {"ETag": f'"{len(data)}"'}


@pytest.fixture
def bucket(sh, server):
    sh.env |= {"AWS_ENDPOINT_URL_S3": server.url, "AWS_REGION": "us-east-1"}
    sh.env |= {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret"}
    server.reply = Bucket()
    return server.reply


def test_a_200_that_ends_in_an_error_is_not_a_completion(sh, server, bucket):
    bucket.completions = [make_error_reply(200, "InternalError"), (200, "  "), DONE]
    sh(PUT, stdin=stream(make_random_rows(3)))
    sent = [r for r in server.requests if r.method == "POST" and "uploadId=a%2Bb%2Fc%3D" in r.path]
    assert len(sent) == 3
    assert sent[0].headers["Content-Type"] == "application/xml"
    assert b'<PartNumber>1</PartNumber><ETag>"a&#38;b"</ETag>' in sent[0].body


def test_every_write_has_its_length_and_a_signed_digest(sh, server, bucket):
    sh(PUT, stdin=stream(make_random_rows(3)))
    writes = [r for r in server.requests if r.method in ("PUT", "POST")]
    for request in writes:
        assert request.headers["Content-Length"] == str(len(request.body))
        assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
    created, _, _, swapped = (r.headers for r in writes if r.path.endswith("_ledger"))
    assert created["If-None-Match"] == "*"
    assert swapped["If-Match"]


def test_a_whole_object_has_the_md5_that_object_lock_demands(sh, server, bucket):
    sh(PUT, stdin=stream(make_random_rows(3)))
    puts = [r for r in server.requests if r.method == "PUT" and "partNumber" not in r.path]
    assert len(puts) == 6  # two test the preconditions
    for put in puts:
        assert base64.b64decode(put.headers["Content-MD5"]) == hashlib.md5(put.body).digest()


def test_a_store_that_checks_crcs_gets_one_with_each_part_and_at_the_end(sh, server, bucket):
    bucket.agrees_to = {"x-amz-checksum-algorithm": "CRC32"}
    sh(PUT, stdin=stream(make_random_rows(3)))
    [part] = [r for r in server.requests if "partNumber" in r.path]
    [completion] = [r for r in server.requests if r.method == "POST" and "uploadId" in r.path]
    crc = base64.b64encode(zlib.crc32(part.body).to_bytes(4)).decode()
    assert part.headers["x-amz-checksum-crc32"] == crc
    assert "x-amz-checksum-crc32" in part.headers["Authorization"]
    assert f"<ChecksumCRC32>{crc}</ChecksumCRC32><ETag>".encode() in completion.body


@pytest.mark.parametrize("rejection", [(501, "NotImplemented"), (400, "InvalidArgument")])
def test_a_store_that_rejects_crc32_gets_a_signed_sha256(sh, server, bucket, rejection):
    bucket.crc_rejection = make_error_reply(*rejection)
    sh(PUT, stdin=stream(make_random_rows(3)))
    [part] = [r for r in server.requests if "partNumber" in r.path]
    assert "x-amz-checksum-crc32" not in part.headers
    assert part.headers["x-amz-content-sha256"] == hashlib.sha256(part.body).hexdigest()


def test_an_upload_that_is_gone_without_its_object_is_no_success(sh, bucket):
    bucket.completions = [make_error_reply(404, "NoSuchUpload")]
    assert_rejected(sh.fails(PUT, stdin=stream(make_random_rows(3))), 75, "were removed")


def test_the_listing_of_uploads_is_paged_and_may_be_forbidden(sh, server, bucket):
    name = "ListMultipartUploadsResult"
    more = "<NextKeyMarker>k+%01</NextKeyMarker><NextUploadIdMarker>u</NextUploadIdMarker>"
    more += "<EncodingType>url</EncodingType>"
    first = (200, f"<{name}><IsTruncated>true</IsTruncated>{more}</{name}>")
    bucket.uploads = [first, make_error_reply(403, "AccessDenied")]
    assert "s3:ListBucketMultipartUploads" in sh(PUT, stdin=stream(make_random_rows(3))).stderr
    assert any("url&key-marker=k%20%01&upload-id-marker=u" in r.path for r in server.requests)


def test_a_store_that_ignores_conditional_writes_is_rejected(sh, bucket):
    bucket.enforces_preconditions = False
    bucket.uploads *= 10
    for header in ("If-None-Match", "If-Match"):
        assert_rejected(sh.fails(PUT, stdin=stream([(1, "a")])), 1, f"ignores {header}")
    sh(PUT, stdin=stream([(1, "a")], at=1), env={"DIFFSYNC_S3_SINGLE_WRITER": "true"})
