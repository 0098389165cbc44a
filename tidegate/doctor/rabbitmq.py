"""Checks the MQTT broker, and RabbitMQ's management API if the settings name it."""

import re
import time
from collections import Counter
from collections.abc import Iterator

from tidegate.connectors.flow_control import MAX_WINDOW
from tidegate.connectors.mqtt.probes import (
    PROBE_IDS,
    accepts_anonymous,
    idle_subscription,
    read_limits,
)
from tidegate.connectors.rabbitmq.definitions import (
    DEVICE_QUEUES,
    ORPHAN_POLICY,
    OVERFLOW_QUEUE,
    SOURCE_QUEUES,
    Definition,
    session_queue,
)
from tidegate.connectors.rabbitmq.hazards import NEVER_EXPIRE, Hazard, find_expiry, find_hazards
from tidegate.connectors.rabbitmq.management import RabbitMQ, managed_broker
from tidegate.doctor.finding import Finding, Server, Severity, check_clock
from tidegate.settings import Settings

_OLDEST_VERSION = (4, 1, 4)
"""The first with `cluster_exchange_limit`."""
_PACKET_OVERHEAD_BYTES = 1024
_FEW_FILES = 4096
_STATISTICS_SECONDS = 12
"""How long the broker may take to list a new consumer. By default its statistics lag 5 s."""


def _error(problem: str, fix: str, *, loses_data: bool = False) -> Finding:
    return Finding(Server.RABBITMQ, Severity.ERROR, problem, fix, loses_data)


def _warning(problem: str, fix: str, *, loses_data: bool = False) -> Finding:
    return Finding(Server.RABBITMQ, Severity.WARNING, problem, fix, loses_data)


def check_rabbitmq(settings: Settings, *, try_forbidden: bool = True) -> Iterator[Finding]:
    """Yield what is wrong with the broker. Raises `Unavailable` if it does not answer.

    `try_forbidden` also tries what a safe broker refuses, and logs: a client with no account, and
    a new exchange.
    """
    yield from _check_mqtt_limits(settings)
    if try_forbidden and accepts_anonymous(settings):
        yield _error(
            "The broker accepts a client with no account, which could publish as any device.",
            "Set `mqtt.allow_anonymous = false` and `anonymous_login_user = none`.",
        )
    with managed_broker(settings) as broker:
        if broker is None:
            yield _warning(
                "Tidegate cannot cap or check the sources' queues, and manages no accounts.",
                "With RabbitMQ, set TIDEGATE_BROKER_ADMIN_URL.",
            )
        elif problems := list(_check_account(broker)):
            yield from problems
        else:
            yield from check_queues(list(broker.queues([SOURCE_QUEUES])))
            yield from check_version(broker.entry("overview", columns="rabbitmq_version") or {})
            for node in broker.listing("nodes"):
                yield from check_node(node)
            began = time.time()
            yield from check_clock(Server.RABBITMQ, broker.read_clock(), began, time.time())
            yield from _check_subscription(settings, broker)
            if count := sum(queue["type"] == "quorum" for queue in broker.queues(DEVICE_QUEUES)):
                yield _warning(
                    f"Devices that have a quorum queue, of which a broker takes few: {count}.",
                    "Delete their queues, `mqtt-subscription-tg.*`, and restart the broker's nodes"
                    " in turn. The devices declare classic ones.",
                )
            if try_forbidden and broker.takes_new_exchanges():
                yield _warning(
                    "The broker has room for another exchange. A device that reaches its AMQP port"
                    " could declare one, and publish through it as any device.",
                    "Set `cluster_exchange_limit` to the number of exchanges that it needs: 7 for"
                    " each virtual host.",
                )


def _check_mqtt_limits(settings: Settings) -> Iterator[Finding]:
    limits = read_limits(settings)
    if limits.session_seconds is not None:
        yield _error(
            f"The broker deletes a source's queue after {limits.session_seconds} s with no"
            " connector, such as while the source is disabled.",
            f"{NEVER_EXPIRE}.",
            loses_data=True,
        )
    needed = settings.max_payload_bytes + _PACKET_OVERHEAD_BYTES
    if limits.packet_bytes is not None and limits.packet_bytes < needed:
        yield _warning(
            f"The broker disconnects a device that sends over {limits.packet_bytes} bytes. The"
            " device agent keeps within that, and cannot send a larger row.",
            f"Set `mqtt.max_packet_size_authenticated` and `max_message_size` to at least {needed},"
            " or lower TIDEGATE_MAX_PAYLOAD_BYTES.",
        )


def _check_account(broker: RabbitMQ) -> Iterator[Finding]:
    user, vhost = broker.entry("whoami") or {}, broker.vhost
    if "administrator" not in user.get("tags", ()):
        yield _error(
            "The user of TIDEGATE_BROKER_ADMIN_URL is not an administrator, or that is not the"
            " address of RabbitMQ's management plugin.",
            "Run `rabbitmqctl set_user_tags USER administrator`, and check the address.",
        )
    elif not broker.entry("vhosts", vhost, columns="name"):
        yield _error(
            f"The broker has no virtual host {vhost!r}.",
            "Create it, or correct TIDEGATE_BROKER_VHOST.",
        )
    else:
        granted = broker.entry("permissions", vhost, user["name"]) or {}
        names = (OVERFLOW_QUEUE, session_queue("tidegate-0"))
        if missing := [
            right
            for right in ("configure", "read")
            if not all(re.search(granted.get(right) or "^$", name) for name in names)
        ]:
            yield _error(
                f"The user of TIDEGATE_BROKER_ADMIN_URL may not {' or '.join(missing)} Tidegate's"
                f" queues in the virtual host {vhost!r}.",
                "Run `rabbitmqctl set_permissions -p VHOST USER '.*' '.*' '.*'`.",
            )


def check_queues(queues: list[Definition]) -> Iterator[Finding]:
    """Yield each way in which sources' queues lose messages, once for all that share it."""
    hazards: Counter[Hazard] = Counter()
    probes = session_queue(PROBE_IDS).removesuffix("qos1")
    durable = [q for q in queues if not (q["exclusive"] or q["name"].startswith(probes))]
    for queue in durable:
        if queue.get("policy") != ORPHAN_POLICY:
            hazards.update(find_hazards(queue))
        hazards.update(find_expiry(queue))
    for (problem, fix), count in hazards.items():
        yield _error(f"{problem} Sources affected: {count}.", fix, loses_data=True)
    if orphans := sum(queue.get("policy") == ORPHAN_POLICY for queue in durable):
        yield _warning(
            f"Queues that have no source's policy, and so drop their oldest messages: {orphans}.",
            "Restart a connector, which restores the policies. A queue that is still listed"
            " belongs to no source, and you can delete it.",
            loses_data=True,
        )


def check_version(overview: Definition) -> Iterator[Finding]:
    version = overview.get("rabbitmq_version", "")
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        yield _error(f"RabbitMQ {version} is too old.", f"Upgrade to {oldest} or later.")


def check_node(node: Definition) -> Iterator[Finding]:
    """Yield what is wrong with one node. A figure that it has not reported is not checked."""
    name = f"The node {node['name']!r}"
    if not node.get("running", True):
        yield _warning(f"{name} is down, and so are its classic queues.", "Start it.")
        return
    if "rabbitmq_mqtt" not in node.get("enabled_plugins", ["rabbitmq_mqtt"]):
        yield _warning(
            f"{name} has no MQTT plugin.", "Run `rabbitmq-plugins enable rabbitmq_mqtt`."
        )
    for alarm, what in (("mem_alarm", "memory"), ("disk_free_alarm", "disk space")):
        if node.get(alarm):
            yield _error(
                f"{name} is short of {what}, and blocks publishers.", f"Give it more {what}."
            )
    total, used = node.get("fd_total"), node.get("fd_used") or 0
    if total and (total < _FEW_FILES or used > total * 0.8):
        yield _warning(
            f"{name} may open {total} files, and has {used} open. Each device needs one.",
            "Raise its limit, with `LimitNOFILE` in systemd or `ulimits` in Compose.",
        )


def _check_subscription(settings: Settings, broker: RabbitMQ) -> Iterator[Finding]:
    """Subscribe over MQTT, and see where the queue appears and what window it gets."""
    queue: Definition | None = None
    with idle_subscription(settings, MAX_WINDOW) as (client_id, client):
        deadline = time.monotonic() + _STATISTICS_SECONDS
        while not (queue and queue.get("consumer_details")) and time.monotonic() < deadline:
            client.loop(0.2)
            queue = broker.entry("queues", broker.vhost, session_queue(client_id))
    if queue and queue["type"] == "quorum":
        yield _error(
            "The broker gives each device a quorum queue, which suits only a few hundred devices.",
            "Remove `mqtt.durable_queue_type`, and make `classic` the virtual host's default type."
            " Tidegate declares the sources' quorum queues itself.",
        )
    if queue is None:
        yield _error(
            f"An MQTT subscription made no queue in the virtual host {broker.vhost!r}, so"
            " Tidegate's caps do not apply.",
            "Set TIDEGATE_BROKER_VHOST to the one that `mqtt.vhost` names, and give the user of"
            " TIDEGATE_MQTT_URL every permission there.",
            loses_data=True,
        )
    elif not queue.get("consumer_details"):
        yield _warning(
            "The broker reports no recent statistics, so Tidegate cannot see a queue fill up.",
            "Keep the management metrics on, and set `collect_statistics_interval = 1000`.",
        )
    elif (prefetch := queue["consumer_details"][0]["prefetch_count"]) < MAX_WINDOW:
        yield _warning(
            f"The broker sends a connector only {prefetch} messages at a time, which is slow.",
            f"Set `mqtt.prefetch` to at least {MAX_WINDOW}.",
        )
