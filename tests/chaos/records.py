"""Whole Kafka topics, as any outside client would read them."""

import io
import json
from contextlib import closing
from functools import cache, lru_cache

import avro.schema
import fastavro
import httpx
from avro.io import BinaryDecoder, DatumReader
from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from tests.chaos.rig import PARTITIONS
from tidegate.revocations.topic import read_entries
from tidegate.settings import Settings

INGRESS = "edge.ingress.v1"
CHANGELOG = "tidegate-backlog-changelog"


def read_topic(rig, topic):
    records, unread = [], set(range(PARTITIONS))
    with _consumer(rig) as consumer:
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


def in_kafka(rig):
    """Kafka's copy of the record of revocations."""
    return read_entries(Settings.model_construct(kafka_bootstrap=rig.endpoints.kafka_bootstrap))


def committed_offsets(rig):
    """The workers' on the ingress topic, by partition."""
    with _consumer(rig) as consumer:
        partitions = [TopicPartition(INGRESS, partition) for partition in range(PARTITIONS)]
        return [each.offset for each in consumer.committed(partitions, 60)]


def expire(rig, topic):
    """Delete every record of a topic, as its retention would."""
    ends = [TopicPartition(topic, partition, OFFSET_END) for partition in range(PARTITIONS)]
    admin = rig.kafka_admin()
    for deleted in admin.delete_records(ends, request_timeout=60).values():
        deleted.result()


def read_table(rig):
    """The Faust table as a new worker would recover it, by lineage id."""
    last = {record.key().decode(): record.value() for record in read_topic(rig, CHANGELOG)}
    return {lineage_id: value for lineage_id, value in last.items() if value is not None}


def read_events(rig, name, sources):
    """The relay writes them with fastavro, so Apache's library reads them."""
    registry = _registry(rig)
    return [
        _event(registry, record.value())
        for record in read_topic(rig, f"integration.{name}.v1")
        if record.key().decode().partition("/")[0] in sources
    ]


def read_row_events(rig, source, table):
    """No library writes these, so the faster one can read them."""
    registry, topic = _registry(rig), f"integration.rows.{source}.{table}"
    return [
        fastavro.schemaless_reader(io.BytesIO(value[5:]), _row_schema(registry, value[1:5]))
        for value in (record.value() for record in read_topic(rig, topic))
    ]


def _registry(rig):
    endpoints = rig.endpoints  # Each use reads a file.
    return endpoints.api_url, endpoints.api_token


@lru_cache(maxsize=50_000)
def _event(registry, value):
    """A check that is repeated reads the same records again."""
    return _event_reader(registry, value[1:5]).read(BinaryDecoder(io.BytesIO(value[5:])))


@cache
def _event_reader(registry, schema_id):
    return DatumReader(avro.schema.parse(_schema_text(registry, schema_id)))


@cache
def _row_schema(registry, schema_id):
    return fastavro.parse_schema(json.loads(_schema_text(registry, schema_id)))


def _schema_text(registry, schema_id):
    """The schema that the API's registry serves for the id in a record."""
    api_url, token = registry
    url = f"{api_url}/registry/schemas/ids/{int.from_bytes(schema_id)}"
    answer = httpx.get(url, auth=("token", token), timeout=60, trust_env=False)
    return answer.raise_for_status().json()["schema"]


def _consumer(rig):
    """It names the workers' group, but never joins it."""
    config = {
        "bootstrap.servers": rig.endpoints.kafka_bootstrap,
        "group.id": "tidegate",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 10,
        "log_level": 0,
    }
    return closing(Consumer(config))
