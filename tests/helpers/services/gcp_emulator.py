"""The process that emulates BigQuery and Cloud Storage (see tests/emulators/gcp/)."""

import json
import signal
import sys

from helpers.services.environment import PYTHON_ENVIRONMENT
from helpers.services.server import Command, Server


class GcpEmulator(Server):
    name = "google"
    stop_signal = signal.SIGTERM  # it has ZetaSQL to stop

    def __init__(self) -> None:
        super().__init__(PYTHON_ENVIRONMENT)
        self._environment: dict[str, str] = {}

    def build_command(self) -> Command:
        return [sys.executable, "-m", "emulators.gcp", "--dir", self.dir]

    def is_ready(self) -> bool:
        for line in self.log().splitlines(keepends=True):
            if line.startswith("{") and line.endswith("}\n"):
                self._environment = json.loads(line)
        return bool(self._environment)

    def environment(self) -> dict[str, str]:
        """Its endpoints, project, key file and token."""
        return dict(self._environment)
