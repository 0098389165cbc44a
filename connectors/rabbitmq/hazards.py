"""Finds the settings with which a source's queue would lose acknowledged messages. No I/O."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tidegate.connectors.rabbitmq.definitions import DELIVERY_LIMIT, Definition

NEVER_EXPIRE = "Set `mqtt.max_session_expiry_interval_seconds = infinity` in rabbitmq.conf"
_DEFAULT_DELIVERY_LIMIT = 20


class Hazard(NamedTuple):
    """What would lose messages, and how to fix it, each as a sentence."""

    problem: str
    fix: str


def find_hazards(queue: Definition) -> Iterator[Hazard]:
    """Yield the hazards of a source's queue, as `RabbitMQ.queue` describes it."""
    if queue["type"] not in ("classic", "quorum"):
        yield Hazard(
            f"The queue's type is {queue['type']!r}, which drops old messages.",
            "Set the virtual host's `default_queue_type` to `classic` or `quorum`.",
        )
        return
    policy, operator_policy = queue.get("policy") or "", queue.get("operator_policy")
    if not policy.startswith("tidegate-"):
        yield Hazard(
            f"The policy {policy!r} applies to the queue in place of Tidegate's."
            if policy
            else "No policy applies to the queue.",
            "Give other policies a priority below 100. Tidegate restores its own.",
        )
        return
    fix = (
        f"Change the operator policy {operator_policy!r}, or keep it off Tidegate's queues."
        if operator_policy
        else "Start this release's API or connector, which repairs the queue's policy."
    )
    for setting, effect in _losses(queue["type"], queue["effective_policy_definition"]):
        yield Hazard(f"With `{setting}`, the {queue['type']} queue {effect}.", fix)


def find_expiry(queue: Definition) -> Iterator[Hazard]:
    """Yield the hazard of a queue that expires with its MQTT session.

    That is RabbitMQ's default and takes a day with no connector, so no source is refused for it.
    """
    if "x-expires" in queue["arguments"]:
        yield Hazard(
            "The queue was created with an expiry, which it keeps.",
            f"{NEVER_EXPIRE}. Then stop the devices, let the queue drain and delete it:"
            " restarting a connector creates it again.",
        )


def _losses(kind: str, settings: Definition) -> Iterator[tuple[str, str]]:
    overflow = settings.get("overflow", "drop-head")
    if overflow == "drop-head" or (kind, overflow) == ("quorum", "reject-publish-dlx"):
        yield f"overflow: {overflow}", "drops its oldest messages when it is full"
    if "message-ttl" in settings:
        yield f"message-ttl: {settings['message-ttl']}", "drops messages that wait too long"
    if "expires" in settings:
        yield f"expires: {settings['expires']}", "is deleted when no connector reads it"
    limit = settings.get("delivery-limit", _DEFAULT_DELIVERY_LIMIT)
    if kind == "quorum" and 0 <= limit < DELIVERY_LIMIT:
        yield f"delivery-limit: {limit}", "drops a message that a connector gives back too often"


def describe_hazards(hazards: Iterable[Hazard]) -> str:
    return " ".join(f"{each.problem} {each.fix}" for each in hazards)
