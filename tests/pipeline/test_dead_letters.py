"""Refused messages, and how long histories are kept."""

from base64 import b64decode

from tests.pipeline.helpers import act, drained, ids, refusals, rows, start_syncing
from tests.rules.bad_messages import BAD_MESSAGES
from tidegate.local.waiting import wait_until


def test_each_bad_message_is_kept_with_its_code_and_the_next_one_syncs(source, device):
    start_syncing(source, device)
    for channel, payload, _, _ in BAD_MESSAGES:
        device.publish(payload, channel)
    assert refusals(source, device) == [code for _, _, code, _ in BAD_MESSAGES]
    for letter, (_, payload, _, word) in zip(
        source.items("/dead-letters"), BAD_MESSAGES, strict=True
    ):
        shown = source.call("GET", f"/dead-letters/{letter['id']}")
        assert (b64decode(shown["payload_base64"]), shown["device"]) == (payload, device.name)
        assert word in shown["detail"]
    assert source.lineage("t")["server_watermark"] == 1
    device.send("t", rows(1, 1))
    drained(source, device)
    assert ids(source) == [0, 1]


def test_identical_ones_are_stored_once_and_a_failed_retry_keeps_them(source, device):
    for _ in range(3):
        device.publish(b"{oops")
    device.status()
    (letter,) = source.items("/dead-letters")
    assert letter["count"] == 3
    again = source.api.post(f"/dead-letters/{letter['id']}/retry")
    assert (again.status_code, "invalid_json" in again.json()["detail"]) == (409, True)
    assert source.items("/dead-letters") == [letter]
    source.call("DELETE", f"/dead-letters/{letter['id']}")
    assert source.items("/dead-letters") == []


def test_a_chained_device_is_told_of_a_refusal(source, chained):
    batch = chained.send("t", rows(1, 1), last_commit_seq=5)
    chained.status()
    (told,) = chained.receipts[0]["tables"]
    assert (told["server_watermark"], told["next"]) == (0, "continue")
    assert (told["rejected"]["batch_id"], told["rejected"]["code"]) == (
        batch["batch_id"],
        "invalid_payload",
    )


def test_a_payload_above_the_sources_limit_is_refused(source, device):
    source.set_policy(in_flight_bytes=50_000)
    assert device.status()["max_payload_bytes"] == 50_000

    def refused():  # The connector hears of a new policy a moment after the API has answered.
        device.send("t", rows(1, 1, pad="x" * 50_000))
        return refusals(source, device)

    assert wait_until(refused, "nothing was refused") == ["payload_too_large"]
    assert not source.items("/dead-letters")[0]["retryable"]


def test_a_device_has_at_most_1000_tables_and_a_table_100_unapproved_schemas(source, device):
    for n in range(101):
        device.send("t", rows(n, n), schema_hash=f"hash {n}")
    assert refusals(source, device) == ["too_many_lineages"]
    assert len(source.items("/schema-reviews")) == 100
    for n in range(1000):
        device.send(f"table {n}", rows(1, 1))
    assert refusals(source, device) == ["too_many_lineages"] * 2
    assert len(source.items("/lineages")) == 1000


def test_histories_have_a_retention(source, device, db):
    lineage = start_syncing(source, device)
    act(source, lineage, "pause")
    device.next_control()
    device.auto_ack = False
    device.publish(b"old")
    device.publish(b"new")
    device.status()
    act(source, lineage, "resume")
    device.next_control()
    old_letter, new_letter = source.items("/dead-letters")
    old_event, *new_events = source.items("/events")
    for table, change, key, value in (
        ("dead_letters", "last_seen_at = '2000-01-01'", "id", old_letter["id"]),
        ("events", "position = position / 2", "position", old_event["position"]),
        ("batch_ledger", "accepted_at = '2000-01-01'", "lineage_id", lineage["id"]),
        (
            "edge_pending_controls",
            "closed_at = closed_at - interval '1 year'",
            "lineage_id",
            lineage["id"],
        ),
    ):
        assert db.execute(
            f"UPDATE tidegate.{table} SET {change} WHERE {key} = %s", [value]
        ).rowcount

    def kept():
        ledger = db.execute(
            "SELECT FROM tidegate.batch_ledger WHERE lineage_id = %s", [lineage["id"]]
        )
        controls = [control["open"] for control in source.items("/controls")]
        return ledger.rowcount, controls, source.items("/dead-letters"), source.items("/events")[0]

    wait_until(
        lambda: kept() == (0, [True], [new_letter], new_events[0]), lambda: f"{kept()} is kept"
    )
