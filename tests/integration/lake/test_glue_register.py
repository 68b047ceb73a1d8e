"""glue-register with a receipt: tables, columns and partitions."""

import json

import pytest

from helpers.cataloging import DAYS, OPENX, REGISTER, catalog_fixture  # noqa: F401
from helpers.loading import assert_rejected, stream
from helpers.services.glue import GlueError

TYPES = {
    "bool": "boolean",
    "int64": "bigint",
    "float64": "double",
    "decimal(38,9)": "decimal(38,9)",
    "decimal(39,0)": "string",
    "decimal": "string",
    "string": "string",
    "bytes": "binary",
    "date": "date",
    "time": "string",
    "json": "string",
    "datetime": "timestamp",
    "timestamp": "timestamp",
}


def make_item_error(values, code):
    return {"Errors": [{"PartitionValues": values, "ErrorDetail": {"ErrorCode": code}}]}


@pytest.mark.parametrize("kind", ["parquet", "ndjson.gz"])
def test_each_type_is_declared_so_that_nothing_is_lost(catalog, kind):
    catalog.register([], {f"c{n}": name for n, name in enumerate(TYPES)}, keys=[], format=kind)
    expected = [t if kind == "parquet" or t != "timestamp" else "string" for t in TYPES.values()]
    assert [t for _, t in catalog.get_columns()] == expected
    table = catalog.table()
    assert (table["TableType"], table["PartitionKeys"]) == ("EXTERNAL_TABLE", [])
    assert table["StorageDescriptor"]["Location"] == catalog.location
    loud = {"data_cleansing_enabled": "true", "surplus_char_handling": "FAIL"}
    assert loud.items() <= table["Parameters"].items()


def test_type_makes_a_timestamp_of_text(catalog):
    catalog.register([], {"at": "timestamp"}, options="--type AT=timestamp")
    catalog.register([], {"at": "timestamp"}, options="--type at=timestamp")
    assert catalog.get_columns() == [("at", "timestamp")]


def test_a_rerun_writes_nothing_and_the_receipt_goes_on_to_state_put(catalog, sh):
    receipt = catalog.make_receipt(DAYS[:2]) | {"position": {"value": "7"}, "target": {"name": "x"}}
    passed = sh(f"{REGISTER} | state-put t.state", stdin=json.dumps(receipt)).json()
    assert passed.pop("catalog")["partitions_added"] == 2
    assert passed == receipt
    assert sh("state-get t.state").json()["position"]["value"] == "7"
    assert catalog.run(receipt).status == 0
    assert catalog.relay.requests == ["GetTable", "BatchGetPartition"]


def test_a_run_that_failed_before_this_stage_is_registered_by_the_next(catalog, sh):
    put = 'to-parquet --partition-by v | lake-put --mode append "$S3/t"'
    sh(put, stdin=stream([(1, "a")]))
    sh(f"{put} | {REGISTER}", stdin=stream([(2, "b")], at=1))
    assert catalog.get_directories() == {("a",): "v=a/", ("b",): "v=b/"}
    put = 'to-parquet --partition-by v | lake-put --manifest "$S3/m" "$S3/t"'
    sh(f"{put} --discard-history | {REGISTER} >receipt", stdin=stream([(3, "c")], at=2))
    assert catalog.get_directories() == {("c",): "v=c/"}
    assert f"FROM '{sh.env['S3']}/m'" in sh(f"{REGISTER} --print-ddl redshift <receipt").stdout


@pytest.mark.parametrize("chunker", ["to-parquet", "to-ndjson | gzip-chunk"])
def test_an_empty_string_never_becomes_null_by_default(catalog, sh, chunker):
    put = f'{chunker} --partition-by {{}} | lake-put "$S3/t" | {REGISTER}'
    rows = stream([(1, ""), (2, "a")])
    assert_rejected(sh.fails(put.format("v"), stdin=rows), 1, "empty strings", "c=country")
    sh(put.format("v") + " --allow-lossy --dry-run", stdin=rows)
    sh(put.format("v") + " --dry-run", stdin=stream([(1, "\\N"), (2, "a")]))
    sh(put.format("k=v").replace("lake-put", "lake-put --allow-non-atomic"), stdin=rows)
    assert ("v", "string") in catalog.get_columns()


@pytest.mark.parametrize("keys", [[], ["v", "id"]])
def test_files_replaced_with_other_keys_can_be_a_new_table(catalog, sh, keys):
    sh('to-parquet --partition-by v | lake-put "$S3/t"', stdin=stream([(1, "a")]))
    options = "".join(f" --partition-by k{key}={key}" for key in keys)
    put = f'to-parquet{options} | lake-put --allow-non-atomic "$S3/t"'
    sh(f"{put} | {REGISTER}", stdin=stream([(1, "a")]))
    assert catalog.get_directories() == ({("a", "1"): "kv=a/kid=1/"} if keys else {})


def test_a_sync_may_begin_before_its_source_has_records(catalog, sh):
    source = "state-get s | lake-cat logs --state - | from-ndjson"
    sync = f'{source} | to-parquet | lake-put "$S3/t" | {REGISTER} | state-put s'
    assert "catalog" not in sh(f"mkdir logs; {sync}").json()
    (sh.dir / "logs/a").write_text('{"id":1}')
    sh(sync)
    assert catalog.get_columns() == [("id", "bigint")]


def test_records_without_markers_take_a_schema(catalog, sh):
    (sh.dir / "schema.json").write_text('[{"name": "id", "type": "INT64"}]')
    put = 'gzip-chunk --partition-by dt | lake-put --mode append "$S3/t"'
    sh(f"{put} | {REGISTER} --schema schema.json", stdin='{"ID":1,"dt":"a"}\n')
    assert (catalog.get_serde_parameters()["mapping.id"], catalog.get_directories()) == (
        "ID",
        {("a",): "dt=a/"},
    )


def test_the_region_is_the_users(catalog, moto):
    import boto3

    assert catalog.register(options="--region eu-west-3")["region"] == "eu-west-3"
    there = boto3.Session("a", "b", region_name="eu-west-3").client("glue", endpoint_url=moto.url)
    assert there.get_table(DatabaseName=catalog.database, Name="t")
    with pytest.raises(catalog.client.exceptions.EntityNotFoundException):
        catalog.table()


def test_values_are_unescaped_and_a_key_is_no_column(catalog):
    directories = ["dt=12%3A00%2F%25/", "dt=__HIVE_DEFAULT_PARTITION__/", "dt=東 京+/"]
    catalog.register(directories, {"DT": "string", "id": "int64"})
    values = [("12:00/%",), ("__HIVE_DEFAULT_PARTITION__",), ("東 京+",)]
    assert catalog.get_directories() == dict(zip(values, directories, strict=True))
    assert catalog.get_columns() == [("id", "bigint")]


def test_odd_names_are_mapped_and_keep_their_columns(catalog):
    long = "長" * 200
    catalog.register([], dict.fromkeys(["a b", "a-b", "Id", "名前", long], "string"))
    catalog.register([], dict.fromkeys(["a_b", "a-b", "ID"], "string"))
    cut = "長" * 40
    assert [name for name, _ in catalog.get_columns()] == [
        "a_b",
        "a_b_2",
        "id",
        "名前",
        cut,
        "a_b_3",
    ]
    mapped = {"a_b": "a b", "a_b_2": "a-b", "名前": "名前", cut: long, "a_b_3": "a_b"}
    assert catalog.get_serde_parameters() == {
        f"mapping.{name}": key for name, key in mapped.items()
    }


def test_a_parquet_name_that_glue_cannot_hold_is_rejected(catalog):
    receipt = catalog.make_receipt([], {"長" * 86: "string"}, format="parquet")
    assert_rejected(catalog.run(receipt), 1, "255 bytes", "--rename")


def test_new_columns_go_last_and_reach_the_partitions_written(catalog):
    catalog.register(DAYS[:120], {"id": "int64", "old": "string"})
    done = catalog.register(
        DAYS[:1], {"New One": "bool", "id": "int64"}, earlier_partitions=DAYS[1:121]
    )
    assert (done["partitions_added"], done["partitions_updated"]) == (1, 120)
    expected = [("id", "bigint"), ("old", "string"), ("new_one", "boolean")]
    for described in (catalog.table(), *catalog.get_partitions().values()):
        assert catalog.get_columns(described) == expected
        assert catalog.get_serde_parameters(described) == {"mapping.new_one": "New One"}


def test_a_partition_that_is_appended_to_takes_the_tables_types_and_order(catalog):
    table = catalog.create({"id": "int"})
    catalog.add(["2020-01-01"], catalog.location + DAYS[0])
    widened = [("first", "string"), ("id", "bigint")]
    table["StorageDescriptor"]["Columns"] = [{"Name": n, "Type": t} for n, t in widened]
    catalog.client.update_table(DatabaseName=catalog.database, TableInput=table)
    catalog.register(DAYS[:1])
    assert catalog.get_columns(catalog.get_partitions()["2020-01-01",]) == widened


def test_an_adopted_table_keeps_its_settings(catalog):
    serde = {"mapping.uid": "id", "case.insensitive": "FALSE", "ignore.malformed.json": "true"}
    before = catalog.create(
        {"uid": "decimal(20,0)", "tags": "array<string>"},
        Description="mine",
        Owner="hadoop",
        Retention=3,
        Parameters={"has_encrypted_data": "true"},
        storage={"SerdeInfo": {"SerializationLibrary": OPENX, "Parameters": serde}},
    )
    catalog.add(["2020-01-01"], f"{catalog.location}dt=2020-01-01", Parameters={"note": "kept"})
    catalog.register(DAYS[:1], {"id": "int64", "Name": "string"})
    before["StorageDescriptor"]["Columns"].append({"Name": "name", "Type": "string"})
    serde["mapping.name"] = "Name"
    assert {name: catalog.table()[name] for name in before} == before
    assert catalog.get_partitions()["2020-01-01",]["Parameters"] == {"note": "kept"}


@pytest.mark.parametrize(
    ("had", "given"),
    [
        ("int", "int64"),
        ("float", "float64"),
        ("varchar(9)", "string"),
        ("decimal(12,1)", "decimal(12,2)"),
        ("boolean", "int64"),
        ("timestamp", "timestamp"),
    ],
)
def test_a_type_that_could_lose_values_is_rejected(catalog, had, given):
    catalog.create({"v": had})
    assert_rejected(
        catalog.run(catalog.make_receipt(DAYS[:1], {"v": given})), 1, had, "CHANGE COLUMN"
    )
    assert catalog.get_writes() == []
    catalog.register(DAYS[:1], {"v": given}, options="--allow-lossy")
    assert catalog.get_columns() == [("v", had)]


@pytest.mark.parametrize("chunker", ["to-parquet", "to-ndjson | gzip-chunk"])
@pytest.mark.parametrize("options", ["", "--allow-lossy"])
def test_a_type_changes_in_the_files_and_the_catalog_or_in_neither(
    catalog, sh, s3, chunker, options
):
    put = f'{chunker} --partition-by k=id | lake-put "$S3/t"'
    floats = stream([(1, 0.75)], {"id": "int64", "v": "float64"}, at=1)
    first = sh(f"{put} | {REGISTER}", stdin=stream([(1, 1)], {"id": "int64", "v": "int64"})).json()
    before = {key: s3.get(key) for key in s3.keys()}  # noqa: SIM118
    assert_rejected(
        sh.fails(f"{put} | {REGISTER} {options}", stdin=floats), 1, "'v' is int64", "--type"
    )
    assert {key: s3.get(key) for key in s3.keys()} == before  # noqa: SIM118
    receipt = sh(f"{put} --allow-non-atomic | {REGISTER} {options}", stdin=floats).json()
    assert receipt["catalog"]["columns_retyped"] == ["v"]
    assert_rejected(catalog.run(first), 1, "later than the receipt's")
    for described in (catalog.table(), *catalog.get_partitions().values()):
        assert catalog.get_columns(described) == [("id", "bigint"), ("v", "double")]


def test_allow_lossy_never_accepts_a_type_that_cannot_read_parquet(catalog):
    catalog.register(DAYS[:1], {"v": "int64"}, format="parquet")
    receipt = catalog.make_receipt(DAYS[:1], {"v": "string"}, format="parquet")
    assert "--allow-lossy" not in catalog.run(receipt).stderr
    assert_rejected(catalog.run(receipt, "--allow-lossy"), 1, "CHANGE COLUMN")


def test_a_replace_that_keeps_external_files_changes_no_type(catalog):
    catalog.register(DAYS[:1], {"v": "int64"})
    receipt = catalog.make_receipt(DAYS[:1], {"v": "bool"}, mode="replace", has_foreign_files=True)
    assert_rejected(catalog.run(receipt), 1, "CHANGE COLUMN")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"storage": {"Location": "s3://other/t/"}}, "the table reads 's3://other/t/'"),
        ({"storage": {"SerdeInfo": {}}}, "does not read JSON"),
        ({"storage": {"BucketColumns": ["id"]}}, "bucketed"),
        ({"keys": ["day"]}, "partitioned by day, but the files by dt"),
        ({"Parameters": {"table_type": "ICEBERG"}}, "Iceberg"),
    ],
)
def test_a_table_of_other_data_is_not_modified(catalog, table, words):
    catalog.create({"id": "bigint"}, **table)
    assert_rejected(catalog.run(catalog.make_receipt(DAYS[:1])), 1, words)
    assert catalog.get_writes() == []


def test_a_federated_table_is_not_modified(catalog):
    table = catalog.create({"id": "bigint"}) | {"FederatedTable": {"Identifier": "elsewhere"}}
    catalog.relay.once["GetTable"] = lambda _: {"Table": table}
    assert_rejected(catalog.run(catalog.make_receipt(DAYS[:1])), 1, "federated")


def test_a_change_by_another_in_between_is_kept(catalog):
    table = catalog.create({"id": "bigint"})
    table["StorageDescriptor"]["Columns"].append({"Name": "theirs", "Type": "int"})

    def update_concurrently(_):
        catalog.client.update_table(DatabaseName=catalog.database, TableInput=table)

    catalog.relay.once["UpdateTable"] = update_concurrently
    catalog.register([], {"ours": "bool"})
    assert [name for name, _ in catalog.get_columns()] == ["id", "theirs", "ours"]


def test_a_table_created_in_between_is_extended(catalog):
    catalog.relay.once["CreateTable"] = lambda _: catalog.create({"theirs": "int"}) and None
    assert not catalog.register(DAYS[:1])["created"]
    assert catalog.get_columns() == [("theirs", "int"), ("id", "bigint")]


def test_a_failed_item_fails_the_run_and_moves_no_state(catalog, sh):
    error = make_item_error(["2020-01-02"], "ResourceNumberLimitExceededException")
    catalog.relay.once["BatchCreatePartition"] = lambda _: error
    receipt = catalog.make_receipt(DAYS[:101]) | {"position": {"value": "7"}}
    result = sh.fails(f"{REGISTER} | state-put t.state", stdin=json.dumps(receipt))
    assert_rejected(result, 1, "2020-01-02", "ResourceNumberLimitExceededException")
    assert not (sh.dir / "t.state").exists()


def test_transient_errors_are_retried(catalog):
    def inject_timeout(_):
        raise GlueError("OperationTimeoutException", "too slow")

    catalog.register(DAYS[:1])
    catalog.relay.once = {
        "GetTable": inject_timeout,
        "BatchGetPartition": lambda request: {"UnprocessedKeys": request["PartitionsToGet"]},
        "BatchCreatePartition": lambda _: make_item_error(
            ["2020-01-02"], "InternalServiceException"
        ),
    }
    assert catalog.register(DAYS)["partitions_added"] == len(DAYS) - 1
    assert sorted(catalog.get_directories().values()) == DAYS


@pytest.mark.parametrize("action", ["CreateDatabase", "BatchCreatePartition"])
def test_a_call_that_meets_another_writer_is_retried(catalog, action):
    def inject_conflict(_):
        raise GlueError("ConcurrentModificationException", "busy")

    catalog.relay.once[action] = inject_conflict
    assert catalog.register(DAYS[:1])["partitions_added"] == 1


@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_partition_at_another_location_passes_only_a_replace(catalog, meanwhile):
    catalog.register()

    def add(_=None):
        catalog.add(["2020-01-02"], "s3://old/data/")

    if meanwhile:
        catalog.relay.once["BatchCreatePartition"] = add
    else:
        add()
    assert_rejected(
        catalog.run(catalog.make_receipt(DAYS[:101])), 1, "dt=2020-01-02/", "s3://old/data/"
    )
    assert catalog.register(DAYS[:101], mode="replace-partitions")["partitions_updated"] == 1
    assert sorted(catalog.get_directories().values()) == DAYS[:101]


def test_a_replace_removes_only_partitions_that_are_empty(catalog, s3):
    catalog.register(DAYS[:60])
    catalog.add(["far"], "s3://old/data/")
    s3.put(f"t/{DAYS[1]}theirs.gz", b"x")
    s3.put(f"t/{DAYS[2]}_SUCCESS", b"x")
    assert catalog.register(DAYS[:1], mode="replace")["partitions_removed"] == 58
    assert sorted(catalog.get_directories().values()) == [*DAYS[:2], "s3://old/data/"]
    assert catalog.register(removed_partitions=[DAYS[0], DAYS[9]])["partitions_removed"] == 1


def test_a_dry_run_changes_nothing_here_or_later(catalog, sh):
    receipt = catalog.make_receipt(DAYS[:3]) | {"position": {"value": "7"}}
    for given, option in (receipt, "--dry-run"), (receipt | {"status": "dry-run"}, ""):
        result = sh(f"{REGISTER} {option} | state-put t.state", stdin=json.dumps(given))
        assert result.json()["catalog"]["partitions_added"] == 3
    assert catalog.get_writes() == []
    assert not (sh.dir / "t.state").exists()


def test_wrong_input_is_named(catalog, sh):
    assert_rejected(sh.fails(REGISTER, stdin=""), 3)
    assert_rejected(sh.fails("glue-register t", stdin="{}"), 2, "DATABASE.TABLE")
    assert_rejected(catalog.run(catalog.make_receipt() | {"lake": None}), 2, "lake-put")
    assert_rejected(catalog.run(catalog.make_receipt(location="/data/t/")), 2, "s3://")
    assert_rejected(catalog.run(catalog.make_receipt(columns={})), 2, "--schema")
    assert_rejected(catalog.run(catalog.make_receipt(["a=1/b=2/c=3/"], keys="ab")), 1, "damaged")
    assert catalog.get_writes() == []
