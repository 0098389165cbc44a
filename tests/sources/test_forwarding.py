"""A device whose own queue dead-letters its downlink to somebody else's topic."""

import json
from contextlib import ExitStack, closing, suppress

import pytest
from pika.exceptions import ChannelClosedByBroker

from tests.sources.clients import CONTROL, ROWS, dead_lettering
from tests.sources.gateway import syncing_gateways
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.connectors.rabbitmq.definitions import session_queue
from tidegate.connectors.rabbitmq.management import managed_broker
from tidegate.db.connections import connect
from tidegate.local.waiting import wait_until
from tidegate.schemas.downlink import Downlink
from tidegate.settings import Settings
from tidegate.sources.store import get_source

PAUSE = {
    "control_id": "for-another",
    "control_kind": "pause_lineage",
    "source_table": "readings",
    "server_watermark": 0,
    "state_version": 2**62,
}


@pytest.fixture
def settings(stack):
    variables = stack.endpoints.server_environment().items()
    return Settings(**{name.removeprefix("TIDEGATE_").lower(): value for name, value in variables})


@pytest.fixture
def forward(new, settings):
    """Sends a new device a pause, and returns once its queue has passed that on to a topic."""

    def forward_to(topic):
        tenant, witness = new.tenant(), new.tidegate()
        account = tenant.account("d1")
        assert witness.subscribe(topic)

        def has_passed():
            with suppress(ChannelClosedByBroker):  # Tidegate removes such a queue.
                new.amqp(account).bind(f"{tenant.name}/d1/{CONTROL}", dead_lettering(topic))
            publisher.publish(Downlink(tenant.name, "d1", CONTROL, json.dumps(PAUSE).encode()))
            return witness.received

        wait_until(has_passed, "nothing was forwarded", step=0.3)

    with closing(Publisher(settings)) as publisher:
        yield forward_to


def test_what_is_forwarded_to_an_uplink_is_neither_stored_nor_counted(new, forward):
    victim = new.tenant()
    device = new.mqtt(victim.account("d1"))

    forward(f"{victim.name}/d1/{ROWS}")

    assert device.publish(b"its own")
    letters = wait_until(lambda: victim.items("/dead-letters"), "its own message never came")
    assert [each["code"] for each in letters] == ["invalid_json"]
    assert wait_until(lambda: victim.totals()["messages_received"], "nothing was counted") == 1


def test_the_management_api_also_tells_what_was_forwarded(new, forward, settings):
    victim = new.tenant()
    victim.set_enabled(False)
    victim.wait_for(connector=None)

    forward(f"{victim.name}/d1/{ROWS}")

    with managed_broker(settings) as broker, connect(new.endpoints.postgres_dsn, "tests") as db:
        queue = session_queue(get_source(db, victim.name).client_id)
        topic, payload = wait_until(
            lambda: broker.oldest_message(queue, remove=False), "no message"
        )
    assert (topic, json.loads(payload)) == (None, PAUSE)


def test_the_agent_does_not_obey_another_devices_pause(new, forward, tmp_path):
    victim, acknowledgements = new.tenant(), new.tidegate()
    with ExitStack() as exits:
        (gateway,) = syncing_gateways(victim, 1, tmp_path, exits)
        assert acknowledgements.subscribe(f"{victim.name}/{gateway.name}/sync/ingest/ack")

        forward(f"{victim.name}/{gateway.name}/{CONTROL}")

        gateway.write()
        gateway.wait_until_mirrored()
    assert acknowledgements.received == []
