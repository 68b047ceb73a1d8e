"""Tokens without a key file: the metadata server, STS and impersonation."""

import hashlib
import hmac
import json
import re
import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from .auth import CLOUD_PLATFORM, HOUR, SCOPE_PREFIX, Account, Auth
from .errors import ApiError, Json, OAuthError, make_invalid_error, make_not_found_error
from .policy import Policy
from .web.messages import Request, Response, make_json_response, parse_object

TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
AWS_TOKEN_TYPE = "urn:ietf:params:aws:token-type:aws4_request"
VERIFICATION_URL = "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\d{8}/([\w-]+)/sts/aws4_request), ?"
    r"SignedHeaders=([\w;-]+), ?Signature=([0-9a-f]{64})"
)
TARGET_HEADER = "x-goog-cloud-target-resource"


@dataclass(frozen=True)
class Provider:
    """A workload identity provider, which trusts one AWS key or one subject token."""

    account: Account
    subject_token: str = ""
    access_key: str = ""
    secret_key: str = ""
    session_token: str = ""


def compute_sigv4(secret: str, scope: str, url: str, headers: dict[str, str], signed: str) -> str:
    parts = urlsplit(url)
    lines = "".join(f"{name}:{headers[name].strip()}\n" for name in signed.split(";"))
    query = urlencode(sorted(parse_qsl(parts.query)))
    payload = hashlib.sha256().hexdigest()
    canonical = "\n".join(["POST", parts.path or "/", query, lines, signed, payload])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, digest])
    key = f"AWS4{secret}".encode()
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


def check_aws_token(subject_token: str, audience: str, provider: Provider) -> None:
    """Verify `subject_token` as Google and AWS do; raise ValueError or KeyError if invalid."""
    if not subject_token.startswith("%7B"):
        raise ValueError("it is not percent-encoded JSON")
    call = json.loads(unquote(subject_token))
    headers = {header["key"].lower(): header["value"] for header in call["headers"]}
    match = AUTHORIZATION.fullmatch(headers["authorization"])
    if not match:
        raise ValueError("malformed Authorization")
    access_key, scope, region, signed, signature = match.groups()
    names = signed.split(";")
    signed_at = datetime.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%S%z").timestamp()
    url = call["url"].replace("/?", "?")
    checks = {
        "method": call["method"] == "POST",
        "url": url == VERIFICATION_URL.format(region=region),
        "host": headers["host"] == urlsplit(url).netloc,
        "target resource": headers[TARGET_HEADER] == audience,
        "signed headers": "host" in names and names == sorted(names),
        "date": abs(signed_at - time.time()) < 900 and scope[:8] == headers["x-amz-date"][:8],
        "access key": access_key == provider.access_key,
        "security token": headers.get("x-amz-security-token", "") == provider.session_token,
        "signature": signature == compute_sigv4(provider.secret_key, scope, url, headers, signed),
    }
    for name, passed in checks.items():
        if not passed:
            raise ValueError(f"wrong {name}")


class Keyless:
    def __init__(self, auth: Auth, policy: Policy, origin: str, project: str) -> None:
        self.auth = auth
        self.policy = policy
        self.origin = origin
        self.project = project
        self.instance_account = Account(f"compute@{project}.iam.gserviceaccount.com")
        self.providers: dict[str, Provider] = {}

    def serve_metadata(self, request: Request) -> Response:
        flavor = {"Metadata-Flavor": "Google"}
        if request.headers.get("Metadata-Flavor") != "Google":
            return Response(403, b"Missing Metadata-Flavor:Google header.", flavor)
        path = unquote(request.params["entry"]).replace(self.instance_account.email, "default")
        account = "instance/service-accounts/default/"
        if path == account + "token":
            scopes = request.query.get("scopes", CLOUD_PLATFORM).split(",")
            response = make_json_response(self.auth.issue_token(self.instance_account, scopes))
        elif path == account:
            response = make_json_response(
                {"email": self.instance_account.email, "scopes": [CLOUD_PLATFORM]}
            )
        elif path == account + "email":
            response = Response(body=self.instance_account.email.encode())
        elif path == "project/project-id":
            response = Response(body=self.project.encode())
        else:
            response = Response(404)
        response.headers = {"Content-Type": "application/text"} | response.headers | flavor
        return response

    def create_provider(self, provider: Provider, source: Json) -> Json:
        """Register the provider and return its external_account file."""
        audience = (
            "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/"
            f"pool/providers/{secrets.token_hex(6)}"
        )
        self.providers[audience] = provider
        self.auth.accounts[provider.account.email] = provider.account
        if provider.access_key:
            aws = {"environment_id": "aws1", "regional_cred_verification_url": VERIFICATION_URL}
            source = aws | source
        return {
            "type": "external_account",
            "audience": audience,
            "subject_token_type": AWS_TOKEN_TYPE if provider.access_key else TOKEN_TYPE + "jwt",
            "token_url": f"{self.origin}/v1/token",
            "credential_source": source,
        }

    def exchange_token(self, request: Request) -> Json:
        form = request.parse_form()
        if form.get("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange":
            raise OAuthError("unsupported_grant_type", "Invalid value for grant_type.")
        provider = self.providers.get(form.get("audience", ""))
        if provider is None:
            raise OAuthError("invalid_target", "The target service named by audience is invalid.")
        types = form.get("requested_token_type"), form.get("subject_token_type")
        subject_type = AWS_TOKEN_TYPE if provider.access_key else TOKEN_TYPE + "jwt"
        if types != (TOKEN_TYPE + "access_token", subject_type):
            raise OAuthError("invalid_request", "Invalid requested or subject token type.")
        try:
            if provider.access_key:
                check_aws_token(form["subject_token"], form["audience"], provider)
            elif form["subject_token"] != provider.subject_token:
                raise ValueError("the provider did not issue it")
        except (ValueError, KeyError, TypeError) as error:
            raise OAuthError("invalid_grant", f"Invalid subject token: {error}") from None
        token = self.auth.issue_token(provider.account, form.get("scope", "").split())
        return token | {"issued_token_type": TOKEN_TYPE + "access_token"}

    def impersonate(self, request: Request) -> Json:
        caller = self.auth.authenticate(request, [CLOUD_PLATFORM, SCOPE_PREFIX + "iam"])
        body, email = parse_object(request.read()), unquote(request.params["email"])
        lifetime = re.fullmatch(r"(\d+)s", str(body.get("lifetime", "3600s")))
        if body.keys() - {"scope", "lifetime", "delegates"} or type(body.get("scope")) is not list:
            raise make_invalid_error(
                "The request takes a list in scope, and only lifetime and delegates."
            )
        if not lifetime or int(lifetime[1]) > HOUR:
            raise make_invalid_error("lifetime must be a number of seconds up to 3600s.")
        account = self.auth.accounts.get(email)
        if account is None:
            raise make_not_found_error(f"Gaia id not found for email {email}")
        permission = "iam.serviceAccounts.getAccessToken"
        if not self.policy.allows(caller, permission, email):
            raise ApiError("forbidden", f"Permission '{permission}' denied on resource.")
        seconds = min(account.token_seconds, int(lifetime[1]))
        token = self.auth.issue_token(replace(account, token_seconds=seconds), body["scope"])
        expires = datetime.fromtimestamp(time.time() + seconds, UTC)
        return {"accessToken": token["access_token"], "expireTime": f"{expires:%Y-%m-%dT%H:%M:%SZ}"}
