"""Deciding a schema review."""

from playwright.sync_api import expect

from tests.pipeline.helpers import drained, rows, start_syncing
from tidegate.testing.script import TableScript


def test_the_ddl_follows_the_editor_and_is_what_approving_does(console, source, device):
    device.send("t", rows(1, 3, pin="0000", n=7))
    source.review("t")
    console.click("Reviews").check().click("t").shows("A new table", "0000", '"pin" text').check()
    plan = console.page.locator("#plan")

    console.field("Mirror table").fill("things")
    console.field("Type for pin").select_option("ignore")
    console.field("Type for n").select_option("double precision")
    console.field("Name for v").fill("_device")
    expect(plan.get_by_role("alert")).to_be_visible()
    console.field("Name for v").fill("label")
    expect(plan).to_contain_text('"label" text')
    expect(console.field("Name for v")).to_be_focused()
    console.page.reload()
    console.shows('"things"', '"label" text', '"n" double precision')
    expect(plan).not_to_contain_text('"pin"')

    console.click("Approve").shows("Approved by on-call#").check()
    drained(source, device)
    row = source.mirror("things")[0]
    assert (row["label"], type(row["n"]), "pin" in row) == ("v1", float, False)


def test_a_rename_is_offered_with_the_view_that_it_saves(console, source, device, db):
    start_syncing(source, device)
    db.execute("CREATE VIEW report AS SELECT v FROM t")
    renamed = TableScript("t")
    renamed.epoch, renamed.seq = device.table("t").epoch, device.table("t").seq
    device.publish(renamed.batch([{"id": 1, "value": "one"}]))
    console.open(f"/reviews/{source.review('t')['id']}").shows("report: gets NULL for v").check()
    console.click("Keep writing it to v")
    expect(console.main).not_to_contain_text("gets NULL")
    console.click("Approve").shows("Approved by")
    source.lineage("t", staged_rows=0)
    assert db.execute("SELECT v FROM report ORDER BY v").fetchall() == [("one",), ("v0",)]


def test_somebody_elses_decision_is_shown_and_not_overwritten(open_console, source, device):
    device.send("t", rows(1, 1))
    address = f"/reviews/{source.review('t')['id']}"
    watching, away, quick = (open_console(name=name).open(address) for name in ("a", "b", "quick"))
    away.click("Live")
    quick.field("Reason").fill("not ours")
    quick.click("Reject").shows("Rejected.")

    watching.shows("Rejected by quick#", "not ours", "after you opened this page")
    expect(watching.control("Approve")).to_be_disabled()
    away.click("Approve").shows("Rejected by quick#", "your choices were not applied").check()
    assert source.items("/schema-reviews")[0]["status"] == "rejected"
    away.click("See that decision").click("Approve").shows("Approved by b#")
