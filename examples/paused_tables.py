"""Prints each table as it is paused and resumed. It needs `confluent-kafka[avro]` alone.

python examples/paused_tables.py KAFKA_BOOTSTRAP API_URL/registry
"""

import sys
import uuid
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

PAUSED = "integration.edge_table_lineage.ingestion_paused.v1"
RESUMED = "integration.edge_table_lineage.ingestion_resumed.v1"


def follow(bootstrap: str, registry_url: str) -> None:
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry_url}))
    settings = {
        "bootstrap.servers": bootstrap,
        # What it knows is in memory, so each run is a new group that reads from the start.
        "group.id": f"paused-tables-{uuid.uuid4()}",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    newest: dict[str, int] = {}
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([PAUSED, RESUMED])
        while True:
            if (record := consumer.poll(1)) is None:
                continue
            if record.error():
                raise KafkaException(record.error())
            context = SerializationContext(record.topic(), MessageField.VALUE)
            event, lineage = deserialize(record.value(), context), record.key().decode()
            # An event may come twice, and two topics keep no order between them.
            if event["state_version"] > newest.get(lineage, 0):
                newest[lineage] = event["state_version"]
                # Devices name their tables, so `!r` keeps escape codes from the terminal.
                print(f"{lineage!r}: {', '.join(event.get('holds', ['resumed']))}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt):
        follow(*sys.argv[1:])
