"""Trino, which is Athena's engine, over MinIO and a Glue catalog."""

import json
import time
import urllib.request
from typing import Any

from helpers.services.aws import ACCESS_KEY, REGION, SECRET_KEY, Minio
from helpers.services.paths import ServiceError, find_installed_path
from helpers.services.server import Command, Server

NO_NODE = ("No nodes available", "No worker nodes available")
NODE_SECONDS = 60


class Trino(Server):
    name = "trino"

    def __init__(self, minio: Minio, glue_url: str) -> None:
        super().__init__({"LC_ALL": "C.UTF-8"})
        self._home = find_installed_path("trino/opt/trino-server", "compat")
        self._catalog = {
            "connector.name": "hive",
            "hive.metastore": "glue",
            "hive.metastore.glue.endpoint-url": glue_url,
            "hive.metastore.glue.region": REGION,
            "hive.metastore.glue.aws-access-key": ACCESS_KEY,
            "hive.metastore.glue.aws-secret-key": SECRET_KEY,
            "hive.metastore.glue.partitions-segments": "1",
            "hive.s3.endpoint": minio.url,
            "hive.s3.region": REGION,
            "hive.s3.path-style-access": "true",
            "hive.s3.aws-access-key": ACCESS_KEY,
            "hive.s3.aws-secret-key": SECRET_KEY,
            "hive.table-statistics-enabled": "false",
            # As in Athena.
            "hive.partition-projection-enabled": "true",
            "hive.recursive-directories": "true",
        }

    def prepare(self) -> None:
        (self.dir / "etc/catalog").mkdir(parents=True)
        (self.dir / "plugin").mkdir()
        (self.dir / "plugin/hive").symlink_to(self._home / "plugin/hive")
        config = {
            "node.environment": "test",
            "node.bind-ip": self.host,
            "node.internal-address": self.host,
            "http-server.http.port": str(self.port),
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://{self.host}:{self.port}",
        }
        for name, settings in ("config", config), ("catalog/hive", self._catalog):
            self.write(f"etc/{name}.properties", "".join(f"{k}={v}\n" for k, v in settings.items()))

    def build_command(self) -> Command:
        return [
            find_installed_path("trino/bin/java", "compat"),
            *["-Xmx2G", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC"],
            *["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"],
            *["-cp", f"{self._home}/lib/*", "io.trino.server.TrinoServer"],
        ]

    def is_ready(self) -> bool:
        return "SERVER STARTED" in self.log()

    def query(self, sql: str, **session: str) -> list[list[Any]]:
        """The rows, as Trino's JSON formats them. `session` sets the catalog's properties."""
        deadline = time.monotonic() + NODE_SECONDS
        while True:
            try:
                return self._query_once(sql, session)
            except ServiceError as error:
                # For some seconds after it has started, its scheduler may not know its own node.
                if time.monotonic() > deadline or not any(w in str(error) for w in NO_NODE):
                    raise
            time.sleep(1)

    def _query_once(self, sql: str, session: dict[str, str]) -> list[list[Any]]:
        headers = {
            "X-Trino-User": "test",
            "X-Trino-Catalog": "hive",
            "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
            "X-Trino-Session": ",".join(f"hive.{k}={v}" for k, v in session.items()),
        }
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url, body = f"http://{self.host}:{self.port}/v1/statement", sql.encode() or None
        rows: list[list[Any]] = []
        while url:
            with direct.open(urllib.request.Request(url, body, headers), timeout=60) as reply:
                page = json.load(reply)
            if "error" in page:
                raise ServiceError(f"Trino cannot run {sql}: {page['error']['message']}")
            rows += page.get("data", [])
            url, body = page.get("nextUri"), None
            time.sleep(0.01)
        return rows
