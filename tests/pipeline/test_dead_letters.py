"""Refused messages, and how long histories are kept."""

from base64 import b64decode

from tests.pipeline.helpers import act, drained, ids, refusals, rows, start_syncing
from tests.rules.bad_messages import BAD_MESSAGES
from tidegate.local.waiting import wait_until
from tidegate.retention.own_tables import delete_expired
from tidegate.settings import Settings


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


def test_past_their_bound_the_oldest_letters_of_the_noisiest_device_go(source, device, db):
    noisy = source.device("noisy")
    for sender, count in ((device, 1), (noisy, 4)):
        for n in range(count):
            sender.publish(b"%d" % n * 500)
            sender.status()
    quiet, *noise = [letter["id"] for letter in source.items("/dead-letters")]
    query = "SELECT id FROM tidegate.dead_letters WHERE id = ANY (%s) ORDER BY id"
    for bound, kept in ((5000, noise), (4999, noise[1:]), (2000, noise[3:])):
        with db.transaction(force_rollback=True):  # The bound applies to every source.
            delete_expired(db, Settings.model_construct(dead_letter_bytes_per_source=bound))
            assert [n for (n,) in db.execute(query, [[quiet, *noise]])] == [quiet, *kept]


def test_a_deleted_devices_message_is_kept_and_makes_no_lineage(source, device, db):
    # As when it is deleted with a message on its way.
    db.execute(
        "UPDATE tidegate.devices SET deleted_at = now() WHERE username = tidegate.seal(%s)",
        [device.account["username"]],
    )
    device.send("t", rows(1, 1))
    (letter,) = wait_until(lambda: source.items("/dead-letters"), "nothing was refused")
    assert (letter["code"], letter["device"]) == ("unknown_device", device.name)
    assert (letter["retryable"], source.items("/lineages")) == (True, [])


def test_a_message_that_meets_a_fault_is_kept_told_of_and_can_be_retried(source, chained, db):
    start_syncing(source, chained)
    rename = "UPDATE tidegate.schema_reviews SET mapping = replace(mapping::text, %s, %s)::jsonb"
    review = source.items("/schema-reviews")[0]["id"]
    db.execute(f"{rename} WHERE id = {review}", ["bigint", "damaged"])
    batch = chained.send("t", rows(1, 1))
    chained.send("other", rows(1, 1))
    codes = refusals(source, chained)
    db.execute(f"{rename} WHERE id = {review}", ["damaged", "bigint"])
    assert codes == ["internal_error"]
    assert source.lineage("other")["staged_rows"] == 1
    told = [each.get("rejected") for receipt in chained.receipts for each in receipt["tables"]]
    assert [each["batch_id"] for each in told if each] == [batch["batch_id"]]
    (letter,) = source.items("/dead-letters")
    assert (letter["source_table"], "damaged" in letter["detail"]) == ("t", True)
    assert source.call("POST", f"/dead-letters/{letter['id']}/retry") == {"outcome": "accepted"}
    assert (ids(source), source.items("/dead-letters")) == ([0, 1], [])


def test_a_lineage_that_cannot_even_be_read_stalls_nothing(source, chained, db):
    lineage = start_syncing(source, chained)
    damage = (
        f"UPDATE tidegate.edge_table_lineages SET known_schemas = %s WHERE id = {lineage['id']}"
    )
    db.execute(damage, ["1"])
    chained.send("t", rows(1, 1))
    codes = refusals(source, chained)
    db.execute(damage, ["[]"])
    assert codes == ["internal_error"]


def test_columns_that_are_read_off_the_rows_have_the_same_limit(source, device):
    halves = [{"id": n} | {f"{n}/{c}": 0 for c in range(1000)} for n in (1, 2)]
    device.send("t", halves, schema_columns=None)
    assert refusals(source, device) == ["invalid_payload"]
    assert source.items("/schema-reviews") == source.items("/lineages") == []
