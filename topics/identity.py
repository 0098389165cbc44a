"""Kafka's ids for the topics, and where they begin. A topic with a new id has lost its records."""

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from tidegate.settings import Settings
from tidegate.topics import kafka
from tidegate.topics.clients import client_config


def topic_ids(settings: Settings) -> dict[str, str | None]:
    """Fetch the id of each topic that workers read, which is None for a topic that is gone.

    Raises `KafkaException` while Kafka cannot be reached.
    """
    # A new client, since an old one refuses a cluster that was formatted again.
    admin = AdminClient(client_config(settings) | {"log_level": 0})
    wanted = TopicCollection([topic.name for topic in kafka.ALL if topic not in kafka.EVENTS])
    ids: dict[str, str | None] = {}
    for name, described in admin.describe_topics(wanted, request_timeout=5).items():
        try:
            ids[name] = str(described.result().topic_id)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
            ids[name] = None
    return ids


def first_offsets(settings: Settings, topic: str) -> dict[int, int]:
    """Fetch the offset below which each partition has expired. One with no leader is left out.

    Raises `KafkaException` while Kafka cannot be reached.
    """
    admin = AdminClient(client_config(settings) | {"log_level": 0})
    (described,) = admin.describe_topics(TopicCollection([topic]), request_timeout=5).values()
    earliest = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
    wanted = {TopicPartition(topic, each.id): earliest for each in described.result().partitions}
    answers = admin.list_offsets(wanted, request_timeout=5).items()
    return {at.partition: each.result().offset for at, each in answers if not each.exception()}
