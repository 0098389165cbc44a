"""No value changes on the way, and no name is SQL."""

import json
from base64 import b64encode
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tests.pipeline.helpers import as_sent, drained, refusals, start_syncing
from tidegate.mirror.rules.mapping import ColumnType

AWKWARD = [
    None, 0, 1, -1, 2**53 + 1, 2**63 - 1, -(2**63), 0.1, 1.5, 1e15, 1e22, 1e308, 5e-324, -2.5e-7,
    "", " ", "1", "1.0", "NULL", "null", "t",
    'a"b', "a\\b", "a\\\\\"", "{1,2}", "a,b", "x\ny\t\x01", "é🌊", "%s $1",
    "2026-01-02", "2026-01-02 03:04:05", "2026-01-02T03:04:05+02:00",
    "2026-02-30 00:00:00", "0000-01-01",
    "6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10", "6F1C0C0E-3B5E-4C57-9D53-0D6F4B0B8A10",
    {"$blob": ""}, {"$blob": "AP8="}, {"$text": b64encode(b"a\0b").decode()}, {"$text": "/w=="},
    {"$real": "Infinity"}, {"$real": "-Infinity"},
]  # fmt: skip


def typed(rows):
    return json.dumps(rows, sort_keys=True).split("}, {")


def test_every_value_comes_back_from_every_type_of_column(source, device):
    device.table("t").columns = {"id": "INTEGER"} | dict.fromkeys(ColumnType, "BLOB")
    sent = [{"id": n} | dict.fromkeys(ColumnType, value) for n, value in enumerate(AWKWARD)]
    device.send("t", sent)
    source.approve("t", columns={kind: {"type": kind} for kind in ColumnType})
    lineage = drained(source, device)
    assert typed(as_sent(source, lineage)) == typed(sent)
    for row in sent:  # Alone in its batch, a value that fits takes the fast way.
        device.send("t", [row])
        drained(source, device)
    assert typed(as_sent(source, lineage)) == typed(sent)


def test_every_value_is_a_key_of_its_own(source, device):
    keys = [*AWKWARD[1:], "k" * 5000, "k" * 5001, "\0"]
    device.table("t").columns = {"id": "INTEGER", "n": "INTEGER"}
    start_syncing(source, device, first=[{"id": key, "n": n} for n, key in enumerate(keys)])
    assert [row["n"] for row in source.mirror("t")] == list(range(len(keys)))
    device.send("t", deletes=[{"id": key} for key in keys[::2]])
    drained(source, device)
    assert [row["n"] for row in source.mirror("t")] == list(range(1, len(keys), 2))


def test_useful_types_are_proposed_and_misfits_are_kept(source, device):
    declared = {"at": "DATETIME", "day": "DATE", "on": "BOOLEAN", "price": "NUMERIC(10,2)"}
    device.table("t").columns = {"id": "INTEGER", "n": "INTEGER"} | dict.fromkeys(
        declared, "NUMERIC"
    )
    usual = {"n": 5, "at": "2026-01-02 03:04:05", "day": "2026-01-02", "on": 1, "price": 0.99}
    odd = usual | {"n": "five", "at": "2026-01-02T03:04:05"}
    device.send(
        "t", [{"id": 1} | usual, {"id": 2} | usual, {"id": 3} | odd], declared_types=declared
    )
    source.approve("t")
    drained(source, device)
    first, _, third = source.mirror("t")
    when = datetime(2026, 1, 2, 3, 4, 5)
    assert [first[name] for name in (*declared, "_exact")] == [
        when,
        date(2026, 1, 2),
        True,
        Decimal("0.99"),
        None,
    ]
    assert (third["n"], third["at"]) == (None, when)
    assert third["_exact"] == {"n": "five", "at": "2026-01-02T03:04:05"}


def test_any_name_works_and_is_never_sql(source, device):
    names = [
        'x"; DROP TABLE t; --',
        "%s %(a)s $1 {table}",
        "",
        "xmin",
        "_device",
        "_exact",
        "ID",
        "é" * 40,
        "é" * 41,
        "a\nb",
        "select",
    ]
    sent = [{"id": 1} | {name: n for n, name in enumerate(names)}]
    for table in names:
        device.send(table, sent)
    mirrors = set()
    for table in names:
        mirrors.add(source.approve(table)["mapping"]["table"])
    for table in names:
        assert as_sent(source, drained(source, device, table)) == sent
        device.send(table, deletes=[{"id": 1}])
    device.status()
    assert len(mirrors) == len(names)
    assert [source.mirror(table) for table in mirrors] == [[]] * len(names)


def test_columns_past_what_postgres_allows_are_proposed_for_ignoring(source, device):
    device.send("t", [{"id": 1} | {f"c{n}": n for n in range(1999)}])
    assert any("are ignored" in note for note in source.review("t")["notes"])
    mapping = source.approve("t")["mapping"]
    assert len(mapping["columns"]) + len(mapping["ignored"]) == 2000
    (row,) = as_sent(source, drained(source, device))
    assert len(row) == len(mapping["columns"]) > 900


def test_a_column_that_the_schema_does_not_name_is_kept(source, device):
    lineage = start_syncing(source, device)
    device.send("t", [{"id": 1, "surprise": 2}])
    drained(source, device)
    assert as_sent(source, lineage)[1] == {"id": 1, "v": None, "surprise": 2}


def test_messages_as_other_agents_write_them_give_the_same_mirror(source):
    plain, other = source.device("plain"), source.device("other")
    start_syncing(
        source,
        plain,
        first=[{"id": 1, "on": 1, "off": 0, "nested": '{"a":[1,null],"b":2}', "org_id": 4}],
    )
    other.table("t").columns = plain.table("t").columns
    batch = other.table("t").batch(
        [{"org_id": 4, "nested": {"b": 2, "a": [1, None]}, "off": False, "on": True, "id": 1}]
    )
    batch |= {name: batch[name].upper() for name in ("batch_id", "journal_epoch")} | {
        "agent": {"v": 2}
    }
    batch["rows"][0]["captured_at"] = "now"
    batch["schema_columns"]["columns"].reverse()
    batch["schema_columns"]["columns"][0]["default"] = None
    other.publish(
        b"\xef\xbb\xbf \r\n" + json.dumps(dict(reversed(batch.items())), indent=2).encode() + b"\n"
    )
    drained(source, other)
    by_arrival = dict.fromkeys(["_device", "_mirrored_at", "_tg_row", "_tg_born", "_tg_created_at"])
    first, second = (row | by_arrival for row in source.mirror("t"))
    assert first == second


def test_telemetry_is_appended_and_indexed_by_device_and_time(source, device, db):
    start, script = datetime(2026, 1, 1, tzinfo=UTC), device.table("t")
    times = [start + timedelta(seconds=n) for n in range(3)]
    first = script.telemetry({times[0]: {"c": 20.5}, times[1]: {"c": 21.0}})
    first["rows"][0]["row_id"] = "r1"
    skipped, last = (
        script.telemetry({times[2]: {"c": 1.5}}),
        script.telemetry({times[0]: {"c": 20.5}}),
    )
    for batch in (
        first,
        first,
        last,
        skipped,
        script.telemetry({start: {"c": 0.5}}, batch_seq=3),
        first,
    ):
        device.publish(batch, "sync/telemetry/batch")
    assert refusals(source, device) == ["stale_batch_seq", "duplicate_batch_seq"]
    source.approve("t")
    source.lineage("t", status="active", staged_rows=0, server_watermark=3, kind="telemetry")
    source.call("POST", f"/dead-letters/{source.items('/dead-letters')[0]['id']}/retry")
    assert [(r["_ts"], r["_row_id"], r["c"]) for r in source.mirror("t")] == [
        (times[0], "r1", 20.5),
        (times[1], None, 21.0),
        (times[2], None, 1.5),
        (times[0], None, 20.5),
    ]
    indexes = db.execute("SELECT indexdef FROM pg_indexes WHERE schemaname = %s", [source.name])
    assert any(text.endswith("(_device, _ts)") for (text,) in indexes)


def test_every_value_comes_back_when_many_new_rows_are_copied(source, device):
    device.table("t").columns = {"id": "INTEGER"} | dict.fromkeys(ColumnType, "BLOB")
    plain = [value for value in AWKWARD if "\n" not in str(value)] + ["]", "],[", "\\.", "\\", '"']
    sent = [{"id": n} | dict.fromkeys(ColumnType, value) for n, value in enumerate(plain * 15)]
    device.send("t", sent)
    source.approve("t", columns={kind: {"type": kind} for kind in ColumnType})
    drained(source, device)
    more = [{**sent[0], "id": -n, "text": "a line\nand a tab\t"} for n in range(1, 600)]
    device.send("t", more)
    assert typed(as_sent(source, drained(source, device))) == typed(sent + more)
