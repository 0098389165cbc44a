"""Two consumers that follow a mirror: one by its row events, and the manual's incremental copy."""

import json
import re
from pathlib import Path

from psycopg.rows import dict_row

from tidegate.local.waiting import wait_until

DOCS = Path(__file__).parents[2] / "docs"


def documented(page, language, containing, source):
    """Return the one code block of a page that has this text, for this source."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    (block,) = (each for each in blocks if containing in each)
    return block.replace("shop.", f"{source.name}.")


def replay_strictly(events, *, erasures=False):
    """Return the rows that events leave, by nothing but `op`, `before` and `after`, as in Flink.

    Each `before` must be the row as it was last published. An erasure's has only to name it.
    """
    rows = {}
    for event in events:
        op, before, after = event["op"], _set(event["before"]), _set(event["after"])
        assert (before is not None, after is not None) == (op in "ud", op != "d"), event
        key = (after or before)["_device"], (after or before)["_key"]
        held = rows.pop(key, None)
        if not (erasures and event["source"]["reason"] == "operator"):
            assert held == before, f"{op} by {event['source']}: {held} was published, not {before}"
        if after:
            rows[key] = after
    return rows


def _set(row):
    return row and {name: value for name, value in row.items() if value is not None}


def field_names(db, source, table):
    """Return the field that has each written column of a mirror in its present type."""
    ((fields,),) = db.execute(
        "SELECT fields FROM tidegate.row_topics WHERE (source, source_table) = (%s, %s)",
        [source.name, table],
    )
    written = db.execute(
        "SELECT mapping FROM tidegate.schema_reviews r JOIN tidegate.sources s ON s.id = source_id"
        " WHERE s.name = %s AND source_table = %s AND status = 'approved'",
        [source.name, table],
    )
    types = {each["name"]: each["type"] for (mapping,) in written for each in mapping["columns"]}
    return {e["column"]: e["name"] for e in fields if types.get(e["column"]) == e["type"]}


def mirror_as_events(db, source, table):
    """Return the mirror's rows by device and key, with the fields that should hold its values."""
    names = field_names(db, source, table)
    rows = db.cursor(row_factory=dict_row).execute(f"SELECT * FROM {source.name}.{table}")
    return {
        (row["_device"], row["_key"]): {field: row[column] for column, field in names.items()}
        for row in rows
    }


def assert_events_give_the_mirror(db, source, table, **options):
    replayed = replay_strictly(source.row_events(table), **options)
    names = field_names(db, source, table).values()
    shown = {key: {name: row.get(name) for name in names} for key, row in replayed.items()}
    assert shown == mirror_as_events(db, source, table)


class Copy:
    """The manual's incremental copy of `orders__all`. Its `total` is each whole row as JSON."""

    def __init__(self, db, source):
        self._db, self._all = db, f"{source.name}.orders__all"
        self._source = source
        create, self._refresh = (
            documented("how-to/close-the-books.md", "sql", each, source)
            .replace(f"total, _ended_by, _mirrored_at FROM {self._all}", self._whole())
            .replace("orders_copy", "pg_temp.orders_copy")
            for each in ("WITH NO DATA", "ON CONFLICT")
        )
        db.execute(create)

    def _whole(self):
        total = "jsonb_strip_nulls(to_jsonb(o)) AS total"
        return f"{total}, _ended_by, _mirrored_at FROM {self._all} o"

    def refresh(self):
        self._db.execute(self._refresh)

    def catch_up(self):
        """Refresh it once all that has happened is settled, and compare it with the record."""
        ((now,),) = self._db.execute("SELECT now()")
        settled = f"SELECT FROM {self._source.name}._source WHERE settled_through > %s"
        wait_until(lambda: self._db.execute(settled, [now]).rowcount, "nothing settles", 60, 0.05)
        self.refresh()
        copied = self._db.execute("SELECT total FROM pg_temp.orders_copy")
        present = self._db.execute(f"SELECT jsonb_strip_nulls(to_jsonb(o)) FROM {self._all} o")
        assert sorted(map(json.dumps, copied)) == sorted(map(json.dumps, present))
