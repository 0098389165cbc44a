"""A lineage's detail, and what can be done from it."""

import psycopg
import pytest

from tests.pipeline.helpers import drained, ids, rows, start_syncing

pytestmark = pytest.mark.anyio


def alter_mirror(source, change):
    with psycopg.connect(source.endpoints.postgres_dsn) as connection:
        connection.execute(f"ALTER TABLE {source.name}.t {change}")


@pytest.fixture
def tripped(source, device):
    """Row 0 is in the mirror, which refuses rows 1 to 3."""
    source.set_policy(materialization_failure_limit=1)
    start_syncing(source, device)
    alter_mirror(source, "ADD CONSTRAINT only_zero CHECK (id = 0)")
    device.send("t", rows(1, 3))
    assert device.next_control()["control_kind"] == "pause_lineage"


def resets(source):
    return [entry for entry in source.items("/audit") if "reset" in entry["action"]]


async def test_a_broken_mirror_is_found_looked_into_and_fixed_with_x(source, device, tripped, tui):
    await tui.open_lineage("device-1 t materialization 3")
    await tui.see('violates check constraint "only_zero"', "Breaker tripped", "x Reset")

    await tui.press("d")
    await tui.see("Staged rows of", "2 insert 1 v1", "4 insert 3 v3", without=["v0"])
    await tui.press("escape", "w")
    await tui.see("Mirrored rows of", "1 0 v0", without=["v1"])
    await tui.press("escape")

    alter_mirror(source, "DROP CONSTRAINT only_zero")
    await tui.press("x")
    await tui.see("Up to date at watermark 4", without=["x Reset", "only_zero"])
    assert device.next_control()["control_kind"] == "resume_lineage"
    assert ids(source) == [0, 1, 2, 3]
    assert len(resets(source)) == 1
    await tui.press("end")
    await tui.see("resume_lineage at watermark 4", "pause_lineage at watermark 4")


async def test_x_is_not_offered_for_a_volume_pause(source, device, tui):
    source.set_policy(max_pending_rows_per_lineage=2)
    device.auto_ack = False
    device.send("t", rows(1, 3))
    await tui.open_lineage("volume")
    await tui.press("end")
    await tui.see("3 staged rows exceed the cap of 2", "150% 3 of 2", "open, sent")
    assert "x Reset" not in tui.text

    # Were `x` to ask, the refusal would come before the answer to the pause.
    await tui.press("x", "p", "enter")
    await tui.see("Held", "p Resume", without=["no materialization error"])
    await tui.press("v")
    await tui.see("Columns of a new table")


async def test_an_operator_pauses_with_a_reason_and_resumes(source, device, tui):
    start_syncing(source, device)
    await tui.open_lineage("device-1 t active")
    await tui.press("p")
    await tui.see("stops sending this table")
    await tui.press("escape", "p", *"q1", "enter")
    assert device.next_control()["reason"].endswith(": q1")
    await tui.see("p Resume")
    await tui.press("p")
    assert device.next_control()["control_kind"] == "resume_lineage"

    source.call("DELETE", f"/lineages/{drained(source, device)['id']}")
    await tui.see("there is no lineage")


async def test_a_gap_is_shown_until_an_operator_acknowledges_it(source, device, tui):
    device.send("t", [{"id": 1}])
    lineage = source.lineage("t", staged_rows=1)
    source.call("POST", f"/lineages/{lineage['id']}/discard-staged", {"force": True})
    await tui.open_lineage("device-1 t data_gap")
    await tui.see("A gap: changes may be missing", "staged_discarded")
    await tui.press("a")
    await tui.see("This brings nothing back")
    await tui.press("enter")
    await tui.see("Acknowledged gaps", without=["A gap: changes may be missing"])


@pytest.mark.parametrize("scope", ["read"])
async def test_a_read_token_is_offered_no_change(source, tripped, tui):
    await tui.open_lineage("materialization")
    await tui.see("This token can only read", "d Staged", without=["x Reset", "p Pause"])
    await tui.press("x")
    assert source.lineage("t")["holds"] == ["materialization"]


@pytest.mark.parametrize("scope", ["monitor"])
async def test_a_monitor_token_is_offered_no_rows(source, tripped, tui):
    await tui.press("2")
    await tui.see("materialization")
    await tui.press("enter")
    await tui.see("Breaker tripped", "withheld", without=["only_zero", "d Staged", "x Reset"])


async def test_only_the_newest_controls_are_fetched(source, device, client, tui, monkeypatch):
    lineage, fetched, get = start_syncing(source, device), [], client.get
    for action in ("pause", "resume") * 4 + ("pause",):
        source.call("POST", f"/lineages/{lineage['id']}/{action}")

    def note(path, **query):
        answer = get(path, **query)
        fetched.extend([[each["id"] for each in answer["items"]]] if path == "/controls" else [])
        return answer

    monkeypatch.setattr(client, "get", note)
    await tui.open_lineage("operator")
    ids = [each["id"] for each in source.items("/controls")]
    assert len(ids) == 9 and fetched[0] == ids[:3:-1]
    assert [each["id"] for each in source.items("/controls", order="newest", limit=2)] == ids[::-1]


async def test_rows_show_deletes_and_enter_shows_what_is_cut(source, device, tui):
    wide = {"id": 1, "long": "a" * 50 + "z", "empty": None} | {f"c{n}": n for n in range(60)}
    device.send("t", [wide], deletes=[{"id": 9}])
    await tui.open_lineage("schema_review")
    await tui.press("d")
    await tui.see(f"1 insert 1 {'a' * 31}… NULL 0 1", "2 delete 9\n")
    await tui.press("enter")
    await tui.see("a" * 50 + "z")
    await tui.press("end")
    await tui.see("c59 59")
