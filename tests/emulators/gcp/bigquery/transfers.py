"""Load jobs and copy jobs."""

import os
from contextlib import ExitStack
from typing import IO

from ..errors import (
    ApiError,
    Json,
    make_invalid_error,
    make_not_found_error,
    make_unsupported_error,
)
from ..policy import DAY
from . import parquet
from .engine import map_columns_by_name
from .job_context import JobContext
from .names import Ref
from .ndjson import Reader, count_lines, is_gzip
from .schema import parse_columns, validate_fields
from .writes import Destination, Write

OTHER_FORMATS = ("CSV", "AVRO", "ORC", "DATASTORE_BACKUP")


def is_parquet(config: Json) -> bool:
    return config.get("sourceFormat") == "PARQUET"


def check_load(config: Json, has_media: bool) -> None:
    """Reject what BigQuery rejects before it creates the job."""
    Destination.from_config("load", config)
    validate_fields((config.get("schema") or {}).get("fields") or [])
    uris = config.get("sourceUris") or []
    if bool(uris) == has_media or len(uris) > 10_000:
        raise make_invalid_error(
            "Load configuration must specify either an upload or 1 to 10000 source URIs"
        )
    source_format = config.get("sourceFormat") or "CSV"
    if source_format in OTHER_FORMATS:
        raise make_unsupported_error(f"loading {source_format}")
    if source_format not in ("NEWLINE_DELIMITED_JSON", "PARQUET"):
        raise make_invalid_error(
            f"Invalid value for sourceFormat: {source_format} is not a valid value"
        )
    character_map = config.get("columnNameCharacterMap")
    if config.get("skipLeadingRows") or (character_map and not is_parquet(config)):
        raise make_invalid_error(
            f"columnNameCharacterMap or skipLeadingRows do not apply to {source_format}."
        )
    if character_map not in (None, "STRICT"):
        raise make_unsupported_error("mapping the characters of column names")


def run_load(context: JobContext, config: Json, media: IO[bytes] | None) -> None:
    to, backend = Destination.from_config("load", config), context.backend
    limit = backend.policy.get_setting("project_loads_per_day", context.project)
    if not backend.policy.consume_quota(context.caller, f"loads {context.project}", limit, DAY):
        message = "Quota exceeded: Your project exceeded quota for imports per project."
        raise ApiError("quotaExceeded", message)
    backend.count_job(context.caller, to.ref)
    with ExitStack() as stack:
        uris = config.get("sourceUris") or []
        paths = [path for uri in uris for path in backend.storage.expand_uri(context.caller, uri)]
        files = [media] if media else []
        files += [stack.enter_context(path.open("rb")) for path in paths]
        fields = resolve_load_fields(context, to, files)
        if len(set(map(is_gzip, files))) > 1:
            raise make_invalid_error(
                "Compressed and uncompressed files cannot be mixed in one load job."
            )
        discards = backend.policy.get_setting("discard_loads", to.ref.scope)
        count = parquet.count_rows if is_parquet(config) else count_lines
        discarded = sum(map(count, files)) if discards else 0
        bad_records = read_files(context, config, fields, [] if discards else files)
        input_bytes = sum(file.seek(0, os.SEEK_END) for file in files)
    added = context.run_atomically(
        lambda: Write(context, to, fields).run("FROM incoming", discarded)
    )
    context.statistics["load"] = {
        "inputFiles": str(len(files)),
        "inputFileBytes": str(input_bytes),
        "outputRows": str(added.rows),
        "outputBytes": str(sum(sizes.total() for sizes in added.usage.values()) - added.rows),
        "badRecords": str(bad_records),
    }


def resolve_load_fields(context: JobContext, to: Destination, files: list[IO[bytes]]) -> list[Json]:
    table = context.find_table(to.ref, "tables.updateData")
    if fields := validate_fields((to.config.get("schema") or {}).get("fields") or []):
        return fields
    if is_parquet(to.config) and files:
        return validate_fields(parquet.read_fields(files[-1], to.config))
    if to.config.get("autodetect"):
        raise make_unsupported_error("schema detection")
    if table is None and to.config.get("createDisposition") == "CREATE_NEVER":
        raise make_not_found_error(f"Table {to.ref}")
    if table is None or not table.fields:
        raise make_invalid_error("No schema specified on job or table.")
    return table.fields


def read_files(
    context: JobContext, config: Json, fields: list[Json], files: list[IO[bytes]]
) -> int:
    """Fill the temporary table `incoming`; return the number of rows left out."""
    columns, cursor = parse_columns(fields), context.cursor
    ignore_unknown, max_bad = config.get("ignoreUnknownValues"), config.get("maxBadRecords")
    reader = Reader(columns, bool(ignore_unknown), int(max_bad or 0))
    empty = f"SELECT NULL::VARCHAR AS part{map_columns_by_name((), columns)} LIMIT 0"
    cursor.execute(f"CREATE TEMP TABLE incoming AS {empty}")
    for file in files:
        batches = parquet.read(file, columns, config) if is_parquet(config) else reader.read(file)
        for batch in batches:
            cursor.register("batch", batch)
            cursor.execute("INSERT INTO incoming SELECT NULL, * FROM batch")
            cursor.unregister("batch")
    return reader.bad_records


def list_copy_sources(config: Json) -> list[Ref]:
    references = config.get("sourceTables") or [config.get("sourceTable") or {}]
    return [Ref.from_json(reference) for reference in references]


def check_copy(config: Json) -> None:
    Destination.from_config("copy", config)
    list_copy_sources(config)
    if config.get("operationType") not in (None, "COPY", "OPERATION_TYPE_UNSPECIFIED"):
        raise make_unsupported_error(f"the copy operation {config['operationType']}")


def run_copy(context: JobContext, config: Json) -> None:
    to = Destination.from_config("copy", config)
    context.backend.count_job(context.caller, to.ref)

    def write() -> int:
        parts = [ref.split_decorator() for ref in list_copy_sources(config)]
        sources = [
            (context.get_table(ref, "tables.getData"), partition) for ref, partition in parts
        ]
        first = sources[0][0]
        for table, partition in sources:
            if partition:
                table.partitioning.check_decorator(partition)
            if (table.columns, table.partitioning) != (first.columns, first.partitioning):
                raise make_invalid_error("All source tables of a copy must have identical schemas.")
        rows = " UNION ALL ".join(
            f"({table.build_rows_sql(partition)})" for table, partition in sources
        )
        return Write(context, to, first.fields, first).run(rows).rows

    context.statistics["copy"] = {"copiedRows": str(context.run_atomically(write))}
