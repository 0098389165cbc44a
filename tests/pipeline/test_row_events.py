"""Row events on the real stack, read as any consumer would read them."""

import json
from contextlib import closing
from datetime import UTC, datetime

import httpx
from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.consumers.reading import stock_reader
from tests.pipeline.helpers import act, drained, ids, rows, start_syncing
from tests.pipeline.test_generations import snapshot
from tidegate.local.waiting import wait_until
from tidegate.testing.row_events import replay
from tidegate.topics.mqtt import Up


def brief(events):
    """Each key's events, as the op and `v` before and after."""
    found = {}
    for event in events:
        before, after = event["before"], event["after"]
        step = event["op"], before and before["v"], after and after["v"]
        found.setdefault((after or before)["id"], []).append(step)
    return found


def causes(source):
    diagnosis = source.call("GET", f"/sources/{source.name}/devices/device-1/why")
    return {finding["cause"] for table in diagnosis["tables"] for finding in table["findings"]}


def make_topic(source, table, **config):
    admin = AdminClient({"bootstrap.servers": source.endpoints.kafka_bootstrap})
    topic = NewTopic(f"integration.rows.{source.name}.{table}", 1, config=config)
    admin.create_topics([topic])[topic.topic].result()


def test_versions_that_were_staged_together_each_make_an_event(source, device):
    source.set_policy(row_events=True)
    first = device.send("t", rows(1, 2) + rows(1, 1, v="b"), deletes=[{"id": 1}, {"id": 9}])
    device.send("t", rows(1, 1, v="again"))
    device.status()
    source.approve("t")
    drained(source, device)
    device.publish(first)  # A duplicate.
    device.send("t", rows(2, 2, v="c") + rows(2, 2, v="d"))
    drained(source, device)

    assert brief(source.row_events("t")) == {
        1: [("c", None, "v1"), ("u", "v1", "b"), ("d", "b", None), ("c", None, "again")],
        2: [("c", None, "v2"), ("u", "v2", "c"), ("u", "c", "d")],
    }


def test_many_inserts_that_prove_not_to_be_new_have_their_earlier_rows(source, device):
    source.set_policy(row_events=True)
    start_syncing(source, device)
    for first, v in ((101, "a"), (700, "b")):
        device.send("t", rows(first, first + 599, v=v))
        drained(source, device)

    events = brief(source.row_events("t"))
    assert events[699] == [("c", None, "a")]
    assert events[700] == [("c", None, "a"), ("u", "a", "b")]
    assert events[701] == [("c", None, "b")]


def test_a_stock_deserializer_reads_typed_and_exact_values(source, chained):
    source.set_policy(row_events=True)
    row = {"id": 2**63 - 1, "level": 0.1, "at": "2026-01-02 03:04:05", "Zähler 1": "é"}
    chained.send("t", [row], declared_types={"at": "DATETIME"})
    source.approve("t")
    chained.send("t", [row | {"level": "high"}], declared_types={"at": "DATETIME"})
    drained(source, chained)
    settings = {"group.id": source.name, "auto.offset.reset": "earliest"}
    with closing(Consumer({"bootstrap.servers": source.endpoints.kafka_bootstrap} | settings)) as c:
        c.subscribe([source.row_topic("t")])
        records = c.consume(2, 60)
    created, updated = map(stock_reader(source.endpoints.registry_url), records)

    assert records[0].topic() == f"integration.rows.{source.name}.t"
    assert records[0].key() == records[1].key() == b'device-1/{"id":9223372036854775807}'
    typed = {"id": 2**63 - 1, "level": 0.1, "at": datetime(2026, 1, 2, 3, 4, 5), "Z_hler_1": "é"}
    own = {"_device": "device-1", "_key": '{"id":9223372036854775807}', "_exact": None}
    assert created["after"] == updated["before"] == typed | own
    assert updated["after"]["level"] is None
    assert json.loads(updated["after"]["_exact"]) == {"level": "high"}
    assert created["event_id"] != updated["event_id"]


def test_a_snapshot_publishes_only_what_differs(source, chained):
    source.set_policy(row_events=True)
    start_syncing(source, chained, first=rows(1, 3))
    snapshot(chained, rows(1, 1) + rows(2, 2, v="new"), "same")
    source.lineage("t", journal_epoch=chained.table("t").epoch)

    assert brief(source.row_events("t")) == {
        1: [("c", None, "v1")],
        2: [("c", None, "v2"), ("u", "v2", "new")],
        3: [("c", None, "v3"), ("d", "v3", None)],
    }


def test_turning_it_on_can_first_publish_the_present_rows(source, device):
    start_syncing(source, device, first=rows(1, 2500))
    source.set_policy(tables={"t": {"row_events": True, "row_events_backfill": True}})
    device.send("t", rows(2500, 2500, v="later"))
    drained(source, device)
    events = source.row_events("t", 2501)

    assert brief(events)[2500] == [("r", None, "v2500"), ("u", "v2500", "later")]
    assert sorted(row["id"] for row in replay(events).values()) == ids(source)


def test_the_schema_only_gains_fields_as_reviews_are_approved(source, chained):
    source.set_policy(row_events=True)
    start_syncing(source, chained, first=[{"id": 1, "v": 1, "gone": "x"}])
    script = chained.table("t")
    script.columns = {"id": "INTEGER", "v": "TEXT", "more": "REAL"}
    chained.send("t", [{"id": 1, "v": "one", "more": 0.5}])
    source.approve("t")
    drained(source, chained)
    last = source.row_events("t", 2)[-1]
    subject = f"{source.endpoints.registry_url}/subjects/{source.row_topic('t')}-value"

    assert (last["before"]["v"], last["before"]["gone"]) == (1, "x")
    assert (last["after"]["v_as_text"], last["after"]["more"]) == ("one", 0.5)
    assert (last["after"]["v"], last["after"]["gone"]) == (None, None)
    assert httpx.get(f"{subject}/versions", trust_env=False).json() == [1, 2]
    listed = httpx.get(f"{source.endpoints.api_url}/registry/subjects", trust_env=False).text
    assert source.name not in listed


def test_names_that_kafka_refuses_or_confuses_get_topics_of_their_own(source, device):
    source.set_policy(row_events=True)
    names = ["a_b", "a.b", "a b"]
    for name in names:
        start_syncing(source, device, name)

    assert len({source.row_topic(name) for name in names}) == 3
    for name in names:
        assert [event["source"]["source_table"] for event in source.row_events(name)] == [name]


def test_telemetry_samples_are_events_too(source, device):
    source.set_policy(row_events=True)
    at = datetime(2026, 1, 2, tzinfo=UTC)
    device.publish(device.table("t").telemetry({at: {"v": 1.5}}), Up.TELEMETRY)
    source.approve("t")

    (event,) = source.row_events("t", 1)
    assert (event["op"], event["after"]["v"], event["after"]["_ts"]) == ("c", 1.5, at)


def test_an_operators_removal_is_published(source, device):
    source.set_policy(row_events=True)
    act(source, lineage := start_syncing(source, device), "pause")
    source.call("DELETE", f"/lineages/{lineage['id']}")

    events = source.row_events("t", 2)
    assert (events[-1]["op"], events[-1]["source"]["reason"]) == ("d", "operator")
    assert replay(events) == {}


def test_an_event_too_large_for_its_topic_says_so_and_blocks_nothing(source, device):
    make_topic(source, "t", **{"max.message.bytes": "20000"})
    source.set_policy(row_events=True)
    start_syncing(source, device, first=rows(1, 1, v="x" * 50_000) + rows(2, 2))

    large, small = source.row_events("t", 2)
    assert (large["after"]["id"], large["omitted"]) == (1, ["after"])
    assert large["after"]["v"] == "__debezium_unavailable_value"
    assert (small["after"]["v"], small["omitted"]) == ("v2", [])
    assert "row_events_oversized" in causes(source)


def test_only_a_compacted_topic_gets_a_tombstone_after_each_delete(source, device):
    make_topic(source, "compacted", **{"cleanup.policy": "compact"})
    source.set_policy(row_events=True)
    settings = {"group.id": source.name, "auto.offset.reset": "earliest"}
    for table, wanted in {"compacted": [True, True, False, True], "plain": [True] * 3}.items():
        start_syncing(source, device, table)
        device.send(table, deletes=[{"id": 0}])
        device.send(table, rows(0, 0))
        assert len(source.row_events(table, 3)) == 3
        servers = {"bootstrap.servers": source.endpoints.kafka_bootstrap}
        with closing(Consumer(servers | settings | {"group.id": source.name + table})) as consumer:
            consumer.subscribe([source.row_topic(table)])
            records = consumer.consume(len(wanted), 60)
        assert [each.value() is not None for each in records] == wanted


def test_a_wide_tables_schema_can_be_looked_up(source, device):
    source.set_policy(row_events=True)
    start_syncing(source, device, first=[{"id": 1} | {f"c{n:060}": None for n in range(900)}])
    subject = f"{source.endpoints.registry_url}/subjects/{source.row_topic('t')}-value"
    text = httpx.get(f"{subject}/versions/1", trust_env=False).json()["schema"]

    assert len(text) > 100_000
    assert httpx.post(subject, json={"schema": text}, trust_env=False).json()["version"] == 1


def test_while_kafka_refuses_the_outbox_is_bounded_and_nothing_is_lost(source, device):
    make_topic(source, "t", **{"max.message.bytes": "1"})  # No record fits.
    source.set_policy(row_events=True, row_outbox_bytes=1)
    device.send("t", rows(0, 0))
    source.approve("t")
    wait_until(lambda: "row_events_delayed" in causes(source), "`why` says nothing of it")
    for n in range(1, 6):
        device.send("t", rows(n, n))
    start_syncing(source, device, "other")
    assert source.lineage("t", server_watermark=6)["staged_rows"] >= 5
    assert len(source.row_events("other", 1)) == 1

    admin = AdminClient({"bootstrap.servers": source.endpoints.kafka_bootstrap})
    for deleted in admin.delete_topics([f"integration.rows.{source.name}.t"]).values():
        deleted.result()
    drained(source, device)
    assert sorted(brief(source.row_events("t", 6))) == [0, 1, 2, 3, 4, 5]
