"""bq-diff compares JSON, RECORD and REPEATED columns as the merge stores them."""

import json
import random

import pytest

from helpers.loading import SYNC, assert_rejected, disable_rate_limits, stream

DIFF = 'bq-diff "$DATASET.t"'
COLUMNS = {"id": "int64", "v": "json"}
RECORD = (
    "STRUCT<i INT64, s STRING, n NUMERIC, f FLOAT64, b BOOL, y BYTES, d DATE, t TIMESTAMP,"
    " j JSON, a ARRAY<STRUCT<k STRING, z ARRAY<INT64>>>>"
)


@pytest.fixture(autouse=True)
def _disable_rate_limits(bq):
    disable_rate_limits(bq)


def make_stream(texts, at=0):
    fields = [text and text.replace("\\", "\\\\") for text in texts]
    return stream(enumerate(fields), COLUMNS, at=at)


def find_changed_ids(sh, texts):
    _, *rows, _ = sh(DIFF, stdin=make_stream(texts, at=1)).lines
    return [int(row.split("\t")[0]) for row in rows]


def create_and_load(sh, bq, column_type, texts):
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, v {column_type})")
    sh(f"{SYNC} --allow-lossy", stdin=make_stream(texts))


def assert_pairs(sh, bq, column_type, equal, different):
    pairs = equal + different
    create_and_load(sh, bq, column_type, [before for before, _ in pairs])
    sh(f"{DIFF} --check", stdin=make_stream([before for before, _ in pairs]))
    after = [after for _, after in pairs]
    assert find_changed_ids(sh, after) == list(range(len(equal), len(pairs)))
    sh(f"{DIFF} | {SYNC} --allow-lossy", stdin=make_stream(after, at=1))
    sh(f"{DIFF} --check", stdin=make_stream(after, at=2))


@pytest.mark.live
def test_json_is_compared_by_value(sh, bq):
    equal = [
        ('{"a":1,"b":{"x":[],"y":{}}}', ' { "b" : {"y":{ }, "x":[ ]}, "a" : 1 } '),
        ("[100,1.5,0,1e17,1e-7]", "[1e2,1.50,-0.0,100000000000000000,0.0000001]"),
        (r'{"é/":"😀\n\"[","":"{"}', r'{"\u00e9\/":"\ud83d\ude00\u000a\u0022[","":"{"}'),
        ('{"a":1}', '{"a":1,"a":{"b":2}}'),
        ("0.1", "0.10000000000000000000001"),
        ("[18446744073709551615,-9223372036854775808]",) * 2,
        (None, None),
    ]
    different = [
        ('{"a":1,"b":2}', '{"a":2,"b":1}'),
        ('{"a":{"x":1},"b":{"x":2}}', '{"a":{"x":2},"b":{"x":1}}'),
        ('{"a":{"b":1}}', '{"b":{"a":1}}'),
        ("[1,2]", "[2,1]"),
        ("[[1],2]", "[[1,2]]"),
        ("[[],[1]]", "[[1],[]]"),
        ("[1,1]", "[]"),
        ("[]", "{}"),
        ("[5]", '{"0":5}'),
        ('{"a":null}', "{}"),
        ("null", None),
        (None, "null"),
        ('"1"', "1"),
        ('"true"', "true"),
        ("9007199254740993", "9007199254740992"),
        ("18446744073709551615", "18446744073709551614"),
        ("0.1", "0.10000000000000002"),
    ]
    assert_pairs(sh, bq, "JSON", equal, different)


def make_document(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 4:
        return [make_document(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return {make_text(rng): make_document(rng, depth + 1) for _ in range(rng.randrange(4))}
    number = rng.choice([rng.getrandbits(64) - 2**63, rng.random() * 10 ** rng.randint(-20, 25)])
    return [rng.choice([None, True, False]), number, make_text(rng), {"k": depth}][kind]


def make_text(rng):
    return "".join(rng.choices('a:,[]{}"\\ \n\x01é😀', k=rng.randrange(4)))


def test_random_documents_differ_exactly_when_their_values_do(sh, bq):
    rng = random.Random(1)
    before = [make_document(rng) for _ in range(120)]
    after = [rng.choice([document, make_document(rng)]) for document in before]
    create_and_load(sh, bq, "JSON", [json.dumps(d, ensure_ascii=False) for d in before])
    expected = [index for index, document in enumerate(after) if document != before[index]]
    assert find_changed_ids(sh, [json.dumps(d, sort_keys=True) for d in after]) == expected


@pytest.mark.live
def test_a_record_is_compared_as_the_merge_reads_it(sh, bq):
    equal = [
        ('{"i":1,"s":"é","extra":1}', r'{"extra":2, "s":"\u00e9", "i":"1"}'),
        ('{"n":1.50,"f":1e2,"b":true}', '{"n":"1.5000000001","f":100,"b":"TRUE"}'),
        ('{"t":"2024-01-31T09:00:00+09:00"}', '{"t":"2024-01-31 00:00:00"}'),
        ('{"j":{"a":1,"b":2},"y":"AAE="}', '{"j":{"b":2.0,"a":1},"y":"AAE="}'),
        ("{}", '{"i":null,"j":null,"a":[],"s":{"x":1}}'),
        ('{"s":1.50,"i":1,"i":2}', '{"s":"1.50","i":1}'),
        (None, "7"),
    ]
    different = [
        ("{}", None),
        ('{"s":""}', "{}"),
        ('{"d":"2024-01-31"}', '{"d":"2024-02-01"}'),
        ('{"j":[1]}', '{"j":[2]}'),
        ('{"a":[{"k":"x"},{"k":"y"}]}', '{"a":[{"k":"y"},{"k":"x"}]}'),
        ('{"a":[{"z":[1,2]},{"z":[]}]}', '{"a":[{"z":[1]},{"z":[2]}]}'),
    ]
    assert_pairs(sh, bq, RECORD, equal, different)


@pytest.mark.live
def test_an_array_is_compared_element_by_element(sh, bq):
    equal = [(None, "[]"), ('["a", "b"]', r'["\u0061","b"]')]
    different = [('["ab"]', '["a","b"]'), ("[]", '[""]'), ('["a"]', None)]
    assert_pairs(sh, bq, "ARRAY<STRING>", equal, different)


def test_a_value_that_the_merge_rejects_is_sent_to_it(sh, bq):
    create_and_load(sh, bq, "ARRAY<INT64>", ["[1]"])
    assert find_changed_ids(sh, ['["x"]']) == [0]


def test_a_check_names_the_json_column_with_or_without_a_key(sh, bq):
    create_and_load(sh, bq, "JSON", ["[1]"])
    assert "  row id=0: v" in sh.fails(f"{DIFF} --check", stdin=make_stream(["[2]"])).lines
    keyless = sh.fails(f"{DIFF} --check", stdin=stream([(0, "[2]")], COLUMNS, key=()))
    assert {"missing: 1", "deleted: 1"} <= set(keyless.lines)


def test_a_repair_rejects_a_column_that_cannot_be_compared(sh, bq):
    bq.query(f"CREATE TABLE `{bq.table('t')}` (id INT64, v DATE)")
    rows = make_stream([])
    assert_rejected(sh.fails(DIFF, stdin=rows), 1, "column 'v'", "DATE", "--ignore 'v'")
    sh(f"{DIFF} --ignore v", stdin=rows)
    audit = sh.fails(f"{DIFF} --check", stdin=rows)
    assert_rejected(audit, 1, "not every column was compared", "--ignore 'v'", notes=1)
    assert sh(f"{DIFF} --check --ignore v", stdin=rows).lines == audit.lines
