"""ZetaSQL, Google's own analyzer and reference evaluator, as a child process."""

import ctypes
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal import api_implementation
from grpc_tools import protoc

from ..errors import Json, make_query_error, make_unsupported_error

SERVICE = "zetasql.local_service.ZetaSqlLocalService"
PR_SET_PDEATHSIG = 1
# Built-in enums, such as the DAY of DATE_TRUNC, need their descriptors.
BUILTIN_POOL: Json = {"definitions": [{"builtin": {}}]}
EXTRA_FEATURES = ["ALTER_COLUMN_SET_DATA_TYPE", "INTERVAL_TYPE", "JSON_STRICT_NUMBER_PARSING"]
# What ZetaSQL offers and BigQuery does not.
MISSING_FEATURES = [
    "TIMESTAMP_NANOS",
    "V_1_1_ARRAY_EQUALITY",
    "V_1_1_CAST_DIFFERENT_ARRAY_TYPES",
    "V_1_3_ARRAY_GREATEST_LEAST",
    "V_1_3_ARRAY_ORDERING",
    "V_1_3_DML_RETURNING",
    "V_1_3_INLINE_LAMBDA_ARGUMENT",
    "V_1_4_ARRAY_AGGREGATION_FUNCTIONS",
    "V_1_4_ARRAY_FIND_FUNCTIONS",
]


def load_protocol(protos: Path, directory: Path) -> Any:
    output = directory / "zetasql.descriptors"
    includes = [f"-I{protos}", f"-I{files('grpc_tools') / '_proto'}"]
    if protoc.main(
        ["protoc", *includes, "--include_imports", f"-o{output}", "local_service.proto"]
    ):
        raise RuntimeError(f"cannot compile the protocol in {protos}")
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file:
        pool.Add(file)
    # Resolved trees are nested more deeply than protocol buffers allow by default.
    api_implementation._c_module.SetAllowOversizeProtos(True)
    return pool


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def set_parent_death_signal() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@contextmanager
def translate_rpc_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.OUT_OF_RANGE):
            raise make_query_error(error.details()) from None
        raise make_unsupported_error(f"this SQL; ZetaSQL says: {error.details()}") from None


class ZetaSql:
    def __init__(self, package: Path, directory: Path) -> None:
        home, port = package / "lib" / "zetasql", find_free_port()
        self.process = subprocess.Popen(
            [home / "remote_server.so", "127.0.0.1", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            preexec_fn=set_parent_death_signal,
        )
        self.pool = load_protocol(home / "protos", directory)
        self.service = self.pool.FindServiceByName(SERVICE)
        options = {
            "grpc.enable_http_proxy": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_receive_message_length": -1,
            "grpc.max_metadata_size": 1 << 24,
        }
        self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", list(options.items()))
        grpc.channel_ready_future(self.channel).result(timeout=60)
        self.language = self.build_language_options()
        self.functions = {"builtin_function_options": {"language_options": self.language}}

    def build_language_options(self) -> Any:
        language = self.call("GetLanguageOptions", maximum_features=True)
        features = self.pool.FindEnumTypeByName("zetasql.LanguageFeature").values_by_name
        extra, missing = (
            {features[f"FEATURE_{name}"].number for name in names}
            for names in (EXTRA_FEATURES, MISSING_FEATURES)
        )
        enabled = (set(language.enabled_language_features) | extra) - missing
        return type(language)(
            product_mode="PRODUCT_EXTERNAL",
            enabled_language_features=sorted(enabled),
            reserved_keywords=["QUALIFY"],
        )

    def options(self, parameters: Json) -> Json:
        """Analyzer options, given each parameter's type message."""
        return {
            "language_options": self.language,
            "default_timezone": "UTC",
            "prune_unused_columns": True,
            "query_parameters": [{"name": name, "type": type} for name, type in parameters.items()],
        }

    def get_message_class(self, name: str) -> Any:
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(f"zetasql.{name}"))

    def get_stub(self, name: str, kind: Any) -> tuple[Any, Any]:
        method = self.service.methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)
        response = message_factory.GetMessageClass(method.output_type)
        return kind(f"/{SERVICE}/{name}", request.SerializeToString, response.FromString), request

    def call(self, name: str, /, **fields: Any) -> Any:
        send, request = self.get_stub(name, self.channel.unary_unary)
        with translate_rpc_errors():
            return send(request(**fields))

    def stream(self, name: str, batches: list[Json]) -> list[Any]:
        send, request = self.get_stub(name, self.channel.stream_stream)
        with translate_rpc_errors():
            return list(send(iter([request(**batch) for batch in batches])))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
