"""A Faust application of your own that keeps each device's total of `orders.amount`.

export REGISTRY=http://token:API_TOKEN@API_HOST:PORT/registry
KAFKA=HOST:PORT SOURCE=plant python examples/running_totals.py worker
"""

import os
from decimal import Decimal

import faust
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

source = os.environ["SOURCE"]
app = faust.App(
    f"totals-{source}",
    broker=f"kafka://{os.environ['KAFKA']}",
    consumer_metadata_max_age_ms=2000,  # So that it soon notices the topics that it makes.
    web_enabled=False,
)
deserialize = AvroDeserializer(SchemaRegistryClient({"url": os.environ["REGISTRY"]}))

orders = app.topic(
    f"integration.rows.{source}.orders", key_serializer="raw", value_serializer="raw"
)
by_device = app.topic(f"totals-{source}-by-device", key_type=str, internal=True)
amounts = app.Table("amounts", default=int)
totals = app.Table("totals", default=int)


@app.agent(orders)
async def route(records: faust.StreamT[bytes]) -> None:
    """Bring each device's rows together, since the topic is partitioned by row."""
    async for record in records:
        event = deserialize(record)
        if "after" in event["omitted"]:
            print(f"the row {event['source']['key']} was too large, and is not counted")
            continue
        amount = (event["after"] or {}).get("amount") or 0
        if isinstance(amount, Decimal):  # As in a numeric column. JSON has no such type.
            amount = float(amount)
        change = {"row": event["source"]["key"], "amount": amount}
        await by_device.send(key=event["source"]["device"], value=change)


@app.agent(by_device)
async def add_up(changes: faust.StreamT[dict]) -> None:
    """Add the difference from the row's last amount, so an event that comes twice counts once."""
    async for device, change in changes.items():
        row = f"{device}/{change['row']}"
        totals[device] += change["amount"] - amounts[row]
        amounts[row] = change["amount"]
        print(f"{device} has a total of {totals[device]}")


if __name__ == "__main__":
    app.main()
