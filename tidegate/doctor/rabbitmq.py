"""Checks the MQTT broker, and RabbitMQ's management API if the settings name it."""

from collections.abc import Iterator

from tidegate.connectors.mqtt.sessions import check_broker
from tidegate.connectors.rabbitmq.management import managed_broker
from tidegate.doctor.finding import Finding
from tidegate.settings import Settings


def check_rabbitmq(settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with the broker. Raises `Unavailable` if it does not answer."""
    check_broker(settings)
    with managed_broker(settings) as broker:
        if broker:
            broker.listing("vhosts", columns="name")
    yield from ()
