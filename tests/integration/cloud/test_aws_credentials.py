"""AWS's chain. A scripted S3 shows whose keys signed; MinIO verifies those from STS."""

import hashlib
import json
import re
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from helpers.cataloging import REGISTER
from helpers.loading import stream
from helpers.scripted_server import scripted_server  # noqa: F401

READ_STATE = "state-get s3://bucket/users --history"
ROLE = "arn:aws:iam::123456789012:role/sync"
ROLES = "/latest/meta-data/iam/security-credentials/"


def make_keys(name, **more):
    return {"AccessKeyId": name, "SecretAccessKey": "secret", **more}


def format_static_keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = secret\n"


def get_access_key_id(request):
    return re.search("Credential=([^/]+)", request.headers["Authorization"])[1]


def write_aws_file(sh, name, text):
    path = Path(sh.env["HOME"], ".aws", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.fixture
def routes(sh, server):
    """Replies by path; any other path is a key that S3 does not have."""
    table = {}
    no_key = 404, "<Error><Code>NoSuchKey</Code></Error>"
    server.reply = lambda request: table.get(request.path, no_key)
    sh.env["AWS_ENDPOINT_URL_S3"] = server.url
    return table


@pytest.fixture
def get_signing_key(sh, server, routes):
    def read_state(**env):
        sh(READ_STATE, env=env)
        return get_access_key_id(server.requests[-1])

    return read_state


def test_each_provider_takes_precedence_over_the_next(sh, server, routes, get_signing_key):
    assert "found no AWS credentials" in sh.fails(READ_STATE).stderr

    routes["/latest/api/token"] = 200, "session"
    sh.env |= {"AWS_EC2_METADATA_DISABLED": "", "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url}
    assert "attach a role" in sh.fails(READ_STATE).stderr
    routes |= {ROLES: (200, "web\n"), ROLES + "web": (200, make_keys("INSTANCE", Token="t"))}
    assert get_signing_key() == "INSTANCE"
    assert server.requests[-4].method == "PUT"
    assert server.requests[-2].headers["x-aws-ec2-metadata-token"] == "session"
    assert server.requests[-1].headers["x-amz-security-token"] == "t"

    routes["/task"] = 200, make_keys("CONTAINER")
    (sh.dir / "token").write_text("Bearer pod\n")
    sh.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{server.url}/task"
    assert get_signing_key(AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="token") == "CONTAINER"
    assert server.requests[-2].headers["Authorization"] == "Bearer pod"

    write_aws_file(sh, "config", config := "[default]\n" + format_static_keys("CONFIG"))
    assert get_signing_key() == "CONFIG"
    output = json.dumps(make_keys("PROCESS", Version=1))
    write_aws_file(sh, "config", f"{config}credential_process = echo '{output}'")
    assert get_signing_key() == "PROCESS"
    write_aws_file(
        sh,
        "credentials",
        f"[default]\n{format_static_keys('FILE')}[other]\n{format_static_keys('OTHER')}",
    )
    assert get_signing_key() == "FILE"
    assert get_signing_key(AWS_PROFILE="other") == "OTHER"
    assert get_signing_key(AWS_ACCESS_KEY_ID="VARIABLE", AWS_SECRET_ACCESS_KEY="s") == "VARIABLE"


def test_a_config_saved_on_windows_gives_region_and_endpoint(sh, server, get_signing_key):
    text = (
        f"\ufeff# mine\n[profile  dev ]\n{format_static_keys('DEV')}"
        "Region=eu-west-1 \nservices = local\n"
        f"s3 =\n  region = nested\n[services local]\ns3 =\n  endpoint_url = {server.url}/"
    )
    write_aws_file(sh, "config", text.replace("\n", "\r\n"))
    assert (
        get_signing_key(AWS_PROFILE="dev", AWS_ENDPOINT_URL=None, AWS_ENDPOINT_URL_S3=None) == "DEV"
    )
    assert "/eu-west-1/s3/" in server.requests[-1].headers["Authorization"]


def test_a_role_that_minio_grants_works_there(sh, s3, minio):
    """MinIO verifies the signed form, and then the temporary keys that it gave."""
    key, secret = sh.env.pop("AWS_ACCESS_KEY_ID"), sh.env.pop("AWS_SECRET_ACCESS_KEY")
    write_aws_file(
        sh,
        "config",
        f"[default]\nrole_arn = {ROLE}\nsource_profile = default\n"
        f"aws_access_key_id = {key}\naws_secret_access_key = {secret}\n",
    )
    result = sh('state-get "$S3/users" --verbose', env={"AWS_ENDPOINT_URL_STS": minio.url})
    assert f"POST {minio.url}/: 200" in result.stderr


def test_web_identity_on_moto(sh, moto, server, get_signing_key):
    (sh.dir / "token").write_text("a.b.c\n")
    env = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None, "AWS_ROLE_ARN": ROLE}
    assert get_signing_key(AWS_WEB_IDENTITY_TOKEN_FILE="token", **env).startswith("ASIA")
    assert server.requests[-1].headers["x-amz-security-token"]


def test_each_role_of_a_chain_is_assumed_with_the_one_before(sh, server, routes, get_signing_key):
    members = "<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
    result = f"<AssumeRoleResult><Credentials>{members}</Credentials></AssumeRoleResult>"
    routes["/"] = 200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>"
    routes["/task"] = 200, make_keys("TASK")
    write_aws_file(
        sh,
        "config",
        "[default]\nrole_arn = last\nsource_profile = hub\nexternal_id = a&b\n"
        "[profile hub]\nrole_arn = first\ncredential_source = EcsContainer\n",
    )
    sh.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{server.url}/task"
    assert get_signing_key(AWS_ENDPOINT_URL_STS=server.url) == "ROLE"
    forms = [(get_access_key_id(r), dict(parse_qsl(r.body.decode()))) for r in server.requests[1:3]]
    asked = [(who, form["RoleArn"], form.get("ExternalId")) for who, form in forms]
    assert asked == [("TASK", "first", None), ("ROLE", "last", "a&b")]


def test_sso_uses_the_saved_login(sh, server, routes, get_signing_key):
    write_aws_file(
        sh,
        "config",
        "[default]\nsso_session = corp\nsso_account_id = 1\nsso_role_name = Data\n"
        "[sso-session corp]\nsso_start_url = start\nsso_region = eu-west-1\n",
    )
    sh.env["AWS_ENDPOINT_URL_SSO"] = server.url
    assert "aws sso login" in sh.fails(READ_STATE).stderr
    cache = f"sso/cache/{hashlib.sha1(b'corp').hexdigest()}.json"
    write_aws_file(sh, cache, '{"accessToken": "login", "expiresAt": "2001-01-01T00:00:00Z"}')
    assert "login has expired" in sh.fails(READ_STATE).stderr
    write_aws_file(sh, cache, '{"accessToken": "login", "expiresAt": "2999-01-01T00:00:00Z"}')
    granted = {"roleCredentials": {"accessKeyId": "SSO", "secretAccessKey": "s"}}
    routes["/federation/credentials?role_name=Data&account_id=1"] = 200, granted
    assert get_signing_key() == "SSO"
    assert server.requests[-2].headers["x-amz-sso_bearer_token"] == "login"


@pytest.mark.parametrize(("year", "fetches"), [(2999, 1), (2001, 2)])
def test_keys_are_renewed_only_when_due(sh, server, routes, year, fetches):
    routes["/task"] = 200, make_keys("TASK", Expiration=f"{year}-01-01T00:00:00Z")
    sh.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{server.url}/task"
    sh("state-get s3://bucket/users")
    assert [request.path for request in server.requests].count("/task") == fetches


@pytest.mark.parametrize(
    ("config", "env", "expected_message"),
    [
        ("", {"AWS_PROFILE": "typo"}, "no AWS profile 'typo'"),
        ("", {"AWS_ACCESS_KEY_ID": "half"}, "AWS_SECRET_ACCESS_KEY is not set"),
        ("", {"AWS_REGION": "Asia Pacific"}, "not the name of an AWS region"),
        ("hunter2", {}, "line 2: expected NAME = VALUE"),
        ("aws_secret_access_key = hunter2", {}, "has no aws_access_key_id"),
        (format_static_keys('"hunter2"'), {}, "in quotes"),
        (format_static_keys("hunter2 # mine"), {}, "has a comment"),
        ("credential_process = false hunter2", {}, "'false' exited with status 1"),
        ("credential_process = echo hunter2", {}, "invalid JSON"),
        ("role_arn = r", {}, "either source_profile or credential_source"),
        ("role_arn = r\nsource_profile = default", {}, "forms a cycle"),
        ("role_arn = r\nsource_profile = default\nmfa_serial = m", {}, "export-credentials"),
    ],
)
def test_a_broken_provider_does_not_fall_through(sh, server, routes, config, env, expected_message):
    routes["/task"] = 200, make_keys("SOMEONE_ELSE")
    sh.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{server.url}/task"
    write_aws_file(sh, "config", f"[default]\n{config}\n")
    result = sh.fails(READ_STATE, env=env)
    assert (result.status, expected_message in result.stderr) == (1, True), result
    assert "hunter2" not in result.stderr
    assert server.requests == []


@pytest.fixture
def register_command(sh, server):
    """A glue-register that reaches the scripted server, with keys and without a region."""
    sh.env |= {"AWS_ENDPOINT_URL": server.url, "TABLE": "shop.users"}
    sh.env |= {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "secret"}
    receipt = sh("to-parquet | lake-put lake/", stdin=stream([(1, "a")])).json()
    text = json.dumps(receipt).replace(str(sh.dir), "s3://bucket")
    (sh.dir / "receipt.json").write_text(f"{text}\n")
    return f"{REGISTER} <receipt.json"


def test_glue_and_dynamodb_have_no_default_region(sh, server, register_command):
    server.replies((400, {"__type": "AccessDeniedException", "message": "no"}))
    for command in (register_command, "ddb-scan users"):
        result = sh.fails(command)
        assert (result.status, "set AWS_REGION" in result.stderr) == (2, True), result
    assert server.requests == []
    for command in (
        f"{register_command} --region eu-west-1",
        "ddb-scan arn:aws:dynamodb:eu-west-1:123456789012:table/users",
    ):
        assert "these credentials need" in sh.fails(command).stderr
        assert "/eu-west-1/" in server.requests[-1].headers["Authorization"]


def test_a_lake_formation_denial_names_its_own_grants(sh, server, register_command):
    message = "Insufficient Lake Formation permission(s) on users"
    server.replies((400, {"__type": "AccessDeniedException", "Message": message}))
    stderr = sh.fails(f"{register_command} --region eu-west-1").stderr
    assert "lakeformation grant-permissions" in stderr
    assert "these credentials need" not in stderr


def test_addressing_style_is_read_from_the_config_file(sh, routes):
    write_aws_file(
        sh, "config", f"[default]\n{format_static_keys('A')}s3 =\n  addressing_style = dns\n"
    )
    assert "must be auto, virtual or path, not 'dns'" in sh.fails(READ_STATE).stderr
