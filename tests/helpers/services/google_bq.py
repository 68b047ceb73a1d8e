"""Google's own bq, pointed at the emulator."""

from collections.abc import Mapping

from helpers.services.paths import find_installed_path
from helpers.services.server import Command


def bq_command(emulator: Mapping[str, str]) -> Command:
    """`emulator` is its environment. The command prints JSON."""
    sdk = find_installed_path("gcloud", "compat")
    [discovery] = sdk.glob("share/google-cloud-sdk-*/platform/bq/discovery_next/bigquery.json")
    return [
        sdk / "bin/bq",
        f"--api={emulator['DIFFSYNC_BIGQUERY_URL']}",
        f"--discovery_file={discovery}",
        f"--oauth_access_token={emulator['SANDBOX_TOKEN']}",
        f"--project_id={emulator['GOOGLE_CLOUD_PROJECT']}",
        *["--nouse_google_auth", "--nouse_gcloud_config", "--headless", "--quiet", "--format=json"],
    ]


def get_bq_environment() -> dict[str, str]:
    return {"CLOUDSDK_PYTHON": str(find_installed_path("gcloud", "compat") / "bin/python")}
