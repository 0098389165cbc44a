"""A paho client for taking many messages. It uses private parts of paho.

paho parses the MQTT 5 properties of every message, and hangs up on those that it dislikes though
the broker took them. The message would come again and block its source for ever. Tidegate has no
need to parse properties, so they are skipped. paho also makes four system calls a message to read
it and one to acknowledge it; here many messages share each.
"""

import struct
from collections.abc import Callable, Iterable
from io import BytesIO

from paho.mqtt.client import PUBACK, Client
from paho.mqtt.enums import MQTTErrorCode

from tidegate.wire.messages import RECIPIENT

# One read is also one source's turn, so busy sources get equal shares of the connector.
_READ_BYTES = 256 * 1024
_PUBACK = struct.Struct("!BBH")
# How the user property begins that Tidegate puts on each message to a device.
_NAMES_RECIPIENT = struct.pack("!BH", 0x26, len(RECIPIENT)) + RECIPIENT.encode()

OnDelivery = Callable[[str | None, bytes, int | None], None]
"""Takes the topic, the payload, and the packet id, which is None at QoS 0.

The topic is None if no device published the message: a queue has forwarded it from a downlink.
"""


class Receiver(Client):
    """An MQTT 5 client that reads and acknowledges in bulk, subscribed at QoS 1 or less.

    Call `read_packets` instead of `loop_read`.
    """

    on_delivery: OnDelivery
    redelivered = False
    """Whether the broker had already sent the latest message once."""
    _read_ahead: BytesIO | None = None
    _read_ahead_bytes = 0

    def read_packets(self) -> None:
        """Read from the socket once, and handle every packet that is then complete."""
        self._read_ahead = None
        self.loop_read()
        while self._sock and self._has_more():
            self.loop_read()
        self._read_ahead = None

    def ack_all(self, packet_ids: Iterable[int]) -> None:
        """Queue a PUBACK for each packet id, all in one write."""
        packets = b"".join(_PUBACK.pack(PUBACK, 2, packet_id) for packet_id in packet_ids)
        self._packet_queue(PUBACK, packets, 0, 1)

    def _has_more(self) -> bool:
        return self._read_ahead is not None and self._read_ahead.tell() < self._read_ahead_bytes

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._read_ahead is None:
            # More than a TLS record, so nothing stays behind where the event loop cannot see it.
            data = super()._sock_recv(_READ_BYTES)
            self._read_ahead, self._read_ahead_bytes = BytesIO(data), len(data)
            return self._read_ahead.read(bufsize)
        if data := self._read_ahead.read(bufsize):
            return data
        raise BlockingIOError

    def _handle_publish(self) -> MQTTErrorCode:
        packet = self._in_packet["packet"]
        at = 2 + (packet[0] << 8 | packet[1])
        # An AMQP routing key may be any bytes.
        topic, packet_id = packet[2:at].decode(errors="replace"), None
        if self._in_packet["command"] & 0b110:
            packet_id = packet[at] << 8 | packet[at + 1]
            at += 2
        self.redelivered = bool(self._in_packet["command"] & 0b1000)
        payload_at = _after_properties(packet, at)
        is_forwarded = packet.find(_NAMES_RECIPIENT, at, payload_at) >= 0
        payload = bytes(memoryview(packet)[payload_at:])
        self.on_delivery(None if is_forwarded else topic, payload, packet_id)
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _after_properties(packet: bytearray, at: int) -> int:
    """Return the index after the MQTT 5 properties that begin at `at`.

    Their length comes first, seven bits to a byte, with the top bit set on all but the last.
    """
    length = shift = 0
    while packet[at] & 0x80:
        length |= (packet[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return at + 1 + (length | packet[at] << shift)
