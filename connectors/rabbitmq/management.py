"""RabbitMQ's management API. Each call blocks, and raises `Unavailable` if it fails."""

import base64
import re
import secrets
import ssl
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from tidegate.connectors.rabbitmq import definitions
from tidegate.connectors.rabbitmq.definitions import VHOST, Definition
from tidegate.errors import Unavailable
from tidegate.fleet.store import Account
from tidegate.settings import Settings
from tidegate.sources.store import Source
from tidegate.wire.messages import RECIPIENT

_ENTRIES_A_CALL = 500
_MANY_CONNECTIONS = 500
_REUSE_SECONDS = 5
_QUEUE_COLUMNS = (
    *("name", "type", "arguments", "exclusive"),
    *("policy", "operator_policy", "effective_policy_definition"),
)


class RefusedMessage(NamedTuple):
    """A message that a full queue did not take."""

    queue: str
    routing_key: str
    persistent: bool
    """QoS 1 or 2 over MQTT."""
    size: int


def _path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


class RabbitMQ:
    """A client for the management API, which works in one virtual host. Threads may share one."""

    def __init__(self, http: httpx.Client, vhost: str = VHOST) -> None:
        self._http, self.vhost = http, vhost
        self._listing_lock = threading.Lock()
        self._connected: frozenset[str] = frozenset()
        self._connected_until = 0.0

    def entry(self, *path: str, **parameters: str) -> Definition | None:
        """Return the single entry at a path, or None if the path does not exist."""
        return self._call("GET", _path(*path), params=parameters) or None

    def listing(self, *path: str, **parameters: str) -> list[Definition]:
        """Return the entries at a path, or none if the path does not exist."""
        return self._call("GET", _path(*path), params=parameters) or []

    def define(self, **entries: Sequence[Definition]) -> None:
        """Create or replace `users`, `policies`, `queues` and the like, in the order given."""
        for kind, all_of_kind in entries.items():
            for start in range(0, len(all_of_kind), _ENTRIES_A_CALL):
                some = all_of_kind[start : start + _ENTRIES_A_CALL]
                body = {kind: [entry | {"vhost": self.vhost} for entry in some]}
                self._call("POST", "definitions", json=body)

    def put_account(self, account: Account) -> None:
        """Create or replace a device's user, with its permissions."""
        # In this order: with permissions and no topic permissions yet, every topic would be open.
        name = account.username
        self._call("PUT", _path("users", name), json=definitions.user(account))
        topics = definitions.topic_permission(account)
        self._call("PUT", _path("topic-permissions", self.vhost, name), json=topics)
        self._call(
            "PUT", _path("permissions", self.vhost, name), json=definitions.permission(account)
        )

    def put_accounts(self, accounts: Collection[Account]) -> None:
        """Create or replace many accounts. For a single one, `put_account` is ten times faster."""
        self.define(
            users=[*map(definitions.user, accounts)],
            topic_permissions=[*map(definitions.topic_permission, accounts)],
            permissions=[*map(definitions.permission, accounts)],
        )

    def usernames(self, prefix: str) -> list[str]:
        """Return the usernames with this prefix, but for those of other virtual hosts only.

        Users belong to the whole broker, and another Tidegate may have a source of the same name.
        """
        names = [user["name"] for user in self.listing("users", columns="name")]
        permissions = self.listing("permissions", columns="user,vhost")
        ours = {each["user"] for each in permissions if each["vhost"] == self.vhost}
        foreign = {each["user"] for each in permissions} - ours
        return [name for name in names if name.startswith(prefix) and name not in foreign]

    def delete_accounts(self, usernames: Collection[str]) -> None:
        """Delete these users. The broker closes their connections."""
        if usernames:
            self._call("POST", "users/bulk-delete", json={"users": list(usernames)})

    def put_policy(self, policy: Definition) -> None:
        self._call("PUT", _path("policies", self.vhost, policy["name"]), json=policy)

    def delete_policy(self, name: str) -> None:
        self._call("DELETE", _path("policies", self.vhost, name))

    def cap_queue(self, source: Source) -> None:
        """Put the policies of a source's queue."""
        for policy in definitions.queue_policies(source):
            self.put_policy(policy)

    def uncap_queue(self, source: Source) -> None:
        """Delete the policies of a source's queue."""
        for policy in definitions.queue_policies(source):
            self.delete_policy(policy["name"])

    def has_queue(self, name: str) -> bool:
        return self.queue(name) is not None

    def queue(self, name: str) -> Definition | None:
        """Return a queue with its arguments and policies, or None if there is none."""
        return self.entry("queues", self.vhost, name, disable_stats="true")

    def queues(self, prefixes: Sequence[str], *figures: str) -> Iterator[Definition]:
        """Yield the queues whose names begin with a prefix, with the statistics in `figures`.

        A figure is missing until the broker has first measured the queue.
        """
        path = _path("queues", self.vhost)
        wanted = {
            "columns": ",".join([*_QUEUE_COLUMNS, *figures]),
            "disable_stats": "false" if figures else "true",
        }
        # Only a page can be filtered, but each page makes the broker list and sort every queue.
        pattern = f"^({'|'.join(map(re.escape, prefixes))})"
        first_page = {"name": pattern, "use_regex": "true", "page": "1", "page_size": "500"}
        page = self._call("GET", path, params=wanted | first_page) or {"page_count": 0, "items": []}
        found = page["items"] if page["page_count"] <= 1 else self._call("GET", path, params=wanted)
        # The broker's filter ignores case.
        yield from (queue for queue in found or [] if queue["name"].startswith(tuple(prefixes)))

    def delete_queue(self, name: str) -> None:
        self._call("DELETE", _path("queues", self.vhost, name))

    def takes_new_exchanges(self) -> bool:
        """Return whether there is room for another exchange, by declaring one for a moment."""
        name = f"tidegate-check-{secrets.token_hex(12)}"
        try:
            self._call("PUT", _path("exchanges", self.vhost, name), json={"type": "fanout"})
        except Unavailable:
            return False
        self.delete_exchange(name)
        return True

    def delete_exchange(self, name: str) -> None:
        self._call("DELETE", _path("exchanges", self.vhost, name))

    def owner_of(self, queue: str) -> str | None:
        """Return the connection that owns an exclusive queue. None in its first seconds."""
        match self._call("GET", _path("queues", self.vhost, queue)):
            case {"owner_pid_details": {"name": str(connection)}}:
                return connection
        return None

    def oldest_message(self, queue: str, *, remove: bool) -> tuple[str | None, bytes] | None:
        """Return the MQTT topic and payload of the queue's first message, if there is one.

        The topic is None if a queue has forwarded it. Unless it is removed, it keeps its place.
        """
        mode = "ack_requeue_false" if remove else "ack_requeue_true"
        wanted = {"count": 1, "ackmode": mode, "encoding": "base64"}
        path = _path("queues", self.vhost, queue, "get")
        if not (found := self._call("POST", path, json=wanted)):
            return None
        match found[0]:
            case {"properties": {"headers": dict(headers)}} if RECIPIENT in headers:
                topic = None
            case message:
                topic = message["routing_key"].replace(".", "/")
        return topic, base64.b64decode(found[0]["payload"])

    def is_connected(self, username: str) -> bool:
        return bool(self.listing("connections", "username", username))

    def disconnect_user(self, username: str, reason: str) -> None:
        path = _path("connections", "username", username)
        self._call("DELETE", path, headers={"X-Reason": reason})

    def connections(self) -> dict[str, str]:
        """Return the username of each connection, by the connection's name."""
        found = self.listing("connections", disable_stats="true", columns="name,user,vhost")
        return {each["name"]: each["user"] for each in found if each["vhost"] == self.vhost}

    def connected_usernames(self) -> frozenset[str]:
        """Return the accounts that have a connection.

        The broker scans every connection for this. So with many, the answer serves for a few
        seconds, or paging through a fleet would take quadratic time.
        """
        with self._listing_lock:
            if (
                len(self._connected) <= _MANY_CONNECTIONS
                or time.monotonic() > self._connected_until
            ):
                self._connected = frozenset(self.connections().values())
                self._connected_until = time.monotonic() + _REUSE_SECONDS
            return self._connected

    def protocol_of(self, connection: str) -> str | None:
        """Return a connection's protocol. None in its first seconds, and once it has closed."""
        found = self._call("GET", _path("connections", connection), params={"columns": "protocol"})
        return str(found["protocol"]) if found and "protocol" in found else None

    def close_connection(self, connection: str, reason: str) -> None:
        """Close a connection. This has no effect until `protocol_of` knows the connection."""
        self._call("DELETE", _path("connections", connection), headers={"X-Reason": reason})

    def read_clock(self) -> float:
        """Return the broker's time in seconds since the epoch, to the second."""
        try:
            return parsedate_to_datetime(self._http.get("whoami").headers["date"]).timestamp()
        except (httpx.HTTPError, KeyError, ValueError):
            raise Unavailable("the broker's management API did not tell its time") from None

    def take_refusals(self, count: int) -> list[RefusedMessage] | None:
        """Remove up to `count` messages from the overflow queue, and return the refused ones.

        Returns None if the overflow queue is missing, as it is from a broker that came back empty.
        """
        wanted = {"count": count, "ackmode": "ack_requeue_false", "encoding": "auto", "truncate": 0}
        path = _path("queues", self.vhost, definitions.OVERFLOW_QUEUE, "get")
        if (messages := self._call("POST", path, json=wanted)) is None:
            return None
        refusals = []
        for message in messages:
            match message["properties"]:
                # Messages that expired in a source's queue come here as well.
                case {
                    "headers": {
                        "x-death": [
                            {
                                "reason": "maxlen",
                                "queue": str(queue),
                                "routing-keys": [str(key), *_],
                            },
                            *_,
                        ]
                    }
                } as properties:
                    persistent = properties.get("delivery_mode") == 2
                    refusals.append(
                        RefusedMessage(queue, key, persistent, message["payload_bytes"])
                    )
        return refusals

    def _call(self, method: str, path: str, **options: Any) -> Any:
        """Make a request and return its JSON, or None if the resource does not exist.

        Errors leave out the path, which may hold a client id.
        """
        try:
            response = self._http.request(method, path, **options)
            if response.status_code == 404 and method != "PUT" and path != "definitions":
                return None
            if response.is_success:
                return response.json() if response.content else {}
            cause = f"{response.status_code} {response.reason_phrase}"
        except (httpx.HTTPError, ValueError) as error:
            cause = str(error) or type(error).__name__
        what = f"{method} {path.partition('/')[0]}"
        raise Unavailable(f"the broker's management API failed at {what}: {cause}")


@contextmanager
def managed_broker(settings: Settings) -> Iterator[RabbitMQ | None]:
    """Open a client for the management API, or give None if the settings name no such API."""
    if settings.broker_admin_url is None:
        yield None
        return
    url = httpx.URL(settings.broker_admin_url.get_secret_value())
    with httpx.Client(
        base_url=url.copy_with(userinfo=b"", path=f"{url.path.rstrip('/')}/api/"),
        auth=(url.username, url.password),
        verify=ssl.create_default_context(cafile=settings.mqtt_ca_file),
        timeout=httpx.Timeout(20, connect=3),
        trust_env=False,
    ) as http:
        yield RabbitMQ(http, settings.broker_vhost)
