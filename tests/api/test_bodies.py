"""A body within the size limit cannot make the API build far more than it holds."""

import json

import pytest
from pydantic import ValidationError

from tidegate.api.middleware import MAX_CONTAINERS
from tidegate.reviews.routes import SampleSchema
from tidegate.reviews.views import Approval
from tidegate.sources.views import NewSource

MANY = {f"f{n}": 0 for n in range(100_000)}
SOME = {f"f{n}": 0 for n in range(1000)}


@pytest.mark.parametrize(
    ("model", "body", "errors"),
    [
        (NewSource, {"name": "s", **MANY}, 3),
        (NewSource, {"name": "s", "policy": SOME}, 3),
        (NewSource, {"name": "s", "policy": {"tables": {"t": SOME}}}, 3),
        (NewSource, {"name": "s", "policy": {"tables": MANY}}, 1),
        (Approval, {"columns": MANY}, 1),
        (SampleSchema, {"declared_types": MANY}, 1),
    ],
)
def test_many_faults_make_few_errors(model, body, errors):
    with pytest.raises(ValidationError) as refusal:
        model.model_validate(body)
    assert refusal.value.error_count() == errors


def test_too_many_containers_are_refused_but_brackets_in_text_do_not_count(stack):
    def post(value):
        with stack.endpoints.api_client() as api:
            answer = api.post("/sources", content=json.dumps({"name": "s", "odd": value}))
        return answer.status_code, answer.json()["detail"]

    too_many = (413, "a request's body may have 50000 arrays and objects at most")
    unknown = (422, "body.odd: Extra inputs are not permitted")
    assert post([{}] * (MAX_CONTAINERS - 1)) == too_many
    assert post([{}] * (MAX_CONTAINERS - 2)) == post('\\"[{' * MAX_CONTAINERS) == unknown


def test_a_large_body_in_utf_16_is_refused_unread(stack):
    body = json.dumps(['"', *[{}] * MAX_CONTAINERS, '"']).encode("utf-16")
    with stack.endpoints.api_client() as api:
        answer = api.post("/sources", content=body)
    assert answer.status_code == 413 and "must be UTF-8" in answer.json()["detail"]
