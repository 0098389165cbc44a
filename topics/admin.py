"""Creates the topics. Kafka's own automatic creation would give them the wrong settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
)
from confluent_kafka.cimpl import NewTopic

from tidegate.settings import Settings
from tidegate.topics import kafka
from tidegate.topics.clients import max_record_bytes
from tidegate.topics.cluster import read_configs
from tidegate.topics.config import SIZE_LIMIT, manages_size_limit, topic_config

_TIMEOUT = 5
_KAFKAS_SIZE_LIMIT = 1_048_588
_LEFT_TO_KAFKA = -1

_OVERRIDE = (
    "Override or drop the setting with TIDEGATE_KAFKA_TOPIC_CONFIG, lower "
    "TIDEGATE_MAX_PAYLOAD_BYTES if it is the size limit, or create the topics yourself and set "
    "TIDEGATE_KAFKA_MANAGE_TOPICS=false."
)
_GRANT = (
    "Give Tidegate's user Create, Describe, DescribeConfigs and AlterConfigs on its topics, or "
    "create the topics yourself and set TIDEGATE_KAFKA_MANAGE_TOPICS=false."
)
REFUSALS = {
    KafkaError.POLICY_VIOLATION: _OVERRIDE,
    KafkaError.INVALID_CONFIG: _OVERRIDE,
    KafkaError.INVALID_REQUEST: _OVERRIDE,
    KafkaError.TOPIC_EXCEPTION: _OVERRIDE,
    KafkaError.UNSUPPORTED_VERSION: _OVERRIDE,
    KafkaError._UNSUPPORTED_FEATURE: _OVERRIDE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.INVALID_PARTITIONS: "Change TIDEGATE_KAFKA_PARTITIONS.",
    KafkaError.INVALID_REPLICATION_FACTOR: "Change TIDEGATE_KAFKA_REPLICATION, or add brokers.",
    KafkaError._UNKNOWN_TOPIC: "Create them: `tidegate doctor` prints the commands.",
}
"""The errors of this module that trying again does not cure, each with its fix."""


def ensure_topics(admin: AdminClient, settings: Settings) -> int:
    """Create whichever topics are missing, and return the ingress topic's partition count.

    Raises `KafkaException` while Kafka cannot be reached, if it refuses, or if a topic is missing
    that is the operator's to create.
    """
    existing = admin.list_topics(timeout=_TIMEOUT).topics
    ingress = existing.get(kafka.INGRESS.name)
    partitions = (len(ingress.partitions) if ingress else 0) or settings.kafka_partitions
    missing = [topic for topic in kafka.ALL if topic.name not in existing]
    if missing and not settings.kafka_manage_topics:
        names = ", ".join(topic.name for topic in missing)
        problem = f"TIDEGATE_KAFKA_MANAGE_TOPICS is false, and these topics are missing: {names}"
        raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, problem))
    create_topics(admin, settings, missing, partitions)
    return partitions


class TopicShape(NamedTuple):
    partitions: int
    max_record_bytes: int
    is_compacted: bool = False


def ensure_late_topic(admin: AdminClient, settings: Settings, topic: kafka.Topic) -> TopicShape:
    """Create one topic if it is missing, and describe it.

    Raises `KafkaException` as `ensure_topics` does.
    """
    existing = admin.list_topics(timeout=_TIMEOUT).topics
    if found := existing.get(topic.name):
        partitions = len(found.partitions)
    elif settings.kafka_manage_topics:
        ingress = existing.get(kafka.INGRESS.name)
        partitions = (len(ingress.partitions) if ingress else 0) or settings.kafka_partitions
        create_topics(admin, settings, [topic], partitions)
    else:
        problem = f"TIDEGATE_KAFKA_MANAGE_TOPICS is false, and {topic.name} is missing"
        raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, problem))
    if not partitions:
        raise KafkaException(
            KafkaError(KafkaError._UNKNOWN_TOPIC, f"{topic.name} has no partition")
        )
    config = {} if found else topic_config(topic, settings)
    if SIZE_LIMIT not in config:
        config = _present_config(admin, topic) | config
    limit = min(int(config.get(SIZE_LIMIT) or _KAFKAS_SIZE_LIMIT), max_record_bytes(settings))
    return TopicShape(partitions, limit, "compact" in config.get("cleanup.policy", ""))


def _present_config(admin: AdminClient, topic: kafka.Topic) -> dict[str, str]:
    """Return the topic's settings, or none if Tidegate may not read them."""
    resource = ConfigResource("topic", topic.name)
    try:
        config = admin.describe_configs([resource], request_timeout=_TIMEOUT)[resource].result()
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return {}
        raise
    return {name: str(entry.value) for name, entry in config.items()}


def default_replication(admin: AdminClient) -> int | None:
    """Return the cluster's default replication factor, or None if Tidegate may not read it."""
    broker = str(next(iter(admin.list_topics(timeout=_TIMEOUT).brokers)))
    config = read_configs(admin, "broker", [broker]).get(broker, {})
    return int(config.get("default.replication.factor", 0)) or None


def with_replication(admin: AdminClient, settings: Settings) -> Settings:
    """Fill in `kafka_replication` from the cluster, so that `min.insync.replicas` can follow it.

    A default of 1 is left to Kafka, since its controllers may have another than its brokers.
    """
    if settings.kafka_replication or (default := default_replication(admin)) == 1:
        return settings
    return settings.model_copy(update={"kafka_replication": default})


def create_topics(
    admin: AdminClient,
    settings: Settings,
    topics: list[kafka.Topic],
    partitions: int,
    *,
    dry_run: bool = False,
) -> None:
    """Create the topics, or with `dry_run` only ask whether Kafka would. One may exist already."""
    if not topics:
        return
    settings = with_replication(admin, settings)
    new = [
        NewTopic(
            topic.name,
            topic.partitions or partitions,
            settings.kafka_replication or _LEFT_TO_KAFKA,
            config=topic_config(topic, settings),
        )
        for topic in topics
    ]
    for name, future in admin.create_topics(new, request_timeout=30, validate_only=dry_run).items():
        with _explained(f"create the topic {name}"):
            error = future.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise error


def raise_size_limits(admin: AdminClient, settings: Settings) -> None:
    """Let the topics take what the producers may send, after `max_payload_bytes` has grown.

    A limit is never lowered: a role with the former setting may still be running.
    """
    needed = max_record_bytes(settings)
    raised = ConfigEntry(SIZE_LIMIT, str(needed), incremental_operation=AlterConfigOpType.SET)
    topics = [ConfigResource("topic", t.name) for t in kafka.ALL if manages_size_limit(t, settings)]
    if not topics:
        return
    for topic, config in admin.describe_configs(topics, request_timeout=_TIMEOUT).items():
        with _explained(f"read the settings of the topic {topic.name}"):
            limit = config.result().get(SIZE_LIMIT)
        if limit and int(limit.value) < needed:
            change = ConfigResource("topic", topic.name, incremental_configs=[raised])
            with _explained(f"raise {SIZE_LIMIT} of the topic {topic.name} to {needed}"):
                admin.incremental_alter_configs([change], request_timeout=30)[change].result()


@contextmanager
def _explained(action: str) -> Iterator[None]:
    """Add what was being done to an error, since Kafka's own message seldom names the topic."""
    try:
        yield
    except KafkaException as error:
        cause: KafkaError = error.args[0]
        message = f"Kafka did not {action}: {cause.str().rstrip('.')}"
        raise KafkaException(KafkaError(cause.code(), message)) from None


def topic_id(admin: AdminClient, topic: kafka.Topic) -> str | None:
    """Kafka's id for the topic, or None if it is gone. A new id means that offsets began again."""
    described = admin.describe_topics(TopicCollection([topic.name]), request_timeout=_TIMEOUT)
    try:
        return str(described[topic.name].result().topic_id)
    except KafkaException as error:
        if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return None
        raise
