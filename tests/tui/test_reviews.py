"""Reading a schema's diff, and deciding."""

import pytest

from tests.pipeline.conftest import db
from tests.pipeline.helpers import rows, start_syncing

__all__ = ["db"]

pytestmark = pytest.mark.anyio


async def open_review(tui, keys="a Approve r Reject"):
    await tui.press("3")
    await tui.see("Queued schema reviews", without=["none"])
    await tui.press("enter")
    await tui.see(keys)


async def test_a_change_is_read_rejected_and_then_approved(source, device, tui):
    start_syncing(source, device, first=[{"id": 0, "gone": 1, "size": 1}])
    device.table("t").columns = {"id": "INTEGER", "size": "TEXT", "weight": "REAL"}
    device.send("t", [{"id": 1, "size": "XL", "weight": 2.5}])
    await open_review(tui)
    await tui.see(
        "queued breaking",
        "Waiting: 1 row from 1 device (device-1)",
        "- gone INTEGER",
        "~ size INTEGER → TEXT",
        "+ weight REAL double precision 2.5",
    )
    await tui.press("end")
    await tui.see('ADD COLUMN "weight" double precision')

    await tui.press("home", "r", *"no", "enter")
    await tui.see("Rejected by on-call#", "ago: no", without=["r Reject"])
    assert source.lineage("t")["staged_rows"] == 1

    await tui.press("a", "enter")
    await tui.see("Approved by on-call#", without=["a Approve"])
    source.lineage("t", status="active", staged_rows=0)
    assert source.mirror("t")[1]["weight"] == 2.5

    await tui.press("escape")
    await tui.see("Queued schema reviews none")
    await tui.press("s", "s")
    await tui.see("Approved schema reviews", "t breaking")


async def test_a_decision_made_meanwhile_is_not_overruled(source, device, tui):
    device.send("t", rows(1, 1))
    await open_review(tui)
    await tui.press("a")
    await tui.see("Approve it as proposed?")
    path = f"/schema-reviews/{source.review('t')['id']}"
    source.call("POST", f"{path}/reject", {"reason": "not yet"})
    await tui.press("enter")
    await tui.see("ago: not yet", "version")
    assert source.call("GET", path)["status"] == "rejected"


async def test_a_rename_is_followed_and_a_mapping_is_edited(source, device, db, tui):
    start_syncing(source, device, first=[{"id": 0, "temp_c": 1.5, "n": 1, "pin": "1"}])
    db.execute("CREATE VIEW alerts AS SELECT temp_c FROM t")
    device.table("t").columns = {"id": "INTEGER", "celsius": "REAL", "n": "INTEGER", "pin": "TEXT"}
    device.send("t", [{"id": 1, "celsius": 2.5, "n": 2, "pin": "2"}])
    await open_review(tui, "r Reject e Edit f Follow renames n Not renamed")
    await tui.see("celsius looks like temp_c, renamed", "'temp_c' goes NULL", ".alerts")
    await tui.press("f")
    await tui.see("edited", "as temp_c", "a Approve", without=["goes NULL"])

    await tui.press("e")
    await tui.see("Edit the mapping", "celsius temp_c double precision")
    await tui.press("down", "down", "t", "t", "n", *"count", "enter", "down", "i")
    await tui.see("n count numeric", "pin (ignored)")
    await tui.press("enter")
    await tui.see("numeric as count", "pin TEXT ignored", "a Approve")
    await tui.press("a")
    await tui.see("Approve it as edited?")
    await tui.press("enter")
    await tui.see("Approved by on-call#", without=["edited"])
    source.lineage("t", status="active", staged_rows=0)
    assert [(r["temp_c"], r["count"], r["pin"]) for r in source.mirror("t")][1] == (2.5, 2, None)


async def test_keys_that_overflow_the_footer_do_not_hide_it(device, tui):
    device.send("t", [{"id": 1}])
    await open_review(tui)
    await tui.pilot.resize_terminal(30, 24)
    footer = tui.app.screen.query_one("Footer")
    await tui.until(lambda: footer.show_horizontal_scrollbar, "more keys than fit")
    await tui.pilot.pause()
    assert footer.scrollbar_size_horizontal == 0
    await tui.see("a Approve r Reject")


async def test_indexes_and_a_partition_are_chosen(source, device, db, tui):
    indexes = [{"name": "[b]by_time", "columns": ["at"]}]
    device.send("t", [{"id": 1, "at": 1_800_000_000}], keep_history=True, indexes=indexes)
    await open_review(tui)
    await tui.press("i")
    await tui.see("Indexes to make")
    await tui.press("down", "space", "enter")
    await tui.see("key (_device, id): offered", "[b]by_time (_device, at): will be made")
    await tui.press("e", "down", "p", "p")
    await tui.see("by at and week")
    await tui.press("enter")
    await tui.see("Partitioned by at, a partition for each week", "a Approve")
    await tui.press("a", "enter")
    await tui.see("Approved by on-call#", "(_device, at): exists", without=["edited"])
    assert db.execute("SELECT pg_get_partkeydef('t'::regclass)").fetchone() == ("RANGE (at)",)


async def test_a_column_is_called_new_and_its_reading_is_chosen(source, device, tui):
    start_syncing(source, device, first=[{"id": 0, "seen": 1}])
    device.table("t").columns = {"id": "INTEGER", "seen_at": "INTEGER"}
    device.send("t", [{"id": 1, "seen_at": 799322400}])
    number = source.review("t")["id"]
    await open_review(tui, "n Not renamed")
    await tui.see("seen_at as seconds_since_2001: 2026-05-01", without=["a Approve"])
    await tui.press("n")
    await tui.see("edited", "a Approve")
    await tui.press("e")
    await tui.see("Edit the mapping")
    await tui.press("down", "o", "o", "enter")
    await tui.see("timestamptz from", "seconds_since_2001", "a Approve", without=["Other types"])
    assert source.call("GET", f"/schema-reviews/{number}")["status"] == "queued"
