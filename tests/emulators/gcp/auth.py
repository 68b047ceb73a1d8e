"""Accounts, their keys, the OAuth token endpoint and bearer tokens."""

import base64
import json
import re
import secrets
import time
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .errors import ApiError, Json, OAuthError
from .web.messages import Caller, Request

SCOPE_PREFIX = "https://www.googleapis.com/auth/"
CLOUD_PLATFORM = SCOPE_PREFIX + "cloud-platform"
AUDIENCE = "https://oauth2.googleapis.com/token"
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
CLOCK_SKEW = 300
HOUR = 3600


@dataclass
class Account:
    email: str
    token_seconds: float = HOUR
    revoked: bool = False
    key: rsa.RSAPublicKey | None = None
    key_id: str = ""
    client_secret: str = ""


@dataclass
class Token:
    email: str
    scopes: list[str]
    expires: float


def decode_segment(segment: str) -> bytes:
    if not re.fullmatch("[A-Za-z0-9_-]+", segment):
        raise ValueError("not unpadded base64url")
    return base64.urlsafe_b64decode(segment + "==")


def parse_jwt(assertion: str) -> tuple[Json, Json, bytes]:
    try:
        header, claims, signature = map(decode_segment, assertion.split("."))
        return dict(json.loads(header)), dict(json.loads(claims)), signature
    except (ValueError, TypeError):
        raise OAuthError("invalid_request", "The assertion is not a JWT.") from None


def check_claims(claims: Json, token_uri: str) -> None:
    issued, expires, now = claims.get("iat"), claims.get("exp"), time.time()
    if claims.get("aud") not in (AUDIENCE, token_uri):
        raise OAuthError("invalid_grant", "Invalid JWT: Failed audience check.")
    if not (
        isinstance(issued, int)
        and isinstance(expires, int)
        and issued - CLOCK_SKEW <= now < expires <= issued + HOUR + CLOCK_SKEW
    ):
        raise OAuthError(
            "invalid_grant",
            "Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable "
            "timeframe. Check your iat and exp values in the JWT claim.",
        )


class Auth:
    def __init__(self, origin: str) -> None:
        self.token_uri = f"{origin}/token"
        self.accounts: dict[str, Account] = {}
        self.refresh_tokens: dict[str, Account] = {}
        self.tokens: dict[str, Token] = {}

    def create_service_account(self, account: Account, project: str) -> Json:
        """Register the account and return its key file."""
        key = rsa.generate_private_key(65537, 2048)
        account.key, account.key_id = key.public_key(), secrets.token_hex(20)
        self.accounts[account.email] = account
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return {
            "type": "service_account",
            "project_id": project,
            "private_key_id": account.key_id,
            "private_key": pem.decode(),
            "client_email": account.email,
            "client_id": str(secrets.randbits(64)),
            "token_uri": self.token_uri,
        }

    def create_user(self, account: Account) -> Json:
        """Register the account and return the file that gcloud would save for it."""
        refresh_token = "1//" + secrets.token_urlsafe(24) + "+&"
        account.key_id = f"{secrets.token_hex(8)}.apps.example"
        account.client_secret = secrets.token_urlsafe(18)
        self.accounts[account.email] = self.refresh_tokens[refresh_token] = account
        return {
            "type": "authorized_user",
            "client_id": account.key_id,
            "client_secret": account.client_secret,
            "refresh_token": refresh_token,
            "token_uri": self.token_uri,
        }

    def issue_token(self, account: Account, scopes: list[str]) -> Json:
        if not scopes or not all(scope.startswith(SCOPE_PREFIX) for scope in scopes):
            raise OAuthError("invalid_scope", "Invalid OAuth scope or ID token audience provided.")
        if account.revoked:
            raise OAuthError("invalid_grant", "Token has been expired or revoked.")
        text = "ya29." + secrets.token_urlsafe(32)
        self.tokens[text] = Token(account.email, scopes, time.time() + account.token_seconds)
        lifetime = int(account.token_seconds)
        return {"access_token": text, "expires_in": lifetime, "token_type": "Bearer"}

    def grant_token(self, request: Request) -> Json:
        form = request.parse_form()
        if form.get("grant_type") == JWT_GRANT:
            return self.grant_for_jwt(form.get("assertion", ""))
        if form.get("grant_type") != "refresh_token":
            raise OAuthError("unsupported_grant_type", "Invalid grant_type.")
        account = self.refresh_tokens.get(form.get("refresh_token", ""))
        if account is None:
            raise OAuthError("invalid_grant", "Bad Request")
        client = form.get("client_id"), form.get("client_secret")
        if client != (account.key_id, account.client_secret):
            raise OAuthError("invalid_client", "Unauthorized", 401)
        return self.issue_token(account, [CLOUD_PLATFORM])

    def grant_for_jwt(self, assertion: str) -> Json:
        header, claims, signature = parse_jwt(assertion)
        account = self.accounts.get(str(claims.get("iss")))
        if account is None or account.key is None:
            raise OAuthError("invalid_grant", "Invalid grant: account not found")
        try:
            known_key = header.get("kid", account.key_id) == account.key_id
            if header.get("alg") != "RS256" or not known_key or account.revoked:
                raise InvalidSignature
            signed = assertion.rpartition(".")[0].encode()
            account.key.verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            raise OAuthError("invalid_grant", "Invalid JWT Signature.") from None
        check_claims(claims, self.token_uri)
        return self.issue_token(account, str(claims.get("scope", "")).split())

    def find_token(self, request: Request) -> Token | None:
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        return self.tokens.get(text) if scheme.lower() == "bearer" else None

    def get_claimed_email(self, request: Request) -> str:
        """Who a request says it is from, unverified: for picking faults."""
        if token := self.find_token(request):
            return token.email
        form = request.parse_form()
        if account := self.refresh_tokens.get(form.get("refresh_token", "")):
            return account.email
        try:
            return str(parse_jwt(form.get("assertion", ""))[1].get("iss"))
        except OAuthError:
            return ""

    def authenticate(self, request: Request, scopes: list[str]) -> Caller:
        token = self.find_token(request)
        if token is None or token.expires <= time.time():
            raise ApiError("authError", "Request had invalid authentication credentials.")
        if not set(scopes) & set(token.scopes):
            raise ApiError(
                "insufficientPermissions", "Request had insufficient authentication scopes."
            )
        return Caller(token.email, request.caller.is_control)
