"""Signing in and out, and a page that stays current."""

from playwright.sync_api import expect

from tests.pipeline.helpers import act, rows, start_syncing


def test_the_token_is_out_of_a_scripts_reach_and_revoking_it_signs_out(console, source):
    (cookie,) = console.page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert console.page.evaluate("document.cookie") == ""
    console.open("/devices?health=ok")
    source.call("DELETE", f"/tokens/{console.token['id']}")
    console.shows("Your session has ended").check()

    console.page.get_by_label("API token").fill(source.endpoints.api_token)
    console.page.keyboard.press("Enter")
    expect(console.page).to_have_url(f"{source.endpoints.api_url}/devices?health=ok")
    console.click("Sign out").open("/").shows("Sign in")


def test_a_reader_is_offered_no_change(open_console, source, device):
    device.send("t", rows(1, 1))
    review, lineage = source.review("t")["id"], source.lineage("t")["id"]
    console = open_console("read")
    devices = f"/devices/{source.name}/device-1"
    for address in (
        f"/reviews/{review}",
        f"/lineages/{lineage}",
        devices,
        f"/sources/{source.name}",
    ):
        expect(
            console.open(address).main.locator("button[name=csrf], a[href$=pause]")
        ).to_have_count(0)
    with console.refused(403):
        console.open(f"/lineages/{lineage}/pause").shows("Not allowed", "manage").check()


def test_an_update_keeps_the_focus_the_scroll_and_what_is_typed(console, source, device):
    lineages = [start_syncing(source, device, table) for table in "abc"]
    act(source, lineages[2], "pause")
    console.page.set_viewport_size({"width": 375, "height": 500})
    console.open(f"/devices/{source.name}/device-1").main.get_by_text("In a terminal").last.click()
    (field := console.field("Key")).fill("half-typ")
    field.scroll_into_view_if_needed()
    place = field.bounding_box()["y"]
    act(source, lineages[0], "pause", reason="a reason that takes a line or two on a phone")
    console.shows("takes a line or two")
    expect(field).to_be_focused()
    expect(field).to_have_value("half-typ")
    expect(console.main.locator("details[open]")).to_contain_text(f"resume {lineages[2]['id']}")
    assert abs(field.bounding_box()["y"] - place) < 2


def test_it_says_when_its_data_is_stale_and_recovers(console, stack):
    with stack.down("api"):
        console.shows("out of date: Tidegate does not answer", "Overview").check()
    expect(console.page.locator("#stale")).to_be_empty()
    console.faults[:] = [each for each in console.faults if "net::ERR_" not in each]
    console.click("Live").shows("out of date: live updates are off")


def test_a_job_can_be_done_with_the_keyboard_alone(console, source, device):
    def tab_to(name):
        for _ in range(40):
            console.page.keyboard.press("Tab")
            if console.page.evaluate("document.activeElement.textContent.trim()") == name:
                with console.page.expect_navigation():
                    return console.page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {name}")

    start_syncing(source, device)
    for name in ("Lineages", "t", "Pause", "Pause"):
        tab_to(name)
    assert source.lineage("t")["holds"] == ["operator"]


def test_it_works_without_its_script(browser, console, source, device):
    device.send("t", rows(1, 1))
    state, url = console.page.context.storage_state(), source.endpoints.api_url
    with browser.new_context(java_script_enabled=False, storage_state=state) as context:
        page = context.new_page()
        page.goto(f"{url}/reviews/{source.review('t')['id']}")
        page.get_by_label("Mirror table").fill("things")
        page.keyboard.press("Enter")
        expect(page.locator("#plan")).to_contain_text('"things"')
        assert source.items("/schema-reviews")[0]["status"] == "queued"
