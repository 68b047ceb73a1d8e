"""The server's side of the control API; control.py is its client."""

import secrets
import time
from collections.abc import Callable
from typing import Any

from .auth import CLOUD_PLATFORM, Account, Auth
from .bigquery.jobs import Jobs
from .errors import ApiError, Json, make_invalid_error
from .faults import ArmedFault, Event, Fault, Faults, contains_word
from .keyless import Keyless, Provider
from .policy import DAY, Policy
from .web.messages import Request, parse_object


class Admin:
    def __init__(
        self, auth: Auth, keyless: Keyless, policy: Policy, faults: Faults, jobs: Jobs
    ) -> None:
        self.auth = auth
        self.keyless = keyless
        self.policy = policy
        self.faults = faults
        self.jobs = jobs
        self.log: list[tuple[str, Json]] = []
        owner = Account("owner@example.com", token_seconds=365 * DAY)
        self.token: str = auth.issue_token(owner, [CLOUD_PLATFORM])["access_token"]
        self.commands: dict[str, Callable[..., Any]] = {
            "add_fault": lambda **rule: faults.add(Fault(**rule)),
            "remove_fault": lambda fault: faults.armed[fault].removed.set(),
            "fired": lambda fault: faults.armed[fault].fired,
            "reached": lambda fault: faults.armed[fault].count_injections(),
            "clear_faults": self.clear_faults,
            "requests": lambda about: [e for text, e in self.log if contains_word(text, about)],
            "jobs": jobs.list_matching_jobs,
            "create_project": lambda project: policy.projects.add(project),
            "configure": policy.configure,
            "credentials": self.create_credentials,
            "revoke": self.revoke_account,
        }

    def is_control(self, request: Request) -> bool:
        return secrets.compare_digest(
            request.headers.get("X-Control-Token", "").encode(), self.token.encode()
        )

    def handle(self, request: Request) -> Json:
        if not request.caller.is_control:
            raise ApiError("authError", "X-Control-Token must hold SANDBOX_TOKEN.")
        try:
            command = self.commands[request.params["command"]]
            return {"result": command(**parse_object(request.read()))}
        except (LookupError, TypeError, ValueError) as error:
            raise make_invalid_error(repr(error)) from None

    def record_request(self, request: Request, event: Event, faults: list[ArmedFault]) -> Json:
        """Log a request; the caller adds the outcome to the entry."""
        entry = {
            "time": time.time(),
            "call": event.call,
            "method": event.method,
            "path": event.path,
            "query": request.query,
            "headers": {name.lower(): value for name, value in request.headers.items()},
            "json": request.json,
            "account": self.auth.get_claimed_email(request),
            "faults": [fault.rule.action for fault in faults],
            "status": 0,
            "seconds": 0.0,
            "bytes_in": request.size,
            "bytes_out": 0,
        }
        self.log.append((event.subject, entry))
        return entry

    def clear_faults(self, about: str) -> None:
        for fault in self.faults.armed:
            if about in ("", fault.rule.about):
                fault.removed.set()

    def create_credentials(
        self, kind: str, email: str, token_seconds: float, project: str, **provider: Any
    ) -> Json:
        account = Account(email, token_seconds)
        if kind == "service_account":
            return self.auth.create_service_account(account, project)
        if kind == "authorized_user":
            return self.auth.create_user(account)
        source = provider.pop("source")
        return self.keyless.create_provider(Provider(account, **provider), source)

    def revoke_account(self, email: str) -> None:
        self.auth.accounts[email].revoked = True
        for token in list(self.auth.tokens.values()):
            if token.email == email:
                token.expires = 0
