"""The connection to the broker, driven from the agent's one thread."""

from __future__ import annotations

import logging
import math
import random
import ssl
import time
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.reasoncodes import ReasonCode

from tidegate.wire.messages import PACKET_OVERHEAD, RECIPIENT

from ..errors import public_text
from ..queue.changes import BATCH_BYTES
from ..settings.account import Account
from ..settings.config import PASSWORD_VARIABLE, Broker
from . import pacing
from .enrol import EnrolmentFailed, enrol, report_lockout
from .messages import DOWNLINK, Message
from .transport import Transport, tls_context

log = logging.getLogger(__name__)

# Bytes handed to paho that the broker has not acknowledged. It bounds memory.
_BACKLOG = 4 * BATCH_BYTES
_FIRST_DELAY, _MAX_DELAY = 1.0, 60.0
_FIRST_ACK_TIMEOUT, _MAX_ACK_TIMEOUT = 20.0, 600.0
# A connection that carried messages and lasted this long puts the delay back to its start.
_STEADY_SECONDS = 5.0
_FIRST_CONNECT_TIMEOUT, _MAX_CONNECT_TIMEOUT = 5.0, 40.0
_INBOX = 256
_FIRST_REPORT_DELAY, _MAX_REPORT_DELAY = 10.0, 3600.0
# A broker that hangs up this soon after a message, beyond two round trips, may have refused it.
_PROMPT_SECONDS = 2.0
# Two agents with one client id each wait as after this many failures: 2 to 8 s.
FAILURES_AS_DUPLICATE = 3


def reconnect_delay(failures: int) -> float:
    """Return the seconds to wait before connecting again.

    It is random over a widening range, so that a fleet does not come back all at once.
    """
    return random.uniform(0.2, 1) * min(_FIRST_DELAY * 2.0 ** min(failures, 16), _MAX_DELAY)


class BrokerConnection:
    """Publishes and receives the device's messages over MQTT, and reconnects when it must.

    Each connection gets a new paho client, so nothing is queued across them. Receipts say what has
    to be sent again, and the broker's acknowledgements only pace the sending.
    """

    def __init__(self, broker: Broker, max_rate: float | None = None) -> None:
        # Counts the connections that became ready. None while there is none.
        self.session: int | None = None
        self.error: str | None = None
        # Whether the last failure was one that waiting is unlikely to cure.
        self.is_refused = False
        # Whether another agent is known to have this client id, and to end this one's connections.
        self.is_duplicate = False
        self._broker, self._tls = broker, tls_context(broker) if broker.tls else None
        self._address = f"{broker.host}:{broker.port}"
        self._client: Transport | None = None
        self._pacer, self._limits = pacing.Pacer(max_rate), pacing.SizeLimits()
        self._mqtt_5 = True
        # Of this connection: the largest message that was acknowledged, and the one since then
        # that the broker may find too large, with the time after which a hang-up is not prompt.
        self._largest_taken, self._suspect_bytes, self._prompt_until = 0, 0, 0.0
        self._has_warned_of_recipient = False
        # This connection's bytes at the last look, and the bytes that `take_traffic` has not had.
        self._counts, self._traffic = (0, 0), 0
        # How many bytes the other end will have taken with the oldest unacknowledged message.
        self._awaited_to = 0
        self._inbox: list[Message] = []
        self._unacknowledged: dict[int, int] = {}
        self._failure: str | None = None
        self._sessions = self._failures = 0
        self._connect_at = self._connected_at = self._progress_at = 0.0
        self._ack_timeout, self._connect_timeout = _FIRST_ACK_TIMEOUT, _FIRST_CONNECT_TIMEOUT
        self._was_acknowledged = False
        # Whether the broker has just refused a password of the account, and when to tell the cloud.
        self._was_denied = False
        self._report_at, self._report_delay = 0.0, _FIRST_REPORT_DELAY

    @property
    def account(self) -> Account | None:
        """The account that the unit has enrolled for, if it has."""
        return self._broker.account

    @property
    def room(self) -> int:
        """How many more bytes may be published before the broker acknowledges some."""
        return _BACKLOG - sum(self._unacknowledged.values())

    @property
    def opens_at(self) -> float:
        """When `link` has room again, if no acknowledgement comes first."""
        return self._pacer.opens_at if self.room > 0 else math.inf

    def limit_rate(self, max_rate: float | None) -> None:
        self._pacer.limit(max_rate)

    def link(self, now: float) -> pacing.Link:
        size = int(min(self._pacer.batch_bytes, self._limits.batch_bytes(now)))
        age = now - self._connected_at if self.session else 0.0
        room, latency = size if now >= self.opens_at else 0, self._pacer.latency(now)
        return pacing.Link(room, size, latency, age, self._limits.max_payload(now))

    def take_traffic(self) -> int:
        """Return the bytes that have crossed the link, both ways, since the last call."""
        traffic, self._traffic = self._traffic, 0
        return traffic

    def publish(self, message: Message) -> None:
        """Publish at QoS 1. The message is dropped without a connection, or if it is too large."""
        size, now = len(message.payload), time.monotonic()
        if size > self._limits.max_payload(now):
            log.error("%s takes no %d bytes on %s", self._address, size, message.channel)
        elif self._client and self.session:
            is_first = not self._unacknowledged
            topic = f"{self._broker.root}/{message.channel}"
            sent = self._client.publish(topic, message.payload, qos=1)
            self._unacknowledged[sent.mid] = size
            if is_first:
                self._await_oldest()
            if size > max(2 * self._largest_taken, self._suspect_bytes):
                self._suspect_bytes = size
                self._prompt_until = now + _PROMPT_SECONDS + 2 * self._pacer.round_trip
            self._pacer.note_sent(sent.mid, len(topic) + size, now)

    def poll(self, timeout: float) -> list[Message]:
        """Send and receive for up to `timeout` seconds, and return the messages that came."""
        if self._client is None:
            if time.monotonic() < self._connect_at:
                time.sleep(timeout)
                return []
            self._connect()
        try:
            if self._client and not self._failure:
                self._run_network_loop(self._client, timeout)
        except OSError as error:
            self._failure = f"lost the connection to {self._address}: {error}"
        self._count_traffic()
        if self._failure:
            self._note_hang_up()
        elif self._is_stalled():
            # A full queue at the broker looks like this.
            self._failure = f"{self._address} acknowledged nothing for {self._ack_timeout:.0f} s"
            self._ack_timeout = min(2 * self._ack_timeout, _MAX_ACK_TIMEOUT)
        if self._was_denied and self.account:
            self._handle_denial(self.account)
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

    def _handle_denial(self, account: Account) -> None:
        """Try the account's other password at once. With none left, tell the cloud."""
        self._was_denied, self.is_refused = False, account.note_refused()
        if not self.is_refused:
            self._failure = None
            self._disconnect()
        elif (now := time.monotonic()) >= self._report_at:
            self._report_at = now + self._report_delay
            self._report_delay = min(2 * self._report_delay, _MAX_REPORT_DELAY)
            report_lockout(self._broker, account, self._connect_timeout)

    def _note_hang_up(self) -> None:
        """Treat a lost connection as a sign of a size limit that the broker did not announce."""
        now = time.monotonic()
        is_prompt = now < self._prompt_until
        if self._limits.note_hang_up(self._suspect_bytes, now, is_prompt=is_prompt) and is_prompt:
            self._failure = (
                f"{self._failure}, perhaps over a message of {self._suspect_bytes} bytes"
            )
            self._failures = 0

    def _await_oldest(self) -> None:
        self._progress_at = time.monotonic()
        self._awaited_to = self._counts[0] + next(iter(self._unacknowledged.values()), 0)

    def _is_stalled(self) -> bool:
        """Return whether an answer is overdue, although no bytes are moving.

        A proxy on the way may have taken the bytes long before it passes them on, so a large
        message also gets the time that it should need.
        """
        timeout = self._ack_timeout + min(2 * self._pacer.expected_wait, _MAX_ACK_TIMEOUT)
        awaits_ack = bool(self._unacknowledged) or not self.session
        return awaits_ack and time.monotonic() - self._progress_at > timeout

    def _count_traffic(self) -> None:
        counts = self._client.traffic() if self._client else self._counts
        # Bytes sent after the oldest unacknowledged message do not count: it may be dropped.
        if self._counts[0] < min(counts[0], self._awaited_to):
            self._progress_at = time.monotonic()
        self._traffic += max(sum(counts) - sum(self._counts), 0)
        self._counts = counts

    def _run_network_loop(self, client: Transport, timeout: float) -> None:
        while True:  # paho reads about one packet a call.
            client.is_sending = bool(self._unacknowledged)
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
        self.is_refused = False
        try:
            if enrolment := self._broker.enrolment:
                self._broker = enrol(self._broker, enrolment, self._connect_timeout)
            client = self._client = Transport(
                self._broker, self._tls, self._connect_timeout, mqtt_5=self._mqtt_5
            )
            client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
            client.on_message, client.on_publish = self._on_message, self._on_publish
            client.open_session()
        except EnrolmentFailed as error:
            self.is_refused, self._failure = error.is_refusal, str(error)
        except (OSError, ValueError) as error:
            self.is_refused = isinstance(error, ssl.SSLCertVerificationError)
            self._failure = f"cannot connect to {self._address}: {error}"
        if "timed out" in (self._failure or ""):  # A handshake takes long on a slow link.
            self._connect_timeout = min(2 * self._connect_timeout, _MAX_CONNECT_TIMEOUT)
        self._progress_at = time.monotonic()

    def _schedule_reconnect(self, failure: str) -> None:
        now = time.monotonic()
        if self._was_acknowledged and now - self._connected_at > _STEADY_SECONDS:
            self._failures = 0
        if self.is_duplicate and self.session:  # Retry soon: the other agent may have stopped.
            self._failures = FAILURES_AS_DUPLICATE
        delay = reconnect_delay(self._failures)
        self._failures, self._connect_at = self._failures + 1, now + delay
        if failure != self.error:
            public = failure.replace(repr(self._broker.username), "the unit")
            level = logging.ERROR if self.is_refused else logging.WARNING
            log.log(level, "%s", failure, extra=public_text(public))
        self.error, self._failure = failure, None
        self._disconnect()

    def _disconnect(self) -> None:
        if self._client:
            self._count_traffic()
            self._client.release()
        self._pacer.note_loss(time.monotonic())
        self._counts, self._awaited_to = (0, 0), 0
        self._largest_taken = self._suspect_bytes = 0
        self._client, self.session, self._unacknowledged = None, None, {}
        self._was_acknowledged = False

    def _on_connect(self, client: Any, _: Any, __: Any, code: ReasonCode, granted: Any) -> None:
        if code == "Unsupported protocol version":
            self._mqtt_5 = not self._mqtt_5
        if not code.is_failure:
            if self.account:
                self.account.note_accepted(client.sent_password)
                self._report_at, self._report_delay = 0.0, _FIRST_REPORT_DELAY
            packet_bytes = getattr(granted, "MaximumPacketSize", math.inf)
            self._limits.announced = packet_bytes - PACKET_OVERHEAD
            client.limit_unacknowledged(getattr(granted, "ReceiveMaximum", 0))
            self._progress_at = time.monotonic()
            client.subscribe([(f"{self._broker.root}/{channel}", 1) for channel in DOWNLINK])
            return
        self._failure = f"{self._address} refused {self._broker.username!r}: {code}"
        if code in ("Bad user name or password", "Not authorized"):
            self._failure += (
                ". An operator may have revoked or replaced this unit"
                if self.account
                else f". Check the username, and {PASSWORD_VARIABLE} or password_file"
            )
            self.is_refused = self._was_denied = True

    def _on_subscribe(self, _: Any, __: Any, ___: int, codes: list[ReasonCode], *____: Any) -> None:
        if any(code.is_failure for code in codes):
            self._failure = f"{self._address} does not let this account read {self._broker.root!r}"
            self.is_refused = True
            return
        self._sessions += 1
        self._pacer.note_connection(time.monotonic() - self._progress_at)
        self.session, self.error, self._connected_at = self._sessions, None, time.monotonic()
        log.info("connected to %s as %s", self._address, self._broker.root)

    def _on_message(self, client: Any, _: Any, message: mqtt.MQTTMessage) -> None:
        root = self._broker.root
        channel = client.topic_of(message).removeprefix(f"{root}/")
        recipient = dict(getattr(message.properties, "UserProperty", ())).get(RECIPIENT, root)
        if recipient == root:
            self._inbox.append(Message(channel, bytes(message.payload)))
        elif not self._has_warned_of_recipient:  # Another device's queue has forwarded it.
            text = "ignoring messages that were meant for others"
            log.warning("%s, such as %r", text, recipient, extra=public_text(text))
            self._has_warned_of_recipient = True

    def _on_publish(self, _: Any, __: Any, mid: int, code: ReasonCode, ___: Any) -> None:
        if code.is_failure:  # As at a full queue. With 3.1.1, there is no acknowledgement at all.
            self._suspect_bytes = 0
            return
        # Remove only this message. An earlier one without an acknowledgement stays in paho.
        size = self._unacknowledged.pop(mid, 0)
        self._largest_taken = max(self._largest_taken, size)
        self._suspect_bytes = 0 if size >= self._suspect_bytes else self._suspect_bytes
        self._limits.note_acknowledged(size)
        self._pacer.note_acknowledged(mid, time.monotonic())
        self._was_acknowledged = True
        self._await_oldest()
