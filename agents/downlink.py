"""The downlink agents: controls and receipts, from Kafka to the devices."""

import logging

import msgspec
from faust import StreamT

from tidegate.agents.runtime.driver import App
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.schemas.downlink import DownlinkRecord
from tidegate.topics.kafka import CONTROLS, DOWNLINK

log = logging.getLogger(__name__)


def add_downlink_agents(app: App, publisher: Publisher) -> None:
    """Register an agent for each of the two topics.

    A record is forwarded however old it is, since a device obeys only the highest `state_version`.
    """

    async def forward(records: StreamT[bytes]) -> None:
        async for record in records:
            try:
                publisher.publish(*msgspec.msgpack.decode(record, type=DownlinkRecord).messages)
            except Exception as error:
                log.warning("passed over a record for devices: %s", error)

    for name in (CONTROLS.name, DOWNLINK.name):
        app.agent(app.topic(name, key_serializer="raw", value_serializer="raw"), name=name)(forward)
