"""What the mirror must hold after an ORM has written `programs/sales.json` to an approved table."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from tidegate.local.waiting import wait_until
from tidegate.mirror.tables import column_types

PROGRAMS, RECORDED = Path(__file__).with_name("programs"), Path(__file__).with_name("recorded")
USUAL = {"at": "timestamp", "day": "date", "opens": "time", "paid": "boolean"}
USUAL |= {"price": "numeric", "ref": "uuid", "doc": "jsonb"}
ZONED = {"at": "timestamptz"}
# For each ORM: the types that differ from the usual, and the columns that it declares as plain
# text or integers. Those stay so until an operator takes the review's offer, or names the type.
ORMS = {
    "sequelize": (ZONED, []),
    "typeorm": ({}, ["ref"]),
    "prisma": (ZONED, ["ref"]),
    "django": ({}, ["ref", "doc"]),
    "sqlalchemy": ({}, ["ref"]),
    "peewee": (ZONED | {"paid": "bigint"}, ["ref"]),
    "rails": ({}, ["ref"]),
    "gorm": (ZONED, []),
    "go_sql": (ZONED, []),
}
_PARSERS = {
    "at": datetime.fromisoformat,
    "day": date.fromisoformat,
    "opens": time.fromisoformat,
    "price": Decimal,
    "ref": UUID,
}
SALES = [
    sale | {name: parse(sale[name]) for name, parse in _PARSERS.items()}
    for sale in json.loads((PROGRAMS / "sales.json").read_text("utf-8"))
]


def check_mirror(source, db, orm, table):
    """Check a mirror that has its three rows, then take each offer, and check the values."""
    differing, declared_as_text = ORMS[orm]
    (review,) = source.items("/schema-reviews", source_table=table)
    path = f"/schema-reviews/{review['id']}"
    names = [each["name"] for each in review["columns"] if each["name"] != "id"]
    wanted = {name: (USUAL | differing)[name] for name in names}

    def types():
        return {n: kind for n, kind in column_types(db, source.name, table).items() if n in names}

    assert review["status"] == "approved"
    assert types() == wanted | dict.fromkeys(declared_as_text, "text")
    assert not [name for row in source.mirror(table) for name in names if row[name] is None]
    why = f"/sources/{source.name}/devices/device-1/why"

    def noted():
        tables = (
            each for each in source.call("GET", why)["tables"] if each["source_table"] == table
        )
        notes = (f for each in tables for f in each["findings"] if f["cause"] == "types_offered")
        return {line.partition(":")[0] for each in notes for line in each["details"]}

    wait_until(lambda: noted() == set(declared_as_text), lambda: f"`why` offers {noted()}")
    offers = {each["column"]: {"type": each["type"]} for each in source.call("GET", path)["offers"]}
    assert offers.keys() == set(declared_as_text)
    source.call("POST", f"{path}/approve", {"columns": offers})
    assert types() == wanted
    for row, sale in zip(source.mirror(table), SALES, strict=True):
        row["at"] = row["at"] if row["at"].tzinfo else row["at"].replace(tzinfo=UTC)
        assert {name: row[name] for name in names} == {name: sale[name] for name in names}
    # A first time with a fraction does not show whether a whole second is written with one.
    first, whole_second, last = (row["_exact"] for row in source.mirror(table))
    assert (first, last) == (None, None)
    assert set(whole_second or ()) <= {"at"}
