"""JSON as a source: ddb-to-json and from-ndjson against their peers."""

import json
import random
import shlex
import sys
from pathlib import Path
from typing import Any

from bench.extract import build_extract_command
from bench.filters import BODY_LINES, make_cat_floor, make_duckdb_peer, make_filter_candidate
from bench.measure import Candidate
from bench.report import Target
from bench.scoring import Bench
from helpers.services.server import Command

DISTINCT_RECORDS = 1000
WORDS = ["order", "shipped", "東京", "pending", "gift", "express", "returned", "warehouse"]

BOTO3 = """
import json, sys
from decimal import Decimal
from boto3.dynamodb.types import TypeDeserializer
plain = TypeDeserializer().deserialize
other = lambda value: str(value) if isinstance(value, Decimal) else list(value)
encode = json.JSONEncoder(default=other, ensure_ascii=False).encode
for line in sys.stdin:
    print(encode({name: plain(value) for name, value in json.loads(line)["Item"].items()}))
"""
CSV_ROWS = """
import csv, sys
csv.field_size_limit(1 << 30)
print(sum(1 for _ in csv.reader(open(0, newline=""), delimiter="\\t")))
"""
JQ = """
def plain: if has("S") then .S elif has("N") then .N | tonumber
  elif has("M") then .M | map_values(plain) elif has("L") then .L | map(plain)
  elif has("BOOL") then .BOOL elif has("SS") then .SS else null end;
.Item | map_values(plain)
"""


def make_order(rng: random.Random, lines: int) -> dict[str, Any]:
    def make_text(words: int) -> str:
        return " ".join(rng.choices(WORDS, k=words))

    return {
        "id": rng.randrange(10**12),
        "customer": f"{rng.getrandbits(128):032x}",
        "placed": f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T12:34:56Z",
        "total": rng.randrange(10**6) / 100,
        "paid": rng.random() < 0.5,
        "coupon": rng.choice([None, make_text(1)]),
        "note": make_text(30),
        "address": {
            "street": make_text(4),
            "city": make_text(1),
            "zip": f"{rng.randrange(10**7):07}",
        },
        "lines": [
            {"sku": make_text(2), "count": rng.randint(1, 9), "price": rng.randrange(10**4) / 100}
            for _ in range(lines)
        ],
    }


def encode_attribute(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"M": {name: encode_attribute(inner) for name, inner in value.items()}}
    if isinstance(value, list):
        return {"L": [encode_attribute(inner) for inner in value]}
    if value is None:
        return {"NULL": True}
    if isinstance(value, bool):
        return {"BOOL": value}
    return {"S": value} if isinstance(value, str) else {"N": str(value)}


def write_items(path: Path, rows: int) -> None:
    rng = random.Random(1)
    lines = [
        json.dumps(
            {"Item": encode_attribute(make_order(rng, 5))["M"]},
            separators=(",", ":"),
            ensure_ascii=False,
        )
        + "\n"
        for _ in range(DISTINCT_RECORDS)
    ]
    with path.open("w", encoding="utf-8") as out:
        out.writelines(lines[i % DISTINCT_RECORDS] for i in range(rows))


def measure_dynamodb(bench: Bench) -> list[Target]:
    """ddb-to-json on nested 1 KB items, against boto3 and jq"""
    for size, rows in bench.list_sizes(bench.rows // 20):  # jq is slow
        write_items(bench.timer.directory / "items.json", rows)
        commands: dict[str, Command] = {
            "ddb-to-json": ["ddb-to-json"],
            "boto3": [sys.executable, "-X", "utf8", "-c", BOTO3],
            "jq": ["jq", "-c", JQ],
        }
        candidates = [Candidate(name, [c], "wc -l", "items.json") for name, c in commands.items()]
        bench.compare_candidates(
            "ddb-to-json", size, rows, [*candidates, make_cat_floor("items.json")]
        )
    return []


def measure_inference(bench: Bench) -> list[Target]:
    """from-ndjson on each shape's records, against DuckDB's read_json over the whole file"""
    source = "read_json('plain.json', format = 'newline_delimited', sample_size = -1)"
    peer = make_duckdb_peer(source, "FORMAT csv, DELIMITER '\t', HEADER false", "")
    # Its CSV has newlines inside values.
    peer.count = shlex.join([sys.executable, "-c", CSV_ROWS])
    for shape in bench.shapes:
        for size, rows in bench.list_sizes(shape.count_rows(bench.rows // 10), shape.small_rows):
            table = bench.servers.get_postgres_table(rows, shape)
            bench.timer.save_output(
                "plain.json", [build_extract_command(table), ["to-ndjson", "--plain"]]
            )
            diffsync_candidate = make_filter_candidate(["from-ndjson"], "plain.json", BODY_LINES)
            bench.compare_candidates(
                f"from-ndjson: {shape.name}",
                size,
                rows,
                [diffsync_candidate, peer, make_cat_floor("plain.json")],
            )
    return []
