"""glue-register and partition projection, its own and another's."""

import pytest

from helpers.cataloging import DAYS, catalog_fixture  # noqa: F401
from helpers.loading import assert_rejected


def get_projection(catalog):
    return {
        name.removeprefix("projection."): value
        for name, value in catalog.table()["Parameters"].items()
        if name.startswith("projection.")
    }


def test_projection_grows_to_cover_every_partition(catalog):
    keys = ["dt", "hour", "land"]
    catalog.register(["dt=2024-01-31/hour=05/land=jp/"], keys=keys, options="--projection")
    catalog.register(["dt=2024-02-01/hour=23/land=jp/"], keys=keys)
    assert catalog.get_writes() == ["BatchCreatePartition"]
    catalog.register(["dt=2020-01-01/hour=00/land=fr/"], keys=keys)
    assert get_projection(catalog) == {
        "enabled": "true",
        "dt.type": "date",
        "dt.format": "yyyy-MM-dd",
        "dt.range": "2020-01-01,NOW+2DAYS",
        "dt.interval": "1",
        "dt.interval.unit": "DAYS",
        "hour.type": "integer",
        "hour.range": "0,23",
        "hour.digits": "2",
        "land.type": "enum",
        "land.values": "fr,jp",
    }
    catalog.register(["dt=2099-01-01/hour=00/land=fr/"], keys=keys)
    assert get_projection(catalog)["dt.range"] == "2020-01-01,2099-01-01"
    catalog.register(["dt=__HIVE_DEFAULT_PARTITION__/hour=00/land=fr/"], keys=keys)
    assert len(get_projection(catalog)["dt.values"].split(",")) == 5


@pytest.mark.parametrize("directory", ["dt=a,b/", "dt=12%3A00/"])
def test_a_value_that_projection_cannot_cover_is_rejected(catalog, directory):
    assert_rejected(
        catalog.run(catalog.make_receipt([directory]), "--projection"), 1, "leave out --projection"
    )
    assert catalog.get_writes() == []


def test_an_external_projection_is_checked_but_never_changed(catalog):
    settings = {"enabled": "true", "dt.type": "date", "dt.range": "2020-01-02,NOW"}
    settings["dt.format"] = "yyyy-MM-dd"
    catalog.create({"id": "bigint"}, Parameters={f"projection.{k}": v for k, v in settings.items()})
    catalog.register(DAYS[1:3])
    assert_rejected(
        catalog.run(catalog.make_receipt(DAYS[:1]), "--projection"), 1, "would not see", "01-01"
    )
    assert get_projection(catalog) == settings


def make_date_rule(pattern, span, **more):
    return {"type": "date", "format": pattern, "range": span} | more


@pytest.mark.parametrize(
    ("rule", "seen", "hidden"),
    [
        ({"type": "enum", "values": "a, b"}, "a", "b"),
        ({"type": "integer", "range": "1,9", "interval": "2"}, "3", "2"),
        (make_date_rule("yyyyMMdd", "NOW-9YEARS,NOW"), "20240131", "2024-01-31"),
        (make_date_rule("dd-MM-yyyy", "20-01-2020,10-01-2021"), "05-06-2020", "25-01-2019"),
        (make_date_rule("yyyy-MM", "2020-01,NOW", interval="2"), "2020-03", "2020-02"),
        (
            make_date_rule(
                "yyyy-M-d'T'HH", "2020-1-1T00,NOW", interval="1", **{"interval.unit": "days"}
            ),
            "2020-1-2T00",
            "2020-1-2T05",
        ),
    ],
)
def test_a_rule_is_read_as_athena_documents_it(catalog, rule, seen, hidden):
    settings = {f"projection.dt.{name}": value for name, value in rule.items()}
    catalog.create({"id": "bigint"}, Parameters=settings | {"projection.enabled": "true"})
    catalog.register([f"dt={seen}/"])
    assert_rejected(
        catalog.run(catalog.make_receipt([f"dt={hidden}/"])), 1, "would not see", hidden
    )
