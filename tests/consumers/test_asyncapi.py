"""The AsyncAPI document is current, and true of real messages."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from tidegate.testing.script import TableScript
from tidegate.topics import asyncapi, kafka
from tidegate.topics.mqtt import Down, Up
from tidegate.verify.device import DeviceSide

COMMITTED = json.loads((Path(__file__).parents[2] / "docs/asyncapi.json").read_text())


def problems(channel, message):
    (described,) = COMMITTED["channels"][channel.replace("/", ".")]["messages"].values()
    schema = {"allOf": [described["payload"]], "components": COMMITTED["components"]}
    return [error.json_path for error in Draft7Validator(schema).iter_errors(message)]


def test_the_committed_copy_is_current():
    assert asyncapi.document() == COMMITTED, (
        "run: python -m tidegate.topics.asyncapi > docs/asyncapi.json"
    )


def test_it_has_every_topic():
    addresses = {channel["address"] for channel in COMMITTED["channels"].values()}
    mqtt = {f"{{source}}/{{device}}/{channel}" for channel in (*Up, *Down)}
    assert addresses == mqtt | {"integration.rows.{source}.{table}"} | {
        topic.name for topic in kafka.ALL
    }


def test_what_the_cloud_takes_and_answers_fits_the_schemas(source):
    source.set_policy(max_pending_rows_per_lineage=1)
    device = source.device(chained=True)
    row = {"id": 1, "text": "a", "real": 0.5, "blob": {"$blob": "AAE="}, "null": None}
    batch = device.table("t").batch([row], deletes=[{"id": 2}], unknown="is ignored")
    batch["rows"][0]["unknown"] = "here too"
    samples = device.table("s").telemetry({datetime(2026, 1, 1, tzinfo=UTC): {"celsius": 20}})
    device.publish(batch)
    device.publish(samples, Up.TELEMETRY)
    control, receipt = device.next_control(), device.status("t")

    assert source.items("/dead-letters") == []
    assert problems(Up.ROWS, batch) == []
    assert problems(Up.TELEMETRY, samples) == []
    assert problems(Down.CONTROL, control) == []
    assert problems(Down.RECEIPT, receipt) == []


def test_a_verify_request_fits_its_schema():
    sent = []
    DeviceSide("t", lambda _, payload: sent.append(json.loads(payload))).close()
    assert problems(Down.VERIFY, sent[0]) == []


@pytest.mark.parametrize(
    ("field", "value"),
    [("format_version", 2), ("batch_id", "7"), ("first_commit_seq", -1), ("rows", None)],
)
def test_a_batch_that_the_cloud_would_refuse_does_not_fit(field, value):
    batch = TableScript("t").batch([{"id": 1}]) | {field: value}
    assert problems(Up.ROWS, batch) == [f"$.{field}"]
