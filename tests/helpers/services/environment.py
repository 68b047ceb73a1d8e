"""Environments in which no program can find a real cloud account."""

import os
from pathlib import Path

from helpers.services.paths import BIN
from helpers.services.ports import HOST, reserve_closed_port

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Of the variables that could lead a client to the user's own accounts or databases.
ACCOUNT_PREFIXES = ("AWS_", "CLOUDSDK_", "DIFFSYNC_", "GCE_", "GCLOUD_", "GOOGLE_", "MYSQL_", "PG")

# What scripts/python set, for a server that is itself Python.
PYTHON_ENVIRONMENT = {
    name: os.environ[name]
    for name in ("PYTHONPATH", "PYTHONNOUSERSITE", "DIFFSYNC_CACHE", "DIFFSYNC_ZETASQL_DIR")
}


def make_loopback_endpoints() -> dict[str, str]:
    """Endpoints at a closed port, and metadata look-ups off."""
    closed_address = f"{HOST}:{reserve_closed_port()}"
    return {
        "DIFFSYNC_BIGQUERY_URL": f"http://{closed_address}",
        "DIFFSYNC_GCS_URL": f"http://{closed_address}",
        "GCE_METADATA_HOST": closed_address,
        "GCE_METADATA_IP": closed_address,
        "NO_GCE_CHECK": "True",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "AWS_ENDPOINT_URL": f"http://{closed_address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{closed_address}",
        "no_proxy": f"{HOST},localhost",
    }


def make_closed_proxy_variables() -> dict[str, str]:
    """A proxy at a closed port, for hosts that a client names by itself."""
    return dict.fromkeys(("http_proxy", "https_proxy"), f"http://{HOST}:{reserve_closed_port()}")


def make_isolated_environment(home: Path) -> dict[str, str]:
    """A complete environment that inherits nothing, with the built tools first on PATH."""
    base_variables = {"HOME": str(home), "PATH": f"{BIN}:{SYSTEM_PATH}", "LANG": "C.UTF-8"}
    return base_variables | make_loopback_endpoints() | make_closed_proxy_variables()


def isolate_credentials(directory: Path) -> None:
    """Keep this process's clients, and its children, from the user's accounts.

    The rest of the environment stays. `directory` is for what gcloud would save.
    """
    for name in list(os.environ):
        if name.startswith(ACCOUNT_PREFIXES) and name not in PYTHON_ENVIRONMENT:
            del os.environ[name]
    os.environ.update(make_loopback_endpoints(), CLOUDSDK_CONFIG=str(directory / "gcloud"))
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
