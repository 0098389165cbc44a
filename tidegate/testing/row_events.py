"""Reads row events from Kafka, and replays them."""

import heapq
import io
import json
from collections.abc import Iterable
from functools import cache
from typing import Any

import fastavro
import httpx
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from tidegate.local.waiting import wait_until
from tidegate.testing.script import Json

__all__ = ["read_row_events", "replay"]

_TIMEOUT = 60


def read_row_events(bootstrap: str, registry_url: str, topic: str) -> list[Json]:
    """Return the events that the topic has now, each once, in Kafka's order for each key.

    The partitions are merged by time, epoch and `commit_seq`. `registry_url` carries an API token
    as its password, as `Endpoints.registry_url` does.
    """

    @cache
    def schema(number: int) -> Any:
        answer = httpx.get(f"{registry_url}/schemas/ids/{number}", timeout=_TIMEOUT)
        return fastavro.parse_schema(json.loads(answer.raise_for_status().json()["schema"]))

    def decode(value: bytes) -> Any:
        return fastavro.schemaless_reader(io.BytesIO(value[5:]), schema(int.from_bytes(value[1:5])))

    def place(event: Json) -> tuple[int, int, int]:
        return event["ts_ms"], event["source"]["epoch"], event["source"]["commit_seq"]

    once: dict[str, Json] = {}
    for event in heapq.merge(*(map(decode, each) for each in _values(bootstrap, topic)), key=place):
        once.setdefault(event["event_id"], event)
    return list(once.values())


def replay(events: Iterable[Json]) -> dict[tuple[str, str], Json]:
    """Return the rows that one table's events leave, by the mirror's `_device` and `_key`."""
    rows: dict[tuple[str, str], Json] = {}
    for event in events:
        key = event["source"]["device"], event["source"]["key"]
        if event["op"] == "d":
            rows.pop(key, None)
        else:
            rows[key] = event["after"]
    return rows


def _span(consumer: Consumer, partition: TopicPartition) -> tuple[int, int]:
    """Return a partition's first offset and its end. A new topic's leader may need a moment."""

    def ask() -> tuple[int, int] | None:
        try:
            return consumer.get_watermark_offsets(partition, _TIMEOUT)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.NOT_LEADER_FOR_PARTITION:
                raise
            return None

    return wait_until(ask, f"{partition.topic} has a partition with no leader", _TIMEOUT, 0.1)


def _values(bootstrap: str, topic: str) -> list[list[bytes]]:
    """Return the values of each of the topic's partitions, up to its present end."""
    config = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    consumer = Consumer({"bootstrap.servers": bootstrap, **config})
    try:
        numbers = consumer.list_topics(topic, _TIMEOUT).topics[topic].partitions
        spans = {n: _span(consumer, TopicPartition(topic, n)) for n in numbers}
        unread = {n: end for n, (start, end) in spans.items() if end > start}
        consumer.assign([TopicPartition(topic, n, spans[n][0]) for n in unread])
        values: dict[int, list[bytes]] = {n: [] for n in unread}

        def take(message: Message) -> None:
            if error := message.error():
                raise KafkaException(error)
            if (n := message.partition() or 0) in unread:
                if value := message.value():  # A tombstone follows a delete, and adds nothing.
                    values[n].append(value)
                if (message.offset() or 0) + 1 >= unread[n]:
                    del unread[n]

        def read_all() -> bool:
            while unread and (messages := consumer.consume(10_000, 0.05)):
                for message in messages:
                    take(message)
            return not unread

        wait_until(read_all, f"{topic} could not be read to its end", _TIMEOUT, 0)
        return list(values.values())
    finally:
        consumer.close()
