"""Google's default chain against the emulator, which verifies every proof."""

import json
from pathlib import Path

import pytest

from helpers.loading import save, stream
from helpers.scripted_server import scripted_server  # noqa: F401

READ_STATE = 'state-get "$GCS/users" --history --verbose'


@pytest.fixture
def get_identity(sh, google, gcs):
    """Removes the default key. Reads the bucket, and returns the authenticated account."""
    del sh.env["GOOGLE_APPLICATION_CREDENTIALS"]
    sh.env["DIFFSYNC_IAM_URL"] = google.origin

    def read_state(credentials=None, **env):
        if credentials:
            set_credentials(sh, credentials)
        assert "ya29." not in sh(READ_STATE, env=env).stderr
        return google.list_requests(gcs)[-1].account

    return read_state


def set_credentials(sh, credentials):
    sh.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(credentials.write(sh.dir / "key.json"))


def test_each_provider_takes_precedence_over_the_next(sh, google, get_identity):
    assert "gcloud auth application-default login" in sh.fails(READ_STATE).stderr
    sh.env |= {"NO_GCE_CHECK": "", "GCE_METADATA_HOST": google.origin.removeprefix("http://")}
    assert get_identity().startswith("compute@")

    user, key, inline = (
        google.create_authorized_user(),
        google.create_service_account(),
        google.create_service_account(),
    )
    directory = Path(sh.env["HOME"], ".config/gcloud")
    directory.mkdir(parents=True)
    user.write(directory / "application_default_credentials.json")
    assert get_identity() == user.email
    assert get_identity(key) == key.email
    assert get_identity(DIFFSYNC_GOOGLE_CREDENTIALS=json.dumps(inline.info)) == inline.email


def test_a_server_that_is_not_googles_is_no_metadata_server(sh, server, get_identity):
    server.replies((200, "hello"))
    for host in (server.url.removeprefix("http://"), sh.env["GCE_METADATA_HOST"]):
        result = sh.fails(READ_STATE, env={"NO_GCE_CHECK": None, "GCE_METADATA_HOST": host})
        assert (result.status, "found no Google credentials" in result.stderr) == (1, True)


def test_impersonation_by_file_and_by_variable(sh, google, get_identity):
    source, target = google.create_service_account(), google.create_service_account()
    assert (
        get_identity(google.create_impersonated_credentials(source, target.email)) == target.email
    )
    sh.env["DIFFSYNC_GOOGLE_IMPERSONATE"] = target.email
    assert get_identity(source) == target.email
    google.configure(target.email, denied=["iam.serviceAccounts.getAccessToken"])
    assert (
        f"grant {source.email} roles/iam.serviceAccountTokenCreator" in sh.fails(READ_STATE).stderr
    )


def test_delegates_come_before_the_account_to_act_as(sh, google, gcs, server):
    server.replies((403, {}))
    chain = {"DIFFSYNC_IAM_URL": server.url, "DIFFSYNC_GOOGLE_IMPERSONATE": "a@p.test,b@p.test"}
    sh.fails(READ_STATE, env=chain)
    (request,) = server.requests
    assert request.path == "/v1/projects/-/serviceAccounts/b%40p.test:generateAccessToken"
    assert json.loads(request.body)["delegates"] == ["projects/-/serviceAccounts/a@p.test"]


def test_a_user_has_the_project_of_gclouds_active_configuration(sh, google, bq):
    set_credentials(sh, google.create_authorized_user())
    del sh.env["GOOGLE_CLOUD_PROJECT"]
    project, dataset = bq.id.split(".")
    load = f"bq-load {dataset}.t {save(sh, stream([]))}"
    assert "set GOOGLE_CLOUD_PROJECT" in sh.fails(load).stderr
    directory = Path(sh.env["HOME"], ".config/gcloud")
    (directory / "configurations").mkdir(parents=True)
    (directory / "active_config").write_text("work")
    (directory / "configurations/config_work").write_text(f"[core]\nproject = {project}\n")
    assert sh(load).json()["target"]["name"] == bq.table("t")


def test_quota_project(sh, google, gcs, get_identity):
    user = google.create_authorized_user()
    user.info["quota_project_id"] = google.create_project("from-file")
    google.create_project("from-variable")
    for variable, sent in [("", "from-file"), ("from-variable", "from-variable")]:
        get_identity(user, GOOGLE_CLOUD_QUOTA_PROJECT=variable)
        assert google.list_requests(gcs)[-1].headers["x-goog-user-project"] == sent


def test_federation_from_a_file_and_a_url(sh, google, server, get_identity):
    (sh.dir / "token").write_text("\ufeffa+b/c=\r\n")
    from_file = google.create_external_account("a+b/c=", {"file": "token"})
    assert get_identity(from_file) == from_file.email

    server.replies((200, {"value": "t"}))
    shape = {"type": "json", "subject_token_field_name": "value"}
    source = {"url": f"{server.url}/?a=b", "headers": {"Metadata": "true"}, "format": shape}
    target = google.create_service_account()
    from_url = google.create_impersonated_credentials(
        google.create_external_account("t", source), target.email
    )
    assert get_identity(from_url) == target.email
    assert server.requests[0].headers["Metadata"] == "true"


def test_federation_from_a_program_needs_consent(sh, google, get_identity):
    (sh.dir / "my program").write_text(
        'echo "$GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE" >ran\n'
        """echo '{"version": 1, "success": true, "id_token": "t"}'"""
    )
    account = google.create_external_account(
        "t", {"executable": {"command": "/bin/sh 'my program'"}}
    )
    set_credentials(sh, account)
    assert "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1" in sh.fails(READ_STATE).stderr
    assert not (sh.dir / "ran").exists()
    sh.env["GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"] = "1"
    assert get_identity() == account.email
    assert (sh.dir / "ran").read_text() == account.info["audience"] + "\n"

    hanging = {"command": "sleep 30", "timeout_millis": 100}
    set_credentials(sh, google.create_external_account("t", {"executable": hanging}))
    assert "'sleep' failed: the process did not finish in time" in sh.fails(READ_STATE).stderr


def test_federation_from_an_ecs_task(sh, google, server, get_identity):
    server.replies((200, {"AccessKeyId": "ASIA1", "SecretAccessKey": "s/+", "Token": "t+/="}))
    sh.env |= {"AWS_CONTAINER_CREDENTIALS_FULL_URI": server.url, "AWS_REGION": "eu-west-1"}
    account = google.create_aws_account("ASIA1", "s/+", "t+/=")
    assert get_identity(account) == account.email
    set_credentials(sh, google.create_aws_account("ASIA1", "another", "t+/="))
    assert "workload identity provider" in sh.fails(READ_STATE).stderr


@pytest.mark.parametrize(
    ("seconds", "rejections", "tokens"), [(3600, 0, 1), (3600, 1, 2), (0.9, 0, 2)]
)
def test_a_token_is_renewed_only_when_due(sh, google, gcs, seconds, rejections, tokens):
    """state-get makes two calls here. A lifetime under a second is reported as 0."""
    account = google.create_service_account(token_seconds=seconds)
    set_credentials(sh, account)
    google.inject_fault("expire_token", about=gcs, count=rejections)
    sh('state-get "$GCS/users"')
    assert [request.call for request in google.list_requests(account.email)].count(
        "token"
    ) == tokens


@pytest.mark.parametrize(
    ("status", "reason", "exit_status", "calls"),
    [
        (403, "rateLimitExceeded", 0, 3),
        (503, "backendError", 0, 3),
        (502, "", 0, 3),
        (403, "quotaExceeded", 1, 1),
        (401, "authError", 1, 2),
    ],
)
def test_the_error_reason_decides_on_a_retry(sh, google, gcs, status, reason, exit_status, calls):
    google.inject_fault("error", about=gcs, status=status, reason=reason, count=2)
    assert sh(READ_STATE, check=False).status == exit_status
    assert len(google.list_requests(gcs)) == calls


def test_revoked_credentials_give_a_hint(sh, google, gcs):
    for account, hint in [
        (google.create_service_account(), "keys create"),
        (google.create_authorized_user(), "sign in again"),
    ]:
        set_credentials(sh, account)
        google.revoke(account.email)
        assert hint in sh.fails(READ_STATE).stderr


def test_a_wrong_clock_is_named(sh, google, gcs, server):
    words = "Invalid JWT: Token must be a short-lived token and in a reasonable timeframe."
    server.replies((503, ""), (400, {"error": "invalid_grant", "error_description": words}))
    account = google.create_service_account()
    account.info["token_uri"] = server.url
    set_credentials(sh, account)
    assert "clock is wrong" in sh.fails(READ_STATE).stderr


def test_bad_keys_are_explained_and_never_quoted(sh, google, gcs):
    info = google.create_service_account().info
    text, pem = json.dumps(info), info["private_key"]
    for variable, value, words in [
        ("GOOGLE_APPLICATION_CREDENTIALS", text, "goes in DIFFSYNC_GOOGLE_CREDENTIALS"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "gone.json", "cannot open 'gone.json'"),
        ("DIFFSYNC_GOOGLE_CREDENTIALS", text[:400], "invalid JSON"),
        ("DIFFSYNC_GOOGLE_CREDENTIALS", text.replace("\\n", "\\\\n"), "not an RSA key"),
        ("DIFFSYNC_GOOGLE_CREDENTIALS", '{"installed": {}}', '"type" is missing'),
    ]:
        result = sh.fails(READ_STATE, env={variable: value})
        assert (result.status, words in result.stderr) == (1, True), result
        assert pem.splitlines()[1][:16] not in result.stderr
