"""Reading a schema's diff, and deciding."""

import pytest

from tests.pipeline.helpers import rows, start_syncing

pytestmark = pytest.mark.anyio


async def open_review(tui):
    await tui.press("3")
    await tui.see("Queued schema reviews", without=["none"])
    await tui.press("enter")
    await tui.see("a Approve r Reject")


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
        'ADD COLUMN "weight" double precision',
    )

    await tui.press("r", *"no", "enter")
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
