"""Google's own auth library gets tokens from the emulator, and bad credentials get none."""

import time
from urllib.parse import urlencode, urlsplit

import pytest
from google.auth import aws, crypt, exceptions, identity_pool, jwt
from google.auth.compute_engine import _metadata
from google.auth.transport.requests import Request
from google.oauth2 import credentials, service_account

from helpers.emulator_api import Api

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


@pytest.fixture
def api(bq, sh, monkeypatch):
    # Some credentials look up an access boundary at a fixed host; that ends at a closed port.
    monkeypatch.setenv("https_proxy", sh.env["https_proxy"])
    return Api(bq)


def get_status_with_token(api, credential):
    credential.refresh(Request())
    api.token = credential.token
    return api.send("GET", api.tables).status


def load_key_credentials(info, scopes=SCOPES):
    return service_account.Credentials.from_service_account_info(info, scopes=scopes)


def test_a_key_must_be_the_accounts_own_and_not_revoked(api, google):
    account, other = google.create_service_account(), google.create_service_account()
    assert get_status_with_token(api, load_key_credentials(account.info)) == 200
    with pytest.raises(exceptions.RefreshError, match="Invalid JWT Signature"):
        get_status_with_token(
            api, load_key_credentials(account.info | {"private_key": other.info["private_key"]})
        )
    google.revoke(account.email)
    assert api.send("GET", api.tables).status == 401
    with pytest.raises(exceptions.RefreshError, match="invalid_grant"):
        get_status_with_token(api, load_key_credentials(account.info))


def test_a_jwts_claims_are_checked(api, google):
    info, now = google.create_service_account().info, int(time.time())

    def request_grant(**changes):
        claims = {"iss": info["client_email"], "scope": SCOPES[0], "iat": now, "exp": now + 3600}
        claims |= {"aud": "https://oauth2.googleapis.com/token", **changes}
        assertion = jwt.encode(crypt.RSASigner.from_service_account_info(info), claims)
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
        kind = "application/x-www-form-urlencoded"
        return api.send("POST", "/token", urlencode(form).encode(), Content_Type=kind).json

    assert request_grant()["expires_in"] == 3600
    assert request_grant(scope="bigquery")["error"] == "invalid_scope"
    for bad in ({"aud": "other"}, {"exp": now - 1}, {"exp": now + 7200}, {"iat": now + 900}):
        assert request_grant(**bad)["error"] == "invalid_grant"


def test_a_token_has_scopes_and_expires(api, bq, google, gcs):
    key = load_key_credentials(
        google.create_service_account().info, ["https://www.googleapis.com/auth/bigquery"]
    )
    assert get_status_with_token(api, key) == 200
    assert (
        "insufficient authentication scopes"
        in api.send("GET", f"/storage/v1/b/{gcs}").error_summary
    )
    uri = api.begin_upload(api.make_load_job())
    bq.inject_fault("expire_token", call="upload.status")
    assert [api.put(uri, "*/*").status for _ in range(2)] == [401, 401]
    assert (
        get_status_with_token(
            api, load_key_credentials(google.create_service_account(token_seconds=0).info)
        )
        == 401
    )


def test_a_users_refresh_token(api, google):
    info = {
        name: value
        for name, value in google.create_authorized_user().info.items()
        if name != "type"
    }
    assert get_status_with_token(api, credentials.Credentials(None, **info)) == 200
    with pytest.raises(exceptions.RefreshError, match="invalid_client"):
        get_status_with_token(
            api, credentials.Credentials(None, **info | {"client_secret": "wrong"})
        )


def test_a_quota_project_needs_a_permission(api, google):
    allowed, denied = (
        google.create_project(),
        google.create_project(denied=["serviceusage.services.use"]),
    )
    assert api.send("GET", api.tables, x_goog_user_project=allowed).status == 200
    assert "serviceusage" in api.send("GET", api.tables, x_goog_user_project=denied).error_summary


def test_the_metadata_server(api, google):
    path = "instance/service-accounts/default/token"
    assert api.send("GET", f"/computeMetadata/v1/{path}").status == 403
    root = f"http://{urlsplit(google.origin).netloc}/computeMetadata/v1/"
    api.token = _metadata.get(Request(), path, root=root)["access_token"]
    assert api.send("GET", api.tables).status == 200


@pytest.fixture
def aws_key(monkeypatch):
    key = {"ACCESS_KEY_ID": "AKIDEXAMPLE", "SECRET_ACCESS_KEY": "s/e+c", "SESSION_TOKEN": "t+o/k="}
    for name, value in (key | {"REGION": "ap-northeast-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return key.values()


def test_federation_from_aws_recomputes_the_signature(api, google, aws_key, monkeypatch):
    info = google.create_aws_account(*aws_key).info
    assert get_status_with_token(api, aws.Credentials.from_info(info, scopes=SCOPES)) == 200
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    with pytest.raises(exceptions.OAuthError, match="wrong signature"):
        get_status_with_token(api, aws.Credentials.from_info(info, scopes=SCOPES))


def test_federation_from_a_file_then_impersonation(api, bq, google, tmp_path):
    (tmp_path / "token").write_text("subject")
    source, target = (
        google.create_external_account("subject", {"file": str(tmp_path / "token")}),
        google.create_service_account(),
    )
    info = google.create_impersonated_credentials(source, target.email).info
    assert (
        get_status_with_token(api, identity_pool.Credentials.from_info(info, scopes=SCOPES)) == 200
    )
    assert bq.list_requests()[-1].account == target.email
    google.configure(target.email, denied=["iam.serviceAccounts.getAccessToken"])
    with pytest.raises(exceptions.RefreshError, match="getAccessToken"):
        get_status_with_token(api, identity_pool.Credentials.from_info(info, scopes=SCOPES))
