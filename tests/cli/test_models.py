"""A client reads the API's answers with the API's own types. No server is needed."""

import json
from datetime import UTC, datetime
from typing import get_args, get_origin, get_type_hints

import msgspec
import pytest

from tidegate.answers import Model, Page, parse
from tidegate.api.app import ROUTERS
from tidegate.client import ApiError
from tidegate.dead_letters.models import Retried
from tidegate.events.models import PublishedEvent
from tidegate.lineages.models import HoldView, StagedRow
from tidegate.schemas.events import EVENT_TYPES
from tidegate.ui.cli import output

NOW = datetime(2030, 1, 31, 8, tzinfo=UTC)


def test_every_answer_is_one_of_a_features_models():
    def outside(kind):
        if get_origin(kind) is Page:
            return outside(*get_args(kind))
        return not (issubclass(kind, Model) and kind.__module__.endswith(".models"))

    kinds = {
        get_type_hints(route.endpoint)["return"] for router in ROUTERS for route in router.routes
    }
    # A policy is checked by pydantic, and a client takes it as JSON.
    assert {(get_args(kind) or [kind])[0].__name__ for kind in kinds if outside(kind)} == {
        *("Policy", "ChangedPolicy", "ConfigDocument", "SourceView"),
        *("EventStream", "ExportStream", "NoneType"),
    }


def test_a_newer_servers_answer_is_read_exactly_and_printed_as_it_came(capsys):
    row = {"big": 2**63 - 1, "small": -(2**63), "\ud800": "\ud800"}
    answer = {"new": [1.0], "op": "new_op", "position": 2**53 + 1, "commit_seq": 2**63 - 1}
    answer |= {"pk": {}, "row": row, "ts": "2030-01-31T08:00:00.500000Z"}
    answer |= {"review_id": 1, "staged_at": "2030-01-31T08:00:00Z"}
    staged = parse(StagedRow, answer)
    assert (staged.op, staged.position, staged.commit_seq) == ("new_op", 2**53 + 1, 2**63 - 1)
    assert staged.row == row
    output.print_json([staged], one_line=True)
    assert capsys.readouterr().out == json.dumps([answer]) + "\n"


def test_a_new_hold_is_kept():
    held = {"hold": "new", "since": "2030-01-31T08:00:00Z", "reason": "r"}
    assert parse(Page[HoldView], {"items": [held], "next": None}).items == [
        HoldView("new", NOW, "r")
    ]


def test_every_kind_of_event_has_a_summary_and_a_new_kind_has_none():
    def summary(kind, data):
        return PublishedEvent(1, kind, "id", "s", None, "t", NOW, data).summary

    for kind in EVENT_TYPES:
        data = {
            field.encode_name: NOW.isoformat() if field.name.endswith("_at") else 1
            for field in msgspec.structs.fields(kind)
        }
        assert summary(kind.TYPE, data), kind.TYPE
    assert summary("integration.x.invented.v1", {"hold": "new", "reason": "r"}) == ""


def test_an_answer_that_lacks_a_field_is_an_error_that_names_it():
    with pytest.raises(ApiError, match=r"cannot read the API's answer: .*`outcome`"):
        parse(Retried, {})
