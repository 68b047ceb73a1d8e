"""Google's three ways to send media: simple, multipart and resumable."""

import io
import re
import secrets
import shutil
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import ApiError, make_invalid_error
from .discovery import Method
from .messages import Handler, Request, Response, make_json_response, parse_object

QUANTUM = 256 * 1024
CONTENT_RANGE = re.compile(r"bytes (?:(\d+)-(\d+)|\*)/(?:(\d+)|\*)")


def split_multipart(request: Request) -> None:
    """Set the request's JSON and media from its two parts."""
    boundary = request.headers.get_boundary()
    if request.headers.get_content_type() != "multipart/related" or not boundary:
        raise make_invalid_error("A multipart upload must be multipart/related, with a boundary.")
    body = request.read()
    # Google's own bq ends these lines with a bare newline.
    newline = b"\r\n" if f"--{boundary}\r\n".encode() in body else b"\n"
    parts = (newline + body).split(newline + f"--{boundary}".encode())
    if len(parts) != 4 or not parts[3].startswith(b"--"):
        raise make_invalid_error(
            "A multipart upload needs exactly two parts and a closing boundary."
        )
    metadata, media = (part.partition(newline * 2)[2] for part in parts[1:3])
    request.json = parse_object(metadata)
    request.media = io.BytesIO(media)


@dataclass(frozen=True)
class Span:
    """What a Content-Range says; a status query has no start."""

    start: int | None
    total: int | None

    @classmethod
    def from_request(cls, request: Request) -> "Span":
        header = request.headers.get("Content-Range")
        if header is None:
            return cls(0, request.size)
        match = CONTENT_RANGE.fullmatch(header)
        if not match:
            raise make_invalid_error(f"Failed to parse Content-Range header: {header}")
        start, last, total = (None if text is None else int(text) for text in match.groups())
        size = 0 if start is None or last is None else last - start + 1
        if size != request.size or (start is not None and size < 1):
            raise make_invalid_error(
                f"There were {request.size} byte(s) in the body, against '{header}'."
            )
        if total is not None and (start or 0) + size > total:
            raise make_invalid_error(f"Content-Range '{header}' passes the total size.")
        return cls(start, total)


@dataclass
class Upload:
    """A resumable upload. Its handler runs only when the last byte has arrived."""

    start: Request
    method: Method
    handler: Handler
    path: Path
    total: int | None
    stored: int = 0
    outcome: Response | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def get_call_name(self, request: Request) -> str:
        """Name the call, for faults and the log."""
        span = Span.from_request(request)
        end = self.stored if span.start is None else span.start + request.size
        if self.outcome is None and end == span.total:
            return "upload.finish"
        return "upload.status" if span.start is None else "upload.chunk"

    def put(self, request: Request, keep: float | None = None) -> Response:
        """Take a chunk, or only the fraction `keep` of it."""
        span = Span.from_request(request)
        with self.lock:
            if self.outcome:
                return self.outcome
            if span.total is not None:
                if self.total not in (None, span.total) or span.total < self.stored:
                    raise make_invalid_error(
                        f"The total size {span.total} contradicts an earlier request."
                    )
                self.total = span.total
            if span.start is not None:
                self.store(request, span.start, keep)
            if self.stored != self.total:
                headers = {"Range": f"bytes=0-{self.stored - 1}"} if self.stored else {}
                return Response(308, headers=headers)
            return self.finish()

    def store(self, request: Request, start: int, keep: float | None) -> None:
        if start > self.stored:
            raise make_invalid_error(
                f"According to the Content-Range header, the upload offset is {start} "
                f"byte(s), which exceeds already uploaded size of {self.stored} byte(s)."
            )
        end = start + request.size
        if end != self.total and request.size % QUANTUM:
            raise make_invalid_error(
                f"The number of bytes uploaded is required to be a multiple of {QUANTUM}, "
                f"except for the final request. The received request contained {request.size}."
            )
        if keep is not None:
            end = start + int(request.size * keep) // QUANTUM * QUANTUM
        if end > self.stored:
            request.body.seek(self.stored - start)
            with self.path.open("ab") as spool:
                shutil.copyfileobj(request.body, spool)
                spool.truncate(end)
            self.stored = end

    def finish(self) -> Response:
        with self.path.open("rb") as media:
            self.path.unlink()
            try:
                self.outcome = make_json_response(self.handler(replace(self.start, media=media)))
            except ApiError as error:
                self.outcome = make_json_response(error.to_json(), error.status)
        return self.outcome

    def set_error(self, error: ApiError) -> None:
        """Make every later request fail with `error`."""
        with self.lock:
            self.outcome = self.outcome or make_json_response(error.to_json(), error.status)
            self.path.unlink(missing_ok=True)


class Uploads:
    def __init__(self, spool: Path) -> None:
        self.spool = spool
        self.by_id: dict[str, Upload] = {}

    def begin(self, request: Request, method: Method, handler: Handler) -> Response:
        length = request.headers.get("X-Upload-Content-Length")
        if length is not None and not length.isdigit():
            raise make_invalid_error(f"Invalid X-Upload-Content-Length: {length}")
        upload_id = secrets.token_urlsafe(24)
        path = self.spool / f"upload-{upload_id}"
        path.touch()
        self.by_id[upload_id] = Upload(
            request, method, handler, path, None if length is None else int(length)
        )
        location = f"{request.origin}{request.path}?uploadType=resumable&upload_id={upload_id}"
        return Response(headers={"Location": location})

    def find(self, request: Request) -> Upload:
        upload = self.by_id.get(request.query["upload_id"])
        if upload is None or upload.start.path != request.path:
            raise ApiError("notFound", "No such upload.")
        return upload
