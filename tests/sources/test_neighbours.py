"""Names that differ only in case, and the topics of Golain's agent."""

import secrets

import pytest
from paho.mqtt.client import MQTTv5, MQTTv311

from tests.sources.clients import CONTROL, ok


def bound_queue(new, account):
    amqp = new.amqp(account)
    name = amqp.bind(f"{amqp.root}/{CONTROL}")
    return lambda: amqp.channel.queue_declare(name, passive=True)


def test_deleting_a_device_or_a_source_spares_a_name_in_another_case(new, api):
    name = f"plant{secrets.token_hex(4)}"
    for source in (name, name.upper()):
        ok(api.post("/sources", json={"name": source}))
    accounts = [
        ok(api.post(f"/sources/{source}/devices", json={"name": device}))
        for source, device in [(name, "pump"), (name.upper(), "pump"), (name.upper(), "PUMP")]
    ]
    spared = accounts[2]
    find_queue, device = bound_queue(new, spared), new.mqtt(spared, client_id="another")
    assert device.let_in

    ok(api.delete(f"/sources/{name.upper()}/devices/pump"))
    ok(api.delete(f"/sources/{name}", params={"purge": True}))

    assert find_queue() and device.publish(b"still here")
    assert new.tidegate().publish(b"control", topic=f"{device.root}/{CONTROL}")
    listed = ok(api.get(f"/sources/{name.upper()}/devices"))["items"]
    assert [(each["name"], each["connected"]) for each in listed] == [("PUMP", True)]
    ok(api.delete(f"/sources/{name.upper()}", params={"purge": True}))


@pytest.mark.parametrize("protocol", [MQTTv311, MQTTv5])
def test_a_device_may_use_its_heartbeat_topics(new, protocol):
    tenant = new.tenant()
    device = new.mqtt(tenant.account("d1"), protocol=protocol)

    for action in ("ping", "+", "#"):
        assert device.subscribe(f"{device.root}/heartbeat/control/{action}")
    assert device.publish(b"{}", topic=f"{device.root}/heartbeat/report/status")

    assert device.is_alive()


def test_heartbeat_topics_are_the_devices_own_and_one_way(new):
    tenant = new.tenant()
    account, root = tenant.account("d1"), f"{tenant.name}/d1/heartbeat"

    assert not new.mqtt(account).publish(b"", topic=f"{tenant.name}/d2/heartbeat/report/status")
    assert not new.mqtt(account).publish(b"", topic=f"{root}/control/ping")
    assert not new.mqtt(account).subscribe(f"{root}/report/status")
    assert not new.mqtt(account).subscribe(f"{tenant.name}/+/heartbeat/control/ping")
