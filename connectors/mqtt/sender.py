"""A paho client for sending many small messages. It uses private parts of paho.

paho makes two system calls for each message, and after each the thread waits for the interpreter's
lock, which a busy ingest lane gives up only once a millisecond. Here many messages share them.
"""

from collections.abc import Iterable

from paho.mqtt.client import PUBLISH, Client, MQTTMessageInfo
from paho.mqtt.properties import VariableByteIntegers

_USER_PROPERTY = b"\x26"


class Sender(Client):
    """An MQTT 5 client that can publish in bulk at QoS 0."""

    def publish_all(self, messages: Iterable[tuple[str, tuple[str, str], bytes]]) -> None:
        """Queue messages in one write. Each is a topic, one user property and a payload.

        Like any at QoS 0, they are dropped while there is no connection.
        """
        packets = b"".join(_packet(*each) for each in messages)
        if packets and self.is_connected():
            self._packet_queue(PUBLISH, packets, 0, 0, MQTTMessageInfo(0))


def _packet(topic: str, user_property: tuple[str, str], payload: bytes) -> bytes:
    properties = _USER_PROPERTY + b"".join(map(_text, user_property))
    return bytes([PUBLISH]) + _sized(_text(topic) + _sized(properties) + payload)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(2) + encoded


def _sized(data: bytes) -> bytes:
    return bytes(VariableByteIntegers.encode(len(data))) + data  # type: ignore[no-untyped-call]
