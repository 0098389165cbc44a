"""The console says only what is so."""

import re

from playwright.sync_api import expect

from tests.pipeline.helpers import act, refusals, rows, start_syncing
from tidegate.local.waiting import wait_until


def send_version(device, *columns, count):
    """Send rows of `t` under a schema with these further columns."""
    table = device.table("t")
    table.columns = {}
    device.send("t", rows(table.seq + 1, table.seq + count, **dict.fromkeys(columns, 1)))


def repair(console, source):
    console.open(f"/lineages/{source.lineage('t')['id']}/verify")
    console.main.get_by_role("checkbox").check()
    return console


def test_the_second_approver_is_told_that_theirs_was_not_applied(open_console, source, device):
    device.send("t", rows(1, 1))
    address = f"/reviews/{source.review('t')['id']}"
    second = open_console(name="second").open(address).click("Live")
    first = open_console(name="first").open(f"{address}?table=things")
    first.click("Approve").shows("Approved by first#")
    second.click("Approve").lacks("the same mapping").shows("differ from yours", "not applied")


def test_a_repair_is_refused_before_anything_is_sent_or_else_audited(console, source, gateway, db):
    source.set_policy(materialization_failure_limit=1)
    gateway.mirror_one_table(5)
    db.execute("DELETE FROM t WHERE id = 3; ALTER TABLE t ADD CONSTRAINT no_3 CHECK (id <> 3)")
    repair(console, source)
    gateway.act("pause")
    console.click("Verify").shows("Nothing was changed", "cannot be repaired while it is held")
    expect(console.main.get_by_role("checkbox")).to_have_count(0)
    gateway.act("resume")
    assert gateway.verify()["mirror_rows"] == 4
    assert source.lineage("t")["server_watermark"] == 5

    with console.refused(409):  # With its breaker tripped, it cannot be verified again.
        repair(console, source).click("Verify").shows("was begun").lacks("Nothing was changed")
    assert len(source.items("/audit", action="lineage.repair")) == 1


def test_a_repair_counts_the_rows_as_it_leaves_them(console, source, gateway, db):
    gateway.mirror_one_table(45)
    db.execute("DELETE FROM t WHERE id <= 10")
    assert gateway.verify(repair=True)["mirror_rows"] == 45
    db.execute("DELETE FROM t WHERE id <= 10")
    repair(console, source).click("Verify").shows("Equal after repairing 10 differences")
    expect(console.main.locator("dd")).to_have_text(["45 rows", "45 rows"])


def test_every_page_counts_a_devices_dead_letters_alike(console, source, chained):
    counts = {"a": 1, "b": 5, "c": 2}
    lineages = {table: start_syncing(source, chained, table)["id"] for table in counts}
    for table, count in counts.items():
        for n in range(count):
            chained.publish(chained.table(table).batch(rows(n, n)) | {"rows": f"bad {n}"})
    assert len(refusals(source, chained)) == 8

    def said(address):
        return re.findall(r"(\d+) dead letter", console.open(address).main.inner_text())

    assert set(said("/")) == {"8"}
    assert sorted(said(f"/devices/{source.name}/device-1")) == ["1", "2", "5"]
    assert [said(f"/lineages/{each}") for each in lineages.values()] == [["1"], ["5"], ["2"]]


def test_a_new_device_and_a_stopped_one_have_one_state(console, source, chained):
    badges = console.main.locator(".badge")
    console.open(f"/devices/{source.name}/{source.account('boxed')['name']}")
    assert set(badges.all_inner_texts()) == {"Never seen"}
    start_syncing(source, chained)
    chained.disconnect()
    console.open(f"/devices/{source.name}/device-1")
    expect(badges.first).to_have_text("Offline")
    assert "OK" not in badges.all_inner_texts()


def test_commands_in_advice_are_set_as_code(console, source):
    console.open(f"/devices/{source.name}/{source.account('boxed')['name']}").lacks("<code>", "`")
    expect(console.main.locator(".finding p code").first).to_contain_text("tidegate")


def test_the_pages_say_what_waits_behind_a_rejected_schema(console, source, device):
    lineage = start_syncing(source, device)["id"]
    send_version(device, "b", count=2)
    send_version(device, "b", "c", count=3)
    second, third = source.lineage("t", staged_rows=5)["awaited_reviews"]
    source.call("POST", f"/schema-reviews/{second}/reject")
    source.call("POST", f"/schema-reviews/{third}/approve")
    source.lineage("t", awaited_reviews=[second])

    console.open(f"/reviews/{third}").shows("Waiting: 3 rows from 1 device")
    console.shows(f"wait for review {second}, which is rejected", "or discard the staged rows")
    console.open(f"/lineages/{lineage}").shows(f"2 rows of review {second}")
    console.shows(f"Behind those, 3 rows of review {third}").check()


def test_a_policy_for_an_unknown_table_names_it_and_the_known_one(console, source, device):
    start_syncing(source, device, "alarms")
    for typed in ("Alarms", "alarms "):
        console.open(f"/sources/{source.name}").field("Table").fill(typed)
        console.click("Open its policy").field("Max pending rows per lineage").fill("5")
        console.click("Save the policy")
        assert source.call("GET", f"/sources/{source.name}")["policy"]["tables"] == {}
        console.shows(f"No device has sent a table called '{typed}'", "Did you mean 'alarms'?")
    expect(console.main.locator("datalist option")).to_have_attribute("value", "alarms")
    console.field("Save it all the same").check()
    console.click("Save the policy").shows("Saved")


def test_the_release_of_one_of_two_holds_is_in_the_timeline(console, source, device):
    device.send("t", rows(1, 1))
    act(source, lineage := source.lineage("t", staged_rows=1), "pause")
    act(source, lineage, "resume")
    console.open(f"/lineages/{lineage['id']}")
    expect(console.main.locator(".timeline")).to_contain_text("operator hold released")


def test_a_notice_does_not_outlive_its_truth(console, source, device, db):
    source.set_policy(materialization_failure_limit=1)
    lineage = start_syncing(source, device)
    db.execute("ALTER TABLE t ADD CONSTRAINT low CHECK (id < 1)")
    device.send("t", rows(1, 1))
    source.lineage("t", holds=["materialization"])
    console.open(f"/lineages/{lineage['id']}/reset-materialization").click("Reset")
    source.lineage("t", holds=["materialization"])
    console.refreshed("Held: materialization").lacks("It is active")
    console.shows("Its state has changed since")
    expect(console.main.locator(".banner.good")).to_have_count(0)

    console.open("/devices/new").field("Name").fill("pump 1")
    console.click("Add the device").shows("Nothing was changed").field("Name").fill("pump-1")
    console.lacks("Nothing was changed")


def test_warnings_are_whole_and_not_green(console, source, device, db):
    start_syncing(source, device)
    views = [f"report_{n}_{'x' * 50}" for n in range(5)]
    for view in views:
        db.execute(f"CREATE VIEW {view} AS SELECT v FROM t")
    device.table("t").columns = {}
    device.send("t", [{"id": 1}])
    console.open(f"/reviews/{source.review('t')['id']}").click("Approve").shows("Approved by")
    notices = console.main.get_by_role("status")
    assert all(view in " ".join(notices.all_inner_texts()) for view in views)
    expect(notices.filter(has_text=views[0]).first).to_have_class(re.compile("warn"))


def test_an_older_review_shows_its_own_changes_and_rows(console, source, device):
    send_version(device, count=2)
    send_version(device, "b", count=3)
    first, second = source.lineage("t", staged_rows=5)["awaited_reviews"]
    source.call("POST", f"/schema-reviews/{second}/approve")
    console.open(f"/reviews/{first}").lacks("Removed").shows("A new table", "Waiting: 2 rows")
    console.open(f"/reviews/{second}").shows("Waiting: 3 rows")


def test_a_chart_breaks_where_nothing_was_measured_and_labels_its_figure(console, source, db):
    planted = "INSERT INTO tidegate.source_metrics VALUES (%s, now() - %s * interval '1 h', %s, 5)"
    number = source.call("GET", f"/sources/{source.name}")["id"]
    for hours in (100, 50):
        db.execute(planted, [number, hours, "queue_bytes_max"])
    queue = console.main.locator(".chart", has_text="Broker queue")
    expect(console.open("/?range=7d").main.locator(".chart").first).to_contain_text(
        "Mean of the last"
    )

    def is_measured_now():
        return console.open("/?range=7d") and queue.locator("polyline").count() == 3

    wait_until(is_measured_now, "the empty queue of now is not drawn apart from the earlier two")
    assert queue.locator("title").first.text_content().startswith("Unknown at")


def test_what_would_be_refused_is_not_offered_and_the_page_says_why(open_console, source, chained):
    lineage = start_syncing(source, chained)["id"]
    chained.send("plain", rows(1, 1))
    console = open_console().open(f"/reviews/{source.review('plain')['id']}")
    console.shows("can be partitioned").lacks("Partition by time")
    chained.disconnect()
    console.open(f"/lineages/{lineage}").shows("It cannot be verified now. The device is offline")
    expect(console.control("Verify")).to_have_count(0)
    reader = open_console("read").open("/devices").shows("device-1")
    expect(reader.control("Add a device")).to_have_count(0)
