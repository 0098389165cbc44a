"""The accounts, permissions, queues and policies that RabbitMQ should have. No I/O."""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable
from typing import Any

from tidegate.store.devices import Account
from tidegate.store.sources import Source
from tidegate.topics.mqtt import Down, Up, device_topic

Definition = dict[str, Any]
"""An entry as RabbitMQ's management API takes and gives it."""

VHOST = "/"
DOWNLINK_MESSAGES = 2000
OVERFLOW_QUEUE = "tidegate.overflow"
SOURCE_QUEUES = "mqtt-subscription-tidegate-"
"""How the name of every source's queue begins."""
DEVICE_QUEUES = ("tg.", "mqtt-subscription-tg.", "amq.gen-")
"""How the names of the queues that devices may declare begin."""

# Refused messages pass through here, which is how Tidegate learns who sent them.
OVERFLOW: Definition = {
    "vhost": VHOST,
    "name": OVERFLOW_QUEUE,
    "durable": True,
    "auto_delete": False,
    "arguments": {
        "x-queue-type": "classic",
        "x-max-length": 5000,
        "x-max-length-bytes": 128 * 2**20,
        "x-message-ttl": 30_000,
    },
}


def username_prefix(source: str, device: str | None = None) -> str:
    """Return how the usernames of a source, or of one of its devices, begin.

    Names have no dots, so no prefix is the start of another source's or device's.
    """
    return f"tg.{source}." + (f"{device}." if device else "")


def new_account(source: str, device: str, username: str | None = None) -> tuple[Account, str]:
    """Make an account and its password. The account keeps only RabbitMQ's hash of the password."""
    # It is the MQTT client id too, and whoever can guess that can throw the device off.
    username = username or username_prefix(source, device) + secrets.token_hex(12)
    password, salt = secrets.token_hex(24), secrets.token_bytes(4)
    hashed = base64.b64encode(salt + hashlib.sha256(salt + password.encode()).digest())
    return Account(source, device, username, hashed.decode()), password


def session_queue(client_id: str) -> str:
    """Return the name of the queue that RabbitMQ keeps for an MQTT session at QoS 1."""
    return f"mqtt-subscription-{client_id}qos1"


def forwards_to_topic(queue: Definition) -> bool:
    """Return whether a queue dead-letters to a topic. RabbitMQ checks no permission there."""
    arguments = queue.get("arguments") or {}
    to_topics = arguments.get("x-dead-letter-exchange") == "amq.topic"
    return to_topics and "x-dead-letter-routing-key" in arguments


def user(account: Account) -> Definition:
    return {
        "name": account.username,
        "password_hash": account.password_hash,
        "hashing_algorithm": "rabbit_password_hashing_sha256",
        "tags": [],
    }


def permission(account: Account) -> Definition:
    """Return the permission that limits an account to `amq.topic` and its own queues.

    Those are its MQTT session's queues, and AMQP queues named after it or by the broker.
    """
    name = re.escape(account.username)
    own = rf"mqtt-subscription-{name}qos[01]|{name}.*|amq\.gen-.*"
    shared = rf"^({own}|amq\.topic)\z"
    return {
        "vhost": VHOST,
        "user": account.username,
        "configure": rf"^({own})\z",
        "write": shared,
        "read": shared,
    }


def topic_permission(account: Account) -> Definition:
    """Return the permission to publish only its device's uplink, and read only its downlink."""

    def keys(channels: Iterable[Up | Down]) -> str:
        topics = (device_topic(account.source, account.device, channel) for channel in channels)
        return rf"^({'|'.join(re.escape(topic.replace('/', '.')) for topic in topics)})\z"

    return {
        "vhost": VHOST,
        "user": account.username,
        "exchange": "amq.topic",
        "write": keys(Up),
        "read": keys(Down),
    }


def queue_policy(source: Source) -> Definition:
    """Return the policy that caps a source's queue, and routes refused messages to `OVERFLOW`."""
    return _policy(
        f"tidegate-source-{source.name}",
        f"^{re.escape(session_queue(source.client_id))}$",
        100,
        {
            "max-length-bytes": source.policy.incoming_queue_bytes,
            "overflow": "reject-publish-dlx",
            "dead-letter-exchange": "",
            "dead-letter-routing-key": OVERFLOW_QUEUE,
        },
    )


def default_policies() -> list[Definition]:
    """Return the policies that cap devices' queues and orphaned source queues.

    They have the lowest priority, so that any other policy for the same queue wins.
    """
    downlink = {"max-length": DOWNLINK_MESSAGES, "overflow": "drop-head"}
    # A crash, or a restore of Postgres, can leave a queue that no source has. It would take a copy
    # of all that a later source of the same name receives.
    orphan = {"max-length-bytes": 50_000_000, "overflow": "drop-head", "expires": 7 * 86_400_000}
    return [
        _policy("tidegate-downlink", r"^((mqtt-subscription-)?tg\.|amq\.gen-)", -1, downlink),
        _policy("tidegate-orphans", f"^{SOURCE_QUEUES}", -1, orphan),
    ]


def _policy(name: str, pattern: str, priority: int, definition: Definition) -> Definition:
    return {
        "vhost": VHOST,
        "name": name,
        "pattern": pattern,
        "apply-to": "queues",
        "priority": priority,
        "definition": definition,
    }
