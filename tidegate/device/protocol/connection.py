"""The connection to the broker, driven from the agent's one thread."""

from __future__ import annotations

import logging
import random
import ssl
import time
from contextlib import suppress
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ..config import PASSWORD_VARIABLE, Broker
from ..errors import DeviceError
from .messages import BATCH_BYTES, DOWNLINK, Message

log = logging.getLogger(__name__)

# Bytes handed to paho that the broker has not acknowledged. It bounds memory, and how long a
# status or an acknowledgement waits behind batches.
_BACKLOG = 4 * BATCH_BYTES
_FIRST_DELAY, _LONGEST_DELAY = 1.0, 60.0
_FIRST_PATIENCE, _LONGEST_PATIENCE = 20.0, 600.0
# A connection that carried messages and lasted this long puts the delay back to its start.
_STEADY_SECONDS = 5.0
_INBOX = 256
# Two agents with one client id each wait as after this many failures: 2 to 8 s.
FAILURES_WITH_TWIN = 3


def reconnect_delay(failures: int) -> float:
    """Return the seconds to wait before connecting again.

    It is random over a widening range, so that a fleet does not come back all at once.
    """
    return random.uniform(0.2, 1) * min(_FIRST_DELAY * 2.0 ** min(failures, 16), _LONGEST_DELAY)


class BrokerConnection:
    """Publishes and receives the device's messages over MQTT, and reconnects when it must.

    Each connection gets a new paho client, so nothing is queued across them. Receipts say what has
    to be sent again, and the broker's acknowledgements only pace the sending.
    """

    def __init__(self, broker: Broker) -> None:
        # Counts the connections that became ready. None while there is none.
        self.session: int | None = None
        self.error: str | None = None
        # Whether the last failure was one that waiting is unlikely to cure.
        self.is_refused = False
        # Whether another agent is known to have this client id, and to end this one's connections.
        self.has_twin = False
        self._broker, self._tls = broker, _tls_context(broker)
        self._address = f"{broker.host}:{broker.port}"
        self._client: mqtt.Client | None = None
        self._inbox: list[Message] = []
        self._unacknowledged: dict[int, int] = {}
        self._failure: str | None = None
        self._sessions = self._failures = 0
        self._connect_at = self._connected_at = self._progress_at = 0.0
        self._patience = _FIRST_PATIENCE
        self._was_acknowledged = False

    @property
    def room(self) -> int:
        """How many more bytes may be published before the broker acknowledges some."""
        return _BACKLOG - sum(self._unacknowledged.values())

    def publish(self, message: Message) -> None:
        """Publish at QoS 1. Without a connection, the message is dropped."""
        if self._client and self.session:
            if not self._unacknowledged:
                self._progress_at = time.monotonic()
            topic = f"{self._broker.root}/{message.channel}"
            sent = self._client.publish(topic, message.payload, qos=1)
            self._unacknowledged[sent.mid] = len(message.payload)

    def poll(self, timeout: float) -> list[Message]:
        """Send and receive for up to `timeout` seconds, and return the messages that came."""
        if self._client is None:
            if time.monotonic() < self._connect_at:
                time.sleep(timeout)
                return []
            self._connect()
        try:
            if self._client:
                self._run_network_loop(self._client, timeout)
        except OSError as error:
            self._failure = f"lost the connection to {self._address}: {error}"
        awaits_ack = self._unacknowledged or not self.session
        if (
            not self._failure
            and awaits_ack
            and time.monotonic() - self._progress_at > self._patience
        ):
            # A full queue at the broker looks like this, and so does a very slow line.
            self._failure = f"{self._address} acknowledged nothing for {self._patience:.0f} s"
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE)
        if self._failure:
            self._schedule_reconnect(self._failure)
        inbox, self._inbox = self._inbox, []
        return inbox

    def close(self) -> None:
        """Disconnect, after up to a second for the broker to acknowledge what was published."""
        deadline = time.monotonic() + 1
        while self.session and self._unacknowledged and time.monotonic() < deadline:
            self.poll(0.05)
        self._disconnect()

    def _run_network_loop(self, client: mqtt.Client, timeout: float) -> None:
        while True:  # paho reads about one packet a call.
            before = len(self._inbox), len(self._unacknowledged)
            if client.loop(timeout) != mqtt.MQTT_ERR_SUCCESS:
                hint = "" if self.session else " before it let the device in"
                if self._tls and not self.session:
                    hint += ": does it want a client certificate, or another one?"
                self._failure = self._failure or f"{self._address} closed the connection{hint}"
                return
            if before == (len(self._inbox), len(self._unacknowledged)) or before[0] > _INBOX:
                return
            timeout = 0

    def _connect(self) -> None:
        broker = self._broker
        client = mqtt.Client(CallbackAPIVersion.VERSION2, broker.username, clean_session=False)
        client.username_pw_set(broker.username, broker.password)
        client.max_inflight_messages_set(0)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_publish
        self.is_refused = False
        try:
            client.connect(broker.host, broker.port, keepalive=60)
        except (OSError, ValueError) as error:
            self.is_refused = isinstance(error, ssl.SSLCertVerificationError)
            self._failure = f"cannot connect to {self._address}: {error}"
        else:
            self._client, self._progress_at = client, time.monotonic()

    def _schedule_reconnect(self, failure: str) -> None:
        now = time.monotonic()
        if self._was_acknowledged and now - self._connected_at > _STEADY_SECONDS:
            self._failures = 0
        if self.has_twin and self.session:  # Come back soon, in case the other has been stopped.
            self._failures = FAILURES_WITH_TWIN
        delay = reconnect_delay(self._failures)
        self._failures, self._connect_at = self._failures + 1, now + delay
        if failure != self.error:
            log.log(logging.ERROR if self.is_refused else logging.WARNING, "%s", failure)
        self.error, self._failure = failure, None
        self._disconnect()

    def _disconnect(self) -> None:
        if self._client:
            with suppress(OSError):
                self._client.disconnect()
            if connection := self._client.socket():
                connection.close()
        self._client, self.session, self._unacknowledged = None, None, {}
        self._was_acknowledged = False

    def _on_connect(self, client: mqtt.Client, _: Any, __: Any, code: ReasonCode, ___: Any) -> None:
        if not code.is_failure:
            client.subscribe([(f"{self._broker.root}/{channel}", 1) for channel in DOWNLINK])
            return
        self._failure = f"{self._address} refused {self._broker.username!r}: {code}"
        if code in ("Bad user name or password", "Not authorized"):
            self._failure += f". Check the username, and {PASSWORD_VARIABLE} or password_file"
            self.is_refused = True

    def _on_subscribe(self, _: Any, __: Any, ___: int, codes: list[ReasonCode], *____: Any) -> None:
        if any(code.is_failure for code in codes):
            self._failure = f"{self._address} does not let this account read {self._broker.root!r}"
            self.is_refused = True
            return
        self._sessions += 1
        self.session, self.error, self._connected_at = self._sessions, None, time.monotonic()
        log.info("connected to %s as %s", self._address, self._broker.root)

    def _on_message(self, _: Any, __: Any, message: mqtt.MQTTMessage) -> None:
        channel = message.topic.removeprefix(f"{self._broker.root}/")
        self._inbox.append(Message(channel, bytes(message.payload)))

    def _on_publish(self, _: Any, __: Any, mid: int, *___: Any) -> None:
        # Only the acknowledged one goes: a message that was passed over stays in paho's memory.
        self._unacknowledged.pop(mid, None)
        self._progress_at, self._was_acknowledged = time.monotonic(), True


def _tls_context(broker: Broker) -> ssl.SSLContext | None:
    if not broker.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise DeviceError(f"cannot use ca_file {broker.ca_file}: {error}") from None
    try:
        if broker.cert_file:
            # An empty passphrase, since OpenSSL would otherwise ask on the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        files = f"cert_file {broker.cert_file} with the key in {broker.key_file or 'it'}"
        raise DeviceError(f"cannot use {files}: {error}") from None
    return context
