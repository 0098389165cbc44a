"""From the broker to Kafka: what arrives, and how much of it may be in flight."""

import asyncio
from contextlib import closing

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from paho.mqtt.client import MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.connector.rig import numbered
from tests.sources.clients import CONTROL, ROWS
from tidegate.connectors.producer import IngressProducer
from tidegate.local.waiting import wait_until
from tidegate.settings import Settings
from tidegate.topics.kafka import INGRESS
from tidegate.topics.mqtt import Up
from tidegate.wire.compact import Marker, pack_numbers


def test_every_uplink_channel_arrives_untouched_under_its_devices_name(new, ingress):
    tenant = new.tenant()
    device = new.mqtt(tenant.account("pump-7"))
    sent = [(channel.value, bytes(range(256)) * n) for n, channel in enumerate(Up)]

    assert new.tidegate().publish(b"a downlink", topic=f"{device.root}/{CONTROL}")
    for channel, payload in sent:
        assert device.publish(payload, topic=f"{device.root}/{channel}")

    uplinks = ingress.wait_for(tenant, len(sent))
    assert [(u.device, u.channel, u.payload, u.size) for u in uplinks] == [
        ("pump-7", channel, payload, len(payload)) for channel, payload in sent
    ]


def test_each_devices_messages_arrive_once_and_in_order_over_mqtt_and_amqp(new, ingress):
    tenant = new.tenant()
    sent = {"m": numbered(600, 700), "large": numbered(5, 900_000), "a": numbered(50)}

    assert new.mqtt(tenant.account("m")).publish(*sent["m"])
    assert new.mqtt(tenant.account("large"), protocol=MQTTv5).publish(*sent["large"])
    amqp = new.amqp(tenant.account("a"))
    for payload in sent["a"]:
        amqp.publish(payload)

    uplinks = ingress.wait_for(tenant, 655)
    assert {name: [u.payload for u in uplinks if u.device == name] for name in sent} == sent


def test_properties_that_paho_cannot_parse_block_nothing(new, ingress):
    tenant = new.tenant()
    long = Properties(PacketTypes.PUBLISH)
    long.UserProperty = [("note", "x" * 20_000)]

    amqp = new.amqp(tenant.account("a"))
    amqp.publish(b"marked", headers={"note": "\ufeffsaved on Windows"})
    assert new.mqtt(tenant.account("m"), protocol=MQTTv5).publish(b"long", properties=long)
    amqp.publish(b"next")

    assert {u.payload for u in ingress.wait_for(tenant, 3)} == {b"marked", b"long", b"next"}


def test_messages_that_the_broker_cannot_turn_into_mqtt_block_nothing(new, ingress):
    tenant = new.tenant(in_flight_bytes=3000)
    odd = [{"note": "x" * 70_000}, {"x-correlation-id": 5}, {"x-reply-to-topic": b"\xff"}]
    amqp, sent = new.amqp(tenant.account("a")), numbered(6)

    for payload, headers in zip(sent, [*odd, None, odd[1], None], strict=True):
        amqp.publish(payload, headers=headers)

    tenant.wait_for(in_flight_bytes=3000, halted_since=bool, queue_messages=3)
    assert ingress.drain(tenant, sent) == sent
    assert {(u.device, u.channel) for u in ingress.uplinks(tenant)} == {("a", ROWS)}
    tenant.wait_for(queue_messages=0)


def test_an_oversize_payload_goes_on_cut_and_blocks_nothing(new, ingress):
    tenant = new.tenant(in_flight_bytes=100_000)

    assert new.mqtt(tenant.account("d1")).publish(b"a" * 100_001, b"b" * 100_000, b"c")

    ingress.drain(tenant, [b"c"])
    assert [(u.payload, u.size) for u in ingress.uplinks(tenant)] == [
        (b"a" * 4096, 100_001),
        (b"b" * 100_000, 100_000),
        (b"c", 1),
    ]


def test_the_default_bound_is_ten_megabytes_and_one_payload_may_fill_it(new, ingress):
    tenant = new.tenant()

    assert new.mqtt(tenant.account("d1")).publish(b"a" * 10_000_000, b"b")

    tenant.wait_for(in_flight_bytes=10_000_000, halted_since=bool)
    assert [len(uplink.payload) for uplink in ingress.wait_for(tenant, 1)] == [10_000_000]


def test_a_source_halts_at_its_bound_until_the_next_message_fits(new, ingress):
    tenant, other = new.tenant(in_flight_bytes=10_000), new.tenant()
    first, rest = numbered(10), numbered(30, 2500)
    assert new.mqtt(tenant.account("d1")).publish(*first, *rest)

    # All the rest is back in the broker's queue, where its cap counts it.
    tenant.wait_for(in_flight_bytes=10_000, halted_since=bool, queue_bytes=75_000)
    assert new.mqtt(other.account("d1")).publish(b"goes on")
    assert ingress.drain(other, [b"goes on"]) == [b"goes on"]

    uplinks = ingress.uplinks(tenant)
    ingress.commit(tenant, uplinks[:2])
    tenant.wait_for(in_flight_bytes=8000, halted_since=bool)
    assert ingress.payloads(tenant) == first

    ingress.commit(tenant, uplinks[:3])
    tenant.wait_for(in_flight_bytes=9500, halted_since=bool)
    assert [uplink.payload for uplink in ingress.wait_for(tenant, 11)] == first + rest[:1]

    ingress.drain(tenant, rest)
    assert ingress.payloads(tenant) == first + rest
    tenant.wait_for(in_flight_bytes=0, halted_since=None)
    totals = tenant.totals()
    assert (totals["in_flight_bytes_max"], totals["queue_bytes_max"]) == (10_000, 75_000)
    assert totals["halted_seconds"] > 0


def test_compact_batches_count_with_the_size_that_they_declare(new, ingress):
    tenant = new.tenant(in_flight_bytes=10_000)
    sent = [pack_numbers(Marker.BATCHES, [size]) for size in (4000, 5000, 2**40, 3000)]
    assert new.mqtt(tenant.account("d1")).publish(*sent)

    tenant.wait_for(in_flight_bytes=9000, halted_since=bool)
    assert ingress.drain(tenant, sent) == sent
    tenant.wait_for(in_flight_bytes=0, halted_since=None)


def test_qos_0_messages_that_come_during_a_halt_are_kept(new, ingress):
    tenant, sent = new.tenant(in_flight_bytes=1000), numbered(300)
    device = new.mqtt(tenant.account("d1"))

    # The broker will not send the second again, so the connector has to hold it.
    assert device.publish(*sent[:2], qos=0) and device.publish(sent[2])
    tenant.wait_for(halted_since=bool, queue_messages=1)
    assert device.publish(*sent[3:], qos=0) and device.is_alive()
    tenant.set_policy(in_flight_bytes=None)

    assert ingress.drain(tenant, sent) == sent


def test_records_that_kafka_has_expired_no_longer_count(new, ingress):
    tenant = new.tenant(in_flight_bytes=2000)
    assert new.mqtt(tenant.account("d1")).publish(*numbered(4))
    last = ingress.wait_for(tenant, 2)[-1]

    admin = AdminClient({"bootstrap.servers": new.endpoints.kafka_bootstrap})
    expired = TopicPartition(INGRESS.name, last.partition, last.offset + 1)
    (deletion,) = admin.delete_records([expired]).values()
    deletion.result()

    assert [uplink.payload for uplink in ingress.wait_for(tenant, 4)] == numbered(4)


def test_the_producer_is_not_full_once_it_has_no_record_out(own_servers):
    """It frees a record's room only after reporting it, so a source may just miss the last."""
    kafka = own_servers.endpoints.kafka_bootstrap
    settings = Settings(postgres_dsn="unused", kafka_bootstrap=kafka, mqtt_url="mqtt://unused")

    async def is_full():
        with closing(IngressProducer(settings)) as producer:
            producer.call_when_room(print)
            return producer.full

    assert not asyncio.run(is_full())


def test_a_rate_holds_one_source_back_until_it_is_lifted(new, ingress):
    tenant, other = new.tenant(messages_per_second=0.001), new.tenant()

    assert new.mqtt(tenant.account("d1")).publish(*numbered(20))
    assert new.mqtt(other.account("d1")).publish(*numbered(20))

    ingress.wait_for(other, 20)
    tenant.wait_for(in_flight_bytes=1000, queue_messages=18)
    assert ingress.payloads(tenant) == numbered(1)
    tenant.set_policy(messages_per_second=200)
    assert ingress.drain(tenant, numbered(20)) == numbered(20)


def test_a_disabled_source_queues_until_it_is_enabled(new, ingress, deployment):
    tenant = new.tenant()
    deployment.connector.wait_to_say("taking the source's", tenant.name)
    tenant.set_enabled(False)
    deployment.connector.wait_to_say("no longer taking", tenant.name)

    assert new.mqtt(tenant.account("d1")).publish(*numbered(5))
    tenant.wait_for(connector=None, queue_messages=5)
    assert ingress.payloads(tenant) == []
    tenant.set_enabled(True)

    assert ingress.drain(tenant, numbered(5)) == numbered(5)
    counted = f'tidegate_connector_bytes_total{{source="{tenant.name}"}} 5000.0'
    wait_until(lambda: counted in deployment.connector.get("/metrics").text, "it was not counted")


def test_a_copy_routed_to_another_sources_queue_is_not_stored(new, ingress):
    tenant, other = new.tenant(), new.tenant()
    copy_to = f"{other.name}/d1/{ROWS}".replace("/", ".")

    amqp = new.amqp(new.own_account | {"root_topic": f"{tenant.name}/d1"})
    amqp.publish(b"copied", headers={"CC": [copy_to]})
    assert new.mqtt(other.account("d1")).publish(b"own")
    ingress.wait_for(other, 1)
    amqp.publish(b"last")

    assert [uplink.payload for uplink in ingress.wait_for(tenant, 2)] == [b"copied", b"last"]
    assert ingress.payloads(other) == [b"own"]
