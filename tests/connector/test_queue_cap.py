"""The queue's cap while a connector runs and no worker commits."""

from pika.exceptions import NackError

from tests.connector.rig import fill, numbered


def test_the_default_bounds_hold_for_large_messages(new, ingress):
    tenant = new.tenant()

    taken = fill(new.amqp(tenant.account("d1")), 1_000_000, at_most=80)

    assert 50 <= len(taken) <= 65
    assert ingress.drain(tenant, taken) == taken


def test_small_bounds_hold_in_proportion_and_the_publisher_is_disconnected(new, ingress):
    tenant = new.tenant(incoming_queue_bytes=500_000, in_flight_bytes=200_000)
    device, taken = new.mqtt(tenant.account("d1")), []

    for payload in numbered(20, 50_000):
        if not device.publish(payload):
            break
        taken.append(payload)

    assert 10 <= len(taken) <= 15 and device.closed.is_set()
    assert ingress.drain(tenant, taken) == taken


def test_small_bounds_hold_for_a_burst_that_follows_tiny_messages(new, ingress):
    tenant = new.tenant(incoming_queue_bytes=500_000, in_flight_bytes=200_000)
    device, tiny = new.mqtt(tenant.account("d1")), numbered(5, 20)
    assert device.publish(*tiny)
    ingress.drain(tenant, tiny)

    sent = {device.send(payload): payload for payload in numbered(100, 50_000)}

    device.wait_closed()
    taken = [payload for request, payload in sent.items() if device.succeeded(request)]
    assert 10 <= len(taken) <= 16
    assert ingress.drain(tenant, taken) == tiny + taken


def test_the_bounds_hold_when_tiny_messages_have_opened_the_window(new, ingress):
    tenant = new.tenant()
    amqp, tiny = new.amqp(tenant.account("d1")), numbered(40, 10)
    for payload in tiny:
        amqp.publish(payload)
    ingress.drain(tenant, tiny)

    taken = fill(amqp, 1_000_000, at_most=80)

    assert 50 <= len(taken) <= 75
    assert ingress.drain(tenant, taken) == tiny + taken


def test_empty_messages_fill_the_queue_too(new):
    tenant = new.tenant(incoming_queue_bytes=10_000)
    tenant.set_enabled(False)
    tenant.wait_for(connector=None)
    amqp, taken = new.amqp(tenant.account("d1")), 0

    try:
        for _ in range(100):
            amqp.publish(b"")
            taken += 1
    except NackError:
        pass

    assert taken == 40
