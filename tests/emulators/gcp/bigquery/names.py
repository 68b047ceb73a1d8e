"""References to tables, and BigQuery's rules for names and labels."""

import re
import unicodedata
from dataclasses import dataclass

from ..errors import Json, make_invalid_error, require_member

RESERVED_PREFIXES = (
    "_TABLE_",
    "_FILE_",
    "_PARTITION",
    "_ROW_TIMESTAMP",
    "__ROOT__",
    "_COLIDENTIFIER",
    "_CHANGE_SEQUENCE_NUMBER",
    "_CHANGE_TYPE",
    "_CHANGE_TIMESTAMP",
)
LOCATION = re.compile(
    "US|EU|(africa|asia|australia|europe|me|northamerica|southamerica|us)"
    "-(central|(north|south)?(east|west)|north|south)[0-9]+"
)


@dataclass(frozen=True)
class Ref:
    project: str
    dataset: str
    table: str

    @classmethod
    def from_json(cls, reference: Json) -> "Ref":
        return cls(
            *(require_member(reference, name) for name in ("projectId", "datasetId", "tableId"))
        )

    @property
    def scope(self) -> str:
        return f"{self.project}.{self.dataset}"

    def to_json(self) -> Json:
        return {"projectId": self.project, "datasetId": self.dataset, "tableId": self.table}

    def split_decorator(self) -> tuple["Ref", str]:
        """Split `table$20240131`."""
        table, _, partition = self.table.partition("$")
        return Ref(self.project, self.dataset, table), partition

    def __str__(self) -> str:
        return f"{self.project}:{self.dataset}.{self.table}"


def has_only_allowed_characters(name: str, extra: str) -> bool:
    categories = ("L", "M", "N", "Pc", "Pd", "Zs")
    return all(c in extra or unicodedata.category(c).startswith(categories) for c in name)


def check_dataset_name(name: str) -> None:
    if not re.fullmatch("[A-Za-z0-9_]{1,1024}", name):
        raise make_invalid_error(
            f'Invalid dataset ID "{name}". Dataset IDs must be alphanumeric (plus underscores) '
            "and must be at most 1024 characters long."
        )


def check_table_name(name: str) -> None:
    if not has_only_allowed_characters(name, "") or not 0 < len(name.encode()) <= 1024:
        raise make_invalid_error(f'Invalid table ID "{name}".')


def check_column_name(name: str) -> None:
    if not has_only_allowed_characters(name, "&%=+:'<>#|\t") or not 0 < len(name) <= 300:
        raise make_invalid_error(
            f'Invalid field name "{name}". Fields must contain the allowed characters, '
            "and be at most 300 characters long."
        )
    if name.upper().startswith(RESERVED_PREFIXES):
        raise make_invalid_error(
            f'Invalid field name "{name}". Field names are not allowed to start with the '
            f"(case-insensitive) prefixes {', '.join(RESERVED_PREFIXES)}"
        )


def is_label_text(text: str) -> bool:
    allowed = ("Ll", "Lo", "Nd", "Nl", "No")
    return len(text) <= 63 and all(c in "_-" or unicodedata.category(c) in allowed for c in text)


def check_labels(labels: Json | None) -> None:
    if len(labels or {}) > 64:
        raise make_invalid_error("A resource can have at most 64 labels.")
    for key, value in (labels or {}).items():
        if not (key[:1].isalpha() and is_label_text(key)):
            raise make_invalid_error(f'Label key "{key}" has invalid characters or length.')
        if not is_label_text(value or ""):
            raise make_invalid_error(f'Label value "{value}" has invalid characters or length.')


def normalize_location(name: str) -> str:
    location = name.upper() if len(name) == 2 else name.lower()
    if not LOCATION.fullmatch(location):
        raise make_invalid_error(f"Invalid value for location: {name} is not a valid value")
    return location
