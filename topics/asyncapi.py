"""The AsyncAPI document, made from the topic catalogue and the messages' own types.

python -m tidegate.topics.asyncapi > docs/asyncapi.json
"""

import json
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from tidegate import __version__
from tidegate.schemas import downlink, uplink
from tidegate.schemas.ingress import FORMAT_VERSION
from tidegate.schemas.registry import latest_schemas
from tidegate.schemas.row_events import envelope_schema
from tidegate.topics import kafka
from tidegate.topics.mqtt import Down, Up, device_topic

__all__ = ["document"]

Json: TypeAlias = dict[str, Any]


class RowBatch(uplink.RowBatch[uplink.Row, uplink.SchemaColumns | None]):
    """Changes to one table."""


class TelemetryBatch(uplink.TelemetryBatch[uplink.Sample]):
    """Samples to append."""

    schema_columns: uplink.SchemaColumns | None = None  # type: ignore[assignment]


class VerifyResponse(uplink.Reply):
    """The answer to a request. docs/reference/verify.md has the fields of each kind."""


class VerifyRequest(Struct):
    """A question about a table's rows, or a request to the agent, which has a `request_kind`.

    docs/reference/verify.md has the fields of each kind.
    """

    format_version: Literal[1]
    request_id: str
    verify_id: str | None = None
    source_table: str | None = None
    verify_kind: Literal["begin", "scan", "ranges", "keys", "end"] | None = None
    request_kind: Literal["log", "rotate"] | None = None


PAYLOADS: dict[Up | Down, type[Struct]] = {
    Up.ROWS: RowBatch,
    Up.TELEMETRY: TelemetryBatch,
    Up.OBSERVE: uplink.Observation,
    Up.ACK: uplink.Ack,
    Up.REQUEST: uplink.Status,
    Up.VERIFY: VerifyResponse,
    Down.CONTROL: downlink.Control,
    Down.RECEIPT: downlink.Receipt,
    Down.VERIFY: VerifyRequest,
}

_EVENT_HEADERS = {
    "ce_specversion": "1.0",
    "ce_id": "The event_id",
    "ce_type": "The topic's name",
    "ce_source": "/tidegate/<source>",
    "ce_subject": "The record's key",
    "ce_time": "occurred_at, in RFC 3339",
    "ce_dataschema": "urn:tidegate:schema:<the id at /registry>",
    "content-type": "application/avro",
}
_INGRESS_HEADERS = {
    "format": FORMAT_VERSION.decode(),
    "channel": "The MQTT topic, less its source and device",
    "size": "The bytes published. More than the value has, if it was cut short",
}


def document() -> Json:
    """Build the document. Operations are from Tidegate's side: it receives what a device sends."""
    payloads, schemas = _json_schemas()
    channels, operations = {}, {}
    for channel in (*Up, *Down):
        name = channel.replace("/", ".")
        channels[name] = _mqtt_channel(channel, payloads[channel])
        action = "receive" if isinstance(channel, Up) else "send"
        # A receipt is not worth a write to the broker's disk: the next one replaces it.
        mqtt = {"qos": 0 if channel is Down.RECEIPT else 1, "retain": False}
        operations[name] = _operation(action, name) | {"bindings": {"mqtt": mqtt}}
    for topic in kafka.ALL:
        channels[topic.name] = _kafka_channel(topic)
        if topic in kafka.EVENTS:
            operations[topic.name] = _operation("send", topic.name)
    rows = kafka.ROW_PREFIX.rstrip(".")
    channels[rows], operations[rows] = _row_channel(), _operation("send", rows)
    schemas["EventHeaders"] = _headers(_EVENT_HEADERS)
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Tidegate",
            "version": __version__,
            "description": "What devices exchange with Tidegate over MQTT, and its Kafka topics.",
        },
        "defaultContentType": "application/json",
        "servers": {"mqtt": _server("mqtt", 1883), "kafka": _server("kafka", 9092)},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": dict(sorted(schemas.items()))},
    }


def _json_schemas() -> tuple[dict[Up | Down, Json], Json]:
    references, schemas = msgspec.json.schema_components(
        PAYLOADS.values(), ref_template="#/components/schemas/{name}"
    )
    # The type forbids unknown fields only to send such rows down the decoder's slow path.
    del schemas["Row"]["additionalProperties"]
    return dict(zip(PAYLOADS, references, strict=True)), schemas


def _mqtt_channel(channel: Up | Down, payload: Json) -> Json:
    kind = PAYLOADS[channel]
    return {
        "address": device_topic("{source}", "{device}", channel),
        "summary": (kind.__doc__ or "").partition(".")[0],
        "servers": [{"$ref": "#/servers/mqtt"}],
        "parameters": {
            "source": {"description": "The data source"},
            "device": {"description": "The device's name within the source"},
        },
        "messages": {kind.__name__: {"payload": payload}},
    }


def _row_channel() -> Json:
    topic = kafka.topic_named(kafka.ROW_PREFIX + "{source}.{table}")
    exact = {"name": "_exact", "type": ["null", "string"], "default": None}
    return _kafka_channel(
        topic, envelope_schema(kafka.ROW_PREFIX.rstrip("."), topic.name, [exact])
    ) | {
        "description": "A table's own schema, at /registry, has a field for each column.",
        "parameters": {
            "source": {"description": "The data source"},
            "table": {"description": "The table's name, with a suffix if Kafka would refuse it"},
        },
    }


def _kafka_channel(topic: kafka.Topic, avro: Json | None = None) -> Json:
    bindings: Json = {"key": {"type": "string", "description": topic.key}}
    name, message = "Record", dict[str, Any](contentType="application/octet-stream")
    if topic in kafka.EVENTS:
        avro = json.loads(latest_schemas()[topic.name].text)
    if avro:
        headers = {"headers": {"$ref": "#/components/schemas/EventHeaders"}}
        name = avro["name"]
        message = {
            "contentType": "application/avro",
            **(headers if topic in kafka.EVENTS else {}),
            "payload": {
                "schemaFormat": "application/vnd.apache.avro+json;version=1.9.0",
                "schema": avro,
            },
        }
        bindings |= {
            "schemaIdLocation": "payload",
            "schemaIdPayloadEncoding": "confluent",
            "schemaLookupStrategy": "TopicNameStrategy",
        }
    elif topic is kafka.INGRESS:
        message["headers"] = _headers(_INGRESS_HEADERS)
    configuration: Json = {"cleanup.policy": ["delete" if topic.retention else "compact"]}
    if topic.retention:
        configuration["retention.ms"] = int(topic.retention.total_seconds() * 1000)
    return {
        "address": topic.name,
        "summary": topic.summary,
        "tags": [{"name": "events" if avro else "internal"}],
        "servers": [{"$ref": "#/servers/kafka"}],
        "bindings": {"kafka": {"topicConfiguration": configuration}},
        "messages": {name: message | {"bindings": {"kafka": bindings}}},
    }


def _headers(meanings: dict[str, str]) -> Json:
    properties = {name: {"type": "string", "description": text} for name, text in meanings.items()}
    return {"type": "object", "properties": properties, "required": list(meanings)}


def _operation(action: str, channel: str) -> Json:
    return {"action": action, "channel": {"$ref": f"#/channels/{channel}"}}


def _server(protocol: str, port: int) -> Json:
    address = {"address": {"default": f"localhost:{port}"}}
    return {"host": "{address}", "protocol": protocol, "variables": address}


if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
