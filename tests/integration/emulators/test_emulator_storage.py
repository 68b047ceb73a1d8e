"""The emulator's Cloud Storage."""

import pytest

from helpers.emulator_api import Api


@pytest.fixture
def api(bq):
    return Api(bq)


def put_object(api, bucket, data, generation=None):
    condition = "" if generation is None else f"&ifGenerationMatch={generation}"
    return api.send(
        "POST", f"/upload/storage/v1/b/{bucket}/o?uploadType=media&name=a%2Fb{condition}", data
    )


def test_generations_guard_writes_and_deletes(api, gcs):
    path = f"/storage/v1/b/{gcs}/o/a%2Fb"
    first = put_object(api, gcs, b"one", 0).json["generation"]
    assert put_object(api, gcs, b"two", 0).error_summary.startswith("412 conditionNotMet")
    second = put_object(api, gcs, b"two", first).json["generation"]
    assert put_object(api, gcs, b"three", first).status == 412
    reply = api.send("GET", f"{path}?alt=media")
    assert (reply.data, reply.headers["x-goog-generation"]) == (b"two", second)
    assert api.send("GET", f"{path}?alt=media", Range="bytes=1-").data == b"wo"
    assert api.send("DELETE", f"{path}?ifGenerationMatch={first}").status == 412
    assert [api.send("DELETE", path).status for _ in range(2)] == [204, 404]


def test_a_missing_bucket_differs_from_a_missing_object(api, gcs):
    assert "No such object" in api.send("GET", f"/storage/v1/b/{gcs}/o/a").error_summary
    assert "bucket does not exist" in api.send("GET", f"/storage/v1/b/{gcs}x/o/a").error_summary


def test_a_slash_in_a_name_must_be_escaped(api, gcs):
    put_object(api, gcs, b"")
    assert api.send("GET", f"/storage/v1/b/{gcs}/o/a/b").status == 404


def test_a_resumable_upload_checks_its_condition_at_the_end(api, google, gcs):
    path = f"/upload/storage/v1/b/{gcs}/o?uploadType=resumable&name=a&ifGenerationMatch=0"
    first, second = (api.send("POST", path).headers["Location"] for _ in range(2))
    assert api.put(first, "0-2/3", b"one").json["size"] == "3"
    assert api.put(second, "0-2/3", b"two").status == 412
    assert google.get_object(gcs, "a") == b"one"


def test_listing_pages_and_groups(api, google, gcs):
    for name in ("p/a", "p/b/1", "p/b/2", "q"):
        google.put_object(gcs, name, b"")
    path = f"/storage/v1/b/{gcs}/o?prefix=p/&delimiter=/&maxResults=1"
    first = api.send("GET", path).json
    assert [item["name"] for item in first["items"]] == ["p/a"]
    token = first["nextPageToken"]
    assert "Invalid page token" in api.send("GET", f"{path}&pageToken={token}").error_summary
    second = api.send("GET", f"{path}&pageToken={token.replace('+', '%2B')}").json
    assert second == {"kind": "storage#objects", "prefixes": ["p/b/"]}


def test_limits_and_permissions(api, google, gcs):
    google.configure(f"gs://{gcs}", object_writes_per_10s=1, denied=["storage.objects.get"])
    assert [put_object(api, gcs, b"").status for _ in range(2)] == [200, 429]
    assert api.send("GET", f"/storage/v1/b/{gcs}/o/other").status == 403
