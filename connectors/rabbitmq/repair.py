"""Brings the broker back in step with Postgres.

It removes only what Postgres knows to be revoked or deleted, and never resets a password. An
account that Postgres has not heard of may be newer than the dump that it was restored from.
"""

import hashlib
import logging

from tidegate.connectors.mqtt.sessions import open_session
from tidegate.connectors.rabbitmq import definitions
from tidegate.connectors.rabbitmq.definitions import (
    SOURCE_QUEUES,
    Definition,
    session_queue,
    username_prefix,
)
from tidegate.connectors.rabbitmq.hazards import describe_hazards, find_expiry, find_hazards
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection
from tidegate.errors import NotFound
from tidegate.fleet import store as devices
from tidegate.fleet.store import Account, list_accounts
from tidegate.ingest.store.pending_gaps import Reach, note_loss
from tidegate.lineages.rules.gaps import Loss
from tidegate.rotation import store as rotations
from tidegate.settings import Settings
from tidegate.sources.store import Source, all_sources, get_source, lock_source, record_queue_hazard

log = logging.getLogger(__name__)

_QUORUM_NODES = 3


def _index(entries: list[Definition], key: str) -> dict[str, Definition]:
    return {entry[key]: {k: v for k, v in entry.items() if k != "vhost"} for entry in entries}


class _BrokerState:
    """The users, queues, policies and permissions that the broker had when this was made."""

    def __init__(self, broker: RabbitMQ) -> None:
        self.users = set(broker.usernames("tg."))
        self.queues = {queue["name"] for queue in broker.queues([SOURCE_QUEUES])}
        self._policies = _index(broker.listing("policies", broker.vhost), "name")
        self._permissions = _index(broker.listing("vhosts", broker.vhost, "permissions"), "user")
        self._topics = _index(broker.listing("vhosts", broker.vhost, "topic-permissions"), "user")

    def has_policy(self, policy: Definition) -> bool:
        return self._policies.get(policy["name"]) == policy

    def agrees_on_source(self, source: Source) -> bool:
        queue = session_queue(source.client_id) in self.queues
        policies = definitions.queue_policies(source)
        if source.deleted_at:
            return not (queue or any(policy["name"] in self._policies for policy in policies))
        return queue and all(map(self.has_policy, policies))

    def has_lost_queue(self, source: Source) -> bool:
        """A connector makes a lost queue again by connecting, so the policies tell as well."""
        policies = {policy["name"] for policy in definitions.queue_policies(source)}
        has_queue = session_queue(source.client_id) in self.queues
        return not (source.deleted_at or (has_queue and policies & self._policies.keys()))

    def agrees_on_account(self, account: Account) -> bool:
        if not account.in_force:
            return account.username not in self.users
        return (self._permissions.get(account.username), self._topics.get(account.username)) == (
            definitions.permission(account),
            definitions.topic_permission(account),
        )


def repair(settings: Settings, broker: RabbitMQ, connection: Connection) -> None:
    """Make the broker's policies, queues and accounts match the sources and devices in Postgres."""
    state = _BrokerState(broker)
    for policy in definitions.default_policies():
        if not state.has_policy(policy):
            broker.put_policy(policy)
    sources = all_sources(connection)
    # Committed first: a repair that fails half way leaves no sign of the loss.
    lost = [Reach(s.id) for s in sources if state.has_lost_queue(s)]
    note_loss(connection, Loss.BROKER_LOST_QUEUE, lost)
    names = {s.name for s in sources if not state.agrees_on_source(s)}
    names |= {a.source for a in list_accounts(connection) if not state.agrees_on_account(a)}
    for name in sorted(names):
        # Read again under the lock: `state` may have caught a change half made.
        with connection.transaction():
            lock_source(connection, name)
            try:
                source = get_source(connection, name, deleted=True)
            except NotFound:
                continue
            log.info("bringing the broker in step", extra={"source": name})
            # The queue first: what a device published before there was one would be dropped.
            _repair_queue(settings, broker, source)
            _repair_accounts(broker, state, list_accounts(connection, source))
    # Last, since its absence is what calls for a repair.
    if not broker.has_queue(definitions.OVERFLOW_QUEUE):
        broker.define(queues=[definitions.OVERFLOW])
    _record_hazards(broker, connection)


def create_queue(settings: Settings, broker: RabbitMQ | None, source: Source) -> None:
    """Create a source's session and its queue, which is a quorum queue on a cluster.

    RabbitMQ's own setting for that would give one to every device too. But a session takes the
    queue that already has its name, so Tidegate declares that first.
    """
    if not (broker and _wants_quorum(settings, broker)):
        open_session(settings, source)
        return
    name = session_queue(source.client_id)
    broker.define(queues=[definitions.quorum_queue(name)])
    try:
        open_session(settings, source)
    finally:
        # The session failed, or is in another virtual host. The queue would pass for a working one.
        bindings = broker.listing("queues", broker.vhost, name, "bindings")
        if not any(each["source"] for each in bindings):
            broker.delete_queue(name)


def _wants_quorum(settings: Settings, broker: RabbitMQ) -> bool:
    if settings.broker_queue_type:
        return settings.broker_queue_type == "quorum"
    return len(broker.listing("nodes", columns="name")) >= _QUORUM_NODES


def remove_forwarding(broker: RabbitMQ) -> None:
    """Remove devices' exchanges, and their queues that dead-letter to a topic.

    The connector and the agent drop what such a queue forwards. Other devices may not.
    """
    for exchange in broker.listing("exchanges", broker.vhost, disable_stats="true"):
        if exchange["name"].startswith(definitions.DEVICE_QUEUES):
            log.warning("removing a device's exchange: see `tidegate doctor`")
            broker.delete_exchange(exchange["name"])
    for queue in list(
        filter(definitions.forwards_to_topic, broker.queues(definitions.DEVICE_QUEUES))
    ):
        target = queue["arguments"]["x-dead-letter-routing-key"]
        log.warning("removing a device's queue, which passes its messages on to %.200r", target)
        if not queue.get("exclusive"):
            broker.delete_queue(queue["name"])
        elif owner := broker.owner_of(queue["name"]):
            broker.close_connection(owner, "a queue may not dead-letter to a topic")


def _record_hazards(broker: RabbitMQ, connection: Connection) -> None:
    """Store and log what repair cannot fix, such as an operator policy over Tidegate's."""
    sources = {session_queue(source.client_id): source for source in all_sources(connection)}
    for queue in broker.queues([SOURCE_QUEUES]):
        if source := sources.get(queue["name"]):
            hazard = describe_hazards([*find_hazards(queue), *find_expiry(queue)])
            record_queue_hazard(connection, source, hazard or None)
            if hazard:
                log.error("messages can be lost: %s", hazard, extra={"source": source.name})


def _repair_queue(settings: Settings, broker: RabbitMQ, source: Source) -> None:
    queue = session_queue(source.client_id)
    if source.deleted_at:
        broker.delete_queue(queue)
        broker.uncap_queue(source)
        return
    broker.cap_queue(source)
    if not broker.has_queue(queue):
        create_queue(settings, broker, source)


def _repair_accounts(broker: RabbitMQ, state: _BrokerState, accounts: list[Account]) -> None:
    wrong = [account for account in accounts if not state.agrees_on_account(account)]
    broker.delete_accounts([account.username for account in wrong if not account.in_force])
    if missing := [a for a in wrong if a.in_force and a.username not in state.users]:
        broker.put_accounts(missing)
    if changed := [a for a in wrong if a.in_force and a.username in state.users]:
        broker.define(
            topic_permissions=[*map(definitions.topic_permission, changed)],
            permissions=[*map(definitions.permission, changed)],
        )


def recover_accounts(broker: RabbitMQ, connection: Connection) -> None:
    """Adopt each account whose hash has the digest that the record gave for its device.

    So is one that has the hash which the device has offered since. The device's other accounts have
    a password that was rotated away, and are deleted. A device that is left with none needs a
    rotation.
    """
    for source in all_sources(connection):
        if not devices.lost_accounts(connection, source):
            continue
        with connection.transaction():
            lock_source(connection, source.name)
            wanted = devices.lost_accounts(connection, source)
            ours = set(broker.usernames(username_prefix(source.name)))
            offered, found, stale = rotations.offered(connection, source), [], []
            for user in broker.listing("users", columns="name,password_hash"):
                username, hashed = user["name"], user["password_hash"] or ""
                if username not in ours or (device := username.split(".")[2]) not in wanted:
                    continue
                digest = hashlib.sha256(hashed.encode()).hexdigest()
                if digest == wanted[device] or hashed == offered.get(device):
                    found.append(Account(source.name, device, username, hashed))
                else:
                    stale.append(username)
            broker.delete_accounts(stale)
            devices.settle_lost_accounts(connection, source, found)
