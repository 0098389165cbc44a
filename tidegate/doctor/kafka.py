"""Checks the Kafka cluster and the rights of Tidegate's user. `topics` has the topics' rules."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AdminClient,
    ListOffsetsResultInfo,
    OffsetSpec,
)

from tidegate.doctor.finding import Finding, Server, Severity, check_clock
from tidegate.doctor.topics import check_topics
from tidegate.settings import Settings
from tidegate.terminal import command_line
from tidegate.topics.admin import REFUSALS, create_topics, default_replication, with_replication
from tidegate.topics.clients import admin_client, max_record_bytes
from tidegate.topics.cluster import ClusterState, describe_cluster, read_configs
from tidegate.topics.config import topic_config
from tidegate.topics.kafka import EVENTS, INGRESS, SESSION_TIMEOUT_SECONDS, WORKER_GROUP

_TIMEOUT = 5
_OFFSETS_TOPIC = "__consumer_offsets"
_TRAFFIC_SECONDS = 1


def check_kafka(settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with Kafka. Raises `Unavailable` if it does not answer."""
    with admin_client(settings) as admin:
        cluster = describe_cluster(admin)
        yield from _check_missing_topics(admin, cluster, settings)
        yield from check_topics(cluster, settings)
        broker = str(cluster.broker_ids[0])
        config = read_configs(admin, "broker", [broker]).get(broker)
        yield from check_broker_config(config, settings)
        yield from _check_topic_rights(admin, cluster)
        yield from _check_group_rights(admin, config is None or "authorizer.class.name" in config)
        yield from _check_clock(admin, cluster)


def check_broker_config(config: dict[str, str] | None, settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with a broker's settings, which are None if they may not be read."""
    if config is None:
        problem = "Tidegate's user may not read the brokers' settings, so they are not checked."
        yield _warning(problem, "Run the doctor as a user with DescribeConfigs on the cluster.")
        return
    # Kafka tells no client its version. Only versions before 4.0 have this setting.
    version = config.get("inter.broker.protocol.version", "4.0").partition("-")[0]
    if [int(part) for part in version.split(".")[:2] if part.isdigit()] < [2, 8]:
        yield _error(
            f"The brokers use protocol {version}, which has no topic ids, so Tidegate cannot tell "
            "that a topic was lost and made again.",
            "Upgrade Kafka, and its inter.broker.protocol.version, to 2.8 or later.",
        )
    session = SESSION_TIMEOUT_SECONDS * 1000
    shortest = int(config.get("group.min.session.timeout.ms", session))
    longest = int(config.get("group.max.session.timeout.ms", session))
    if not shortest <= session <= longest:
        yield _error(
            f"Workers ask for a session of {session} ms, and the brokers allow {shortest} to "
            f"{longest}, so no worker can join its group.",
            "Change the brokers' group.min.session.timeout.ms or group.max.session.timeout.ms.",
        )
    needed = max_record_bytes(settings)
    if (limit := int(config.get("socket.request.max.bytes", needed))) < needed:
        yield _error(
            f"The brokers take requests of {limit:,} bytes, and Tidegate may send {needed:,}.",
            "Raise socket.request.max.bytes, or lower TIDEGATE_MAX_PAYLOAD_BYTES.",
        )
    if config.get("log.cleaner.enable") == "false":
        problem = "The log cleaner is off, so the workers' changelog grows without limit."
        yield _warning(problem, "Set log.cleaner.enable=true on the brokers.")
    if config.get("auto.create.topics.enable") == "true":
        yield _warning(
            "The brokers create topics on demand. Tidegate never asks them to, but another client "
            "could bring a lost topic back with the wrong settings.",
            "Set auto.create.topics.enable=false on the brokers.",
        )


def _check_missing_topics(
    admin: AdminClient, cluster: ClusterState, settings: Settings
) -> Iterator[Finding]:
    settings, ingress = with_replication(admin, settings), cluster.topics.get(INGRESS.name)
    partitions = ingress.partitions if ingress else settings.kafka_partitions
    if not settings.kafka_manage_topics:
        for topic in cluster.missing:
            words = ["kafka-topics.sh", "--create", "--topic", topic.name]
            words += ["--partitions", str(topic.partitions or partitions)]
            if settings.kafka_replication:
                words += ["--replication-factor", str(settings.kafka_replication)]
            for name, value in topic_config(topic, settings).items():
                words += ["--config", f"{name}={value}"]
            problem = f"The topic {topic.name} is missing, or hidden from Tidegate's user."
            yield _error(problem, f"Run `{command_line(words)}`.")
    elif cluster.missing:
        names = ", ".join(topic.name for topic in cluster.missing)
        problem = f"These topics are missing, or hidden from Tidegate's user: {names}."
        yield _error(problem, "Run `tidegate migrate`.")
        try:
            create_topics(admin, settings, cluster.missing, partitions, dry_run=True)
        except KafkaException as error:
            if (cause := error.args[0]).code() not in REFUSALS:
                raise
            yield _error(f"A dry run failed. {cause.str()}.", REFUSALS[cause.code()])
        replicas = settings.kafka_replication or default_replication(admin)
        if replicas == 1 and (brokers := len(cluster.broker_ids)) > 1:
            yield _warning(
                f"They would have one replica, on a cluster of {brokers} brokers.",
                f"Set TIDEGATE_KAFKA_REPLICATION={min(brokers, 3)} before they are created.",
            )


def _check_topic_rights(admin: AdminClient, cluster: ClusterState) -> Iterator[Finding]:
    if not cluster.topics:
        return
    described = admin.describe_topics(
        TopicCollection(list(cluster.topics)),
        include_authorized_operations=True,
        request_timeout=_TIMEOUT,
    )
    allowed = {name: answer.result().authorized_operations for name, answer in described.items()}
    only_written = {topic.name for topic in EVENTS}
    for operation, exempt in {AclOperation.READ: only_written, AclOperation.WRITE: set()}.items():
        # A provider that does not report rights gives no list at all.
        denied = [name for name, may in allowed.items() if may and operation not in may]
        if denied := [name for name in denied if name not in exempt]:
            problem = f"Tidegate's user may not {operation.name.lower()} {', '.join(denied)}."
            yield _error(problem, f"Give it {operation.name.title()} on them.")


def _check_group_rights(admin: AdminClient, has_acls: bool) -> Iterator[Finding]:
    # To ask about a group would make a new cluster create this topic.
    offsets = admin.describe_topics(TopicCollection([_OFFSETS_TOPIC]), request_timeout=_TIMEOUT)
    failure = offsets[_OFFSETS_TOPIC].exception()
    if failure and failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
        if has_acls:
            problem = (
                "No consumer has used this cluster, so the right to join a group is unchecked."
            )
            yield _warning(problem, "Run the doctor again once a worker has started.")
        return
    described = admin.describe_consumer_groups(
        [WORKER_GROUP], include_authorized_operations=True, request_timeout=2 * _TIMEOUT
    )
    try:
        may = described[WORKER_GROUP].result().authorized_operations
        denied = bool(may) and AclOperation.READ not in may
    except KafkaException as error:
        if not (denied := error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED):
            raise
    if denied:
        problem = f"Tidegate's user may not join the consumer group {WORKER_GROUP}."
        yield _error(problem, "Give it Read on that group.")


def _check_clock(admin: AdminClient, cluster: ClusterState) -> Iterator[Finding]:
    """Read Kafka's clock from the newest record of the ingress topic, the only place it shows.

    A clock that is behind looks like a quiet topic, unless a record arrives meanwhile.
    """
    ingress = cluster.topics.get(INGRESS.name)
    if not ingress or (ingress.config or {}).get("message.timestamp.type") != "LogAppendTime":
        return
    partitions = [TopicPartition(INGRESS.name, number) for number in range(ingress.partitions)]

    def ask(make_spec: Callable[[], OffsetSpec]) -> list[ListOffsetsResultInfo]:
        wanted = dict.fromkeys(partitions, make_spec())
        return [a.result() for a in admin.list_offsets(wanted, request_timeout=_TIMEOUT).values()]

    with suppress(KafkaException):  # Kafka finds the newest record only since 3.0.
        began = time.time()
        before = sum(end.offset for end in ask(OffsetSpec.latest))
        time.sleep(_TRAFFIC_SECONDS)
        arrived = sum(end.offset for end in ask(OffsetSpec.latest)) > before
        newest = max(record.timestamp for record in ask(OffsetSpec.max_timestamp))
        if newest > 0:
            yield from check_clock(
                Server.KAFKA, newest / 1000, began if arrived else 0, time.time()
            )


def _error(problem: str, fix: str) -> Finding:
    return Finding(Server.KAFKA, Severity.ERROR, problem, fix)


def _warning(problem: str, fix: str) -> Finding:
    return Finding(Server.KAFKA, Severity.WARNING, problem, fix)
