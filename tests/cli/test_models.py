"""The client's models agree with what the server says that it sends. No server is needed."""

import importlib
import json
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

import tidegate
from tidegate.access import models as tokens
from tidegate.api.app import create_app
from tidegate.api.models import Model, Page, parse
from tidegate.client import ApiError
from tidegate.configuration import models as configuration
from tidegate.dead_letters import models as dead_letters
from tidegate.diagnosis import models as diagnosis
from tidegate.enrolment import models as enrolment
from tidegate.erasure import models as erasure
from tidegate.events import models as events
from tidegate.fleet import models as fleet
from tidegate.holds import models as holds
from tidegate.lineages import models as lineages
from tidegate.metrics import models as metrics
from tidegate.reviews import models as reviews
from tidegate.row_events import models as row_events
from tidegate.schemas.events import EVENT_TYPES
from tidegate.settings import Settings
from tidegate.sources import models as sources
from tidegate.ui.cli import output
from tidegate.verify import models as verify

DOCUMENT = create_app(Settings.model_construct()).openapi()
DEVICE = "/sources/{source}/devices/{device}"
ANSWERS = {
    "get /overview": metrics.Overview,
    "get /sources": Page[sources.Source],
    "get /sources/{source}": sources.Source,
    "patch /sources/{source}": sources.Source,
    "get /sources/{source}/metrics": metrics.Metrics,
    "get /sources/{source}/row-topics": Page[row_events.RowTopic],
    "get /sources/{source}/devices": Page[fleet.Device],
    "post /sources/{source}/devices": fleet.IssuedDevice,
    f"get {DEVICE}": fleet.Device,
    f"post {DEVICE}/rotate": fleet.IssuedDevice,
    f"get {DEVICE}/why": diagnosis.Diagnosis,
    "get /sources/{source}/why": diagnosis.SourceDiagnosis,
    "get /devices": fleet.DevicePage,
    "post /sources/{source}/device-imports": fleet.ImportResult,
    "get /enrolment-tokens": Page[enrolment.EnrolmentToken],
    "post /enrolment-tokens": enrolment.IssuedEnrolmentToken,
    "post /lineages/pause": lineages.AffectedSelection,
    "get /lineages": Page[lineages.Lineage],
    "get /lineages/{id}": lineages.Lineage,
    **{
        f"post /lineages/{{id}}/{action}": lineages.Lineage
        for action in (
            "pause",
            "resume",
            "reset-materialization",
            "discard-staged",
            "snapshot",
            "acknowledge-gaps",
        )
    },
    "post /lineages/reset-materialization": lineages.Affected,
    "get /lineages/{id}/staged-rows": Page[lineages.StagedRow],
    "get /lineages/{id}/mirror-rows": Page[lineages.MirroredRow],
    "post /lineages/{id}/verify": verify.Verification,
    "get /controls": Page[holds.Control],
    "post /controls/resync": lineages.Affected,
    "get /dead-letters": Page[dead_letters.DeadLetter],
    "get /dead-letters/{id}": dead_letters.DeadLetterDetail,
    "post /dead-letters/{id}/retry": dead_letters.Retried,
    "get /schema-reviews": Page[reviews.Review],
    "get /schema-reviews/{id}": reviews.FullReview,
    "post /schema-reviews/{id}/preview": reviews.FullReview,
    "post /schema-reviews/{id}/approve": reviews.ApprovedReview,
    "post /schema-reviews": reviews.FullReview,
    "post /sources/{source}/erase-column": erasure.Erasure,
    "post /schema-reviews/{id}/reject": reviews.Review,
    "get /schema-observations": Page[reviews.SchemaObservation],
    "get /events": Page[events.Event],
    "post /config/plan": configuration.ConfigChanges,
    "post /config/apply": configuration.ConfigChanges,
    "get /tokens": Page[tokens.Token],
    "get /tokens/current": tokens.Token,
    "post /tokens": tokens.IssuedToken,
    "get /audit": Page[tokens.AuditEntry],
}
SCALARS = {
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.StrType: "string",
    inspect.NoneType: "null",
}


def check(kind, schema, document, place):
    """Assert that a type agrees with a JSON schema, and return the models within it."""
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return check(kind, target, document, place)
    found = set()
    match kind:
        case inspect.UnionType():
            assert len(schema.get("anyOf", ())) == len(kind.types), place
            options = sorted(schema["anyOf"], key=lambda option: option.get("type") == "null")
            for member, option in zip(kind.types, options, strict=True):
                found |= check(member, option, document, place)
        case inspect.StructType():
            found.add(kind.cls)
            for field in kind.fields:
                inner = f"{place}.{field.encode_name}"
                assert field.encode_name in schema.get("properties", ()), inner
                found |= check(field.type, schema["properties"][field.encode_name], document, inner)
        case inspect.ListType():
            assert schema.get("type") == "array", place
            found = check(kind.item_type, schema["items"], document, place)
        case inspect.DictType():
            assert schema.get("type") == "object", place
            if not isinstance(kind.value_type, inspect.AnyType):
                found = check(kind.value_type, schema["additionalProperties"], document, place)
        case inspect.DateTimeType():
            assert schema.get("format") == "date-time", place
        case inspect.StrType() if "enum" in schema:
            assert all(isinstance(value, str) for value in schema["enum"]), place
        case _:
            assert type(kind) in SCALARS, f"{place}: an enumeration must be a plain str"
            assert schema.get("type") == SCALARS[type(kind)], place
    return found


def check_route(route, model):
    method, path = route.split()
    responses = DOCUMENT["paths"][f"/api/v1{path}"][method]["responses"]
    (success,) = (response for status, response in responses.items() if status.startswith("2"))
    schema = success["content"]["application/json"]["schema"]
    return check(inspect.type_info(model), schema, DOCUMENT, route)


def test_every_model_agrees_with_the_servers_schemas():
    checked = {Model, Page}
    for route, model in ANSWERS.items():
        checked |= check_route(route, model)
    for event in EVENT_TYPES:
        schema, model = msgspec.json.schema(event), events.PAYLOADS[event.TYPE.split(".")[-2]]
        checked |= check(inspect.type_info(model), schema, schema, event.TYPE)
    defined = {
        value
        for file in Path(tidegate.__file__).parent.glob("*/models.py")
        for value in vars(importlib.import_module(f"tidegate.{file.parent.name}.models")).values()
        if isinstance(value, type) and issubclass(value, Model)
    }
    assert defined - checked == set()


@pytest.mark.parametrize(
    "field", [("label", str), ("id", str), ("id", float), ("id", int | None), ("source", str)]
)
def test_a_wrong_name_type_or_nullability_is_noticed(field):
    with pytest.raises(AssertionError, match=rf"current\.{field[0]}"):
        check_route("get /tokens/current", msgspec.defstruct("Drifted", [field]))


def test_a_newer_servers_answer_is_read_exactly_and_printed_as_it_came(capsys):
    row = {"big": 2**63 - 1, "small": -(2**63), "\ud800": "\ud800"}
    answer = {"new": [1.0], "op": "new_op", "position": 2**53 + 1, "commit_seq": 2**63 - 1}
    answer |= {"pk": {}, "row": row, "ts": "2030-01-31T08:00:00.500000Z"}
    staged = parse(lineages.StagedRow, answer)
    assert (staged.op, staged.position, staged.commit_seq) == ("new_op", 2**53 + 1, 2**63 - 1)
    assert staged.row == row
    output.print_json([staged], one_line=True)
    assert capsys.readouterr().out == json.dumps([answer]) + "\n"


def test_an_event_of_a_new_kind_has_no_payload_and_a_new_hold_is_kept():
    def payload(name):
        answer = {"position": 1, "source": "s", "device": None, "source_table": "t"}
        answer |= {"type": f"integration.x.{name}.v1", "occurred_at": "2030-01-31T08:00:00Z"}
        return parse(events.Event, answer | {"data": {"hold": "new", "reason": "r"}}).payload

    assert payload("ingestion_paused") == events.Paused("new", "r")
    assert payload("invented") is None


def test_an_answer_that_lacks_a_field_is_an_error_that_names_it():
    with pytest.raises(ApiError, match=r"cannot read the API's answer: .*`outcome`"):
        parse(dead_letters.Retried, {})
