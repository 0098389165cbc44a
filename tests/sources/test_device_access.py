"""A device's account is good for its own topics, and for nothing else."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import httpx
import psycopg
import pytest
from pika.exceptions import (
    AMQPError,
    ChannelClosedByBroker,
    ConnectionClosedByBroker,
    ProbableAuthenticationError,
)

from tests.sources.clients import CONTROL, ROWS, dead_lettering, ok, routing_key
from tidegate.local.waiting import wait_until


@pytest.fixture
def fleet(new):
    """A device, and the root topics of a neighbour and of another source's namesake."""
    tenant, other = new.tenant(), new.tenant()
    others = [tenant.account("d10"), other.account("d1")]
    return tenant.account("d1"), [device["root_topic"] for device in others]


def test_a_device_publishes_only_on_its_own_uplink(new, fleet):
    device, others = fleet
    own = device["root_topic"]

    assert new.mqtt(device).publish(b"{}")
    new.amqp(device).publish(b"{}")
    for topic in [*(f"{root}/{ROWS}" for root in others), f"{own}/{CONTROL}", f"{own}/{ROWS}/x"]:
        assert not new.mqtt(device).publish(b"{}", topic=topic), topic
        with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
            new.amqp(device).publish(b"{}", topic=topic)


def test_an_amqp_copy_needs_the_same_permission(new, fleet):
    device, others = fleet

    for topic in (f"{others[0]}/{ROWS}", f"{others[1]}/{CONTROL}"):
        for header in ("CC", "BCC"):
            with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
                new.amqp(device).publish(b"{}", headers={header: [topic.replace("/", ".")]})


def test_a_device_can_have_no_exchange_to_publish_through(new, fleet):
    """RabbitMQ checks no topic permission on what one exchange passes to another."""
    device, _ = fleet

    amqp = new.amqp(device)

    with pytest.raises(ChannelClosedByBroker, match="exchange limit"):
        amqp.channel.exchange_declare(amqp.queue, "fanout")


def test_a_device_may_declare_only_its_sessions_queue(new, fleet):
    device, _ = fleet
    name = device["username"]

    for other in ("", name, f"{name}.own", f"mqtt-subscription-{name}qos1.own"):
        with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
            new.amqp(device).channel.queue_declare(other, durable=True)
    with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
        new.amqp(device).channel.exchange_declare(name, "fanout")


def test_queues_that_dead_letter_to_a_topic_are_removed(new, fleet):
    device, others = fleet
    amqp, exclusive = new.amqp(device), new.amqp(device)
    harmless = new.amqp(new.tenant().account("d1"))
    harmless.bind(f"{harmless.root}/{CONTROL}")
    forwarding = dead_lettering(f"{others[1]}/{CONTROL}")

    amqp.bind(f"{amqp.root}/{CONTROL}", forwarding)
    at_qos_0 = amqp.queue.removesuffix("1") + "0"
    exclusive.channel.queue_declare(at_qos_0, exclusive=True, arguments=forwarding)

    with pytest.raises(ConnectionClosedByBroker, match="may not dead-letter"):
        exclusive.connection.sleep(120)
    with pytest.raises(ChannelClosedByBroker, match="NOT_FOUND"):
        ask = partial(amqp.channel.queue_declare, amqp.queue, passive=True)
        wait_until(lambda: not ask(), "the queue is still there", step=0.2)
    assert harmless.channel.queue_declare(harmless.queue, passive=True)


def test_a_device_reads_only_its_own_downlink(new, fleet):
    device, others = fleet
    own = device["root_topic"]

    for topic in [
        *(f"{root}/{CONTROL}" for root in others),
        f"{own}/{ROWS}",
        f"+/+/{CONTROL}",
        "#",
    ]:
        with closing(new.mqtt(device)) as mqtt:
            assert not mqtt.subscribe(topic), topic
        amqp = new.amqp(device)
        with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
            amqp.channel.queue_bind(amqp.queue, "amq.topic", routing_key(topic))

    mqtt = new.mqtt(device)
    assert mqtt.subscribe(f"{own}/{CONTROL}")
    assert new.tidegate().publish(b"pause", topic=f"{own}/{CONTROL}")
    assert wait_until(lambda: mqtt.received, "nothing came over MQTT") == [b"pause"]

    amqp = new.amqp(new.tenant().account("d1"))
    queue = amqp.bind(f"{amqp.root}/{CONTROL}")
    assert new.tidegate().publish(b"pause", topic=f"{amqp.root}/{CONTROL}")
    assert wait_until(lambda: amqp.channel.basic_get(queue)[2], "nothing came") == b"pause"


def test_a_device_has_no_way_to_queues_or_the_management_api(new, fleet):
    device, _ = fleet

    with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
        new.amqp(device).channel.basic_get("tidegate.overflow")
    with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
        new.amqp(device).channel.basic_publish("", "tidegate.overflow", b"")
    url = httpx.URL(new.endpoints.broker_admin_url).copy_with(userinfo=b"", path="/api/queues")
    login = device["username"], device["password"]
    assert httpx.get(url, auth=login, trust_env=False).status_code == 401


def test_client_ids_are_told_to_nobody_but_their_owner(new, api):
    """Whoever knows one can end its session."""
    tenant = new.tenant()
    first = tenant.account("d1")
    ok(api.delete(f"{tenant.path}/devices/d1", params={"purge": True}))
    device = tenant.account("d1")

    assert device["username"] != first["username"]
    for path in (tenant.path, f"{tenant.path}/devices", f"/audit?source={tenant.name}"):
        text = api.get(path).text
        assert tenant.name in text
        assert device["username"] not in text and "client_id" not in text


def test_a_devices_downlink_keeps_its_newest_2000_messages(new):
    device = new.tenant().account("d1")
    topic, amqp = f"{device['root_topic']}/{CONTROL}", new.amqp(device)
    queue = amqp.bind(topic)

    assert new.tidegate().publish(*(str(number) for number in range(2003)), topic=topic)

    oldest, _, payload = amqp.channel.basic_get(queue)
    assert (payload, oldest.message_count) == (b"3", 1999)


def test_withdrawing_a_password_disconnects_its_user(new, api):
    def withdraw(method, path):
        tenant = new.tenant()
        device, neighbour = tenant.account("d1"), new.mqtt(tenant.account("d10"))
        mqtt, amqp = new.mqtt(device), new.amqp(device)
        assert mqtt.is_alive()

        ok(api.request(method, tenant.path + path))

        mqtt.wait_closed()
        with pytest.raises(AMQPError):
            amqp.connection.sleep(120)
        assert not path or neighbour.is_alive()
        return device

    withdrawn = [
        withdraw("POST", "/devices/d1/revoke"),
        withdraw("POST", "/devices/d1/rotate"),
        withdraw("DELETE", "/devices/d1"),
        withdraw("DELETE", ""),
    ]
    # At once, since the broker takes 3 s over each refusal.
    with ThreadPoolExecutor(4) as pool:
        assert [client.let_in for client in pool.map(new.mqtt, withdrawn)] == [False] * 4


def test_rotating_lets_a_revoked_device_in_again(new, api):
    tenant = new.tenant()
    old, path = tenant.account("d1"), f"{tenant.path}/devices/d1"
    assert ok(api.post(f"{path}/revoke"))["revoked_at"]

    rotated = ok(api.post(f"{path}/rotate"))

    assert (rotated["username"], rotated["revoked_at"]) == (old["username"], None)
    assert ok(api.get(path))["connected"] is False
    assert new.mqtt(rotated).publish(b"{}")
    wait_until(lambda: ok(api.get(path))["connected"], "it is not shown as connected")


def test_rotating_also_voids_a_password_that_postgres_has_forgotten(new, api, stack):
    tenant, wanted = new.tenant(), {"devices": [{"name": "d1"}]}
    imports = f"{tenant.path}/device-imports"
    (shipped,) = ok(api.post(imports, json=wanted))["devices"]
    shipped |= {"root_topic": f"{tenant.name}/d1"}
    with psycopg.connect(stack.endpoints.postgres_dsn) as db:  # As a restore forgets an import.
        db.execute("DELETE FROM tidegate.devices WHERE source_id = %s", [tenant.id])
    ok(api.post(imports, json=wanted))
    assert new.mqtt(shipped).let_in

    rotated = ok(api.post(f"{tenant.path}/devices/d1/rotate"))

    assert [new.mqtt(each).let_in for each in (shipped, rotated)] == [False, True]


def test_there_is_no_default_account(new):
    guest = {"username": "guest", "password": "guest", "root_topic": ""}

    assert not new.mqtt(guest | {"username": None, "password": None}, client_id="nobody").let_in
    with pytest.raises(ProbableAuthenticationError):
        new.amqp(guest)
