"""A consumer that was built on any released schema reads every record, older or newer."""

import json
from dataclasses import replace
from itertools import permutations

import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker
from msgspec import inspect

from tidegate.schemas.events import EVENT_TYPES, IngestionPaused
from tidegate.schemas.registry import latest_schemas, registered_schemas

PAUSED = next(schema for schema in registered_schemas() if schema.topic == IngestionPaused.TYPE)


def fields(schema):
    return {field["name"]: field for field in json.loads(schema.text)["fields"]}


def incompatibilities(schemas):
    found = []
    for reader, writer in permutations(schemas, 2):
        if reader.topic == writer.topic:
            parsed = (avro.schema.parse(each.text) for each in (reader, writer))
            reasons = ReaderWriterCompatibilityChecker().get_compatibility(*parsed).messages
            # Avro's own rules let a logical type change, and the values' meaning with it.
            ours, theirs = fields(reader), fields(writer)
            retyped = {
                n for n in ours.keys() & theirs.keys() if ours[n]["type"] != theirs[n]["type"]
            }
            found += [f"{reader.id} cannot read {writer.id}: {why}" for why in reasons | retyped]
    return found


def test_ids_count_up_from_one():
    ids = [schema.id for schema in registered_schemas()]
    assert ids == list(range(1, len(ids) + 1))


def test_all_versions_of_a_schema_read_each_other():
    assert incompatibilities(registered_schemas()) == []


def version(number, record=None, **changes):
    """The pause's first schema with fields added or replaced, or with None, removed."""
    changed = fields(PAUSED) | {k: v and {"name": k, **v} for k, v in changes.items()}
    text = json.loads(PAUSED.text) | {"fields": list(filter(None, changed.values()))}
    return replace(PAUSED, id=100 + number, text=json.dumps(text | (record or {})))


def test_a_new_field_with_a_default_is_compatible():
    assert incompatibilities([PAUSED, version(2, site={"type": "string", "default": ""})]) == []


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"site": {"type": "string"}}, "site"),
        ({"reason": None}, "reason"),
        ({"reason": None, "why": {"type": "string", "aliases": ["reason"]}}, "reason"),
        ({"reason": {"type": ["null", "string"], "default": None}}, "reason"),
        ({"staged_rows": {"type": "int"}}, "staged_rows"),
        ({"holds": {"type": {"type": "array", "items": "long"}}}, "holds"),
        (
            {"occurred_at": {"type": {"type": "long", "logicalType": "timestamp-millis"}}},
            "occurred",
        ),
        ({"record": {"name": "Paused"}}, "Paused"),
    ],
)
def test_a_breaking_change_is_caught(changes, named):
    assert named in " ".join(incompatibilities([PAUSED, version(2, **changes)]))


def test_a_break_by_way_of_a_harmless_version_is_caught():
    second, fourth = version(2, site={"type": "string", "default": ""}), {"type": "long"}
    history = [PAUSED, second, version(3), version(4, site=fourth | {"default": 0})]
    assert {problem[:19] for problem in incompatibilities(history)} == {
        "102 cannot read 104",
        "104 cannot read 102",
    }


def avro_type(kind):
    match kind:
        case inspect.StrType() | inspect.LiteralType():
            return "string"
        case inspect.IntType():
            return "long"
        case inspect.BoolType():
            return "boolean"
        case inspect.DateTimeType():
            return {"type": "long", "logicalType": "timestamp-micros"}
        case inspect.ListType(item_type=item):
            return {"type": "array", "items": avro_type(item)}
        case inspect.UnionType(types=(value, inspect.NoneType())):
            return ["null", avro_type(value)]
    raise NotImplementedError(kind)


def test_every_event_has_a_schema_and_every_schema_an_event():
    assert latest_schemas().keys() == {event.TYPE for event in EVENT_TYPES}


@pytest.mark.parametrize("event", EVENT_TYPES)
def test_the_newest_schema_is_the_event_class_with_every_field_documented(event):
    schema = latest_schemas()[event.TYPE]
    declared = {field.name: avro_type(field.type) for field in inspect.type_info(event).fields}
    assert {name: field["type"] for name, field in fields(schema).items()} == declared
    assert all(field.get("doc") for field in fields(schema).values())
    assert json.loads(schema.text)["doc"] == event.__doc__


@pytest.mark.parametrize("event", EVENT_TYPES)
def test_the_event_class_needs_no_field_that_an_older_record_lacks(event):
    required = {field.name for field in inspect.type_info(event).fields if field.required}
    for schema in registered_schemas():
        assert schema.topic != event.TYPE or required <= fields(schema).keys()
