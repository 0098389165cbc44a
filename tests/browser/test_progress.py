"""Completeness, jobs, the record, misfits and publications."""

import re

import pytest
from playwright.sync_api import expect

from tests.pipeline.helpers import drained, rows, start_syncing
from tests.progress import complete_through, publish, stuck_job
from tidegate.jobs.rules import Scope
from tidegate.jobs.watched import watched


def cells(console, column=1):
    return console.main.locator(f"tbody td:nth-child({column})")


def test_completeness_comes_first_and_leads_to_the_device_that_is_behind(source, db, console):
    complete_through(source, db, {"early": "3 days", "late": "2 hours", "new": None})
    source.account("boxed")
    source.call("PATCH", f"/sources/{source.name}/devices/late", {"labels": {"site": "north"}})
    console.open("/").shows("1 device cannot prove it", "leaves out 1 device never seen")
    expect(console.main.locator("h2").first).to_have_text("Complete through")
    console.open("/completeness").shows("1 device cannot prove it").check()

    console.click(source.name).shows("Completeness of").check()
    expect(cells(console)).to_have_text(["new", "early", "late", "boxed"])
    source.call("DELETE", f"/sources/{source.name}/devices/new")
    expect(console.main.locator("#whole")).to_have_text(re.compile(r"Complete through .*Z, 3 d"))
    console.field("Label").fill("site=north")
    console.click("Filter")
    expect(console.main.locator("#whole")).to_have_text(re.compile(r"Z, 2 h"))
    console.click("late").shows("Complete through", "2 h")


def test_a_stuck_job_is_on_the_overview_until_it_is_done(source, device, db, console):
    with stuck_job(source, device, db) as job:
        console.open("/").shows("Running jobs", f"Job {job}", "not today")
        console.click("Open jobs").shows("Stuck", "0 of 3 rows", "by ada#1").check()
        expect(console.control(f"Cancel job {job}")).to_have_count(0)
    console.shows("Done", "ended")
    console.open("/jobs?state=running").shows("Nothing matches")


def test_a_verify_is_cancelled(source, db, console):
    scope = Scope(source.call("GET", f"/sources/{source.name}")["id"], source.name, "t", "device-1")
    with watched(db, scope, "ada#1", silence=600):
        (job,) = source.items("/jobs")
        console.open("/jobs").click(f"Cancel job {job['id']}")
        console.shows(f"Asked job {job['id']}", "Cancelled")
    assert source.items("/audit", action="job.cancel")[0]["subject"] == str(job["id"])


def test_the_record_has_the_deleted_rows(source, device, console):
    lineage = start_syncing(source, device, first=rows(1, 60))
    device.send("t", [{"id": 61, "v": "<b>x"}], deletes=[{"id": 7}, {"id": 9}])
    drained(source, device)
    console.open("/tables").shows("t__all").check()
    console.click("t").shows("The record of t", "<b>x", "1 to 50").check()
    first = cells(console, 3).all_inner_texts()
    console.click("Next page").shows("51 to 61")
    assert sorted(map(int, first + cells(console, 3).all_inner_texts())) == list(range(1, 62))

    console.open(f"/lineages/{lineage['id']}").click("Its record, with deleted rows")
    console.click("Deleted")
    expect(cells(console, 4)).to_have_text(["v9", "v7"])
    console.field("Column").select_option("id")
    console.field("Equals").fill("7")
    console.click("Filter")
    expect(cells(console, 4)).to_have_text(["v7"])
    console.click("Present").shows("Nothing matches")
    read = [e["subject"] for e in source.items("/audit") if e["detail"] == {"through": "record"}]
    assert read == ["device-1/t", "*/t"]


def test_values_that_do_not_fit_lead_to_their_rows_and_their_review(source, device, console):
    start_syncing(source, device, first=[{"id": 1, "n": 1}, {"id": 2, "n": None}])
    device.send("t", [{"id": 3, "n": "many"}, {"id": 4, "n": "few"}])
    console.open("/").click("Open the values").shows("2 values on 1 device", "Undecided").check()
    console.click("The rows").shows("many")
    expect(cells(console, 3)).to_have_text(["4", "3"])

    review = source.review("t")["id"]
    source.call("POST", f"/schema-reviews/{review}/reject")
    console.open("/tables").click("2 misfits").shows("Accepted").click(f"Review {review}")
    console.shows("many")


@pytest.fixture
def prices(source, db, gateway):
    """A publication whose first release a real agent has applied."""
    with publish(source, db, release="manual") as path:
        source.call("POST", f"{path}/release")
        source.account("boxed")
        gateway.app.run("CREATE TABLE prices (sku INTEGER PRIMARY KEY, cents INT CHECK (cents))")
        gateway.start("--receive-table=prices")
        yield path


def test_a_canary_is_released_promoted_and_rolled_back(source, db, prices, console):
    console.open("/publications").shows("Rolling out", "1 applied, 1 pending").check()
    db.execute("UPDATE prices SET cents = 120")
    console.click("prices").click("Release").check().field("Percent of those devices").fill("500")
    console.click("Release").shows("Correct what is marked")
    console.field("Percent of those devices").fill("50")
    console.click("Release").shows("Made release 2 (canary on 1 device)")
    console.shows("Canaries of release 2: 1 applied").check()

    console.click("Promote").shows("This gives release 2 to all devices").check()
    db.execute("UPDATE prices SET cents = 130")
    source.call("POST", f"{prices}/release", {"percent": 50})
    console.click("Promote").shows("changed since you saw it", "gives release 3")
    assert source.call("GET", prices)["releases"][0]["canaries"] == 1
    console.click("Promote").shows("Gave release 3 to all devices")

    console.click("Roll back").shows("the content of release 1", "withdraws 2, 3")
    console.click("Roll back").shows("Made release 4, with the content of release 1")
    expect(console.main.locator("#device-device-1")).to_have_text(re.compile(r"Applied\s*4\s*4"))


def test_a_halted_canary_needs_force_and_a_manager(source, db, prices, open_console):
    console, monitor = open_console(), open_console("monitor")
    page = f"/publications/{source.name}/prices"
    console.open(page).shows("1 applied")
    db.execute("UPDATE prices SET cents = 0")
    source.call("POST", f"{prices}/release", {"percent": 50})
    console.shows("Release 2 is halted", "CHECK constraint", "Canaries of release 2: 1 failed")
    monitor.open(page).shows("Release 2 is halted", "withheld")
    expect(monitor.main).not_to_contain_text(re.compile("CHECK|Promote|Roll back"))
    console.click("Promote").field("Promote it although it is halted").check()
    console.click("Promote").shows("Gave release 2", "2 (forced)")
