"""The fleet overview, the lineage list and the event feed."""

import re

import pytest

from tests.pipeline.helpers import act, rows, start_syncing
from tidegate.testing.source import ScratchSource

pytestmark = pytest.mark.anyio


async def test_the_overview_follows_the_fleet(source, device, tui):
    await tui.see("1 source, 1 device, 0 lineages", f"{source.name} running", "1 device never seen")
    source.set_policy(max_pending_rows_per_lineage=10, incoming_queue_bytes=200_000)
    device.send("t", rows(1, 12))
    await tui.see("1 review queued", "1 lineage at a cap", "━━━━━━━━ 120%", "of 200 kB")

    source.call("PATCH", f"/sources/{source.name}", {"enabled": False})
    await tui.see(f"{source.name} disabled", re.compile("In flight ─+ \\? unknown"))
    await tui.see(re.compile(r"Staged [\d.]+ rows/s peak 1.2 rows/s"), "█")

    await tui.press("enter")
    await tui.see(f"Lineages in {source.name}", "device-1 t schema_review volume 12")


def test_the_overview_route_counts_what_the_token_covers(stack, source, device, client):
    source.set_policy(
        max_pending_rows_per_lineage=4, tables={"u": {"max_pending_rows_per_lineage": 40}}
    )
    start_syncing(source, device, "quiet")
    device.auto_ack = False
    device.send("t", rows(1, 5))
    device.send("u", rows(1, 30))
    device.publish(b"not JSON")
    device.status()
    with ScratchSource(stack.endpoints) as other:
        own = client.get("/overview")
        everything = {each["name"]: each["tally"] for each in source.items("/overview", limit=1)}
    assert own["totals"] == {
        "devices": 1,
        "lineages": 3,
        "paused": 2,
        "holds": {
            "schema_review": 2,
            "volume": 1,
            "materialization": 0,
            "operator": 0,
            "identity": 0,
        },
        "staged_rows": 35,
        "staged_bytes": sum(each["staged_bytes"] for each in source.items("/lineages")),
        "fullest": 1.25,
        "queued_reviews": 2,
        "open_controls": 1,
        "dead_letters": 1,
        "lineages_with_gaps": 0,
        "duplicate_identities": 0,
        "devices_with_conditions": 0,
        "device_paused": 1,
        "health": {"problem": 1, "offline": 0, "never_seen": 0, "behind": 0, "ok": 0},
    }
    assert (own["sources"], [each["name"] for each in own["items"]]) == (1, [source.name])
    assert own["workers"] >= 1
    assert everything[source.name] == own["totals"]
    assert everything[other.name]["lineages"] == 0


async def test_the_list_turns_pages_and_filters(source, device, tui):
    for n in range(45):
        device.send(f"t{n:02}", rows(1, 1))
    device.status()
    tables = [each["source_table"] for each in source.items("/lineages")]

    async def on(index):
        def there():
            return tui.chosen and tui.chosen["source_table"] == tables[index]

        await tui.until(there, f"the cursor on {tables[index]}")

    await tui.press("2")
    await tui.see("page 1, more below", tables[18], without=[tables[19]])
    for keys, index in (("end down", 19), ("up", 18), ("pagedown", 19), ("pagedown", 38)):
        await tui.press(*keys.split())
        await on(index)
    await tui.see("page 3, last", tables[44])
    await tui.pilot.resize_terminal(140, 60)
    await tui.press("home")
    await tui.see(*tables, "Watermark", without=["page"])

    tui.type_ahead(*"/1/T4", "enter")
    await tui.see("1/T4", "t40", "t44", "s State", without=["t04", "t39"])
    act(source, source.lineage("t42"), "pause")
    await tui.press(*"sss")
    await tui.see("Lineages held for volume none")
    await tui.press(*"ss")
    await tui.see("Lineages held for operator", "t42", without=["t41"])
    await tui.press(*"ss")
    await tui.see("Lineages with a gap none")
    await tui.press(*"sss", "escape")
    await tui.see(*tables)


async def test_the_cursor_stays_with_its_lineage_when_another_goes(source, device, tui):
    for table in "abc":
        device.send(table, rows(1, 1))
        source.lineage(table)
    await tui.press("2")
    await tui.see("device-1 c")
    await tui.press("down")
    source.call("DELETE", f"/lineages/{source.lineage('a')['id']}")
    await tui.see("device-1 b", without=["device-1 a"])
    assert tui.chosen["source_table"] == "b"


async def test_the_feed_is_live_and_filters(source, device, tui):
    await tui.press("4")
    await tui.see("Events, newest first none")
    start_syncing(source, device)
    await tui.see("Review queued", "Hold set", "Review approved", "Hold released", "1 row, seq 1")
    await tui.press("t")
    await tui.see("other than mirror writes", "Hold released", without=["Mirrored"])

    source.device("second").send("u", rows(1, 1))
    await tui.see("second/u")
    await tui.press("t", "/", *"*/*/u", "enter")
    await tui.see("Pauses and resumes", "second/u", without=["device-1", "queued"])
    await tui.press("enter")
    await tui.see("ingestion_paused.v1", 'holds ["schema_review"]')
    await tui.press("escape", "g")
    await tui.see(f"{source.name}/second/u schema_review", "d Staged")


async def test_devices_are_listed_worst_first_with_their_diagnosis(tui, source, device):
    source.account("boxed")
    source.call("PATCH", f"/sources/{source.name}/devices/boxed", {"labels": {"site": "[b]Oslo"}})
    device.send("t", [{"id": 1}])
    await tui.see("1 device with a problem", "1 device never seen")
    await tui.press("5")
    await tui.see("2 devices, worst first", re.compile("device-1 problem in_review.*\n.*boxed"))
    await tui.press("enter")
    await tui.see("In review", "$ tidegate reviews approve")
    source.set_policy(offline_after_seconds=1)
    await tui.press("l")
    await tui.see(f"Lineages in {source.name}/device-1", "schema_review offline")
    await tui.press("5", "/", *"oslo", "enter")
    await tui.see("1 device, worst first", without=["device-1"])
    await tui.press("enter")
    await tui.see("site=[b]Oslo")
