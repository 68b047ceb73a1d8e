"""Requests and responses, apart from any socket."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from email.message import Message
from typing import IO, Any, TypeVar
from urllib.parse import parse_qsl

from ..errors import ApiError, Json, make_invalid_error

T = TypeVar("T")


@dataclass(frozen=True)
class Caller:
    email: str
    # A test looking at the result is exempt from faults, quotas, denials and the log.
    is_control: bool = False


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: IO[bytes]
    size: int
    origin: str
    # The rest is filled in by routing.
    call: str = ""
    params: dict[str, str] = field(default_factory=dict)
    json: Json = field(default_factory=dict)
    media: IO[bytes] | None = None
    caller: Caller = Caller("")

    def read(self) -> bytes:
        self.body.seek(0)
        return self.body.read()

    def parse_form(self) -> dict[str, str]:
        if self.headers.get_content_type() != "application/x-www-form-urlencoded":
            return {}
        return dict(parse_qsl(self.read().decode(errors="replace")))

    def get_flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def get_page(self, items: Sequence[T], default_size: int) -> tuple[Sequence[T], Json]:
        """Return the requested page of a listing, and its nextPageToken member if any."""
        start = decode_page_token(self.query.get("pageToken"))
        end = start + min(int(self.query.get("maxResults", 0)) or default_size, 1000)
        return items[start:end], {"nextPageToken": encode_page_token(end)} if end < len(
            items
        ) else {}


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class ResetConnection(Exception):
    """Drop the connection without an answer."""


Handler = Callable[[Request], Json | Response]


def make_json_response(value: Any, status: int = 200) -> Response:
    body = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return Response(status, body, {"Content-Type": "application/json; charset=UTF-8"})


def parse_object(data: bytes) -> Json:
    try:
        value = json.loads(data.decode())
    except ValueError as error:
        raise ApiError("parseError", f"Invalid JSON payload received. {error}") from None
    if not isinstance(value, dict):
        raise ApiError("parseError", "Invalid JSON payload received. Root must be a message.")
    return value


def encode_page_token(start: int) -> str:
    # Real tokens hold characters that need escaping in a URL.
    return f"B+{start}/=="


def decode_page_token(token: str | None) -> int:
    if not token:
        return 0
    number = token[2:-3]
    if not number.isdigit() or token != encode_page_token(int(number)):
        raise make_invalid_error(f"Invalid page token: {token}")
    return int(number)
