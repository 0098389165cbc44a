"""The settings of each Kafka topic: Tidegate's own, and the operator's overrides. No I/O."""

from fnmatch import fnmatchcase

from tidegate.settings import Settings, SettingsError
from tidegate.topics import kafka
from tidegate.topics.clients import max_record_bytes

SIZE_LIMIT = "max.message.bytes"


def default_config(topic: kafka.Topic, settings: Settings) -> dict[str, str]:
    """Return what Tidegate would choose for the topic."""
    config = {
        SIZE_LIMIT: str(max_record_bytes(settings)),
        # Only closed segments are deleted or compacted.
        "segment.ms": str(3_600_000),
        "segment.bytes": str(256 * 2**20),
    }
    if settings.kafka_replication:
        config["min.insync.replicas"] = str(max(1, settings.kafka_replication - 1))
    if topic.retention is None:
        config["cleanup.policy"] = "compact"
        if topic is kafka.BACKLOG_CHANGELOG:
            # A worker that takes over a partition reads all that is not compacted yet.
            config["segment.ms"] = str(60_000)
    else:
        # A broker whose default is to compact would keep one message of each device.
        config["cleanup.policy"] = "delete"
        config["retention.ms"] = str(int(topic.retention.total_seconds() * 1000))
    if topic is kafka.INGRESS:
        config["message.timestamp.type"] = "LogAppendTime"
    return config


def overrides(topic: kafka.Topic, settings: Settings) -> dict[str, str]:
    """Return what `kafka_topic_config` says of the topic. An empty value leaves it to Kafka.

    Where two patterns give the same setting, the longer pattern wins.
    """
    found: dict[str, str] = {}
    given = settings.kafka_topic_config or {}
    for pattern in sorted(given, key=len):
        for_rows = kafka.is_row_topic(pattern) or fnmatchcase(
            f"{kafka.ROW_PREFIX}source.table", pattern
        )
        if not (for_rows or any(fnmatchcase(each.name, pattern) for each in kafka.ALL)):
            raise SettingsError(f"TIDEGATE_KAFKA_TOPIC_CONFIG: no topic matches {pattern!r}")
        if fnmatchcase(topic.name, pattern):
            found |= {
                name: str(value).lower() if isinstance(value, bool) else str(value)
                for name, value in given[pattern].items()
            }
    return found


def topic_config(topic: kafka.Topic, settings: Settings) -> dict[str, str]:
    """Return the settings to create the topic with."""
    config = default_config(topic, settings) | overrides(topic, settings)
    return {name: value for name, value in config.items() if value}


def manages_size_limit(topic: kafka.Topic, settings: Settings) -> bool:
    """Whether Tidegate raises the topic's size limit when it must, or leaves that to others."""
    return settings.kafka_manage_topics and SIZE_LIMIT not in overrides(topic, settings)
