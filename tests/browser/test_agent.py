"""A real agent's settings, password and log."""

from playwright.sync_api import expect

from tests.fleet.units import Unit, new_token
from tidegate.local.waiting import wait_until


def test_an_agent_is_set_rotated_and_read_from_the_console(open_console, source, tmp_path):
    unit = Unit(source, tmp_path / "unit", new_token(source))
    unit.write('CREATE TABLE "<img src=x>\u202e" (id INTEGER PRIMARY KEY)')
    assert unit.sync().endswith("everything is receipted")
    source.set_policy(agent={"flush_interval": 17, "tables": {"t": {"priority": "urgent"}}})
    old, console = unit.credentials["password"], open_console()

    console.open(f"/devices/{source.name}/aa-bb").click("Its agent").shows("it is not connected")
    row = console.main.get_by_role("row").filter(has_text="flush_interval").get_by_role("cell")
    expect(row).to_have_text(["flush_interval", "5", "17"])
    console.click("Change its password").click("Rotate")
    console.shows("Settings in force", "A new password is pending", "on-call").check()
    expect(console.control("Change its password")).to_have_count(0)

    with unit.running():
        expect(row).to_have_text(["flush_interval", "17", "17"])
        expect(console.main).not_to_contain_text("A new password is pending")
        wait_until(lambda: unit.credentials["password"] != old, "it keeps its password")
        console.shows("t: priority", "urgent")
        console.click("Fetch its log").shows("the new password works", "<img src=x>\\u202e").check()

        watcher = open_console("monitor").open(f"/devices/{source.name}/aa-bb/agent")
        expect(watcher.shows("takes the scope operate").control("Fetch its log")).to_have_count(0)
