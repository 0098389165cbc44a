"""Reads how Tidegate's topics really stand in Kafka. It changes nothing."""

from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]

from tidegate.settings import Settings
from tidegate.topics import kafka
from tidegate.topics.clients import client_config

_TIMEOUT = 5
_DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    # A provider may keep its settings from every user.
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError._UNSUPPORTED_FEATURE,
)


@dataclass(frozen=True)
class TopicState:
    """A topic that exists. Its counts of replicas are those of its worst partition."""

    topic: kafka.Topic
    partitions: int
    replicas: int
    in_sync: int
    """0 if a partition has no leader."""
    config: dict[str, str] | None
    """None if Tidegate's user may not read it. A provider may leave some settings out."""


@dataclass(frozen=True)
class ClusterState:
    """The brokers that are up, and those of Tidegate's topics that its user can see, by name."""

    broker_ids: list[int]
    topics: dict[str, TopicState]

    @property
    def missing(self) -> list[kafka.Topic]:
        return [topic for topic in kafka.ALL if topic.name not in self.topics]


def describe_cluster(admin: AdminClient) -> ClusterState:
    """Fetch the brokers and the topics. Raises `KafkaException` while Kafka cannot be reached."""
    metadata = admin.list_topics(timeout=_TIMEOUT)
    present = [topic for topic in kafka.ALL if topic.name in metadata.topics]
    configs = read_configs(admin, "topic", [topic.name for topic in present])
    topics = {}
    for topic in present:
        if partitions := metadata.topics[topic.name].partitions.values():
            topics[topic.name] = TopicState(
                topic,
                partitions=len(partitions),
                replicas=min(len(each.replicas) for each in partitions),
                in_sync=min(len(each.isrs) if each.leader >= 0 else 0 for each in partitions),
                config=configs.get(topic.name),
            )
    return ClusterState(sorted(metadata.brokers), topics)


def read_configs(admin: AdminClient, kind: str, names: list[str]) -> dict[str, dict[str, str]]:
    """Fetch the settings of each `topic` or `broker`, less those that the user may not read."""
    resources = [ConfigResource(kind, name) for name in names]
    answers = admin.describe_configs(resources, request_timeout=_TIMEOUT) if names else {}
    configs = {}
    for resource, answer in answers.items():
        try:
            entries = answer.result().values()
            configs[resource.name] = {each.name: each.value for each in entries if each.value}
        except KafkaException as error:
            if error.args[0].code() not in _DENIED:
                raise
    return configs


def topic_ids(settings: Settings) -> dict[str, str | None]:
    """Fetch the id of each topic that workers read, which is None for a topic that is gone.

    A topic with a new id has lost its records.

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
