"""Routes and validates requests by Google's own discovery documents."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import unquote

from ..errors import ApiError, Json, make_invalid_error
from .messages import Request

INTEGER_FORMATS = ("int32", "uint32", "int64", "uint64")


@dataclass(frozen=True)
class Method:
    name: str
    spec: Json
    document: Json
    pattern: re.Pattern[str]
    is_upload: bool

    @property
    def scopes(self) -> list[str]:
        return list(self.spec["scopes"])

    def validate(self, request: Request) -> None:
        known = {**self.document["parameters"], **self.spec.get("parameters", {})}
        if self.name == "jobs.get":
            # Undocumented, but Google's Python client always sends it.
            known["projection"] = {"location": "query", "type": "string"}
        for name, text in request.query.items():
            if name not in known or known[name]["location"] != "query":
                raise make_invalid_error(f'Unknown name "{name}": Cannot bind query parameter.')
            if not is_valid_parameter(text, known[name]):
                raise make_invalid_error(f"Invalid value at '{name}': \"{text}\"")
        for name, spec in known.items():
            if spec.get("required") and name not in request.query | request.params:
                raise ApiError("required", f"Required parameter is missing: {name}")
        if "request" in self.spec:
            self.check(request.json, self.spec["request"], self.spec["request"]["$ref"])

    def check(self, value: Any, schema: Json, where: str) -> None:
        if "$ref" in schema:
            schema = self.document["schemas"][schema["$ref"]]
        if value is None:
            return
        if not is_valid_value(value, schema):
            kind = schema.get("format", schema["type"])
            raise make_invalid_error(
                f"Invalid value at '{where}' ({kind}): {json.dumps(value)[:100]}"
            )
        if schema["type"] == "array":
            for index, item in enumerate(value):
                self.check(item, schema["items"], f"{where}[{index}]")
        elif schema["type"] == "object":
            for name, member in value.items():
                inner = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
                if inner is None:
                    raise make_invalid_error(
                        f'Invalid JSON payload received. Unknown name "{name}" at '
                        f"'{where}': Cannot find field."
                    )
                self.check(member, inner, f"{where}.{name}")


def is_valid_parameter(text: str, spec: Json) -> bool:
    if spec["type"] == "boolean":
        return text.lower() in ("true", "false")
    if spec.get("format") in INTEGER_FORMATS:
        return re.fullmatch("[0-9]+", text) is not None
    values = text.lower().split(",") if spec.get("repeated") else [text.lower()]
    return "enum" not in spec or set(values) <= set(map(str.lower, spec["enum"]))


def is_valid_value(value: Any, schema: Json) -> bool:
    if schema.get("format") in INTEGER_FORMATS:
        # Protocol buffers' JSON takes either notation.
        return type(value) in (int, str) and re.fullmatch("-?[0-9]+", str(value)) is not None
    if "enum" in schema:
        return value in schema["enum"]
    types: Json = {"string": [str], "boolean": [bool], "number": [int, float], "array": [list]}
    return schema["type"] == "any" or type(value) in types.get(schema["type"], [dict])


def compile_path_pattern(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", template))


def read_methods(name: str) -> Iterator[Method]:
    path = files("googleapiclient") / "discovery_cache" / "documents" / f"{name}.json"
    document = json.loads(path.read_bytes())
    for resource in document["resources"].values():
        for spec in resource.get("methods", {}).values():
            call = spec["id"].partition(".")[2]
            template = f"/{document['servicePath']}{spec['path']}"
            yield Method(call, spec, document, compile_path_pattern(template), is_upload=False)
            if "mediaUpload" in spec:
                pattern = compile_path_pattern("(?:/resumable)?/upload" + template)
                yield Method(call, spec, document, pattern, is_upload=True)


class Discovery:
    def __init__(self) -> None:
        self.methods = [*read_methods("bigquery.v2"), *read_methods("storage.v1")]

    def route(self, request: Request) -> Method | None:
        """Find the method that a request calls, and set its path parameters."""
        for method in self.methods:
            if method.spec["httpMethod"] == request.method and (
                match := method.pattern.fullmatch(request.path)
            ):
                request.params = {name: unquote(text) for name, text in match.groupdict().items()}
                return method
        return None
