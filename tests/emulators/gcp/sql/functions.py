"""The functions and casts that DuckDB computes itself.

A template is listed here only if it agrees with ZetaSQL's evaluator on every value, which
test_emulator_functions.py checks. None means: let ZetaSQL evaluate it.
"""

from functools import cache

import sqlglot

from .protos import decode_value
from .tree import Node

COMPARISONS = {
    "$equal": "=",
    "$not_equal": "<>",
    "$less": "<",
    "$less_or_equal": "<=",
    "$greater": ">",
    "$greater_or_equal": ">=",
}
CHAINS = {"$and": " AND ", "$or": " OR ", "concat": " || ", "$concat_op": " || "}
NONZERO = "CASE WHEN {1} = 0 THEN error('division by zero') ELSE {1} END"
SHIFT = (
    "CASE WHEN {0} IS NULL THEN NULL WHEN {1} < 0 THEN error('Bitwise shift by negative offset.') "
    "WHEN {1} = 0 THEN {0} WHEN {1} >= 64 THEN 0 "
    "ELSE ({0} >> {1}) & (9223372036854775807 >> ({1} - 1)) END"
)
# By name, or by name and the operands' types.
TEMPLATES = {
    "$not": "NOT {0}",
    "$is_null": "{0} IS NULL",
    "$is_true": "{0} IS TRUE",
    "$is_false": "{0} IS FALSE",
    "$is_distinct_from": "{0} IS DISTINCT FROM {1}",
    "$is_not_distinct_from": "{0} IS NOT DISTINCT FROM {1}",
    "error": "error(coalesce({0}, 'NULL'))",
    "md5": "unhex(md5({0}))",
    "sha1": "unhex(sha1({0}))",
    "sha256": "unhex(sha256({0}))",
    "to_hex": "lower(hex({0}))",
    "from_hex": "CASE WHEN NOT regexp_full_match({0}, '[0-9a-fA-F]*') "
    "THEN error('Failed to decode invalid hexadecimal string') ELSE unhex({0}) END",
    "byte_length STRING": "strlen({0})",
    "byte_length BYTES": "octet_length({0})",
    "length BYTES": "octet_length({0})",
    "$add INT64 INT64": "{0} + {1}",
    "$subtract INT64 INT64": "{0} - {1}",
    "$multiply INT64 INT64": "{0} * {1}",
    "$unary_minus INT64": "-{0}",
    "mod INT64 INT64": f"CASE WHEN {{0}} IS NOT NULL THEN {{0}}::HUGEINT % {NONZERO} END",
    "div INT64 INT64": f"CASE WHEN {{0}} IS NOT NULL THEN {{0}} // {NONZERO} END",
    "$bitwise_and INT64 INT64": "{0} & {1}",
    "$bitwise_or INT64 INT64": "{0} | {1}",
    "$bitwise_xor INT64 INT64": "xor({0}, {1})",
    "$bitwise_not INT64": "~{0}",
    "$bitwise_right_shift INT64 INT64": SHIFT,
    "date TIMESTAMP": "{0}",
    "date DATETIME": "{0}",
    "datetime TIMESTAMP": "{0}",
    "timestamp DATETIME": "{0}",
    "timestamp DATE": "{0}",
    "unix_micros": "epoch_us({0})",
    "generate_uuid": "uuid()",
}
# Those that sqlglot translates exactly.
TRANSLATED = {
    "if",
    "ifnull",
    "coalesce",
    "rand",
    "is_nan",
    "is_inf",
    "unix_date",
    "to_base64",
    "array_length",
    "abs INT64",
    "length STRING",
    "char_length STRING",
    "starts_with STRING STRING",
}

FRACTION = (
    "CASE WHEN epoch_us({0}) % 1000000 = 0 THEN '' WHEN epoch_us({0}) % 1000 = 0 "
    "THEN strftime({0}, '.%g') ELSE strftime({0}, '.%f') END"
)
CLOCK = f"strftime({{0}}, '%H:%M:%S') || {FRACTION}"
DATETIME = f"{{0}}::DATE::VARCHAR || ' ' || {CLOCK}"
CASTS = {
    "BOOL INT64": "{0}",
    "BOOL STRING": "{0}",
    "INT64 BOOL": "{0} <> 0",
    "INT64 STRING": "{0}",
    "INT64 FLOAT64": "{0}",
    "INT64 NUMERIC": "{0}",
    "INT64 BIGNUMERIC": "bignumeric_of({0}::VARCHAR)",
    "NUMERIC STRING": "trim_fraction({0}::VARCHAR)",
    "NUMERIC BIGNUMERIC": "bignumeric_of({0}::VARCHAR)",
    "BIGNUMERIC STRING": "bignumeric_text({0})",
    "FLOAT64 STRING": "CASE WHEN isnan({0}) THEN 'nan' WHEN {0} = 0 THEN '0' "
    "WHEN TRY_CAST(printf('%.15g', {0}) AS DOUBLE) = {0} THEN printf('%.15g', {0}) "
    "ELSE printf('%.17g', {0}) END",
    "STRING BYTES": "encode({0})",
    "DATE STRING": "{0}",
    "DATE DATETIME": "{0}",
    "DATE TIMESTAMP": "{0}",
    "TIME STRING": CLOCK.replace("{0}", "(DATE '2000-01-01' + {0})"),
    "DATETIME STRING": DATETIME,
    "DATETIME DATE": "{0}",
    "DATETIME TIMESTAMP": "{0}",
    "TIMESTAMP STRING": DATETIME + " || '+00'",
    "TIMESTAMP DATE": "{0}",
    "TIMESTAMP DATETIME": "{0}",
}
# Casts from STRING are left to DuckDB for the text that it reads as BigQuery does.
CANONICAL_TEXT = {
    "INT64": "-?[0-9]{1,18}|0x[0-7]?[0-9a-fA-F]{1,15}",
    "NUMERIC": r"-?[0-9]{1,29}(\.[0-9]{1,9})?",
}


@cache
def translate_function(name: str, arity: int, before: str = "", after: str = "") -> str:
    """Ask sqlglot for the template of a BigQuery function."""
    call = f"{name}({before} {', '.join(f'operand_{i}_' for i in range(arity))} {after})"
    template = sqlglot.transpile(call, read="bigquery", write="duckdb")[0]
    for i in range(arity):
        template = template.replace(f"operand_{i}_", f"{{{i}}}")
    return template


def build_comparison(operator: str, left: str, right: str, kind: str) -> str:
    if kind != "FLOAT64":
        return f"({left} {operator} {right})"
    # DuckDB takes NaN to equal itself and to exceed everything else.
    unordered = f"isnan({left})::INT + isnan({right})::INT > 0"
    return f"CASE WHEN {unordered} THEN {operator == '<>'} ELSE {left} {operator} {right} END"


def build_comparison_template(name: str, kind: str, slots: list[str]) -> str | None:
    first, *rest = slots or [""]
    if name in COMPARISONS:
        return build_comparison(COMPARISONS[name], first, rest[0], kind)
    if name == "$between":
        lower = build_comparison(">=", first, rest[0], kind)
        upper = build_comparison("<=", first, rest[1], kind)
        return f"{lower} AND {upper}"
    if kind in ("FLOAT64", "STRUCT"):
        return None
    if name == "$in":
        return f"{first} IN ({', '.join(rest)})"
    if name == "$in_array":
        return "{0} IN (SELECT unnest({1}))"
    if name == "nullif":
        return "nullif({0}, {1})"
    if name in ("greatest", "least"):
        any_null = " OR ".join(f"{slot} IS NULL" for slot in slots)
        return f"CASE WHEN NOT ({any_null}) THEN {name}({', '.join(slots)}) END"
    return None


def build_case_template(name: str, kind: str, slots: list[str]) -> str:
    *pairs, otherwise = slots
    tests, results = pairs[0::2], pairs[1::2]
    if name == "$case_with_value":
        tests, results = (
            [build_comparison("=", pairs[0], slot, kind) for slot in pairs[1::2]],
            pairs[2::2],
        )
    branches = " ".join(f"WHEN {a} THEN {b}" for a, b in zip(tests, results, strict=True))
    return f"CASE {branches} ELSE {otherwise} END"


def build_substring_template(name: str, text: Node, bounds: list[Node]) -> str | None:
    """Only for constant, positive bounds: the two engines differ on the others."""
    numbers = [
        decode_value(b.value.value, b.value_type) if b.kind == "Literal" else 0 for b in bounds
    ]
    if not all(number and 0 < number < 2**30 for number in numbers):
        return None
    start, length = [1, *numbers] if name == "left" else [*numbers, 2**30][:2]
    if text.value_type.kind == "STRING":
        return f"substr({{0}}, {start}, {length})"
    return f"unhex(substr(hex({{0}}), {2 * start - 1}, {2 * length}))"


def get_constant(operand: Node) -> object:
    return (
        decode_value(operand.value.value, operand.value_type) if operand.kind == "Literal" else None
    )


def find_template(call: Node) -> str | None:
    name, operands = call.function_name, call.argument_list
    kinds = [operand.value_type.kind for operand in operands]
    slots = [f"{{{i}}}" for i in range(len(kinds))]
    if call.error_mode == "SAFE_ERROR_MODE":
        return None
    for key in (name, " ".join([name, *kinds])):
        if key in TEMPLATES:
            return TEMPLATES[key]
        if key in TRANSLATED:
            return translate_function(name, len(kinds))
    if name in CHAINS and "ARRAY" not in kinds:
        return CHAINS[name].join(slots)
    if [name, *kinds] == ["format", "STRING", "FLOAT64"] and get_constant(operands[0]) == "%.16e":
        return "if(isnan({1}), 'nan', printf('%.16e', if({1} = 0, 0, {1})))"
    if [name, *kinds] == ["timestamp", "DATETIME", "STRING"] and get_constant(operands[1]) == "UTC":
        return "{0}"
    if name == "$make_array":
        return f"[{', '.join(slots)}]"
    if name.startswith("$case_"):
        return build_case_template(name, kinds[0], slots)
    if name in ("substr", "left"):
        return build_substring_template(name, operands[0], operands[1:])
    if name == "array_to_string" and kinds == ["ARRAY", "STRING"]:
        joined = "coalesce(list_aggregate({0}, 'string_agg', {1}), '')"
        is_constant = operands[1].kind == "Literal" and operands[1].value.value.WhichOneof("value")
        return f"CASE WHEN {{0}} IS NOT NULL THEN {joined} END" if is_constant else None
    return build_comparison_template(name, kinds[0] if kinds else "", slots)
