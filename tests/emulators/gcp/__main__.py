"""Start the emulator, print its environment and serve until SIGTERM or the end of stdin."""

import argparse
import gc
import json
import os
import signal
import sys
import threading
from pathlib import Path

from .app import PROJECT, App
from .auth import Account
from .sql.zetasql import ZetaSql
from .web.server import Server


def start_server(directory: Path, zetasql: ZetaSql) -> dict[str, str]:
    server = Server(directory)
    app = App(server.origin, directory, zetasql)
    server.respond = app.respond
    app.policy.projects.add(PROJECT)
    app.datasets.create(PROJECT, "demo", {"location": "asia-northeast1"})
    key_file = directory / "key.json"
    key_file.touch(0o600)
    account = Account(f"diffsync@{PROJECT}.iam.gserviceaccount.com")
    key_file.write_text(json.dumps(app.auth.create_service_account(account, PROJECT), indent=2))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {
        "DIFFSYNC_BIGQUERY_URL": server.origin,
        "DIFFSYNC_GCS_URL": server.origin,
        "GOOGLE_CLOUD_PROJECT": PROJECT,
        "GOOGLE_APPLICATION_CREDENTIALS": str(key_file),
        "SANDBOX_TOKEN": app.admin.token,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m emulators.gcp", description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="where to keep files")
    directory = parser.parse_args().dir.resolve()
    if "DIFFSYNC_ZETASQL_DIR" not in os.environ:
        parser.error("set DIFFSYNC_ZETASQL_DIR to ZetaSQL's npm package, or use scripts/python")
    directory.mkdir(parents=True, exist_ok=True)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    # A long load must neither block other requests nor trigger full garbage collections.
    sys.setswitchinterval(0.001)
    gc.set_threshold(200_000)
    # A chain of || over a wide table is as deep a tree as the table has columns.
    sys.setrecursionlimit(20_000)
    threading.stack_size(256 << 20)
    with ZetaSql(Path(os.environ["DIFFSYNC_ZETASQL_DIR"]), directory) as zetasql:
        print(json.dumps(start_server(directory, zetasql)), flush=True)
        gc.freeze()
        try:
            while os.read(0, 4096):
                pass
        finally:
            zetasql.stop()
            # Jobs may be inside DuckDB, and nothing is worth waiting for.
            os._exit(0)


if __name__ == "__main__":
    main()
