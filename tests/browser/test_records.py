"""Dead letters, events and the policy."""

from playwright.sync_api import expect

from tests.pipeline.helpers import ids, refusals, rows, start_syncing


def test_a_dead_letter_is_read_retried_and_deleted(console, source, chained, db):
    console.click("Dead letters").shows("No dead letter").check()
    start_syncing(source, chained)
    damage = "UPDATE tidegate.schema_reviews SET mapping = replace(mapping::text, %s, %s)::jsonb"
    damage += f" WHERE id = {source.items('/schema-reviews')[0]['id']}"
    db.execute(damage, ["bigint", "damaged"])
    chained.send("t", rows(1, 1))
    chained.publish(b"{oops \xff")
    assert len(refusals(source, chained)) == 2
    db.execute(damage, ["damaged", "bigint"])

    console.shows("Invalid json").check().click("Internal error").shows('"v1"').check()
    console.click("Retry").shows("was taken in")
    assert ids(source) == [0, 1]
    console.click("Invalid json").shows("{oops \\xff").click("Retry").shows("refused again").check()
    console.main.get_by_text("Delete it").click()
    console.shows("cannot be undone").click("Delete the message").shows("No dead letter")


def test_events_arrive_without_a_reload_and_can_be_filtered(console, source, device):
    console.click("Events").shows("No event yet")
    start_syncing(source, device)
    console.shows("Review queued", "Review approved", "schema_review hold released").check()
    console.field("Type").select_option("materialized")
    console.click("Filter").shows("1 row, seq 1 to 1")
    expect(console.main.locator("tbody tr")).to_have_count(1)


def test_a_policy_is_edited_without_undoing_anothers_change(console, source):
    console.click("Sources").click(source.name).check()
    source.set_policy(resume_threshold_percent=50)
    console.field("Max pending rows per lineage").fill("2,500")
    console.field("In flight bytes").fill("lots")
    console.click("Save the policy").shows("give a size such as 50MB").check()
    console.field("In flight bytes").fill("2 MiB")
    console.click("Save the policy").shows("Saved")
    policy = source.call("GET", f"/sources/{source.name}")["policy"]
    fields = ("max_pending_rows_per_lineage", "in_flight_bytes", "resume_threshold_percent")
    assert [policy[each] for each in fields] == [2500, 2 * 2**20, 50]


def test_a_retention_says_what_it_destroys_before_it_is_saved(console, source, device):
    device.send("t", [{"id": 1, "at": "2030-01-01T00:00:00Z"}], keep_history=True)
    source.approve("t", columns={"at": {"type": "timestamptz"}})
    console.open(f"/sources/{source.name}").field("Table").fill("t")
    console.click("Open its policy").field("Retention column").fill("at")
    console.field("Retention days").fill("30")
    console.click("Save the policy").shows("Rows of t whose at is more than 30 days old").check()
    assert source.call("GET", f"/sources/{source.name}")["policy"]["tables"] == {}
    console.field("Destroy those rows").check()
    console.click("Save the policy").shows("Saved")
    saved = source.call("GET", f"/sources/{source.name}")["policy"]["tables"]["t"]["retention"]
    assert saved == {"column": "at", "days": 30}
