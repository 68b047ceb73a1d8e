"""Read what db-extract writes, without the project's own reader."""

import json
import re
from dataclasses import dataclass

ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "000": "\0"}


def unescape(field):
    if field == r"\N":
        return None
    return re.sub(r"\\(000|.)", lambda found: ESCAPES.get(found[1], found[1]), field)


@dataclass
class Stream:
    begin: dict
    rows: list
    end: dict
    stderr: str

    @classmethod
    def parse(cls, result):
        first, *body, last = result.lines
        rows = [tuple(map(unescape, line.split("\t"))) for line in body]
        stream = cls(json.loads(first), rows, json.loads(last), result.stderr)
        assert stream.end["rows"] == len(rows)
        return stream

    @property
    def types(self):
        return [column["type"] for column in self.begin["columns"]]

    @property
    def names(self):
        return [column["name"] for column in self.begin["columns"]]

    @property
    def values(self):
        """The last column."""
        return [row[-1] for row in self.rows]

    @property
    def ids(self):
        return sorted(int(row[0]) for row in self.rows)


def extract(sh, url, *options, **run):
    return Stream.parse(sh(["db-extract", url, *options], **run))


def get_extract_error(sh, url, *options, status=1, **run):
    """The message of a run that must fail without an end marker."""
    result = sh.fails(["db-extract", url, *options], **run)
    assert result.status == status, result
    assert result.json()["$diffsync"] == "abort"
    return result.stderr


class IncrementalExtractor:
    """Runs db-extract again and again, keeping its position as state-put would."""

    def __init__(self, sh, url, *options):
        self.sh, self.url, self.options = sh, url, options
        self.position = None
        self.copy = {}

    def build_state(self):
        known = {"run": "r", "position": self.position} if self.position else {"first_run": True}
        return json.dumps({"$diffsync": "state", "version": 1} | known)

    def build_arguments(self, *more):
        return self.url, *self.options, *more, "--state", "-"

    def sync(self, *more):
        stream = extract(self.sh, *self.build_arguments(*more), stdin=self.build_state())
        self.position = stream.end["position"]
        self.copy |= {int(row[0]): row[1] for row in stream.rows}
        return stream

    def get_extract_error(self, *more, status=1):
        return get_extract_error(
            self.sh, *self.build_arguments(*more), status=status, stdin=self.build_state()
        )
