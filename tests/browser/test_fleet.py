"""From an empty console to a device that syncs, and finding devices."""

import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect

from tests.pipeline.helpers import rows, start_syncing


def test_a_new_source_and_a_device_whose_command_works_as_shown(open_console, source, tmp_path):
    console, plant = open_console(everything=True), f"test_{secrets.token_hex(5)}"
    console.click("Sources").check().field("Name").fill(plant)
    console.click("Create").shows(f"Created the source {plant}").check()
    console.field("Name").fill("pump 1")
    console.click("Add the device").shows("A name has").check()
    console.field("Name").fill("pump-1")
    console.click("Add the device").shows("Only this page shows it").check()
    password = console.page.locator("#password").inner_text()
    commands = console.page.locator("pre").inner_text()

    with closing(sqlite3.connect(tmp_path / "app.db")) as database:
        database.executescript(
            "CREATE TABLE doors (id INTEGER PRIMARY KEY); INSERT INTO doors VALUES (1)"
        )
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    subprocess.run(
        ["sh", "-ec", f"{commands} --once"], cwd=tmp_path, env=environment, check=True, timeout=60
    )
    console.click("Go to the device").shows("doors", "Held: schema review").check()
    assert password not in console.page.content()
    source.call("DELETE", f"/sources/{plant}", purge=True)


def test_devices_are_searched_filtered_sorted_and_paged_by_address(console, source, chained):
    start_syncing(source, chained)
    wanted = [{"name": f"gw-{n:03}", "labels": {"site": f"s{n % 2}"}} for n in range(120)]
    body = {"devices": wanted, "with_accounts": False}
    source.call("POST", f"/sources/{source.name}/device-imports", body)
    names = console.main.locator("tbody td:first-child a")

    console.click("Devices").shows("121 devices").check().click("Next page")
    expect(names).to_have_count(21)
    console.field("Search").fill("GW-11")
    console.field("Label").fill("site=s1")
    console.click("Filter").shows("5 devices").click("Device")
    descending = [f"gw-{n}" for n in (119, 117, 115, 113, 111)]
    expect(names).to_have_text(descending)
    address = console.page.url
    console.field("Health").select_option("ok")
    console.click("Filter").shows("Nothing matches").check().open(address)
    expect(names).to_have_text(descending)

    console.click("gw-119").shows("site=s1", "Never seen").field("Key").fill("rack")
    console.field("Value").fill("Ü 7")
    console.click("Set label").shows("rack=Ü 7").click("Remove site").shows("Removed the label")
    assert source.call("GET", f"/sources/{source.name}/devices/gw-119")["labels"] == {"rack": "Ü 7"}


def test_the_overview_leads_from_the_worst_problem_to_its_page(console, source, chained, db):
    start_syncing(source, chained)
    source.device("other").send("new", rows(1, 2))
    db.execute("ALTER TABLE t ADD CONSTRAINT low CHECK (id < 1)")
    chained.send("t", rows(1, 1))
    problems = console.page.get_by_role("region", name="Needs attention").locator(".badge")
    expect(problems).to_have_text(["Breaker tripped", "In review"])
    console.shows("2 Problem", "Throughput", "Latency", "Bound 50 MB", "Bound 10 MB").check()
    expect(console.main.locator(".chart").first).not_to_contain_text("Peak 0 rows/s")
    console.click("24h").shows("24h ago")
    assert console.page.url.endswith("/?range=24h")
    console.click("Open lineage").shows('check constraint "low"')
