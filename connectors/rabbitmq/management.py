"""RabbitMQ's management API. Each call blocks, and raises `Unavailable` if it fails."""

import base64
import re
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from tidegate.connectors.rabbitmq import definitions
from tidegate.connectors.rabbitmq.definitions import VHOST, Definition
from tidegate.errors import Unavailable
from tidegate.settings import Settings
from tidegate.store.devices import Account


class RefusedMessage(NamedTuple):
    """A message that a full queue did not take."""

    queue: str
    routing_key: str
    persistent: bool
    """QoS 1 or 2 over MQTT."""


def _path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


class RabbitMQ:
    """A client for the management API. Threads may share one."""

    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def listing(self, *path: str, **parameters: str) -> list[Definition]:
        """Return the entries at a path, or none if the path does not exist."""
        return self._call("GET", _path(*path), params=parameters) or []

    def define(self, **entries: Sequence[Definition]) -> None:
        """Create or replace `users`, `policies`, `queues` and the like."""
        self._call("POST", "definitions", json=entries)

    def put_account(self, account: Account) -> None:
        """Create or replace a device's user, with its permissions."""
        # In this order: with permissions and no topic permissions yet, every topic would be open.
        name = account.username
        self._call("PUT", _path("users", name), json=definitions.user(account))
        topics = definitions.topic_permission(account)
        self._call("PUT", _path("topic-permissions", VHOST, name), json=topics)
        self._call("PUT", _path("permissions", VHOST, name), json=definitions.permission(account))

    def put_accounts(self, accounts: Collection[Account]) -> None:
        """Create or replace many accounts. For a single one, `put_account` is ten times faster."""
        self.define(
            users=[*map(definitions.user, accounts)],
            topic_permissions=[*map(definitions.topic_permission, accounts)],
        )
        self.define(permissions=[*map(definitions.permission, accounts)])

    def usernames(self, prefix: str) -> list[str]:
        names = (user["name"] for user in self.listing("users", columns="name"))
        return [name for name in names if name.startswith(prefix)]

    def delete_accounts(self, usernames: Collection[str]) -> None:
        """Delete these users. The broker closes their connections."""
        if usernames:
            self._call("POST", "users/bulk-delete", json={"users": list(usernames)})

    def put_policy(self, policy: Definition) -> None:
        self._call("PUT", _path("policies", VHOST, policy["name"]), json=policy)

    def delete_policy(self, name: str) -> None:
        self._call("DELETE", _path("policies", VHOST, name))

    def has_queue(self, name: str) -> bool:
        found = self._call("GET", _path("queues", VHOST, name), params={"disable_stats": "true"})
        return found is not None

    def queues(self, prefixes: Sequence[str], *figures: str) -> Iterator[Definition]:
        """Yield the queues whose names begin with a prefix, with the statistics in `figures`.

        A figure is missing until the broker has first measured the queue.
        """
        wanted = {
            "name": f"^({'|'.join(map(re.escape, prefixes))})",
            "use_regex": "true",
            "columns": ",".join(["name", "arguments", "exclusive", *figures]),
            "disable_stats": "false" if figures else "true",
            "page_size": "500",
        }
        page = pages = 1
        while page <= pages:
            found = self._call("GET", _path("queues", VHOST), params=wanted | {"page": page})
            yield from found["items"] if found else []
            page, pages = page + 1, found["page_count"] if found else 0

    def delete_queue(self, name: str) -> None:
        self._call("DELETE", _path("queues", VHOST, name))

    def owner_of(self, queue: str) -> str | None:
        """Return the connection that owns an exclusive queue. None in its first seconds."""
        match self._call("GET", _path("queues", VHOST, queue)):
            case {"owner_pid_details": {"name": str(connection)}}:
                return connection
        return None

    def oldest_message(self, queue: str, *, remove: bool) -> tuple[str, bytes] | None:
        """Return the MQTT topic and payload of the queue's first message, if there is one.

        Unless it is removed, it keeps its place.
        """
        mode = "ack_requeue_false" if remove else "ack_requeue_true"
        wanted = {"count": 1, "ackmode": mode, "encoding": "base64"}
        if not (found := self._call("POST", _path("queues", VHOST, queue, "get"), json=wanted)):
            return None
        return found[0]["routing_key"].replace(".", "/"), base64.b64decode(found[0]["payload"])

    def is_connected(self, username: str) -> bool:
        return bool(self.listing("connections", "username", username))

    def disconnect_user(self, username: str, reason: str) -> None:
        path = _path("connections", "username", username)
        self._call("DELETE", path, headers={"X-Reason": reason})

    def connections(self) -> dict[str, str]:
        """Return the username of each connection, by the connection's name."""
        found = self.listing("connections", disable_stats="true")
        return {connection["name"]: connection["user"] for connection in found}

    def protocol_of(self, connection: str) -> str | None:
        """Return a connection's protocol. None in its first seconds, and once it has closed."""
        found = self._call("GET", _path("connections", connection), params={"columns": "protocol"})
        return str(found["protocol"]) if found and "protocol" in found else None

    def close_connection(self, connection: str, reason: str) -> None:
        """Close a connection. This has no effect until `protocol_of` knows the connection."""
        self._call("DELETE", _path("connections", connection), headers={"X-Reason": reason})

    def take_refusals(self, count: int) -> list[RefusedMessage] | None:
        """Remove up to `count` messages from the overflow queue, and return the refused ones.

        Returns None if the overflow queue is missing, as it is from a broker that came back empty.
        """
        wanted = {"count": count, "ackmode": "ack_requeue_false", "encoding": "auto", "truncate": 0}
        path = _path("queues", VHOST, definitions.OVERFLOW_QUEUE, "get")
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
                    refusals.append(
                        RefusedMessage(queue, key, properties.get("delivery_mode") == 2)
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
        yield RabbitMQ(http)
