"""Reads whole Kafka topics, as anybody's consumer would."""

import io
import json
from contextlib import closing
from functools import cache

import avro.schema
import httpx
from avro.io import BinaryDecoder, DatumReader
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from tests.chaos.rig import PARTITIONS

CHANGELOG = "tidegate-backlog-changelog"


def read_topic(rig, topic):
    config = {
        "bootstrap.servers": rig.endpoints.kafka_bootstrap,
        "group.id": "checker",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 10,
        "log_level": 0,
    }
    records, unread = [], set(range(PARTITIONS))
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
        while unread:
            record = consumer.poll(60)
            error = record.error() if record is not None else KafkaError(KafkaError._TIMED_OUT)
            if not error:
                records.append(record)
            elif error.code() == KafkaError._PARTITION_EOF:
                unread.discard(record.partition())
            else:
                raise KafkaException(error)
    return records


def read_table(rig):
    """The Faust table as a new worker would recover it, by lineage id."""
    last = {int(record.key()): record.value() for record in read_topic(rig, CHANGELOG)}
    return {lineage_id: json.loads(value) for lineage_id, value in last.items() if value}


def read_events(rig, name, sources):
    """Decoded with the schemas that the API's registry serves."""
    api_url = rig.endpoints.api_url
    return [
        _reader(api_url, int.from_bytes(value[1:5])).read(BinaryDecoder(io.BytesIO(value[5:])))
        for record in read_topic(rig, f"integration.{name}.v1")
        if record.key().decode().partition("/")[0] in sources and (value := record.value())
    ]


@cache
def _reader(api_url, schema_id):
    answer = httpx.get(f"{api_url}/registry/schemas/ids/{schema_id}", timeout=60, trust_env=False)
    return DatumReader(avro.schema.parse(answer.raise_for_status().json()["schema"]))
