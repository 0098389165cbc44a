"""A device that does exactly what a test tells it to, over real MQTT."""

import json
import secrets
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from tidegate.local.waiting import wait_until
from tidegate.testing.script import Json, TableScript
from tidegate.topics.mqtt import Down, Up
from tidegate.wire.compact import Marker

__all__ = ["ScriptedDevice", "hang_up"]

_TIMEOUT = 60


class ScriptedDevice:
    """A device that sends what a test tells it to, and records controls and receipts.

    It does not obey them: a paused table can still send. Unless `chained`, its batches use only the
    base protocol. While `auto_ack` is set, it acknowledges each control as it comes.
    """

    def __init__(self, mqtt_url: str, account: Json, *, chained: bool = False) -> None:
        self.name: str = account["name"]
        self.account, self.chained, self.auto_ack = account, chained, True
        self.controls: list[Json] = []
        self.receipts: list[Json] = []
        self._url = urlsplit(mqtt_url)
        self._tables: dict[str, TableScript] = {}
        self._awaited: set[str] = set()
        self._client: Client | None = None

    def connect(self) -> None:
        """Connect, and wait until subscribed. The broker keeps the session while it is offline."""
        username = self.account["username"]
        client = Client(CallbackAPIVersion.VERSION2, client_id=username, clean_session=False)
        client.username_pw_set(username, self.account["password"])
        subscribed: list[object] = []
        client.on_socket_open = _send_at_once
        client.on_connect = self._subscribe
        client.on_subscribe = lambda *granted: subscribed.append(granted)
        client.on_message = self._on_message
        client.reconnect_delay_set(1, 2)
        self._client = client
        client.connect(self._url.hostname or "", self._url.port or 1883)
        client.loop_start()
        wait_until(lambda: subscribed, f"{self.name} could not subscribe", _TIMEOUT, 0.01)

    def disconnect(self) -> None:
        """Go offline, until the next `connect`."""
        if client := self._client:
            hang_up(client)
        self._client = None

    def table(self, name: str) -> TableScript:
        """Return the script that builds this table's batches, making it on first use."""
        return self._tables.setdefault(name, TableScript(name, chained=self.chained))

    def send(self, table: str, rows: Iterable[Json] = (), **options: Any) -> Json:
        """Publish the table's next batch, and return it. See `TableScript.batch`."""
        self.publish(batch := self.table(table).batch(rows, **options))
        return batch

    def publish(self, message: Json | bytes, channel: str = Up.ROWS) -> None:
        """Publish any JSON or bytes, and wait until the broker has the message."""
        sent = self._send(channel, message)
        sent.wait_for_publish(_TIMEOUT)
        if not sent.is_published():
            raise TimeoutError(f"the broker did not take a message from {self.name}")

    def ack(self, control: Json) -> None:
        """Acknowledge a control."""
        self.publish(_ack(control), Up.ACK)

    def status(self, *tables: str) -> Json:
        """Report these tables, and return the receipt.

        Once it returns, the cloud has handled everything that this device sent before.
        """
        request_id = secrets.token_hex(8)
        reports = [
            {"source_table": t.name, "journal_epoch": t.epoch, "published_commit_seq": t.seq}
            for t in map(self.table, tables)
        ]
        request = {"format_version": 1, "request_kind": "status", "request_id": request_id}
        self.publish(request | {"tables": reports}, Up.REQUEST)
        return wait_until(
            lambda: next((r for r in self.receipts if r.get("request_id") == request_id), None),
            f"{self.name} got no answer to its status",
            _TIMEOUT,
            0.01,
        )

    def next_control(self) -> Json:
        """Wait for the next new control, and return it. A resent control is not new."""
        control = wait_until(
            lambda: next((c for c in self.controls if c["control_id"] not in self._awaited), None),
            f"{self.name} got no new control",
            _TIMEOUT,
            0.01,
        )
        self._awaited.add(control["control_id"])
        return control

    def _topic(self, channel: str) -> str:
        return f"{self.account['root_topic']}/{channel}"

    def _send(self, channel: str, message: Json | bytes) -> Any:
        if self._client is None:
            raise ConnectionError(f"{self.name} is not connected")
        payload = message if isinstance(message, bytes) else json.dumps(message).encode()
        return self._client.publish(self._topic(channel), payload, qos=1)

    def _subscribe(self, client: Client, *_: Any) -> None:
        client.subscribe([(self._topic(channel), 1) for channel in (Down.CONTROL, Down.RECEIPT)])

    def _on_message(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        if Marker.RELEASE.begins(bytes(message.payload)):  # It applies no publication.
            return
        content = json.loads(message.payload)
        if not message.topic.endswith(Down.CONTROL):
            self.receipts.append(content)
            return
        if self.auto_ack:
            self._send(Up.ACK, _ack(content))
        self.controls.append(content)


def hang_up(client: Client) -> None:
    """Disconnect a client that `loop_start` runs, and wait for its thread."""
    client.disconnect()
    # paho joins None if the thread ends between its check and its join.
    with suppress(AttributeError):
        client.loop_stop()


def _ack(control: Json) -> Json:
    return {"format_version": 1, "control_id": control["control_id"]}


def _send_at_once(client: Client, userdata: Any, sock: Any) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
