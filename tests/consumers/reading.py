"""Reads the event topics with stock clients, and nothing of Tidegate's."""

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def consumer_at_end(bootstrap):
    """It gets every event that is published from now on."""
    settings = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    consumer = Consumer({"bootstrap.servers": bootstrap, **settings})
    places = [
        TopicPartition(name, number)
        for name, topic in consumer.list_topics(timeout=60).topics.items()
        if name.startswith("integration.")
        for number in topic.partitions
    ]
    for place in places:
        _, place.offset = consumer.get_watermark_offsets(place, timeout=60)
    consumer.assign(places)
    return consumer


def records_of(consumer, source):
    """Those that have come since the last call."""
    header = ("ce_source", f"/tidegate/{source}".encode())
    return [record for record in consumer.consume(1000, 0.1) if header in (record.headers() or ())]


def stock_reader(registry_url):
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry_url}))
    return lambda record: deserialize(
        record.value(), SerializationContext(record.topic(), MessageField.VALUE, record.headers())
    )
