"""Types and columns, and which changes to a schema BigQuery allows."""

from dataclasses import dataclass, replace

from ..errors import Json, make_invalid_error, make_unsupported_error, require_member
from .names import check_column_name

LEGACY_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
ALIASES = {legacy: name for name, legacy in LEGACY_NAMES.items()}
ALIASES |= {"DECIMAL": "NUMERIC", "BIGDECIMAL": "BIGNUMERIC"}
ENGINE_TYPES = {
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38,9)",
    "BIGNUMERIC": "VARCHAR",  # see decimals.py
    "BOOL": "BOOLEAN",
    "STRING": "VARCHAR",
    "BYTES": "BLOB",
    "DATE": "DATE",
    "TIME": "TIME",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMP": "TIMESTAMP",  # in UTC
    "JSON": "VARCHAR",
}
# The maximum digits before and after the point that a parameterized type can have.
DECIMAL_DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}


@dataclass(frozen=True)
class Type:
    kind: str
    # A STRUCT's fields, or an ARRAY's one nameless element.
    fields: tuple["Column", ...] = ()

    @classmethod
    def from_element(cls, element: "Type") -> "Type":
        return cls("ARRAY", (Column("", element),))

    @property
    def element(self) -> "Type":
        return self.fields[0].type

    @property
    def engine(self) -> str:
        """The DuckDB type that holds it."""
        if self.kind == "ARRAY":
            return f"{self.element.engine}[]"
        if self.kind == "STRUCT":
            return (
                f"STRUCT({', '.join(f'f{i} {f.type.engine}' for i, f in enumerate(self.fields))})"
            )
        if self.kind not in ENGINE_TYPES:
            raise make_unsupported_error(f"the type {self.kind}")
        return ENGINE_TYPES[self.kind]

    def strip_attributes(self) -> "Type":
        """Without modes and parameters, as the type of an expression is."""
        return Type(self.kind, tuple(Column(f.key, f.type.strip_attributes()) for f in self.fields))


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    required: bool = False
    precision: int | None = None
    scale: int = 0
    max_length: int | None = None

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def mode(self) -> str:
        if self.type.kind == "ARRAY":
            return "REPEATED"
        return "REQUIRED" if self.required else "NULLABLE"

    def to_json(self) -> Json:
        if self.type.kind == "ARRAY":
            return replace(self, type=self.type.element).to_json() | {"mode": "REPEATED"}
        name = LEGACY_NAMES.get(self.type.kind, self.type.kind)
        field: Json = {"name": self.name, "type": name, "mode": self.mode}
        if self.type.fields:
            field["fields"] = [inner.to_json() for inner in self.type.fields]
        if self.precision is not None:
            field |= {"precision": str(self.precision), "scale": str(self.scale)}
        if self.max_length is not None:
            field["maxLength"] = str(self.max_length)
        return field


Columns = tuple[Column, ...]


def find_column_index(columns: Columns, name: str) -> int | None:
    return next((i for i, column in enumerate(columns) if column.key == name.lower()), None)


def validate_fields(fields: list[Json], depth: int = 1) -> list[Json]:
    """Validate a request's fields, and format them as replies do."""
    if len(fields) > 10_000 or depth > 15:
        raise make_invalid_error("The schema has too many fields, or is nested too deeply.")
    result: dict[str, Json] = {}
    for field in fields:
        name = require_member(field, "name")
        check_column_name(name)
        if name.lower() in result:
            raise make_invalid_error(f"Field {name} already exists in schema")
        result[name.lower()] = validate_field(field, depth)
    return list(result.values())


def validate_field(given: Json, depth: int) -> Json:
    field = {name: value for name, value in given.items() if value not in (None, [])}
    name, type_name = field["name"], require_member(field, "type").upper()
    kind = ALIASES.get(type_name, type_name)
    if kind in ("GEOGRAPHY", "INTERVAL", "RANGE") or "defaultValueExpression" in field:
        raise make_unsupported_error(f"the type or default value of {name}")
    if kind != "STRUCT" and kind not in ENGINE_TYPES:
        raise make_invalid_error(f"Invalid value for type: {type_name} is not a valid value")
    field["type"] = LEGACY_NAMES.get(kind, kind)
    if "mode" in field:
        field["mode"] = field["mode"].upper()
        if field["mode"] not in ("NULLABLE", "REQUIRED", "REPEATED"):
            raise make_invalid_error(
                f"Invalid value for mode: {field['mode']} is not a valid value"
            )
    if (kind == "STRUCT") != ("fields" in field):
        raise make_invalid_error(f"Field {name} must have subfields exactly if it is type RECORD")
    if kind == "STRUCT":
        field["fields"] = validate_fields(field["fields"], depth + 1)
    if len(field.get("description", "")) > 1024:
        raise make_invalid_error(
            f"The description for field {name} is too long: at most 1024 characters."
        )
    field |= {key: str(field[key]) for key in ("precision", "scale", "maxLength") if key in field}
    check_parameters(field, kind)
    return field


def check_parameters(field: Json, kind: str) -> None:
    if "maxLength" in field and (kind not in ("STRING", "BYTES") or int(field["maxLength"]) < 1):
        raise make_invalid_error(f"Field {field['name']} has an invalid maxLength")
    if "precision" in field or "scale" in field:
        precision, scale = int(field.get("precision", 0)), int(field.get("scale", 0))
        integer_digits, fraction = DECIMAL_DIGITS.get(kind, (-1, -1))
        if not (0 <= scale <= fraction and max(1, scale) <= precision <= scale + integer_digits):
            raise make_invalid_error(
                f"Field {field['name']} has an invalid precision or scale for {kind}"
            )


def parse_columns(fields: list[Json]) -> Columns:
    return tuple(map(parse_column, fields))


def parse_column(field: Json) -> Column:
    type_name: str = field["type"]
    type = Type(ALIASES.get(type_name, type_name), parse_columns(field.get("fields", [])))
    return Column(
        field["name"],
        Type.from_element(type) if field.get("mode") == "REPEATED" else type,
        required=field.get("mode") == "REQUIRED",
        precision=int(field["precision"]) if "precision" in field else None,
        scale=int(field.get("scale", 0)),
        max_length=int(field["maxLength"]) if "maxLength" in field else None,
    )


def make_mismatch_error(table: object, error_message: str) -> Exception:
    return make_invalid_error(f"Provided Schema does not match Table {table}. {error_message}")


def check_same_type(table: object, old: Json, new: Json, may_relax: bool) -> None:
    before, after = parse_column(old), parse_column(new)
    if old["type"] != new["type"]:
        error_message = f"Field {before.name} has changed type from {old['type']} to {new['type']}"
        raise make_mismatch_error(table, error_message)
    relaxed = may_relax and (before.mode, after.mode) == ("REQUIRED", "NULLABLE")
    if before.mode != after.mode and not relaxed:
        error_message = f"Field {before.name} has changed mode from {before.mode} to {after.mode}"
        raise make_mismatch_error(table, error_message)


def check_addition(table: object, field: Json) -> None:
    if field.get("mode") == "REQUIRED":
        error_message = (
            f"Cannot add required fields to an existing schema. (field: {field['name']})"
        )
        raise make_mismatch_error(table, error_message)


def check_patch(table: object, old: list[Json], new: list[Json]) -> None:
    """tables.patch takes the complete list, with new columns last."""
    names = [field["name"].lower() for field in new]
    for index, field in enumerate(old):
        if field["name"].lower() not in names:
            raise make_mismatch_error(table, f"Field {field['name']} is missing in new schema")
        if names[index] != field["name"].lower():
            raise make_mismatch_error(table, f"Field {field['name']} has changed position")
        check_same_type(table, field, new[index], may_relax=True)
        if any(field.get(key) != new[index].get(key) for key in ("precision", "maxLength")):
            raise make_mismatch_error(table, f"Field {field['name']} has changed type parameters")
        check_patch(table, field.get("fields", []), new[index].get("fields", []))
    for field in new[len(old) :]:
        check_addition(table, field)


def extend_fields(
    table: object, old: list[Json], new: list[Json], options: list[str]
) -> list[Json]:
    """Return the table's fields after a job has appended rows that have the fields `new`."""
    incoming = {field["name"].lower(): field for field in new}
    result = []
    for field in old:
        other = incoming.pop(field["name"].lower(), None)
        if other is None:
            if field.get("mode") == "REQUIRED":
                raise make_mismatch_error(table, f"Field {field['name']} is missing in new schema")
            result.append(field)
            continue
        check_same_type(table, field, other, "ALLOW_FIELD_RELAXATION" in options)
        if parse_column(field).mode != parse_column(other).mode:
            field = field | {"mode": "NULLABLE"}
        if "fields" in field:
            inner = extend_fields(table, field["fields"], other["fields"], options)
            if [f["name"].lower() for f in inner] != [f["name"].lower() for f in other["fields"]]:
                raise make_unsupported_error("appending a RECORD whose fields are in another order")
            field = field | {"fields": inner}
        result.append(field)
    for field in incoming.values():
        if "ALLOW_FIELD_ADDITION" not in options:
            raise make_mismatch_error(table, f"Cannot add fields (field: {field['name']})")
        check_addition(table, field)
    return result + list(incoming.values())
