"""The outbox's lanes: a topic that refuses writes holds back only itself."""

from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime

import msgspec
import pytest

from tests.consumers.reading import consumer_at_end, records_of
from tests.pipeline.helpers import act, drained, refusing, rows, start_syncing
from tidegate.db import migrate
from tidegate.doctor.outbox import check_outbox
from tidegate.errors import Unavailable
from tidegate.local.waiting import wait_until
from tidegate.outbox import store as outbox
from tidegate.outbox.relay import relay
from tidegate.outbox.rules import Traffic
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import ControlRequested, DeviceCameOnline, DeviceWentOffline
from tidegate.schemas.row_events import RowEventBatch
from tidegate.settings import Settings
from tidegate.topics.kafka import CONTROLS, DOWNLINK
from tidegate.topics.mqtt import Down

OFFLINE, ONLINE, ROWS = DeviceWentOffline.TYPE, DeviceCameOnline.TYPE, "integration.rows.s.t"
CONTROL, RECEIPT = (Downlink("s", "d", channel, b"{}") for channel in (Down.CONTROL, Down.RECEIPT))
BATCH = RowEventBatch(1, 7, [b"key"], [b"\0"], [b""], [b"row"])


class Recorder:
    """Stands in for the producer, and keeps what each topic has taken."""

    def __init__(self, *refused):
        self.refused, self.sent = set(refused), defaultdict(list)

    def prepare(self, topic):
        pass

    def send_events(self, topic, records, *_):
        if topic in self.refused:
            raise Unavailable("Kafka: refused")
        self.sent[topic] += records

    send_downlinks = send_rows = send_events


def relay_all(db, kafka):
    db.execute("UPDATE tidegate.outbox_lanes SET retry_at = now() WHERE error IS NOT NULL")
    for traffic in (Traffic.FAILING, Traffic.EVENTS, Traffic.EVENTS, Traffic.DEVICES):
        while relay(db, kafka, traffic):
            pass


def event(kind, number):
    now = datetime.now(UTC)
    return kind(
        event_id=str(number),
        occurred_at=now,
        source="s",
        source_table="",
        device="d",
        last_seen_at=now,
        flapping=False,
    )


@pytest.fixture
def empty(rig):
    rig.db.execute("TRUNCATE tidegate.outbox, tidegate.outbox_lanes, tidegate.events")
    yield rig.db
    rig.db.execute("TRUNCATE tidegate.outbox, tidegate.outbox_lanes")


@pytest.mark.parametrize("sick", [OFFLINE, CONTROLS.name, DOWNLINK.name, ROWS])
def test_only_the_refusing_topic_waits_and_nothing_is_repeated(empty, sick):
    kafka, expected = Recorder(sick), defaultdict(list)
    for number in range(3):
        events = [event(DeviceWentOffline, number), event(DeviceCameOnline, number)]
        outbox.post(empty, events=events, downlinks=[CONTROL, RECEIPT])
        outbox.post_rows(empty, ROWS, BATCH)
        topics = (OFFLINE, ONLINE, CONTROLS.name, DOWNLINK.name, ROWS)
        for topic, record in zip(topics, (*events, CONTROL, RECEIPT, BATCH), strict=True):
            expected[topic].append(record)
        relay_all(empty, kafka)
    assert kafka.sent == {topic: sent for topic, sent in expected.items() if topic != sick}
    assert [(lane.topic, lane.error) for lane in outbox.lanes(empty)] == [(sick, "Kafka: refused")]
    history = empty.execute("SELECT type FROM tidegate.events ORDER BY position").fetchall()
    assert history == [(OFFLINE,), (ONLINE,)] * 3

    kafka.refused.clear()
    relay_all(empty, kafka)
    assert (kafka.sent, outbox.lanes(empty)) == (expected, [])


def test_a_stuck_lane_keeps_its_newest_events_and_counts_the_rest(empty):
    kafka = Recorder(OFFLINE, DOWNLINK.name, ROWS)
    for number in range(10):
        outbox.post(empty, events=[event(DeviceWentOffline, number)], downlinks=[RECEIPT])
        outbox.post_rows(empty, ROWS, BATCH)
        relay_all(empty, kafka)
    empty.execute("UPDATE tidegate.outbox SET created_at = now() - interval '6 min'")
    outbox.enforce_bounds(empty, 1000)

    kafka.refused.clear()
    relay_all(empty, kafka)
    (lane,) = outbox.lanes(empty)
    assert (lane.topic, lane.error) == (OFFLINE, None) and 5 < lane.dropped_events < 9
    assert [int(e.event_id) for e in kafka.sent[OFFLINE]] == [*range(lane.dropped_events, 10)]
    assert (len(kafka.sent[ROWS]), kafka.sent[DOWNLINK.name]) == (10, [])


def test_an_entry_that_cannot_be_read_holds_back_only_its_lane(empty):
    empty.execute("INSERT INTO tidegate.outbox (topic, parcel) VALUES (%s, '')", [OFFLINE])
    outbox.post(empty, events=[event(DeviceCameOnline, 1)])
    relay_all(empty, kafka := Recorder())
    assert list(kafka.sent) == [ONLINE]
    assert [(lane.topic, bool(lane.error)) for lane in outbox.lanes(empty)] == [(OFFLINE, True)]


def test_what_a_release_left_in_either_outbox_is_published_first(released):
    old, new = event(DeviceWentOffline, 1), event(DeviceWentOffline, 2)
    entry = {"format_version": 1, "events": [old], "downlinks": [CONTROL, RECEIPT]}
    released.execute(
        "INSERT INTO tidegate.outbox (parcel) VALUES (%s)", [msgspec.msgpack.encode(entry)]
    )
    released.execute(
        "INSERT INTO tidegate.row_outbox (topic, event_count, byte_count, batch)"
        " VALUES (%s, 1, 1, %s)",
        [ROWS, msgspec.msgpack.encode(BATCH)],
    )
    migrate.migrate(released)
    outbox.post(released, events=[new])
    outbox.post_rows(released, ROWS, later := RowEventBatch(1, 8))

    relay_all(released, kafka := Recorder())
    assert kafka.sent == {
        OFFLINE: [old, new],
        CONTROLS.name: [CONTROL],
        DOWNLINK.name: [RECEIPT],
        ROWS: [BATCH, later],
    }


def named(source, cause):
    findings = source.call("GET", f"/sources/{source.name}/devices/device-1/why")["findings"]
    return " ".join(each["summary"] for each in findings if each["cause"] == cause)


def test_rows_and_controls_flow_while_an_event_topic_refuses(stack, source, device, monkeypatch):
    for name, value in source.endpoints.server_environment().items():
        monkeypatch.setenv(name, value)
    lineage, sick = start_syncing(source, device), ControlRequested.TYPE
    with closing(consumer_at_end(source.endpoints.kafka_bootstrap)) as consumer:
        with refusing(source.endpoints.kafka_bootstrap, sick):
            for action in ("pause", "resume"):
                act(source, lineage, action)
                device.ack(device.next_control())
                wait_until(lambda: sick in named(source, "events_delayed"), "`why` lacks the topic")
            device.send("t", rows(1, 1))
            drained(source, device)
            assert any(sick in finding.problem for finding in check_outbox(Settings()))
        seen = []

        def published():
            seen.extend(records_of(consumer, source.name))
            return [record for record in seen if record.topic() == sick][1:]

        assert len(wait_until(published, "the events that waited are not published")) == 1
    assert "Fatal error" not in stack.log("worker-1")
    event_ids = [dict(record.headers())["ce_id"] for record in seen]
    assert len(event_ids) == len(set(event_ids))
    assert [each["control_kind"] for each in device.controls] == ["pause_lineage", "resume_lineage"]
    wait_until(lambda: not named(source, "events_delayed"), "`why` still names the topic")


def test_a_control_does_not_wait_for_the_topic_of_receipts(source, chained):
    lineage = start_syncing(source, chained)
    with refusing(source.endpoints.kafka_bootstrap, DOWNLINK.name):
        chained.send("t", rows(1, 1))
        wait_until(lambda: DOWNLINK.name in named(source, "outbox_stuck"), "`why` lacks the topic")
        act(source, lineage, "pause")
        assert chained.next_control()["control_kind"] == "pause_lineage"
    wait_until(lambda: not named(source, "outbox_stuck"), "`why` still names the topic")
