"""An operator's ordinary day, with no command line."""

import csv
import io

from playwright.sync_api import expect

from tests.browser.test_lists import add_devices
from tests.fleet.units import ScriptedUnit, ask, is_let_in, new_token
from tests.pipeline.helpers import start_syncing


def device_named(source, name):
    return source.call("GET", f"/sources/{source.name}/devices/{name}")


def offered(console):
    return console.page.get_by_role("navigation", name="Actions").get_by_role("link")


def upload(console, content):
    file = {"name": "fleet.csv", "mimeType": "text/csv", "buffer": content}
    console.page.get_by_label("CSV file").set_input_files(file)
    return console.click("Preview")


def test_a_password_is_ended_and_a_device_revoked(console, source):
    account = source.account("pump")
    console.open(f"/devices/{source.name}/pump")
    expect(offered(console)).to_have_text(["End the password now", "Revoke", "Replace"])
    console.click("End the password now").shows("disconnected until").check()
    console.click_twice("End the password now").shows("Copy the password")
    issued = account | {"password": console.page.locator("#password").inner_text()}
    assert is_let_in(source.endpoints, issued) and not is_let_in(source.endpoints, account)

    console.click("Go to the device").click("Revoke").shows("Its rows stay")
    issued = source.call("POST", f"/sources/{source.name}/devices/pump/rotate")
    console.click("Revoke").shows("Nothing was changed", "has changed since you saw it")
    assert is_let_in(source.endpoints, issued)
    console.click("Revoke").shows("Revoked pump")
    assert not is_let_in(source.endpoints, issued)
    expect(offered(console)).to_have_text(["Issue a password", "Replace"])


def test_an_enrolled_unit_is_rotated_with_no_visit_and_replaced(console, source):
    unit = ScriptedUnit(source, token := new_token(source), "pump")
    console.open(f"/devices/{source.name}/pump").click("Rotate").shows("with no visit")
    console.click("Rotate").shows("Asked pump to change its password")
    assert device_named(source, "pump")["rotation_requested_at"]
    assert is_let_in(source.endpoints, unit.account)

    assert ask(source, token, "pump").status_code == 409
    console.click("Replace").shows("shut out").click("Replace").shows("freed the name pump")
    assert not is_let_in(source.endpoints, unit.account)
    assert ask(source, token, "pump").status_code == 200


def test_a_csv_file_is_previewed_and_imported_as_previewed(console, source):
    add_devices(source, 2)
    upload(console.open("/devices").click("Import").check(), b"name,site\npump 1,x\ngw-1,a,b\n")
    assert "ine 2: 'pump 1' is not a name" in console.main.inner_text()
    console.shows("line 3: 'b' is in column 3")
    content = "name;site\r\ngw-1;Zürich\r\ngw-2;north\r\npump;east\r\n".encode("cp1252")
    assert "not UTF-8" in upload(console, content).fault_of("Encoding")
    console.field("Encoding").select_option("cp1252")
    upload(console, content).shows("1 new", "1 unchanged", "site=Zürich (was south)").check()
    assert len(source.items("/devices")) == 2

    source.call("PATCH", f"/sources/{source.name}/devices/gw-2", {"labels": {"site": "west"}})
    console.click("Import the devices").shows("Nothing was changed", "site=north (was west)")
    console.click_twice("Import the devices").shows("2 relabelled, 1 created")
    address = console.control("Download the passwords").get_attribute("href")
    text = console.page.evaluate("async (file) => (await fetch(file)).text()", address)
    (account,) = csv.DictReader(io.StringIO(text))
    assert account["name"] == "pump" and is_let_in(source.endpoints, account)
    assert device_named(source, "gw-1")["labels"]["site"] == "Zürich"


def test_an_api_token_is_made_and_revoked_with_those_made_with_it(console, source):
    def call(token, method, path, **body):
        headers = {"Authorization": f"Bearer {token}"}
        return source.api.request(method, path, headers=headers, json=body or None)

    console.open("/tokens").field("Name").fill("night/shift")
    console.field("Scope").select_option("manage")
    assert "1 to 100 letters" in console.click("Make the token").check().fault_of("Name")
    console.field("Name").fill("night shift")
    secret = console.click_twice("Make the token").shows("Copy it now").main.locator("pre")
    made = call(secret := secret.inner_text(), "GET", "/tokens/current").json()
    assert (made["scope"], made["source"], bool(made["expires_at"])) == (
        "manage",
        source.name,
        True,
    )

    console.click("Back to the tokens").click("Revoke night shift").shows(
        f"uses token {made['id']} is"
    )
    child = call(secret, "POST", "/tokens", name="cron").json()["token"]
    console.click("Revoke").shows("Nothing was changed", "cron").click("Revoke")
    console.shows("Revoked the token night shift, and 1 made with it")
    assert [call(each, "GET", "/tokens/current").status_code for each in (secret, child)] == [
        401
    ] * 2


def test_an_enrolment_token_is_made_used_and_revoked(console, source):
    console.open("/enrolment-tokens").field("Name").fill("image")
    console.field("Units").fill("many")
    assert "integer" in console.click("Make the token").fault_of("Units")
    console.field("Units").fill("2")
    token = {"token": console.click("Make the token").main.locator("pre").inner_text()}
    assert ask(source, token, "pump-1").status_code == 200
    console.click("Back to the tokens").shows("1 of 2 units enrolled").check()
    console.main.locator("summary").click()
    console.click("Revoke it").shows("Revoked the enrolment token image")
    assert ask(source, token, "pump-2").status_code == 403


def test_an_action_goes_to_exactly_the_devices_of_the_filter_that_were_shown(console, source):
    def label(name):
        source.call("PATCH", f"/sources/{source.name}/devices/{name}", {"labels": {"site": "n"}})

    def held():
        return [each["device"] for each in source.items("/lineages", hold="operator")]

    start_syncing(source, source.device("a"))
    for name in "bc":
        source.device(name).send("t", [{"id": 1, "v": "x"}])
        source.lineage("t", name)
    label("a")
    console.open("/devices?label=site=n").click("Act on all 1").shows("label: site=n").check()
    label("b")
    console.click("Pause 1 device").shows("Nothing was changed", f"{source.name}/b")
    assert held() == []
    console.click_twice("Pause 2 devices").shows("Paused 2 tables", "label: site=n")
    assert held() == ["a", "b"]

    console.click("Act on all 2").click("Resume").click("Resume 2 devices").shows(
        "Resumed 2 tables"
    )
    console.click("Act on all 2").click("Label").field("Key").fill("ring")
    console.field("Value").fill("1")
    console.click("Label 2 devices").shows("Set the label ring on 2 devices")
    console.click("Act on all 2").click("Rotate").click("Rotate 2 devices")
    console.shows("from 0 devices", f"Not {source.name}/a")
    console.click("Act on all 2").click("Revoke").click("Revoke 2 devices").shows("Revoked 2")
    found = [(d["labels"].get("ring"), bool(d["revoked_at"])) for d in source.items("/devices")]
    assert (held(), found) == ([], [("1", True), ("1", True), (None, False)])


def test_a_wrong_filter_or_a_lesser_scope_offers_less(open_console, source):
    add_devices(source, 2)
    console = open_console("operate")
    with console.refused(422):
        expect(console.open("/devices?label=north").control("Act on all 2")).to_have_count(0)
        console.open("/devices/all?label=north").shows("A filter is wrong")
    expect(console.open("/devices").control("Import")).to_have_count(0)
    tabs = console.click("Act on all 2").page.get_by_role("navigation", name="Action")
    expect(tabs.get_by_role("link")).to_have_text(["Pause", "Resume", "Snapshot"])
    expect(offered(console.open(f"/devices/{source.name}/gw-1"))).to_have_count(0)
    expect(console.open("/tokens").shows("on-call").control("Make the token")).to_have_count(0)
