"""The OpenAPI document, checked against the running server with schemathesis."""

from contextlib import closing

import httpx
import psycopg
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.pipeline.helpers import rows, start_syncing
from tidegate.api.app import create_app
from tidegate.schemas.registry import registered_schemas
from tidegate.settings import Settings
from tidegate.testing.source import ScratchSource

DOCUMENT = create_app(Settings.model_construct()).openapi()
OPERATIONS = [(method, path) for path, methods in DOCUMENT["paths"].items() for method in methods]
ENDLESS = ("get", "/api/v1/events/stream")
FEW = settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
CONFORMANCE = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


def turn(operation):
    """Reading first, then changing, then deleting, with what others depend on last."""
    method, path = operation
    return (
        method != "get",
        method == "delete",
        "dead" not in path,
        -path.count("/"),
        "sources" in path,
    )


class Subject:
    """A source with one of everything, and a token that can harm nothing else."""

    def __init__(self, source):
        device = source.device(chained=True)
        source.set_policy(materialization_failure_limit=1)
        lineage = start_syncing(source, device)["id"]
        with psycopg.connect(source.endpoints.postgres_dsn) as db:
            db.execute(f"ALTER TABLE {source.name}.t ADD CHECK (id = 0)")
        device.send("t", rows(1, 2))
        source.lineage("t", holds=["materialization"])
        device.send("t", rows(3, 4, added=1.5), schema_hash="0" * 64)
        device.send("new", rows(1, 2))
        device.publish(b"junk")
        device.status("t")
        device.disconnect()
        erasure = {"source_table": "new", "column": "v"}
        job = source.call("POST", f"/sources/{source.name}/erase-column", erasure, wait=False)

        publication = {"name": "p", "tables": [{"from": f"{source.name}.t", "key": ["id"]}]}
        source.call("POST", f"/sources/{source.name}/publications", publication)
        source.call("PUT", f"/sources/{source.name}/webhook", {"url": source.endpoints.api_url})

        def token():
            wanted = {"name": "schemathesis", "scope": "manage", "source": source.name}
            return source.call("POST", "/tokens", wanted)

        self.name = source.name
        self.headers = {"Authorization": f"Bearer {token()['token']}"}
        self._names = {"source": source.name, "device": device.name, "token_id": token()["id"]}
        enrolment = {"name": "image", "source": source.name, "max_uses": 1}
        self._ids = {
            "enrolment-tokens": source.call("POST", "/enrolment-tokens", enrolment)["id"],
            "jobs": job["id"],
            "lineages": lineage,
            "schema-reviews": source.review("new")["id"],
            "dead-letters": source.items("/dead-letters")[0]["id"],
        }

    def in_path(self, path):
        number = self._ids.get(path.split("/")[3] if path.startswith("/api") else None, 1)
        known = self._names | {"id": number, "lineage_id": number, "version": "latest"}
        known["name"] = "p"
        known["subject"] = "integration.edge_schema_review.queued.v1-value"
        return {name: value for name, value in known.items() if f"{{{name}}}" in path}


@pytest.fixture(scope="module")
def subject(stack):
    with ScratchSource(stack.endpoints) as source:
        yield Subject(source)


@pytest.fixture(scope="module")
def schema(stack):
    with closing(httpx.Client(trust_env=False)) as http:
        served = http.get(f"{stack.endpoints.api_url}/openapi.json").json()
    assert served == DOCUMENT
    loaded = schemathesis.openapi.from_dict(served)
    loaded.config.update(base_url=stack.endpoints.api_url)
    loaded.config.generation.update(with_security_parameters=False)
    return loaded


def test_the_document_is_valid_and_complete(schema):
    schema.validate()
    for method, path in OPERATIONS:
        operation = DOCUMENT["paths"][path][method]
        assert ("security" in operation) == path.startswith(("/api/v1/", "/enrol")), path
        for status, response in operation["responses"].items():
            described = all(each.get("schema") for each in response.get("content", {}).values())
            assert described and (status == "204" or response["content"]), (path, status)


def test_a_wrong_method_is_told_all_the_right_ones(stack, subject):
    with closing(httpx.Client(base_url=stack.endpoints.api_url, trust_env=False)) as http:
        for path, methods in DOCUMENT["paths"].items():
            url = path.format(**subject.in_path(path))
            for method in {"get", "put", "delete"} - methods.keys():
                answer = http.request(method, url, headers=subject.headers)
                assert answer.status_code == 405, (method, path)
                assert answer.headers["Allow"].lower().split(", ") == sorted(methods)


def test_a_number_is_not_taken_for_a_time(stack, subject):
    with closing(stack.endpoints.api_client()) as api:
        url = f"/sources/{subject.name}/metrics"
        assert api.get(url, params={"from": "2030"}).status_code == 422
        assert api.get(url, params={"from": "2020-01-01T10:00:00+02:00"}).status_code == 200


def test_every_route_but_the_registry_s_needs_a_token(stack, subject):
    with closing(httpx.Client(base_url=stack.endpoints.api_url, trust_env=False)) as http:
        for method, path in OPERATIONS:
            known = subject.in_path(path)
            texts = {schema.subject: schema.text for schema in registered_schemas()}
            lookup = {"schema": texts[known["subject"]]} if path.endswith("{subject}") else None
            status = http.request(method, path.format(**known), json=lookup).status_code
            assert status == (200 if path.startswith("/registry") else 401), (method, path)


@pytest.mark.parametrize(
    ("method", "path"), sorted(set(OPERATIONS) - {ENDLESS}, key=lambda o: (turn(o), o))
)
def test_an_operation_answers_as_the_document_says(schema, subject, method, path):
    operation, real = schema[path][method], subject.in_path(path)
    # The device is away, so 503 is verify's right answer. No route may give an undocumented 500.
    waits_for_device = path.endswith("/verify")
    usual = CONFORMANCE if waits_for_device else [*CONFORMANCE, not_a_server_error]

    def check(case, *more):
        response = case.call(headers=subject.headers, timeout=120)
        case.validate_response(response, checks=[*usual, *more])
        return response.status_code

    def cases(mode):
        return operation.as_strategy(generation_mode=mode, path_parameters=real)

    @FEW
    @given(cases(GenerationMode.POSITIVE))
    def valid_requests(case):
        if waits_for_device:
            case.body, case.media_type = {"patience_seconds": 0.1}, "application/json"
        check(case)

    @FEW
    @given(cases(GenerationMode.NEGATIVE))
    def invalid_requests(case):
        check(case, checks.negative_data_rejection)

    if method == "get":
        assert check(operation.Case(path_parameters=real)) == 200
    valid_requests()
    if (operation.query or operation.body) and not waits_for_device:
        invalid_requests()
