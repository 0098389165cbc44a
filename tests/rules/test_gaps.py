"""The gaps that the cloud finds by itself."""

import json
from datetime import UTC, datetime

import pytest

from tidegate.holds.rules import holds
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import Decisions, Lineage
from tidegate.schemas.decode_batch import decode_rows
from tidegate.testing.script import TableScript

EPOCH = "019b5390-0000-7b22-8000-000000000002"


@pytest.fixture
def out():
    return Decisions(datetime(2026, 1, 1, tzinfo=UTC))


def lineage_with(**fields):
    names = {"source": "s", "device": "d", "source_table": "t", "journal_epoch": EPOCH}
    return Lineage(id=1, source_id=1, device_id=1, **names, **fields)


@pytest.mark.parametrize(
    ("fields", "is_gap"),
    [({"chained": True}, False), ({"chained": True, "keep_history": True}, True), ({}, True)],
)
def test_discarded_rows_are_a_gap_unless_a_snapshot_brings_them_back(out, fields, is_gap):
    lineage = lineage_with(staged_batches=1, staged_rows=5, **fields)
    holds.discard_staged(lineage, out)
    assert [event.cause for event in out.events] == ["staged_discarded"] * is_gap
    assert len(lineage.open_gaps) == is_gap


@pytest.mark.parametrize(
    ("database", "fields", "causes"),
    [
        ("same", {}, []),
        ("replaced", {"snapshot_requested": True}, ["database_replaced"]),
        ("replaced", {"keep_history": False}, []),
        (None, {}, ["unexplained_snapshot"]),
        (None, {"snapshot_requested": True}, []),
    ],
)
def test_a_new_epoch_is_a_gap_unless_it_is_accounted_for(out, database, fields, causes):
    lineage = lineage_with(**{"keep_history": True} | fields)
    follows = {EPOCH: database} if database else {}
    sent = TableScript("t", chained=True).batch([{"id": 1}], follows=follows)
    gaps.note_new_epoch(lineage, decode_rows(json.dumps(sent).encode()), out)
    assert [gap.cause for gap in lineage.open_gaps] == causes


@pytest.mark.parametrize(
    ("follows", "cause"), [({EPOCH: "replaced"}, "database_replaced"), ({}, "unexplained_snapshot")]
)
def test_an_open_gap_does_not_hide_a_later_one(out, follows, cause):
    lineage = lineage_with(keep_history=True)
    gaps.record_gap(lineage, "earlier", "deleted_unsent", "", out)
    sent = TableScript("t", chained=True).batch([{"id": 1}], follows=follows)
    gaps.note_new_epoch(lineage, decode_rows(json.dumps(sent).encode()), out)
    assert [gap.cause for gap in lineage.open_gaps] == ["deleted_unsent", cause]


def test_a_device_that_invents_causes_cannot_grow_the_list_or_lose_a_count(out):
    lineage = lineage_with()
    for number in range(100):
        gaps.record_gap(lineage, str(number), f"cause-{number}", "", out)
    assert (len(lineage.gaps), sum(gap.occurrences for gap in lineage.open_gaps)) == (12, 100)
