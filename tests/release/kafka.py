"""Saves a Kafka cluster as JSON lines, and loads it into an empty one.

A topic's line has its settings and the workers' committed offsets, and its records follow it.
Bytes are written as Latin-1 text, which keeps them exact and leaves JSON payloads readable.
"""

import json
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewTopic,
)

from tidegate.local.waiting import wait_until

INGRESS = "edge.ingress.v1"
_GROUP = "tidegate"
_TIME_SETTING = "message.timestamp.type"
_TIMEOUT = 60


def save(bootstrap, file):
    admin, lines = AdminClient({"bootstrap.servers": bootstrap}), []
    for name in sorted(admin.list_topics(timeout=_TIMEOUT).topics):
        if name.startswith("__"):
            continue
        (described,) = admin.describe_configs([ConfigResource("topic", name)]).values()
        config = {
            key: entry.value
            for key, entry in sorted(described.result().items())
            if ConfigSource(entry.source) is ConfigSource.DYNAMIC_TOPIC_CONFIG
        }
        with closing(_consumer(bootstrap)) as consumer:
            commits = consumer.committed(_partitions(consumer, name), _TIMEOUT)
        offsets = [each.offset if each.offset >= 0 else None for each in commits]
        lines += [{"topic": name, "config": config, "committed": offsets}, *read(bootstrap, name)]
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def read(bootstrap, topic):
    """Every record of a topic, by partition and offset."""
    records = []
    with closing(_consumer(bootstrap)) as consumer:
        consumer.assign(partitions := _partitions(consumer, topic))
        unread = {each.partition for each in partitions}
        while unread:
            message = consumer.poll(_TIMEOUT)
            assert message is not None, f"Kafka did not hand out {topic}"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                unread.discard(message.partition())
                continue
            records.append(
                {
                    "partition": message.partition(),
                    "offset": message.offset(),
                    "timestamp": message.timestamp()[1],
                    "key": _text(message.key()),
                    "headers": [(name, _text(value)) for name, value in message.headers() or ()],
                    "value": _text(message.value()),
                }
            )
    return sorted(records, key=lambda record: (record["partition"], record["offset"]))


def parse(file):
    """The saved topics by name, each with its `records`."""
    topics = {}
    for line in map(json.loads, file.read_text().splitlines()):
        if "topic" in line:
            topic = topics[line["topic"]] = line | {"records": []}
        else:
            topic["records"].append(line)
    return topics


def load(bootstrap, file, shift_ms):
    """Create the topics, their records and the commits, with each record `shift_ms` later."""
    admin, topics = AdminClient({"bootstrap.servers": bootstrap}), parse(file)
    # Kafka must keep the given times while loading. With later ones, records that the release
    # had processed would count as new.
    given_times = {_TIME_SETTING: "CreateTime"}
    new = [
        NewTopic(name, len(topic["committed"]), 1, config=topic["config"] | given_times)
        for name, topic in topics.items()
    ]
    _wait(admin.create_topics(new))
    producer, errors = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True}), []
    for name, topic in topics.items():
        for record in topic["records"]:
            producer.produce(
                name,
                _bytes(record["value"]),
                _bytes(record["key"]),
                partition=record["partition"],
                timestamp=record["timestamp"] + shift_ms,
                headers=[(key, _bytes(value)) for key, value in record["headers"]],
                on_delivery=lambda error, _: errors.append(error),
            )
    assert producer.flush(_TIMEOUT) == 0 and not any(errors), errors
    for name, topic in topics.items():
        if kind := topic["config"].get(_TIME_SETTING):
            entry = ConfigEntry(_TIME_SETTING, kind, incremental_operation=AlterConfigOpType.SET)
            resource = ConfigResource("topic", name, incremental_configs=[entry])
            _wait(admin.incremental_alter_configs([resource]))
    commits = [
        TopicPartition(name, partition, offset)
        for name, topic in topics.items()
        for partition, offset in enumerate(topic["committed"])
        if offset is not None
    ]
    with closing(_consumer(bootstrap)) as consumer:
        wait_until(lambda: _commit(consumer, commits), "the group has no coordinator", step=0.3)


def _commit(consumer, offsets):
    """Commit, or return False while a new cluster is still setting up its group coordinator."""
    try:
        committed = consumer.commit(offsets=offsets, asynchronous=False)
    except KafkaException as error:
        if "COORD" in error.args[0].name():
            return False
        raise
    return not any(each.error for each in committed)


def _consumer(bootstrap):
    return Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": _GROUP,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
        }
    )


def _partitions(consumer, topic):
    found = consumer.list_topics(topic, _TIMEOUT).topics[topic].partitions
    return [TopicPartition(topic, partition, 0) for partition in sorted(found)]


def _wait(futures):
    for future in futures.values():
        future.result()


def _text(raw):
    return None if raw is None else raw.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")
