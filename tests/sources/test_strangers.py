"""What the port that serves `/enrol` tells to a caller with no token, or with another source's."""

import httpx
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.pipeline.helpers import start_syncing
from tidegate.testing.source import ScratchSource

DEVICE, TABLE, COLUMN = "till-seven", "payroll", "salary"


@pytest.fixture(scope="module")
def source(stack):
    with ScratchSource(stack.endpoints, row_events=True) as made:
        start_syncing(made, made.device(DEVICE), TABLE, [{"id": 1, COLUMN: 2}])
        made.subject = f"{made.row_topic(TABLE)}-value"
        (topic,) = made.call("GET", f"/sources/{made.name}/row-topics")["items"]
        made.schema_id = topic["schema_id"]
        yield made


@pytest.fixture
def http(stack):
    with httpx.Client(base_url=stack.endpoints.api_url, trust_env=False, timeout=60) as client:
        yield client


def token_for(source):
    return source.call("POST", "/tokens", {"name": "reader", "source": source.name})["token"]


def ask_registry(http, subject, schema_id, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    paths = [f"schemas/ids/{schema_id}{end}" for end in ("", "/versions")]
    paths += [f"subjects/{subject}/versions{end}" for end in ("", "/1", "/9", "/latest/schema")]
    answers = [http.get(f"/registry/{path}", headers=headers) for path in paths]
    answers.append(http.post(f"/registry/subjects/{subject}", json={"schema": ""}, headers=headers))
    return [(answer.status_code, answer.text) for answer in answers]


def test_a_row_schema_that_is_not_the_callers_looks_like_one_that_does_not_exist(source, http):
    with ScratchSource(source.endpoints) as other:
        for token, status in [(None, 401), ("tg_guess", 401), (token_for(other), 404)]:
            real = ask_registry(http, source.subject, source.schema_id, token)
            assert real == ask_registry(http, "integration.rows.a.b-value", 2**30, token)
            assert {each for each, _ in real} == {status}


def test_no_open_path_names_anything(source, http):
    assert http.get("/metrics").status_code == 401
    for path in [
        "metrics",
        "healthz",
        "readyz",
        "openapi.json",
        "docs",
        "sign-in",
        "registry/subjects",
        "enrol",
    ]:
        text = http.get(f"/{path}").text
        assert [name for name in (source.name, DEVICE, TABLE, COLUMN) if name in text] == []


def test_a_token_for_one_source_scrapes_only_that_source(source, http):
    with ScratchSource(source.endpoints) as other:
        everything = http.get("/metrics", auth=("prometheus", source.endpoints.api_token)).text
        own = http.get("/metrics", headers={"Authorization": f"Bearer {token_for(other)}"}).text
    assert source.name in everything and other.name in everything
    assert all(other.name in line for line in own.splitlines() if not line.startswith("#"))
    assert f'tidegate_source_enabled{{source="{other.name}"}} 1.0' in own


def test_the_stock_client_sends_a_token_in_any_of_its_ways(source):
    url, token = f"{source.endpoints.api_url}/registry", token_for(source)
    bearer = {"credentials.source": "STATIC_TOKEN", "token": token}
    bearer |= {"logical.cluster": "any", "identity.pool.id": "any"}
    for settings in [
        {"url": url.replace("://", f"://token:{token}@")},
        {"url": url, "basic.auth.user.info": f"{token}:"},
        {"url": url} | {f"bearer.auth.{name}": value for name, value in bearer.items()},
    ]:
        assert COLUMN in SchemaRegistryClient(settings).get_schema(source.schema_id).schema_str
