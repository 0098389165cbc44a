"""One connector lives through the death, and the loss, of each server."""

import random
import shutil
from contextlib import closing

import pika
import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.connector.rig import Ingress, numbered
from tests.sources.clients import ROWS, ok
from tidegate.local.readiness import is_ready
from tidegate.local.waiting import wait_until
from tidegate.topics.kafka import INGRESS


def test_a_queue_survives_a_kill_of_the_broker(new, ingress, deployment):
    tenant, sent = new.tenant(in_flight_bytes=5000), numbered(200)
    account = tenant.account("d1")
    assert new.mqtt(account).publish(*sent)

    with deployment.servers.down("broker"):
        refused = deployment.api.post(f"{tenant.path}/devices", json={"name": "d2"})
        assert refused.status_code == 503
        assert ok(deployment.api.get(f"{tenant.path}/devices/d1"))["connected"] is None

    tenant.set_policy(in_flight_bytes=None)
    assert ingress.drain(tenant, sent) == sent
    assert new.mqtt(tenant.account("d2")).publish(b"the refused request left nothing behind")


def test_a_broker_that_comes_back_empty_is_repaired(new, ingress, deployment):
    tenant, disabled = new.tenant(), new.tenant(incoming_queue_bytes=1000)
    disabled.set_enabled(False)
    account, revoked, waiting = tenant.account("d1"), tenant.account("d2"), disabled.account("d1")
    ok(deployment.api.post(f"{tenant.path}/devices/d2/revoke"))

    with deployment.servers.down("broker"):
        wait_until(lambda: "no MQTT broker" in deployment.connector.get("/readyz").text, "ready")
        shutil.rmtree(deployment.servers.data_dir / "broker/data")

    for device in (account, waiting):
        wait_until(lambda d=device: new.mqtt(d).let_in, "an account is still missing", step=0.5)
    assert new.mqtt(account).publish(b"with the old password")
    assert ingress.wait_for(tenant, 1)[0].payload == b"with the old password"
    assert not new.mqtt(revoked).let_in
    assert not new.mqtt(account).publish(b"foreign", topic=f"{waiting['root_topic']}/{ROWS}")
    amqp = new.amqp(waiting)
    amqp.publish(b"x" * 1000)
    with pytest.raises(pika.exceptions.NackError):
        amqp.publish(b"x")
    deployment.connector.wait_ready()


def test_messages_wait_at_the_broker_while_postgres_is_down(new, ingress, deployment):
    tenant, sent = new.tenant(), numbered(400)
    device = new.mqtt(tenant.account("d1"))
    assert device.publish(sent[0])
    ingress.wait_for(tenant, 1)

    with deployment.servers.down("postgres"):
        wait_until(lambda: "no leases" in deployment.connector.get("/readyz").text, "it is ready")
        assert device.publish(*sent[1:])
        assert deployment.connector.get("/healthz").is_success
        assert ingress.payloads(tenant) == sent[:1]

    assert ingress.drain(tenant, sent) == sent


def test_a_size_limit_that_was_lowered_is_raised_and_cuts_nothing(new, ingress):
    large = random.Random(1).randbytes(2_000_000)  # Compression does not make it fit.
    tenant, sent = new.tenant(), [b"before", large, b"after"]
    lowered = ConfigEntry(
        "max.message.bytes", "1048588", incremental_operation=AlterConfigOpType.SET
    )
    change = ConfigResource("topic", INGRESS.name, incremental_configs=[lowered])
    admin = AdminClient({"bootstrap.servers": new.endpoints.kafka_bootstrap})
    device = new.mqtt(tenant.account("d1"))
    admin.incremental_alter_configs([change])[change].result()

    assert device.publish(*sent)

    assert ingress.drain(tenant, sent) == sent


def test_a_lost_topic_is_made_again_and_halts_no_source(new, ingress, deployment):
    tenant, sent = new.tenant(in_flight_bytes=5000), numbered(20)
    assert new.mqtt(tenant.account("d1")).publish(*sent)
    ingress.commit(tenant, ingress.wait_for(tenant, 5))
    tenant.wait_for(in_flight_bytes=5000, queue_messages=10)

    admin = AdminClient({"bootstrap.servers": new.endpoints.kafka_bootstrap})
    admin.delete_topics([INGRESS.name])[INGRESS.name].result()

    # Offsets have begun again, below the position that was committed.
    tenant.wait_for(in_flight_bytes=5000, queue_messages=5)
    wait_until(lambda: is_ready("kafka", new.endpoints), "the new topic has no leader")
    with closing(Ingress(new.endpoints, from_start=True)) as afresh:
        assert afresh.drain(tenant, sent[10:]) == sent[10:]
