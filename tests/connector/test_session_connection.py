"""A connection on its own, over TLS, where a read can leave data that no poll would report."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.device.broker import PASSWORD, Broker
from tests.sources.clients import ROWS, Mqtt
from tidegate.connectors.mqtt.connection import SessionConnection
from tidegate.local.waiting import wait_until
from tidegate.settings import Settings

SIZES = [0, 1, 127, 128, 16_383, 16_384, 16_385, 300_000, 3_000_000, *[10] * 300]


@pytest.fixture
def broker(tmp_path):
    started = Broker(tmp_path)
    started.start()
    yield started
    started.stop()


def test_payloads_of_any_size_come_whole_through_a_small_window(broker, tmp_path):
    settings = Settings(
        postgres_dsn="unused",
        kafka_bootstrap="unused",
        mqtt_url=f"mqtts://cloud:{PASSWORD.replace(' ', '%20')}@127.0.0.1:{broker.tls_port}",
        mqtt_ca_file=tmp_path / "ca.pem",
        mqtt_cert_file=tmp_path / "client.pem",
        mqtt_key_file=tmp_path / "client.pem",
    )
    account = {"username": "gateway", "password": PASSWORD, "root_topic": "plant/d1"}
    sent = [(f"plant/d1/{ROWS}", bytes([n % 256]) * size) for n, size in enumerate(SIZES)]
    received, endings = [], []

    def publish(connection):
        wait_until(lambda: connection.connected or endings, "it did not connect")
        device = Mqtt(f"mqtt://127.0.0.1:{broker.port}", account)
        assert device.publish(*(payload for _, payload in sent))
        device.close()
        wait_until(lambda: len(received) == len(sent) or endings, "a message did not come")

    async def receive():
        def on_delivery(topic, payload, packet_id):
            received.append((topic, payload))
            connection.ack(packet_id)

        source = SimpleNamespace(name="plant", client_id="tidegate-plant")
        connection = SessionConnection(settings, source, 8, on_delivery, endings.append)
        await asyncio.to_thread(publish, connection)
        connection.leave()
        await asyncio.to_thread(wait_until, lambda: endings, "it did not leave")

    asyncio.run(receive())

    assert endings == [None]
    assert received == sent
