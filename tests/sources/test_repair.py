"""What the periodic repair does about changes made at the broker by hand."""

import secrets
from functools import partial

import httpx
import pytest
from pika.exceptions import ChannelClosedByBroker, NackError

from tests.sources.clients import CONTROL, ROWS, ok, routing_key
from tidegate.connectors.rabbitmq.definitions import new_account, session_queue
from tidegate.connectors.rabbitmq.management import managed_broker
from tidegate.connectors.rabbitmq.repair import repair
from tidegate.db.connections import connect
from tidegate.local.waiting import wait_until
from tidegate.settings import Settings
from tidegate.sources.rules import Policy
from tidegate.sources.service import Provisioning
from tidegate.sources.store import get_source


@pytest.fixture
def settings(stack):
    variables = stack.endpoints.server_environment().items()
    return Settings(**{name.removeprefix("TIDEGATE_").lower(): value for name, value in variables})


@pytest.fixture
def admin(stack):
    with httpx.Client(base_url=f"{stack.endpoints.broker_admin_url}/api", trust_env=False) as http:
        yield http


def test_limits_are_restored_and_unknown_accounts_left_alone(new, settings, admin):
    tenant = new.tenant(incoming_queue_bytes=256)
    device, revoked = tenant.account("d1"), tenant.account("d2")
    tenant.call("POST", f"{tenant.path}/devices/d2/revoke")
    newer_than_the_dump, _ = new_account(tenant.name, "d3")

    with managed_broker(settings) as broker, connect(new.endpoints.postgres_dsn, "tests") as db:
        broker.put_account(newer_than_the_dump)
        broker.put_account(new_account(tenant.name, "d2", revoked["username"])[0])
        broker.delete_policy(f"tidegate-source-{tenant.name}")
        admin.delete(f"/topic-permissions/%2F/{device['username']}/amq.topic").raise_for_status()

        repair(settings, broker, db)

        left = broker.usernames(f"tg.{tenant.name}.")
    assert set(left) == {device["username"], newer_than_the_dump.username}
    assert not new.mqtt(device).publish(b"", topic=f"{tenant.name}/d3/{ROWS}")
    with pytest.raises(NackError):
        new.amqp(device).publish(bytes(300))


def test_an_account_of_an_earlier_release_loses_the_right_to_declare(new, settings, admin):
    device = new.tenant().account("d1")
    name, wide = device["username"], dict.fromkeys(("configure", "write", "read"), ".*")
    admin.put(f"/permissions/%2F/{name}", json=wide).raise_for_status()
    new.amqp(device).channel.queue_declare(f"{name}.downlink", durable=True)

    with managed_broker(settings) as broker, connect(new.endpoints.postgres_dsn, "tests") as db:
        repair(settings, broker, db)

    amqp = new.amqp(device)
    amqp.channel.queue_bind(f"{name}.downlink", "amq.topic", routing_key(f"{amqp.root}/{CONTROL}"))
    assert amqp.channel.basic_get(f"{name}.downlink") == (None, None, None)
    with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
        amqp.channel.queue_declare(f"{name}.another", durable=True)


def test_a_sources_quorum_queue_leaves_the_devices_queues_classic(new, settings, api):
    name = f"plant{secrets.token_hex(4)}"
    on_a_cluster = settings.model_copy(update={"broker_queue_type": "quorum"})
    with managed_broker(settings) as broker, connect(new.endpoints.postgres_dsn, "tests") as db:
        Provisioning(on_a_cluster, broker, db, "tests").create_source(name, Policy())
        device = new.mqtt(account := ok(api.post(f"/sources/{name}/devices", json={"name": "d1"})))
        assert device.is_alive() and device.publish(b"not JSON")

        ids = get_source(db, name).client_id, account["username"]
        queues = [session_queue(client_id) for client_id in ids]
        assert [broker.queue(queue)["type"] for queue in queues] == ["quorum", "classic"]
        letters = partial(api.get, "/dead-letters", params={"source": name})
        wait_until(lambda: ok(letters())["items"], "the message never came through")
        ok(api.delete(f"/sources/{name}", params={"purge": True}))
        assert not broker.has_queue(queues[0])


def test_a_queue_that_no_source_has_is_bounded(new, admin):
    orphan = new.mqtt(new.own_account, client_id="tidegate-forgotten")
    assert orphan.subscribe(f"forgotten/+/{ROWS}")

    def limits():
        queue = admin.get("/queues/%2F/mqtt-subscription-tidegate-forgottenqos1").json()
        return queue.get("effective_policy_definition")

    assert wait_until(limits, "it has no policy", step=0.2)["max-length-bytes"] == 50_000_000
