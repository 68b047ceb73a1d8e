"""Fixtures. A server starts when a test first needs it, and serves one worker's tests.

Each per-test fixture also puts its address in the environment of `sh`:

    pg      $PG_URL       bq    $DATASET (project.dataset) and credentials
    mysql   $MYSQL_URL    gcs   $GCS (gs://bucket) and credentials
    db      $DB           s3    $S3 (s3://bucket) and credentials
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from emulators.gcp.control import Control
from helpers.datasets import Dataset, EmulatorDataset, LiveDataset
from helpers.services.aws import Bucket, Minio, Moto
from helpers.services.database import Database, make_unique_name
from helpers.services.environment import (
    isolate_credentials,
    make_closed_proxy_variables,
    make_isolated_environment,
)
from helpers.services.gcp_emulator import GcpEmulator
from helpers.services.mysql import Mysql
from helpers.services.postgres import PgBouncer, Postgres
from helpers.services.server import Server
from helpers.shell import Shell

LIVE_TIMEOUT = 600  # real jobs queue


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--live-project", help="a real project for the tests marked live")
    parser.addoption("--live-credentials", help="a key file for that project")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    for item in items:
        if "mysql_server" in item.fixturenames:
            item.add_marker("mysql")


@pytest.fixture(scope="session", autouse=True)
def _isolated_test_process(
    tmp_path_factory: pytest.TempPathFactory, pytestconfig: pytest.Config
) -> None:
    isolate_credentials(tmp_path_factory.mktemp("config"))
    if not pytestconfig.getoption("live_project"):
        os.environ.update(make_closed_proxy_variables())


@pytest.fixture
def sh(tmp_path: Path) -> Iterator[Shell]:
    """Runs in `tmp_path`, which starts empty, as do its own $HOME and $TMPDIR."""
    files = Path(tempfile.mkdtemp(prefix="diffsync-sh-"))
    (files / "home").mkdir()
    (files / "tmp").mkdir()
    env = make_isolated_environment(files / "home") | {"TMPDIR": str(files / "tmp")}
    shell = Shell(tmp_path, env, files)
    try:
        yield shell
        shell.close()
    finally:
        shutil.rmtree(files)


@pytest.fixture
def start(request: pytest.FixtureRequest) -> Iterator[Callable[[Server], Any]]:
    """Start a server for this test alone: `start(Postgres(settings={...}))`."""
    with ExitStack() as stack:

        def start_server(server: Server) -> Server:
            marked = request.node.get_closest_marker("mysql")
            assert marked or not isinstance(server, Mysql), "add @pytest.mark.mysql to this test"
            return stack.enter_context(server)

        yield start_server


@pytest.fixture(scope="session")
def pg_server() -> Iterator[Postgres]:
    with Postgres(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(pg_server: Postgres) -> Iterator[PgBouncer]:
    """Use as `pg.on(pgbouncer).url`."""
    with PgBouncer(pg_server) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server() -> Iterator[Mysql]:
    with Mysql() as server:
        yield server


@pytest.fixture(scope="session")
def minio() -> Iterator[Minio]:
    with Minio() as server:
        yield server


@pytest.fixture(scope="session")
def moto_server() -> Iterator[Moto]:
    with Moto() as server:
        yield server


@pytest.fixture(scope="session")
def emulator() -> Iterator[GcpEmulator]:
    with GcpEmulator() as server:
        yield server


@pytest.fixture
def pg(pg_server: Postgres, sh: Shell) -> Iterator[Database]:
    with pg_server.create_database() as database:
        sh.env["PG_URL"] = database.url
        yield database


@pytest.fixture
def mysql(mysql_server: Mysql, sh: Shell) -> Iterator[Database]:
    with mysql_server.create_database() as database:
        sh.env["MYSQL_URL"] = database.url
        yield database


@pytest.fixture(params=["pg", pytest.param("mysql", marks=pytest.mark.mysql)])
def db(request: pytest.FixtureRequest, sh: Shell) -> Database:
    """Each database in turn; `db.kind` is "postgres" or "mysql"."""
    database: Database = request.getfixturevalue(request.param)
    sh.env["DB"] = database.url
    return database


@pytest.fixture
def google(emulator: GcpEmulator, sh: Shell) -> Control:
    """The emulator's control API, for tests that need their own project, accounts or buckets."""
    sh.env |= emulator.environment()
    return Control.from_environment(sh.env)


@pytest.fixture
def bq(request: pytest.FixtureRequest, sh: Shell) -> Dataset:
    live = request.config.getoption("live_project") and request.node.get_closest_marker("live")
    dataset: Dataset = request.getfixturevalue("_live_dataset" if live else "_emulator_dataset")
    sh.env["DATASET"] = dataset.id
    return dataset


@pytest.fixture
def _emulator_dataset(google: Control) -> Iterator[EmulatorDataset]:
    dataset = EmulatorDataset(google)
    yield dataset
    google.clear_faults(dataset.name)


@pytest.fixture
def _live_dataset(pytestconfig: pytest.Config, sh: Shell) -> Iterator[LiveDataset]:
    from google.auth import load_credentials_from_file
    from google.cloud import bigquery

    project = pytestconfig.getoption("live_project")
    path = pytestconfig.getoption("live_credentials")
    for name in ("DIFFSYNC_BIGQUERY_URL", *make_closed_proxy_variables()):
        del sh.env[name]
    sh.env["GOOGLE_CLOUD_PROJECT"] = project
    sh.env["GOOGLE_APPLICATION_CREDENTIALS"] = os.path.abspath(path)
    sh.timeout = LIVE_TIMEOUT
    dataset = LiveDataset(bigquery.Client(project, load_credentials_from_file(path)[0]))
    yield dataset
    dataset.drop()


@pytest.fixture
def gcs(google: Control, sh: Shell) -> str:
    """A new bucket's name; read and write it through `google`."""
    bucket = google.create_bucket()
    sh.env["GCS"] = f"gs://{bucket}"
    return bucket


@pytest.fixture
def s3(minio: Minio, sh: Shell) -> Bucket:
    bucket = minio.create_bucket(make_unique_name("test").replace("_", "-"))
    sh.env |= minio.environment() | {"S3": bucket.url}
    return bucket


@pytest.fixture
def moto(moto_server: Moto, sh: Shell) -> Moto:
    """Glue, DynamoDB and STS, shared between tests: `moto.client("glue")`."""
    sh.env |= moto_server.environment()
    return moto_server
