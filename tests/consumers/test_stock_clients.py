"""confluent-kafka's own classes read every event, given nothing but the `/registry` URL."""

import json
from contextlib import closing
from datetime import datetime

import jsonschema
import psycopg
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from tests.consumers.reading import consumer_at_end, records_of, stock_reader
from tidegate.local.waiting import wait_until
from tidegate.schemas.registry import latest_schemas, registered_schemas
from tidegate.topics import asyncapi, kafka
from tidegate.topics.mqtt import Up

TABLE = "Zähler/1"


@pytest.fixture(scope="module")
def registry_url(stack):
    return f"{stack.endpoints.api_url}/registry"


def fail_a_release(source, device):
    path, view = f"/sources/{source.name}/publications", f"{source.name}.cards"
    with psycopg.connect(source.endpoints.postgres_dsn, autocommit=True) as connection:
        connection.execute(f"CREATE VIEW {view} AS SELECT 1 AS id")
        source.call("POST", path, {"name": "p", "tables": [{"from": view, "key": ["id"]}]})
        connection.execute(f"DROP VIEW {view}")
    report = {"request_kind": "receive", "request_id": "1", "tables": ["cards"], "error": "full"}
    device.publish({"format_version": 1, **report}, Up.REQUEST)


@pytest.fixture(scope="module")
def events(source, registry_url):
    """Pairs of a record and its value, from a story in which every event happens."""
    source.set_policy(materialization_failure_limit=1)
    device = source.device()
    with closing(consumer_at_end(source.endpoints.kafka_bootstrap)) as consumer:
        device.send(TABLE, [{"id": 1}], keep_history=True)
        source.call("POST", f"/schema-reviews/{source.review(TABLE)['id']}/reject")
        source.call("POST", f"/schema-reviews/{source.items('/schema-reviews')[0]['id']}/approve")
        source.lineage(TABLE, status="active", staged_rows=0)
        follows = {device.table(TABLE).epoch: "replaced"}
        device.table(TABLE).new_epoch()
        device.send(TABLE, [{"id": 1}], follows=follows)
        source.lineage(TABLE, generation=2)
        with psycopg.connect(source.endpoints.postgres_dsn) as connection:
            connection.execute(f'ALTER TABLE {source.name}."{TABLE}" ADD CHECK (id < 2)')
            connection.execute(  # As if an agent had proved it.
                "UPDATE tidegate.edge_table_lineages SET complete_through = now() WHERE id = %s",
                [source.lineage(TABLE)["id"]],
            )
        device.send(TABLE, [{"id": 2}, {"id": 3}])
        device.next_control()
        source.set_policy(offline_after_seconds=2)
        wait_until(lambda: source.items("/events", type="went_offline"), "it stays online")
        source.set_policy(offline_after_seconds=600)
        device.status()
        fail_a_release(source, device)
        device.disconnect()
        source.call("POST", f"/sources/{source.name}/devices/{device.name}/rotate")
        records = []

        def all_came():
            records.extend(records_of(consumer, source.name))
            every_topic = {record.topic() for record in records} == {t.name for t in kafka.EVENTS}
            ids = {dict(record.headers())["ce_id"].decode() for record in records}
            return every_topic and ids == {event["event_id"] for event in source.items("/events")}

        wait_until(all_came, lambda: f"Kafka has only {[record.topic() for record in records]}")
    read = stock_reader(registry_url)
    return [(record, read(record)) for record in records]


def test_the_values_are_those_that_the_api_lists(source, events):
    listed = {event["event_id"]: event for event in source.items("/events")}
    for record, value in events:
        event = listed[value["event_id"]]
        assert record.topic() == event["type"]
        data = event["data"] | {"occurred_at": event["occurred_at"]}
        named = [name for name in data if name.endswith(("_at", "_through"))]
        times = {name: datetime.fromisoformat(data[name]) for name in named}
        assert value == data | times


def test_a_failure_says_what_failed(events):
    failed = next(value for record, value in events if "materialization_failed" in record.topic())
    assert (failed["row_count"], failed["first_commit_seq"], failed["last_commit_seq"]) == (2, 2, 3)
    assert "violates check constraint" in failed["error"]


def test_the_key_is_the_lineage_the_device_the_source_or_the_review(source, events):
    review = str(source.items("/schema-reviews")[0]["id"])
    device = f"{source.name}/device-1"
    keys = {"edge_schema_review": review, "edge_device": device, "edge_source": source.name}
    keys |= {"release_changed": f"{source.name}/p", "delivery_changed": f"{device}/p"}
    for record, _ in events:
        _, subject, change, _ = record.topic().split(".")
        assert record.key().decode() == keys.get(subject, keys.get(change, f"{device}/{TABLE}"))


def test_the_headers_make_each_record_a_cloud_event(source, events):
    documented = asyncapi.document()["components"]["schemas"]["EventHeaders"]
    for record, value in events:
        headers = {name: content.decode() for name, content in record.headers()}
        jsonschema.validate(headers, documented | {"additionalProperties": False})
        assert datetime.fromisoformat(headers.pop("ce_time")) == value["occurred_at"]
        assert headers == {
            "ce_specversion": "1.0",
            "ce_id": value["event_id"],
            "ce_type": record.topic(),
            "ce_source": f"/tidegate/{source.name}",
            "ce_subject": record.key().decode(),
            "ce_dataschema": f"urn:tidegate:schema:{int.from_bytes(record.value()[1:5])}",
            "content-type": "application/avro",
        }


def test_state_version_orders_a_lineage_across_topics(events):
    told = {v["state_version"]: r.topic().split(".")[2] for r, v in events if "state_version" in v}
    assert [told[version] for version in sorted(told)] == [
        "ingestion_paused",
        "ingestion_resumed",
        "materialized",
        "generation_began",
        "gap_recorded",
        "materialized",
        "materialization_failed",
        "requested",
        "ingestion_paused",
    ]


def test_the_stock_client_browses_the_registry(registry_url):
    client = SchemaRegistryClient({"url": registry_url})
    assert client.get_subjects() == sorted(f"{topic.name}-value" for topic in kafka.EVENTS)
    for schema in latest_schemas().values():
        latest = client.get_latest_version(schema.subject)
        assert (latest.schema_id, latest.version) == (schema.id, schema.version)
        assert json.loads(latest.schema.schema_str) == json.loads(schema.text)
        assert client.get_versions(schema.subject) == list(range(1, schema.version + 1))


def test_a_schema_is_looked_up_however_the_client_writes_it(registry_url):
    for schema in registered_schemas():
        parsed = json.loads(schema.text)
        full_name = {"name": f"{parsed.pop('namespace')}.{parsed['name']}"}
        for text in (schema.text, json.dumps(parsed | full_name, sort_keys=True)):
            client = SchemaRegistryClient({"url": registry_url})  # Each has a cache.
            found = client.lookup_schema(schema.subject, Schema(text, "AVRO"), deleted=True)
            assert (found.schema_id, found.version) == (schema.id, schema.version)
            assert found.subject == schema.subject


def look_up(text, subject=None):
    subject = subject or f"{kafka.EVENTS[0].name}-value"
    return lambda client: client.lookup_schema(subject, Schema(text, "AVRO"))


@pytest.mark.parametrize(
    ("ask", "code"),
    [
        (lambda client: client.get_schema(9999), 40403),
        (lambda client: client.get_versions("nothing-value"), 40401),
        (lambda client: client.get_version(f"{kafka.EVENTS[0].name}-value", 99), 40402),
        (look_up('"string"', "nothing-value"), 40401),
        (look_up(latest_schemas()[kafka.EVENTS[1].name].text), 40403),
        (look_up(latest_schemas()[kafka.EVENTS[0].name].text.replace("micros", "millis")), 40403),
        (look_up("[" * 50_000), 40403),
    ],
)
def test_the_stock_client_understands_the_errors(registry_url, ask, code):
    with pytest.raises(SchemaRegistryError) as raised:
        ask(SchemaRegistryClient({"url": registry_url}))
    assert (raised.value.http_status_code, raised.value.error_code) == (404, code)
