"""Errors in Google's format: a status, a reason and a message."""

from typing import Any

Json = dict[str, Any]

STATUS_OF_REASON = {
    "authError": 401,
    "accessDenied": 403,
    "billingNotEnabled": 403,
    "blocked": 403,
    "forbidden": 403,
    "insufficientPermissions": 403,
    "quotaExceeded": 403,
    "rateLimitExceeded": 403,
    "notFound": 404,
    "conflict": 409,
    "duplicate": 409,
    "gone": 410,
    "conditionNotMet": 412,
    "internalError": 500,
    "notImplemented": 501,
    "badGateway": 502,
    "backendError": 503,
}


class ApiError(Exception):
    """Becomes an HTTP error, or the errorResult of the job that raised it."""

    def __init__(self, reason: str, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.status = status or STATUS_OF_REASON.get(reason, 400)

    def to_error_proto(self) -> Json:
        return {"reason": self.reason, "message": self.message}

    def to_json(self) -> Json:
        errors = [{**self.to_error_proto(), "domain": "global"}]
        return {"error": {"code": self.status, "message": self.message, "errors": errors}}


class OAuthError(ApiError):
    """The token endpoints respond in OAuth's format instead."""

    def to_json(self) -> Json:
        return {"error": self.reason, "error_description": self.message}


def make_invalid_error(message: str) -> ApiError:
    return ApiError("invalid", message)


def make_query_error(message: str) -> ApiError:
    return ApiError("invalidQuery", message)


def make_not_found_error(what: str) -> ApiError:
    return ApiError("notFound", f"Not found: {what}")


def make_unsupported_error(what: str) -> ApiError:
    """For a feature that is not emulated, so that tests do not mistake it for invalid input."""
    return ApiError("notImplemented", f"The emulator does not implement {what}")


def require_member(parent: Json, name: str) -> Any:
    """Return a member that the discovery document calls required only in prose."""
    if parent.get(name) in (None, ""):
        raise ApiError("required", f"Required parameter is missing: {name}")
    return parent[name]
