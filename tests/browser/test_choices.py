"""The console changes only what the operator chose, and does so once."""

import pytest
from playwright.sync_api import expect

from tests.pipeline.helpers import act, drained, refusals, rows, start_syncing
from tidegate.local.waiting import wait_until


def policy_of(source):
    return source.call("GET", f"/sources/{source.name}")["policy"]


def times_done(source, action):
    return len(source.items("/audit", action=action))


def test_a_refresh_keeps_a_choice_when_the_options_change(open_console, source, device):
    device.send("t", rows(1, 1, pin="0000"))
    older = source.review("t")["id"]
    source.device("second").send("t", rows(1, 1, pin="1111", more=1))
    (newer,) = source.lineage("t", "second")["awaited_reviews"]
    first, second = (open_console().open(f"/reviews/{each}") for each in (older, newer))
    for console in (first, second):
        console.field("Type for pin").select_option("ignore")
        expect(console.page.locator("#plan")).not_to_contain_text('"pin"')
    second.field("Mirror table").focus()
    first.click("Approve").shows("Approved by")

    second.refreshed("ADD COLUMN")
    assert second.field("Type for pin").input_value() == "ignore"
    second.click("Approve").shows("Approved by")
    source.lineage("t", "second", staged_rows=0)
    assert not any("pin" in row for row in source.mirror("t"))


def test_going_back_to_a_policy_undoes_no_change_made_meanwhile(console, source):
    source.set_policy(history="displaced")
    console.open(f"/sources/{source.name}").click("Audit log")
    source.set_policy(history="all")
    console.page.go_back()
    console.field("Incoming queue bytes").fill("20 MB")
    console.click("Save the policy").shows("Saved")
    policy = policy_of(source)
    assert (policy["history"], policy["incoming_queue_bytes"]) == ("all", 20_000_000)


def test_two_operators_edit_one_field_and_the_second_is_told(open_console, source):
    before = policy_of(source)
    first, second = (open_console().open(f"/sources/{source.name}") for _ in range(2))
    for console, percent in ((first, "50"), (second, "60")):
        console.field("Resume threshold percent").fill(percent)
        console.click("Save the policy")
    assert "meanwhile made this 50" in second.fault_of("Resume threshold percent")
    assert policy_of(source) == before | {"resume_threshold_percent": 50}
    second.click("Save the policy").shows("Saved")
    assert policy_of(source) == before | {"resume_threshold_percent": 60}


def test_the_label_that_is_removed_is_the_one_with_the_focus(console, source):
    path = f"/sources/{source.name}/devices/{source.account('pump')['name']}"
    source.call("PATCH", path, {"labels": {"rack": "1", "site": "north"}})
    console.open(f"/devices/{source.name}/pump").control("Remove site").focus()
    source.call("PATCH", path, {"labels": {"area": "east"}})
    console.refreshed("area=east").page.keyboard.press("Enter")
    console.shows("Removed the label")
    assert source.call("GET", path)["labels"] == {"area": "east", "rack": "1"}

    console.click("Live")
    source.call("PATCH", path, {"labels": {"rack": "2"}})
    console.click("Remove rack").shows("Nothing was changed", "rack=2")


def test_an_approval_does_what_was_previewed_or_is_refused(console, source, device):
    device.send("t", [{"id": 1, "n": None}])
    console.open(f"/reviews/{source.review('t')['id']}").shows('"n" bytea').click("Live")
    device.send("t", [{"id": 2, "n": 7}])
    source.lineage("t", staged_rows=2)
    console.click("Approve")
    assert source.items("/schema-reviews")[0]["status"] == "queued"
    console.shows("Nothing was changed", '"n" bigint').click("Approve").shows("Approved by")
    drained(source, device)
    assert source.mirror("t")[1]["n"] == 7


def test_a_slow_refresh_does_not_overwrite_what_is_typed_meanwhile(console, source, device):
    device.send("t", rows(1, 1))
    held = []
    console.open(f"/reviews/{source.review('t')['id']}")
    console.page.route("**/reviews/*", lambda route: held.append(route))
    console.refreshed()
    wait_until(lambda: console.page.title() and held, "the page does not refresh")
    console.field("Reason").fill("half-typ")
    console.field("Name for v").fill("label")
    expect(console.control("Approve")).to_be_disabled()  # Its preview is not there yet.
    console.page.unroute_all(behavior="ignoreErrors")
    console.refreshed('"label" text')
    expect(console.field("Reason")).to_have_value("half-typ")
    expect(console.control("Approve")).to_be_enabled()


def test_a_device_is_added_once_and_its_password_survives_a_reload(console, source):
    console.open("/devices/new").field("Name").fill("pump")
    password = console.click_twice("Add the device").shows("Copy the password").page
    shown = password.locator("#password").inner_text()
    console.page.reload()
    console.shows(shown).click("Go to the device").page.go_back()
    console.shows(shown)
    assert times_done(source, "device.create") == 1


@pytest.mark.parametrize(("action", "said"), [("pause", "Held"), ("resume", "Released")])
def test_a_double_click_acts_once(console, source, device, action, said):
    lineage = start_syncing(source, device)
    if action == "resume":
        act(source, lineage, "pause")
    console.open(f"/lineages/{lineage['id']}/{action}").click_twice(action.title())
    console.shows(f"{said} {source.name}/device-1/t").page.reload()
    console.shows(f"{said} {source.name}/device-1/t")
    assert times_done(source, f"lineage.{action}") == 1


def test_a_second_click_waits_for_the_first_that_is_still_at_work(console, source, db):
    pump = source.account("pump")["id"]
    console.open(f"/devices/{source.name}/pump").field("Key").fill("site")
    console.field("Value").fill("north")
    blocked = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    with db.transaction():
        db.execute("SELECT FROM tidegate.devices WHERE id = %s FOR SHARE", [pump])
        console.start_sending("Set label")
        wait_until(lambda: db.execute(blocked).rowcount, "the first click does not wait")
        console.click("Set label").shows("Still working")
    console.shows("Set the label site", "site=north")
    assert times_done(source, "device.label") == 1


def test_a_dead_letter_is_retried_once(console, source, chained, db):
    start_syncing(source, chained)
    damage = "UPDATE tidegate.schema_reviews SET mapping = replace(mapping::text, %s, %s)::jsonb"
    damage += f" WHERE id = {source.items('/schema-reviews')[0]['id']}"
    db.execute(damage, ["bigint", "damaged"])
    chained.send("t", rows(1, 1))
    assert refusals(source, chained) == ["internal_error"]
    db.execute(damage, ["damaged", "bigint"])
    console.open("/dead-letters").click("Internal error").click_twice("Retry")
    console.shows("was taken in", "No dead letter")


def test_a_repair_runs_once_and_its_result_has_an_address(console, source, gateway, db):
    gateway.mirror_one_table(5)
    db.execute("DELETE FROM t WHERE id = 1")
    console.open(f"/lineages/{source.lineage('t')['id']}/verify").main.get_by_role(
        "checkbox"
    ).check()
    console.click_twice("Verify").shows("after repairing 1 difference")
    db.execute("DELETE FROM t WHERE id = 2")
    console.open(console.page.url).shows("after repairing 1 difference")
    assert (times_done(source, "lineage.repair"), len(source.mirror("t"))) == (1, 4)


def test_a_resume_is_refused_if_the_pause_is_now_anothers(console, source, device):
    act(source, lineage := start_syncing(source, device), "pause", reason="mine")
    console.open(f"/lineages/{lineage['id']}/resume")
    act(source, lineage, "resume")
    act(source, lineage, "pause", reason="the sensor is faulty")
    console.click("Resume")
    assert source.lineage("t")["holds"] == ["operator"]
    console.shows("Nothing was changed", "the sensor is faulty")
