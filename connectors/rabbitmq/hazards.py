"""Finds the settings with which a source's queue would lose or reorder messages."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from tidegate.connectors.rabbitmq.definitions import DELIVERY_LIMIT, Definition, session_queue
from tidegate.connectors.rabbitmq.management import RabbitMQ

NEVER_EXPIRE = "Set `mqtt.max_session_expiry_interval_seconds = infinity` in rabbitmq.conf"
_DEFAULT_DELIVERY_LIMIT = 20

# A thread of its own, so that a broker that does not answer cannot hold up the leases.
_lookup_thread = ThreadPoolExecutor(1, "queue-type")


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


class QueueOrder:
    """Looks up a queue's type in the background, when it first matters.

    A quorum queue puts what is given back behind what was given back earlier.
    """

    def __init__(self, broker: RabbitMQ | None, client_id: str) -> None:
        self._broker, self._queue = broker, session_queue(client_id)
        self._lookup: Future[Definition | None] | None = None

    def may_reorder(self) -> bool:
        """Return True unless the queue is known to keep the order. It never blocks."""
        if self._broker is None:
            return False
        lookup = self._lookup
        if lookup and not lookup.done():
            return True
        if lookup and not lookup.exception() and (queue := lookup.result()):
            return bool(queue["type"] == "quorum")
        self._lookup = _lookup_thread.submit(self._broker.queue, self._queue)
        return True
