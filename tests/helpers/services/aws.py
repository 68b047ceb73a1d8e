"""MinIO for S3, which checks signatures, and moto for Glue, DynamoDB and STS."""

import secrets
import sys
import urllib.request
from typing import Any

from helpers.services.environment import PYTHON_ENVIRONMENT
from helpers.services.paths import CACHE, find_program
from helpers.services.server import Command, Server

REGION = "ap-northeast-1"  # not the default, so that a wrongly signed region shows
ACCESS_KEY = "AKIASANDBOXEXAMPLE00"
SECRET_KEY = secrets.token_hex(20)


class _AwsServer(Server):
    services: tuple[str, ...]

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            **{f"AWS_ENDPOINT_URL_{service.upper()}": self.url for service in self.services},
        }

    def client(self, service: str) -> Any:
        """A boto3 client for one of `services`."""
        import boto3  # slow to import, and most runs do not need it

        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION)
        return session.client(service, endpoint_url=self.url)


class Minio(_AwsServer):
    name = "minio"
    services = ("s3",)

    def __init__(self) -> None:
        settings = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_SITE_REGION": REGION,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        super().__init__(settings)

    def build_command(self) -> Command:
        program = find_program("minio", CACHE / "minio/bin")
        return [program, "server", "--quiet", f"--address={self.host}:{self.port}", "data"]

    def is_ready(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"{self.url}/minio/health/cluster", timeout=5).close()
        except OSError:
            return False
        return True

    def create_bucket(self, name: str) -> "Bucket":
        client = self.client("s3")
        client.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": REGION})
        return Bucket(client, name)


class Moto(_AwsServer):
    name = "moto"
    services = ("glue", "dynamodb", "sts")

    def __init__(self) -> None:
        super().__init__(PYTHON_ENVIRONMENT)

    def build_command(self) -> Command:
        return [sys.executable, "-m", "moto.server", "-H", self.host, "-p", str(self.port)]


class Bucket:
    def __init__(self, client: Any, name: str) -> None:
        self.client = client
        self.name = name
        self.url = f"s3://{name}"

    def put(self, key: str, body: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.name, Key=key)["Body"].read())

    def keys(self, prefix: str = "") -> list[str]:
        pages = self.client.get_paginator("list_objects_v2")
        listing = pages.paginate(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for page in listing for item in page.get("Contents", [])]
