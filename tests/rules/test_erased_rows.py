"""Which rows an erased value finds, and what is left of a message without them."""

import json
from datetime import UTC, datetime

import pytest

from tidegate.erasure.rows.events import ValueSearch
from tidegate.erasure.rows.identity import Change, Trace, is_to_row
from tidegate.erasure.rows.rules import (
    ErasedValue,
    Sieve,
    as_typed,
    digest_of,
    is_blank,
    with_blanks,
    without_any_match,
)
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Changes, Origin, Reason
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping
from tidegate.row_events.publisher import RowEncoder
from tidegate.row_events.rules.fields import evolve
from tidegate.schemas.decode_batch import decode_rows
from tidegate.schemas.row_events import RowEventBatch
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Tagged
from tidegate.testing.script import TableScript
from tidegate.wire.stamps import KEY_WAS_FREE, stamp_at, stamp_of_insert

BIRTH, OTHER = stamp_of_insert(5, 100), stamp_of_insert(9, 200)


def sieve(text, device=""):
    return Sieve([ErasedValue("t", device, ("c",), "salt", digest_of(text, "salt"))])


@pytest.mark.parametrize(
    ("typed", "alike", "others"),
    [
        ("42", [42, 42.0, "42"], [420, 42.5, "42 ", None]),
        ("é@x", ["é@x", Tagged(text="é@x".encode())], ["É@x", Tagged(blob="é@x".encode())]),
        ("\\x00ff", [Tagged(blob=b"\0\xff")], [Tagged(blob=b"\xff")]),
        ("", [""], [None, 0]),
    ],
)
def test_a_value_is_found_as_it_is_typed(typed, alike, others):
    assert [v for v in alike + others if sieve(typed).find("till", {"c": v})] == alike
    assert not sieve(typed).find("till", {"d": alike[0]})
    assert not sieve(typed, "another").find("till", {"c": alike[0]})


@pytest.mark.parametrize(
    ("is_present", "change", "is_same"),
    [
        (True, Change("update", (1, 11), 0, False, "db", 0), True),
        (True, Change("update", (1, 9), 0, False, "db", 0), False),
        (False, Change("update", (1, 11), 0, False, "db", 0), False),
        (True, Change("insert", (1, 11), OTHER, False, "db", 0), True),
        (True, Change("insert", (1, 11), OTHER | KEY_WAS_FREE, False, "db", 0), False),
        (True, Change("insert", (2, 1), 0, True, "db", 0), True),
        (True, Change("insert", (2, 1), 0, True, "db", 2, oldest=6), True),
        (True, Change("insert", (2, 1), 0, True, "db", 2, oldest=5), False),
        (False, Change("insert", (2, 1), 0, True, "db", 2, oldest=8), True),
        (False, Change("insert", (2, 1), 0, True, "db", 2, oldest=9), False),
        (True, Change("insert", (2, 1), OTHER, True, "db", 2), False),
        (True, Change("insert", (2, 1), 0, True, "replacement", 2), False),
        (True, Change("insert", (2, 1), 0, True, None, 2), False),
        (False, Change("insert", (2, 1), BIRTH | KEY_WAS_FREE, True, "db", 2), True),
    ],
)
def test_a_mark_covers_one_row_and_not_its_key(is_present, change, is_same):
    trace = Trace(epoch_rank=1, commit_seq=10, birth=BIRTH, database="db")
    if not is_present:
        trace.note(Change("delete", (1, 10), stamp_at(8), False, "db", 0), is_own=True)
    assert is_to_row(trace, change) == is_same


@pytest.mark.parametrize(
    ("kind", "value", "other"),
    [
        (ColumnType.BIGINT, -(2**40), 7),
        (ColumnType.BIGINT, "no number", 7),
        (ColumnType.NUMERIC, 2.5, 2),
        (ColumnType.DOUBLE, 3.0, 3.5),
        (ColumnType.TEXT, "é" * 200, ""),
        (ColumnType.BYTEA, Tagged(blob=b"\0\xff"), Tagged(blob=b"")),
        (ColumnType.BOOLEAN, 1, 0),
        (ColumnType.DATE, "1960-02-03", "2026-02-03"),
        (ColumnType.TIMESTAMP, "2026-02-03 04:05:06", "2026-02-03 04:05:07"),
        (ColumnType.TIMESTAMPTZ, "2026-02-03T04:05:06Z", "2026-02-03 04:05:06"),
    ],
)
def test_a_waiting_event_is_found_by_a_value_of_any_type(kind, value, other):
    mapping = Mapping("t", (MappedColumn("a", "a", ColumnType.TEXT), MappedColumn("c", "c", kind)))
    fields, batch = evolve((), [mapping], telemetry=False), RowEventBatch(1, 1)
    names = {"source": "shop", "device": "till", "source_table": "t"}
    lineage = Lineage(id=1, source_id=1, device_id=1, **names)
    changes = Changes(Origin(lineage, Reason.DEVICE, "epoch", 1, 2, 1))
    for seq, each in enumerate([other, value, None]):
        changes.add("c", f"key {seq}", None, Row(seq, "insert", {}, {"a": "x", "c": each}))
    RowEncoder(fields, {1: mapping}, datetime.now(UTC)).add_to(batch, changes)
    search = ValueSearch(sieve(as_typed(value)), fields, mapping.columns, dry_run=False)
    search(batch)
    assert [each.event.version for each in search.sightings] == [(2, 1)]
    assert batch.keys == [b"till/key 0", b"till/key 2"]


def test_a_batch_with_blanks_keeps_its_size_and_its_other_rows():
    batch = TableScript("t").batch([{"id": n, "c": n + 1} for n in range(3)])
    batch["rows"].reverse()
    payload = json.dumps(batch, separators=(",", ":")).encode()
    for cleaned in (with_blanks(payload, [0]), without_any_match(payload, sieve("1"), "till")):
        first, *others = decode_rows(cleaned).rows
        assert (len(cleaned), is_blank(first), first.row) == (len(payload), True, {})
        assert others == list(decode_rows(payload).rows)[1:]
    assert without_any_match(payload[:-2], sieve("1"), "till") is None
    assert without_any_match(payload[:-2], sieve("0"), "till") == payload[:-2]
