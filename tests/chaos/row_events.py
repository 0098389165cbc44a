"""Replays a table's row events, and holds the result against its mirror."""

import json
from decimal import Decimal

from psycopg.rows import dict_row

from tests.chaos.records import read_row_events


def read(rig, source, table):
    """The table's events, each once."""
    once = {}
    for event in read_row_events(rig, source, table):
        rows = {side: _by_column(event[side]) for side in ("before", "after")}
        once.setdefault(event["event_id"], event | rows)
    return list(once.values())


def _by_column(row):
    """A column that has widened has a later field too, which has all its values.

    For readers of its first field, `_exact` has a value that only the later one holds.
    """
    if not row:
        return row
    merged = {name.partition("_as_")[0]: value for name, value in row.items()}
    exact = json.loads(row["_exact"] or "{}")
    for name, value in merged.items():
        if row[name] is None and isinstance(value, Decimal) and exact.get(name) == float(value):
            del exact[name]
    return merged | {"_exact": json.dumps(exact) if exact else None}


def differences(rig, source, table):
    replayed = {}
    for event in read(rig, source, table):
        op, before, row = event["op"], event["before"], event["after"]
        if (bool(before), bool(row)) != (op in "ud", op != "d"):
            return [f"Flink would misread an event of {source}.{table}: {event}"]
        key = (row or before)["_device"], (row or before)["_key"]
        replayed[key] = row and row | {"_exact": json.loads(row["_exact"] or "null")}
    with rig.postgres() as db:
        mirror = db.cursor(row_factory=dict_row).execute(f"SELECT * FROM {source}.{table}")
        mirrored = {(row["_device"], row["_key"]): row for row in mirror}
    wrong = [
        f"{key} is {replayed.get(key)} by its events, and {mirrored.get(key)} in the mirror"
        for key in sorted(replayed.keys() | mirrored.keys())
        if not _is_same(replayed.get(key), mirrored.get(key))
    ]
    return [f"{len(wrong)} rows of {source}.{table} differ: {wrong[0]}"] if wrong else []


def _is_same(published, mirrored):
    if published is None or mirrored is None:
        return published is mirrored
    users = [name for name in mirrored if name == "_exact" or not name.startswith("_")]
    return all(_plain(published.get(name)) == _plain(mirrored[name]) for name in users)


def _plain(value):
    return value if isinstance(value, Decimal) else repr(value)
