"""What each kind of publisher sees when its source's queue is full."""

import pika
import pytest
from paho.mqtt.client import MQTTv5

from tests.connector.rig import numbered

FITS = numbered(5)
TOO_MANY = b"x" * 1000


@pytest.fixture(scope="module", autouse=True)
def maintenance(deployment):
    deployment.connector.stop()


def full_source(new):
    tenant = new.tenant(incoming_queue_bytes=5000)
    assert new.mqtt(tenant.account("filler")).publish(*FITS)
    return tenant


def test_only_mqtt_publishers_that_await_an_answer_are_disconnected(new, ingress, deployment):
    # One test, since each would have to wait for the same look at the broker.
    tenant, other = full_source(new), new.tenant()
    names = ("qos0", "qos1", "qos2", "qos1-idle")
    qos_0, qos_1, qos_2, idle = (new.mqtt(tenant.account(name)) for name in names)
    version_5 = new.mqtt(tenant.account("v5"), protocol=MQTTv5)
    amqp, namesake = new.amqp(tenant.account("amqp")), new.mqtt(other.account("qos1"))

    qos_0.send(TOO_MANY, qos=0)
    assert qos_0.is_alive()
    with pytest.raises(pika.exceptions.NackError):
        amqp.publish(TOO_MANY)
    unanswered = [(qos_1, qos_1.send(TOO_MANY)), (qos_2, qos_2.send(TOO_MANY, qos=2))]
    answered = version_5.send(TOO_MANY)

    for publisher, request in unanswered:
        publisher.wait_closed()
        assert request not in publisher.answers
    version_5.wait_closed()
    assert version_5.answers[answered] == "Implementation specific error"
    tenant.wait_for(overflows=5, last_overflow_at=bool, queue_bytes=5000)
    assert tenant.totals()["overflows"] == 5
    assert qos_0.is_alive() and idle.is_alive() and namesake.publish(b"other source")
    assert other.state()["overflows"] == 0

    connector = deployment.start("connector")
    assert ingress.drain(tenant, FITS) == FITS
    amqp.publish(b"room again")
    assert ingress.drain(tenant, [b"room again"]) == [*FITS, b"room again"]
    connector.stop()


def test_a_higher_cap_takes_effect_on_a_full_queue(new):
    tenant = full_source(new)
    amqp = new.amqp(tenant.account("d1"))

    tenant.set_policy(incoming_queue_bytes=7000)

    amqp.publish(TOO_MANY)
    amqp.publish(TOO_MANY)
    with pytest.raises(pika.exceptions.NackError):
        amqp.publish(TOO_MANY)


def test_the_default_cap_is_fifty_megabytes(new):
    amqp = new.amqp(new.tenant().account("d1"))

    for _ in range(10):
        amqp.publish(b"x" * 5_000_000)

    with pytest.raises(pika.exceptions.NackError):
        amqp.publish(b"x")


def test_qos_2_is_taken_as_qos_1_while_there_is_room(new):
    tenant = new.tenant()
    device = new.mqtt(tenant.account("d1"))

    assert device.publish(b"stored", qos=2)

    tenant.wait_for(queue_messages=1)


def test_mqtt_5_refuses_qos_2_even_while_there_is_room(new):
    device = new.mqtt(new.tenant().account("d1"), protocol=MQTTv5)

    assert not device.publish(b"refused", qos=2)
    device.wait_closed()
