"""The accounts, permissions, queues and policies that RabbitMQ should have. No I/O."""

import re
import secrets
from collections.abc import Iterable
from typing import Any

from tidegate.fleet.store import Account
from tidegate.sources.store import Source
from tidegate.topics.mqtt import Down, Up
from tidegate.wire.requests import password_hash

Definition = dict[str, Any]
"""An entry as RabbitMQ's management API takes and gives it, but for its virtual host."""

VHOST = "/"
"""The virtual host, unless the settings name another."""
DOWNLINK_MESSAGES = 2000
MESSAGE_BYTES = 250
"""A queue holds one message for this many bytes of its cap, however small the messages are."""
DELIVERY_LIMIT = 1_000_000_000
"""As good as no limit. With none at all, a quorum queue would put a fetched message last."""
ORPHAN_POLICY = "tidegate-orphans"
OVERFLOW_QUEUE = "tidegate.overflow"
SOURCE_QUEUES = "mqtt-subscription-tidegate-"
"""How the name of every source's queue begins."""
DEVICE_QUEUES = ("tg.", "mqtt-subscription-tg.", "amq.gen-")
"""How the names of devices' queues begin. Devices now declare only the second kind."""

# Refused messages pass through here, which is how Tidegate learns who sent them.
OVERFLOW: Definition = {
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


def new_account(
    source: str, device: str, username: str | None = None, password: str | None = None
) -> tuple[Account, str]:
    """Make an account and its password. The account keeps only RabbitMQ's hash of the password."""
    # It is the MQTT client id too, and whoever can guess that can throw the device off.
    username = username or username_prefix(source, device) + secrets.token_hex(12)
    password = password or secrets.token_hex(24)
    hashed = password_hash(password, secrets.token_bytes(4))
    return Account(source, device, username, hashed), password


def session_queue(client_id: str) -> str:
    """Return the name of the queue that RabbitMQ keeps for an MQTT session at QoS 1."""
    return f"mqtt-subscription-{client_id}qos1"


def quorum_queue(name: str) -> Definition:
    arguments = {"x-queue-type": "quorum"}
    return {"name": name, "durable": True, "auto_delete": False, "arguments": arguments}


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

    It may declare only its session's queues, without which RabbitMQ refuses an MQTT subscription.
    It may also use a queue that somebody else has declared under its username.
    """
    name = re.escape(account.username)
    session = rf"mqtt-subscription-{name}qos[01]"
    used = rf"^({session}|{name}.*|amq\.topic)\z"
    return {"user": account.username, "configure": rf"^{session}\z", "write": used, "read": used}


def topic_permission(account: Account) -> Definition:
    """Return the permission to publish only its device's uplink, and read only its downlink.

    It also allows the heartbeat topics of Golain's agent, which nobody answers. No topic may be
    both written and read, or a device could fill a queue of its own.
    """

    def keys(channels: Iterable[Up | Down], heartbeat: str) -> str:
        root = re.escape(f"{account.source}.{account.device}.")
        names = "|".join(re.escape(channel.replace("/", ".")) for channel in channels)
        return rf"^{root}({names}|heartbeat\.{heartbeat}\.[^.]+)\z"

    return {
        "user": account.username,
        "exchange": "amq.topic",
        "write": keys(Up, "report"),
        "read": keys(Down, "control"),
    }


def queue_policy(source: Source) -> Definition:
    """Return the policy that caps a classic queue, and routes refused messages to `OVERFLOW`."""
    overflow = {
        "overflow": "reject-publish-dlx",
        "dead-letter-exchange": "",
        "dead-letter-routing-key": OVERFLOW_QUEUE,
    }
    return _source_policy(source, "source", 100, overflow) | {"apply-to": "classic_queues"}


def queue_policies(source: Source) -> list[Definition]:
    """Return a source's policy for each type of queue, since its queue may be of either.

    A quorum queue takes `reject-publish-dlx` to mean that it should drop its oldest messages. Put
    the policies in this order: the classic one may replace one that covered every type.
    """
    overflow = {"overflow": "reject-publish", "delivery-limit": DELIVERY_LIMIT}
    quorum = _source_policy(source, "quorum", 101, overflow) | {"apply-to": "quorum_queues"}
    return [quorum, queue_policy(source)]


def queue_caps(queue_bytes: int) -> Definition:
    """Return the limits of a queue in bytes and in messages. The first counts only payloads."""
    return {"max-length-bytes": queue_bytes, "max-length": max(1, queue_bytes // MESSAGE_BYTES)}


def default_policies() -> list[Definition]:
    """Return the policies that cap devices' queues and orphaned source queues.

    They have the lowest priority, so that any other policy for the same queue wins.
    """
    downlink = {"max-length": DOWNLINK_MESSAGES, "overflow": "drop-head"}
    # A crash, or a restore of Postgres, can leave a queue that no source has. It would take a copy
    # of all that a later source of the same name receives.
    orphan = queue_caps(50_000_000) | {"overflow": "drop-head", "expires": 7 * 86_400_000}
    return [
        _policy("tidegate-downlink", r"^((mqtt-subscription-)?tg\.|amq\.gen-)", -1, downlink),
        _policy(ORPHAN_POLICY, f"^{SOURCE_QUEUES}", -1, orphan),
    ]


def _source_policy(source: Source, kind: str, priority: int, overflow: Definition) -> Definition:
    pattern = f"^{re.escape(session_queue(source.client_id))}$"
    definition = queue_caps(source.policy.incoming_queue_bytes) | overflow
    return _policy(f"tidegate-{kind}-{source.name}", pattern, priority, definition)


def _policy(name: str, pattern: str, priority: int, definition: Definition) -> Definition:
    return {
        "name": name,
        "pattern": pattern,
        "apply-to": "queues",
        "priority": priority,
        "definition": definition,
    }
