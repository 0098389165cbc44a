"""A lineage's page, and each of its actions."""

from playwright.sync_api import expect

from tests.device.application import fill
from tests.pipeline.helpers import drained, ids, rows, start_syncing


def offered(console):
    return console.page.get_by_role("navigation", name="Actions").get_by_role("link")


def test_pause_resume_verify_and_snapshot_with_a_real_agent(console, source, gateway, db):
    gateway.mirror_one_table(30)
    console.click("Lineages").check().click("t").shows("Up to date").check()
    expect(offered(console)).to_have_text(["Pause", "Verify", "Snapshot"])
    console.click("Next page")
    expect(console.main.locator("tbody tr")).to_have_count(10)

    console.click("Pause").check().field("Reason, for the audit log").fill("new sensor")
    console.click("Pause").shows("Held: operator", "new sensor", "pause_lineage", "· acknowledged")
    console.check().click("Resume").click("Resume").shows("Released", "Hold released")

    db.execute("UPDATE t SET v = 'edited' WHERE id = 3")
    console.click("Verify").click("Verify").shows("1 difference (rows: 30", "Other values").check()
    console.click("Back to the lineage").click("Verify").main.get_by_role("checkbox").check()
    console.click("Verify").shows("Equal after repairing 1 difference")
    assert gateway.is_equal()

    epoch = source.lineage("t")["journal_epoch"]
    console.click("Back to the lineage").click("Snapshot").click("Snapshot").shows("Asked for")
    assert source.lineage("t", snapshot_requested=False)["journal_epoch"] != epoch
    console.click("Audit log").shows("lineage.pause", "lineage.repair", "on-call#").check()


def test_reset_is_offered_only_while_there_is_an_error(console, source, device, db):
    console.open(f"/lineages/{start_syncing(source, device)['id']}")
    expect(offered(console)).to_have_text(["Pause"])
    db.execute("ALTER TABLE t ADD CONSTRAINT low CHECK (id < 1)")
    device.send("t", rows(1, 2))
    console.shows("Held: materialization", 'check constraint "low"', "v2").check()
    db.execute("ALTER TABLE t DROP CONSTRAINT low")
    console.click("Reset").shows("Fix the cause first").click("Reset")
    drained(source, device)
    expect(offered(console)).to_have_text(["Pause"])
    assert ids(source) == [0, 1, 2]


def test_a_discard_says_what_it_destroys(console, source, device):
    source.set_policy(max_pending_rows_per_lineage=10)
    device.send("t", rows(1, 12))
    lineage = source.lineage("t", staged_rows=12)
    console.open(f"/lineages/{lineage['id']}").shows("Over its cap of 10", "Resumes below 80%")
    console.click("Discard staged rows").shows("deletes 12 staged rows", "Lose them for good")
    console.check().click("Discard")
    assert source.lineage("t")["staged_rows"] == 12
    console.main.get_by_role("checkbox").check()
    console.click("Discard").shows("Discarded 12 staged rows")
    assert source.lineage("t")["staged_rows"] == 0


def test_a_gap_is_shown_until_it_is_acknowledged(console, source, gateway):
    gateway.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT); {fill('t', 3)}")
    gateway.start("--keep-history=t")
    console.open(f"/lineages/{source.lineage('t', staged_rows=3)['id']}")
    console.click("Discard staged rows").shows("recorded as a gap").click("Discard")
    console.shows("Data gap", "What may be missing").check()
    console.click("Acknowledge gaps").click("Acknowledge").shows("Acknowledged by on-call#")


def test_a_devices_text_stays_text_and_its_integers_stay_exact(console, source, device):
    table, text = "<i>t</i>", "<img src=x onerror=alert(1)>\u202e 山田\u3000太郎"
    device.send(table, [{"id": 2**63 - 1, "<b>v</b>": text}])
    shown = (
        "9223372036854775807",
        "<b>v</b>",
        "<img src=x onerror=alert(1)>\\u202e 山田 太郎",
        table,
    )
    for address in (
        f"/reviews/{source.review(table)['id']}",
        f"/lineages/{source.lineage(table)['id']}",
    ):
        console.open(address).shows(*shown)
        with console.page.expect_response(lambda each: "x-live-update" in each.request.headers):
            pass
        console.shows(*shown)
        expect(console.main.locator("img, i")).to_have_count(0)
