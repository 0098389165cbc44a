"""Connectors share the sources, and take over from each other."""

from contextlib import closing
from urllib.parse import urlsplit

from tests.chaos.proxy import Network
from tests.connector.rig import numbered
from tidegate.local.waiting import wait_until


def wait_for_shares(tenants, shares):
    """The sources of each connector, once each has as many as `shares` says."""

    def shared():
        named = {tenant: tenant.state()["connector"] for tenant in tenants}
        held = [[t for t in tenants if role.is_named(named[t])] for role in shares]
        return [*map(len, held)] == [*shares.values()] and held

    return wait_until(shared, "the sources are not shared out", step=0.2)


def test_two_connectors_share_and_a_stalled_one_is_replaced(new, ingress, deployment):
    tenants = [new.tenant(in_flight_bytes=20_000) for _ in range(4)]
    devices = {tenant: new.mqtt(tenant.account("d1")) for tenant in tenants}
    sent = numbered(90)

    def publish(payloads):
        assert all(device.publish(*payloads) for device in devices.values())

    publish(sent[:10])
    first, second = deployment.connector, deployment.start("connector")
    wait_for_shares(tenants, {first: 2, second: 2})
    for tenant in tenants:
        ingress.drain(tenant, sent[:10])

    # It wakes with messages in its sockets, and believing that it has room for them.
    with second.frozen():
        publish(sent[10:60])
        wait_for_shares(tenants, {first: 4})
        for tenant in tenants:
            tenant.wait_for(in_flight_bytes=20_000, halted_since=bool)
    for tenant in wait_for_shares(tenants, {first: 2, second: 2})[1]:
        tenant.wait_for(in_flight_bytes=20_000, halted_since=bool, queue_messages=30)
    for tenant in tenants:
        ingress.wait_for(tenant, 30)
    assert [ingress.payloads(tenant) for tenant in tenants] == [sent[:30]] * 4

    publish(sent[60:])
    second.stop()
    wait_for_shares(tenants, {first: 4})
    for tenant in tenants:
        ingress.drain(tenant, sent)
        assert ingress.payloads(tenant) == sent


def test_a_connector_that_is_cut_off_leaves_its_sources_to_the_other(new, ingress, deployment):
    tenants, url = [new.tenant(), new.tenant()], new.endpoints.mqtt_url
    with closing(Network()) as network:
        link, port = network["connector", "broker"], urlsplit(url).port
        through_link = url.replace(f":{port}", f":{link.forward(port)}")
        first = deployment.connector
        second = deployment.start("connector", TIDEGATE_MQTT_URL=through_link)
        _, (stranded,) = wait_for_shares(tenants, {first: 1, second: 1})

        with link.cut():
            assert new.mqtt(stranded.account("d1")).publish(b"taken over")
            assert ingress.wait_for(stranded, 1)[0].payload == b"taken over"
            wait_for_shares(tenants, {first: 2})
            assert "no MQTT broker" in second.get("/readyz").text

        wait_for_shares(tenants, {first: 1, second: 1})
        second.stop()


def test_a_kill_keeps_the_bound_and_loses_nothing_that_kafka_did_not_have(new, ingress, deployment):
    halted, flowing, sent = new.tenant(in_flight_bytes=10_000), new.tenant(), numbered(40)
    device = new.mqtt(flowing.account("d1"))
    assert new.mqtt(halted.account("d1")).publish(*sent) and device.publish(sent[0])
    ingress.wait_for(flowing, 1)
    in_flight = ingress.wait_for(halted, 10)
    halted.wait_for(queue_messages=30)

    with deployment.servers.down("kafka"):
        assert device.publish(*sent[1:])
        flowing.wait_for(in_flight_bytes=40_000)
        wait_until(lambda: "no Kafka" in deployment.connector.get("/readyz").text, "it is ready")
        deployment.connector.popen.kill()
        ingress.commit(halted, in_flight[:3])
        successor = deployment.connector = deployment.start("connector")

    assert ingress.drain(flowing, sent) == sent
    halted.wait_for(connector=successor.is_named, halted_since=bool, queue_messages=27)
    assert [uplink.payload for uplink in ingress.wait_for(halted, 13)] == sent[:13]
    assert ingress.drain(halted, sent) == sent
