"""Creates the topics. Kafka's own automatic creation would give them the wrong settings."""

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

_TIMEOUT = 5
_SIZE_LIMIT = "max.message.bytes"


def _config(topic: kafka.Topic, settings: Settings) -> dict[str, str]:
    config = {
        _SIZE_LIMIT: str(max_record_bytes(settings)),
        "min.insync.replicas": str(max(1, settings.kafka_replication - 1)),
        # Only closed segments are deleted or compacted.
        "segment.ms": str(3_600_000),
        "segment.bytes": str(256 * 2**20),
    }
    if topic.retention is None:
        config["cleanup.policy"] = "compact"
        # A worker that takes over a partition reads all that is not compacted yet.
        config["segment.ms"] = str(60_000)
    else:
        config["retention.ms"] = str(int(topic.retention.total_seconds() * 1000))
    if topic is kafka.INGRESS:
        config["message.timestamp.type"] = "LogAppendTime"
    return config


def ensure_topics(admin: AdminClient, settings: Settings) -> int:
    """Create whichever topics are missing, and return the ingress topic's partition count.

    Raises `KafkaException` while Kafka cannot be reached.
    """
    existing = admin.list_topics(timeout=_TIMEOUT).topics
    ingress = existing.get(kafka.INGRESS.name)
    partitions = (len(ingress.partitions) if ingress else 0) or settings.kafka_partitions
    missing = [
        NewTopic(
            topic.name,
            topic.partitions or partitions,
            settings.kafka_replication,
            config=_config(topic, settings),
        )
        for topic in kafka.ALL
        if topic.name not in existing
    ]
    created = admin.create_topics(missing, request_timeout=30) if missing else {}
    for future in created.values():
        try:
            future.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
    return partitions


def raise_size_limits(admin: AdminClient, settings: Settings) -> None:
    """Let the topics take what the producers may send, after `max_payload_bytes` has grown.

    A limit is never lowered: a role with the former setting may still be running.
    """
    needed = max_record_bytes(settings)
    raised = ConfigEntry(_SIZE_LIMIT, str(needed), incremental_operation=AlterConfigOpType.SET)
    topics = [ConfigResource("topic", topic.name) for topic in kafka.ALL]
    changes = [
        ConfigResource("topic", topic.name, incremental_configs=[raised])
        for topic, config in admin.describe_configs(topics, request_timeout=_TIMEOUT).items()
        if int(config.result()[_SIZE_LIMIT].value) < needed
    ]
    if changes:
        for future in admin.incremental_alter_configs(changes, request_timeout=30).values():
            future.result()


def topic_id(admin: AdminClient, topic: kafka.Topic) -> str | None:
    """Kafka's id for the topic, or None if it is gone. A new id means that offsets began again."""
    described = admin.describe_topics(TopicCollection([topic.name]), request_timeout=_TIMEOUT)
    try:
        return str(described[topic.name].result().topic_id)
    except KafkaException as error:
        if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return None
        raise
