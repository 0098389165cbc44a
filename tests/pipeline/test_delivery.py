"""Messages that come twice, late or never, and workers that die."""

import json
import queue
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from psycopg.conninfo import make_conninfo

from tests.pipeline.helpers import act, drained, ids, refusals, rows, start_syncing
from tidegate.db.connections import connect
from tidegate.ingest.store.dedup_log import DedupLog
from tidegate.lineages.store import get_lineage
from tidegate.local.waiting import wait_until
from tidegate.schemas.decode_batch import decode_rows
from tidegate.testing.device import hang_up
from tidegate.testing.script import uuid7


def values(source):
    return {row["id"]: row["v"] for row in source.mirror("t")}


def last_receipt(device):
    device.status()
    return next(r for r in reversed(device.receipts) if "request_id" not in r)["tables"][0]


def test_a_plain_paho_client_is_mirrored_paused_and_resumed(source):
    source.set_policy(max_pending_rows_per_lineage=2)
    account, url, heard = (
        source.account("plain"),
        urlsplit(source.endpoints.mqtt_url),
        queue.Queue(),
    )
    root = account["root_topic"]
    client = Client(CallbackAPIVersion.VERSION2, account["username"], clean_session=False)
    client.username_pw_set(account["username"], account["password"])
    client.on_subscribe = lambda *_: heard.put("subscribed")
    client.on_message = lambda _client, _data, message: heard.put(message)
    client.connect(url.hostname, url.port)
    client.subscribe(f"{root}/sync/ingest/control", 1)
    client.loop_start()

    def obey(kind):
        while (control := json.loads((message := heard.get(timeout=60)).payload))[
            "control_kind"
        ] != kind:
            pass
        assert not message.retain
        ack = {"format_version": 1, "control_id": control["control_id"]}
        client.publish(f"{root}/sync/ingest/ack", json.dumps(ack), 1)
        wait_until(lambda: not source.items("/controls", open=True), "the control stays open")
        return control

    try:
        assert heard.get(timeout=60) == "subscribed"
        batch = {
            "format_version": 1,
            "capture_strategy": "sqlite_row_batch_v1",
            "batch_id": uuid7(),
            "journal_epoch": uuid7(),
            "source_table": "t",
            "schema_hash": "0" * 64,
            "first_commit_seq": 10,
            "last_commit_seq": 30,
            "rows": [
                {"commit_seq": 10 * row["id"], "op": "insert", "pk": {"id": row["id"]}, "row": row}
                for row in rows(1, 3)
            ],
        }
        client.publish(f"{root}/sync/rows/batch", json.dumps(batch), 1)
        assert obey("pause_lineage")["server_watermark"] == 30
        source.approve("t")
        assert obey("resume_lineage")["server_watermark"] == 30
    finally:
        hang_up(client)
    source.lineage("t", "plain", status="active", staged_rows=0)
    assert values(source) == {1: "v1", 2: "v2", 3: "v3"}


def test_a_repeated_batch_changes_nothing_staged_or_mirrored(source):
    for name, is_chained in (("base", False), ("chained", True)):
        device = source.device(name, chained=is_chained)
        first = device.send(name, rows(1, 3))
        recut = first | {"batch_id": uuid7(), "rows": first["rows"][:2], "last_commit_seq": 2}
        for repeat in (first, recut):
            device.publish(repeat)
        device.status()
        assert source.lineage(name, name)["staged_rows"] == 3
        source.approve(name)
        device.send(name, [{"id": 1, "v": "newer"}], deletes=[{"id": 2}])
        drained(source, device, name)
        before = source.mirror(name)
        device.publish(first)
        assert refusals(source, device) == []
        assert source.mirror(name) == before
        assert [(row["id"], row["v"]) for row in before] == [(3, "v3"), (1, "newer")]
    segments = source.items("/events", type="materialized")
    assert sum(event["data"]["row_count"] for event in segments) == 10


def test_a_late_batch_fills_in_but_overwrites_and_revives_nothing(source, device):
    start_syncing(source, device)
    late = device.table("t").batch(rows(1, 3), deletes=[{"id": 4}])
    device.send("t", [{"id": 1, "v": "newer"}, {"id": 4, "v": "back"}], deletes=[{"id": 2}])
    drained(source, device)
    device.publish(late)
    device.status()
    assert values(source) == {0: "v0", 1: "newer", 3: "v3", 4: "back"}


def test_forgotten_deletes_raise_a_floor(source, device, db):
    lineage = start_syncing(source, device)
    late = device.table("t").batch(rows(1, 1))
    device.send("t", deletes=[{"id": 1}])
    drained(source, device)
    aged = "UPDATE tidegate.tombstones SET deleted_at = '2000-01-01' WHERE lineage_id = %s"
    wait_until(lambda: not db.execute(aged, [lineage["id"]]).rowcount, "the delete is kept", step=1)
    device.publish(late)
    assert refusals(source, device) == ["too_late"]
    assert ids(source) == [0]


def test_a_gap_in_a_chain_is_refused_until_it_is_filled(source, chained):
    start_syncing(source, chained)
    lost = chained.table("t").batch(rows(1, 2))
    after = chained.send("t", rows(3, 4))
    receipt = last_receipt(chained)
    assert (receipt["server_watermark"], receipt["next"]) == (1, "resend")
    assert chained.status("t")["tables"][0]["next"] == "resend"
    (letter,) = source.items("/dead-letters")
    assert (letter["code"], letter["retryable"]) == ("sequence_gap", False)
    for batch in (lost, after):
        chained.publish(batch)
    receipt = last_receipt(chained)
    assert (receipt["server_watermark"], receipt["next"], receipt["paused"]) == (
        5,
        "continue",
        False,
    )
    assert ids(source) == [0, 1, 2, 3, 4]


def test_a_snapshot_replaces_older_epochs_only_once_it_is_complete(source, chained):
    other = source.device("other", chained=True)
    lineage = start_syncing(source, chained, first=rows(1, 3))
    other.send("t", rows(1, 3))
    drained(source, other)
    stale = chained.table("t").batch(rows(9, 9))
    assert act(source, lineage, "snapshot").status_code == 200
    assert chained.status("t")["tables"][0]["next"] == "snapshot"

    chained.table("t").new_epoch()
    chained.send("t", [{"id": 2, "v": "again"}])
    assert last_receipt(chained)["next"] == "continue"
    assert ids(source, device="device-1") == [1, 2, 3]
    chained.send("t", snapshot_complete=True)
    chained.publish(stale)
    assert refusals(source, chained) == ["stale_epoch"]
    assert [r["v"] for r in source.mirror("t")] == ["again", "v1", "v2", "v3"]

    other.table("t").new_epoch()
    other.send("t", rows(3, 4), snapshot_complete=True, keep_history=True)
    drained(source, other)
    assert ids(source, device="other") == [1, 2, 3, 4]


def test_an_epoch_ranks_by_arrival_and_not_by_the_devices_clock(source, device):
    start_syncing(source, device, first=rows(1, 5))
    device.table("t").new_epoch()
    device.table("t").epoch = "00000000-0000-7000-8000-000000000000"
    device.send("t", [{"id": 5, "v": "newer"}])
    drained(source, device)
    assert values(source)[5] == "newer"


def test_a_control_is_resent_until_it_is_acknowledged(source, device):
    lineage = start_syncing(source, device)
    stranger = source.device("stranger")
    device.auto_ack = False
    act(source, lineage, "pause")
    pause = device.next_control()
    stranger.ack(pause)
    stranger.status()
    wait_until(lambda: len(device.controls) > 1, "the control was not resent")
    assert device.controls[:2] == [pause, pause]
    assert source.items("/controls", open=True)[0]["attempts"] > 1


def test_a_base_device_that_obeyed_controls_out_of_order_is_told_again(source, device):
    lineage = start_syncing(source, device)
    device.auto_ack = False
    act(source, lineage, "pause")
    act(source, lineage, "resume")
    pause, resume = device.next_control(), device.next_control()
    assert [each["outcome"] for each in source.items("/controls")] == ["superseded", None]
    device.ack(resume)
    device.ack(pause)
    assert device.next_control()["control_kind"] == "resume_lineage"
    assert source.call("POST", "/controls/resync", {"source": source.name})["lineages"] == [
        lineage["id"]
    ]
    assert device.next_control()["control_kind"] == "resume_lineage"


def test_a_base_device_that_obeyed_a_control_which_postgres_lost_is_told_again(source, device):
    start_syncing(source, device)
    device.auto_ack = False
    device.ack({"control_id": uuid7()})
    assert device.next_control()["control_kind"] == "resume_lineage"
    device.ack({"control_id": uuid7()})
    device.status()
    assert len(source.items("/controls")) == 1


def test_a_worker_killed_in_mid_stream_loses_nothing(stack, source, device, db):
    """The base protocol has no receipts, so nothing but Kafka can make up for the worker."""
    lineage = start_syncing(source, device)
    with db.transaction():
        db.execute(
            "SELECT FROM tidegate.edge_table_lineages WHERE id = %s FOR UPDATE", [lineage["id"]]
        )
        for first in range(1, 2001, 50):
            device.send("t", rows(first, first + 49))
        waiters = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        wait_until(lambda: db.execute(waiters).rowcount, "no worker has taken the batches")
        stack.kill("worker-1")
    for first in range(2001, 4001, 50):
        device.send("t", rows(first, first + 49))
    stack.wait_ready()
    drained(source, device)
    assert ids(source) == list(range(4001))


def test_a_sparse_late_batch_recalls_only_the_batches_that_could_hold_its_rows(source, device, db):
    start_syncing(source, device)
    sent = [device.send("t", rows(n, n + 1)) for n in (1, 3, 5, 7)]
    lineage = get_lineage(db, drained(source, device)["id"])
    ends = [sent[0]["rows"][1], sent[3]["rows"][0]]
    sparse = sent[0] | {"first_commit_seq": 3, "last_commit_seq": 8, "rows": ends}
    recalled = DedupLog(db).recall(lineage, decode_rows(json.dumps(sparse).encode()))
    assert sorted(entry.first_seq for entry in recalled) == [2, 8]


def test_a_servers_defaults_cannot_weaken_a_commit(stack):
    options = "-c synchronous_commit=off -c default_transaction_isolation=serializable"
    with connect(make_conninfo(stack.endpoints.postgres_dsn, options=options), "test") as db:
        shown = [
            db.execute(f"SHOW {name}").fetchone()
            for name in ("synchronous_commit", "transaction_isolation")
        ]
    assert shown == [("on",), ("read committed",)]


def test_many_inserts_of_rows_that_exist_are_upserts(source, device):
    start_syncing(source, device, first=rows(1, 600))
    device.send("t", [{"id": n, "v": "again"} for n in range(600, 1200)])
    assert drained(source, device)["materialization_failure_count"] == 0
    assert values(source) == {n: "again" if n >= 600 else f"v{n}" for n in range(1, 1200)}
