"""Connectors share the sources, and take over from each other."""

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
    devices = {tenant: new.mqtt(tenant.add_device()) for tenant in tenants}
    sent = numbered(90)

    def publish(payloads):
        assert all(device.publish(*payloads) for device in devices.values())

    publish(sent[:10])
    first, second = deployment.connector, deployment.start("connector")
    wait_for_shares(tenants, {first: 2, second: 2})
    for tenant in tenants:
        ingress.drain(tenant, sent[:10])
        tenant.wait_for(in_flight_bytes=0)

    # It wakes with messages in its sockets, and believing that it has room for them.
    with second.frozen():
        publish(sent[10:60])
        wait_for_shares(tenants, {first: 4})
        for tenant in tenants:
            tenant.wait_for(in_flight_bytes=20_000, halted_since=bool)
    for tenant in wait_for_shares(tenants, {first: 2, second: 2})[1]:
        second.wait_to_say("no longer taking")
        tenant.wait_for(in_flight_bytes=20_000, halted_since=bool, queue_messages=30)
    assert [ingress.payloads(tenant) for tenant in tenants] == [sent[:30]] * 4

    publish(sent[60:])
    second.stop()
    wait_for_shares(tenants, {first: 4})
    for tenant in tenants:
        ingress.drain(tenant, sent)
        assert ingress.payloads(tenant) == sent


def test_the_bound_holds_across_a_kill(new, ingress, deployment):
    tenant, sent = new.tenant(in_flight_bytes=10_000), numbered(40)
    assert new.mqtt(tenant.add_device()).publish(*sent)
    tenant.wait_for(in_flight_bytes=10_000, queue_messages=30)

    deployment.connector.popen.kill()
    ingress.commit(tenant, ingress.wait_for(tenant, 10)[:3])
    deployment.connector = deployment.start("connector")

    tenant.wait_for(connector=deployment.connector.is_named, halted_since=bool, queue_messages=27)
    assert [uplink.payload for uplink in ingress.wait_for(tenant, 13)] == sent[:13]
    assert ingress.drain(tenant, sent) == sent


def test_nothing_is_acknowledged_that_kafka_does_not_have(new, ingress, deployment):
    tenant, sent = new.tenant(), numbered(50)
    device = new.mqtt(tenant.add_device())
    assert device.publish(b"connected")
    ingress.drain(tenant, [b"connected"])
    tenant.wait_for(in_flight_bytes=0)

    with deployment.servers.down("kafka"):
        assert device.publish(*sent)
        tenant.wait_for(in_flight_bytes=50_000)
        deployment.connector.popen.kill()
        deployment.connector = deployment.start("connector")
        tenant.wait_for(queue_messages=50)

    assert ingress.drain(tenant, sent) == [b"connected", *sent]
