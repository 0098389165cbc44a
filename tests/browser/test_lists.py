"""Filters, pages of a list, and forms and pages that stay readable."""

from playwright.sync_api import expect

from tests.pipeline.helpers import refusals, rows, start_syncing


def add_devices(source, count):
    wanted = [
        {"name": f"gw-{n}", "labels": {"site": ("north", "south")[n % 2], "rack": str(n % 3)}}
        for n in range(count, 0, -1)
    ]
    body = {"devices": wanted, "with_accounts": False}
    source.call("POST", f"/sources/{source.name}/device-imports", body)


def firsts(console):
    return console.main.locator("tbody td:first-child a")


def test_a_filter_works_as_people_type_it_or_gets_a_hint(console, source, device):
    start_syncing(source, device)
    device.publish(b"{oops")
    refusals(source, device)
    source.call("PATCH", f"/sources/{source.name}/devices/device-1", {"labels": {"site": "north"}})
    whole = f"{source.name}/device-1"
    for address, label, typed in [
        ("/dead-letters", "Device", whole),
        ("/dead-letters", "Device", "device-1 "),
        ("/devices", "Search", f"{whole} "),
        ("/lineages", "Search", "north"),
    ]:
        console.open(address).field(label).fill(typed)
        expect(firsts(console.click("Filter"))).to_have_count(1)

    for address, label, typed, hint in [
        ("/devices", "Label", "north", "is not KEY=VALUE"),
        ("/events", "Device", "pump 1", "letters, digits"),
        ("/events", "Table", "t ", "Did you mean 't'?"),
    ]:
        with console.refused(422):
            console.open(address).field(label).fill(typed)
            assert hint in console.click("Filter").fault_of(label)
        expect(console.field(label)).to_have_value(typed)
    console.check()


def test_every_filter_shows_stays_and_can_be_removed(console, source):
    add_devices(source, 6)
    chips = console.page.get_by_role("navigation", name="Filters").get_by_role("link")
    console.open("/devices?min_backlog=0&label=rack=1").click("Filter")
    assert "min_backlog=0" in console.page.url
    console.click("site=north")
    expect(chips).to_have_text(["min backlog: 0", "label: rack=1", "label: site=north"])
    expect(firsts(console)).to_have_text(["gw-4"])

    console.field("Health").select_option("ok")
    console.click("Filter").shows("Nothing matches").page.go_back()
    expect(firsts(console)).to_have_text(["gw-4"])
    expect(console.field("Health")).to_have_value("")
    console.click("Remove the filter label: rack=1")
    expect(firsts(console)).to_have_text(["gw-2", "gw-4", "gw-6"])


def test_each_wrong_field_of_a_policy_is_marked_and_keeps_its_input(console, source):
    wrong = {
        "In flight bytes": ("lots", "a size such as 50MB"),
        "Resume threshold percent": ("200", "less than or equal to 100"),
        "Incoming queue bytes": ("10", "at least 256"),
    }
    console.open(f"/sources/{source.name}").field("Offline after seconds").fill("77")
    for label, (typed, _) in wrong.items():
        console.field(label).fill(typed)
    console.click("Save the policy")
    for label, (typed, hint) in wrong.items():
        assert hint in console.fault_of(label) and "_" not in console.fault_of(label)
        expect(console.field(label)).to_have_value(typed)
    expect(console.field("Offline after seconds")).to_have_value("77")


def test_devices_are_in_natural_order_with_a_count_and_a_way_back(console, source):
    add_devices(source, 103)
    expect(firsts(console.open("/devices?limit=50")).nth(2)).to_have_text("gw-3")
    console.click("Next page").click("Next page").shows("101 to 103 of 103")
    console.click("Previous page").shows("51 to 100 of 103").click("gw-51")
    console.main.get_by_role("link", name="Devices", exact=True).click()
    console.shows("51 to 100 of 103").click("Previous page").shows("1 to 50 of 103")


def test_dead_letters_come_newest_first_and_an_action_keeps_the_place(console, source, device):
    for n in range(5):
        device.publish(b"{oops %d" % n)
    refusals(source, device)
    console.open("/dead-letters?limit=2&code=invalid_json").click("Invalid json").shows("{oops 4")
    console.open("/dead-letters?limit=2&code=invalid_json").click("Next page")
    console.shows("3 to 4 of 5").click("Invalid json").shows("{oops 2")
    console.main.get_by_text("Delete it").click()
    console.click("Delete the message").shows("Deleted", "3 to 4 of 4", "code: invalid_json")


def test_rows_are_in_the_order_of_their_keys_and_an_action_keeps_the_place(console, source, device):
    lineage = start_syncing(source, device, first=rows(1, 45))
    console.open(f"/lineages/{lineage['id']}").click("Next page")
    ids = console.main.locator("tbody td:nth-child(2)")
    expect(ids).to_have_text([str(n) for n in range(21, 41)])
    console.click("Pause").click("Pause").shows("Held: operator", "21 to 40 of 45")
    console.click("Previous page").shows("1 to 20 of 45")


def test_a_long_column_name_leaves_its_controls_in_sight(console, source, device):
    name = "a_very_long_column_name_" + "x" * 42
    device.send("t", [{"id": 1, name: 1}])
    console.open(f"/reviews/{source.review('t')['id']}")
    for width in (1280, 375):
        console.page.set_viewport_size({"width": width, "height": 800})
        frame = console.page.get_by_role("region", name="Columns").bounding_box()
        for control in ("Name", "Type"):
            box = console.field(f"{control} for {name}").bounding_box()
            assert box["width"] > 80 and box["x"] + box["width"] <= frame["x"] + frame["width"]


def test_the_audit_log_gives_a_policys_field_with_its_old_and_new_value(console, source):
    for cap in (5, 7000):
        caps = {"max_pending_rows_per_lineage": cap}
        source.set_policy(tables={"a": {"row_events_backfill": True}, "b": caps})
    entry = console.open("/audit?action=policy.change").main.locator("tbody td:nth-child(2)").first
    expect(entry).to_have_text(
        f"{source.name} tables · b · max_pending_rows_per_lineage from 5 to 7,000"
    )
