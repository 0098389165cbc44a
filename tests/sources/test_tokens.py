"""API tokens, and the record of what was done with them."""

import re
from pathlib import Path

import httpx
import pytest

from tests.pipeline.helpers import rows
from tests.sources.clients import ok
from tidegate.db.connections import connect
from tidegate.local.waiting import wait_until


def issue(api, **body):
    token = ok(api.post("/tokens", json={"name": "ci"} | body))
    return token, {"Authorization": f"Bearer {token['token']}"}


def routes(stack, source):
    """Every route under /api/v1, with its parameters filled in."""
    document = httpx.get(f"{stack.endpoints.api_url}/openapi.json", trust_env=False).json()
    return [
        (method.upper(), re.sub(r"\{\w+\}", "1", path.replace("{source}", source))[7:])
        for path, methods in document["paths"].items()
        for method in methods
        if path.startswith("/api/v1")
    ]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer tg_unknown", "Basic dXA6dXA="])
def test_every_route_needs_a_token(stack, api, header):
    found = routes(stack, "any")
    answers = {r: api.request(*r, headers={"Authorization": header}).status_code for r in found}

    assert ("POST", "/sources") in answers
    assert answers == dict.fromkeys(found, 401)


def test_a_read_only_token_changes_nothing(stack, api, new):
    tenant = new.tenant()
    _, headers = issue(api)
    posts = [route for route in routes(stack, tenant.name) if route[0] != "GET"]
    writing = [route for route in posts if not route[1].endswith(("/preview", "/plan", "/export"))]

    answers = {route: api.request(*route, headers=headers).status_code for route in writing}

    assert answers == dict.fromkeys(writing, 403)
    assert ok(api.get(tenant.path, headers=headers))["name"] == tenant.name


def test_a_token_for_one_source_reaches_no_other(stack, api, new):
    own, other = new.tenant(), new.tenant()
    token, headers = issue(api, scope="manage", source=own.name)
    others_token, _ = issue(api, source=other.name)
    foreign = [route for route in routes(stack, other.name) if other.name in route[1]]
    foreign += [("GET", f"{path}?source={other.name}") for path in ("/tokens", "/audit")]
    foreign += [("DELETE", f"/tokens/{others_token['id']}")]

    answers = {route: api.request(*route, headers=headers).status_code for route in foreign}

    assert answers == dict.fromkeys(foreign, 403)
    for path, key in (("/sources", "name"), ("/tokens", "source"), ("/audit", "source")):
        assert {item[key] for item in ok(api.get(path, headers=headers))["items"]} == {own.name}
    assert api.post("/sources", json={"name": "more"}, headers=headers).status_code == 403
    wider = {"name": "wider", "scope": "manage"}
    assert ok(api.post("/tokens", json=wider, headers=headers))["source"] == token["source"]
    ok(api.post(f"{own.path}/devices", json={"name": "d1"}, headers=headers))


def test_a_token_for_one_source_reaches_nothing_of_anothers_by_number_or_in_a_list(stack, api, new):
    own, other = new.tenant(), new.tenant()
    _, headers = issue(api, scope="manage", source=own.name)
    other.device().send("t", rows(0, 0))
    assert new.mqtt(other.account("d2")).publish(b"not JSON")
    lineage = other.lineage("t", staged_rows=1)["id"]
    other.call("POST", f"/lineages/{lineage}/pause")
    lists = ["/lineages", "/schema-reviews", "/dead-letters", "/controls", "/events"]
    first = {p: wait_until(lambda p=p: other.items(p), f"{p} is empty")[0] for p in lists}
    numbered = [
        (method, path.replace("/1", f"/{first[kind]['id']}"))
        for method, path in routes(stack, "any")
        if (kind := path.partition("/1")[0]) in lists and kind != path
    ]

    answers = {route: api.request(*route, headers=headers).status_code for route in numbered}

    assert ("POST", f"/lineages/{lineage}/verify") in answers
    assert answers == dict.fromkeys(numbered, 403)
    for path in [*lists, "/schema-observations", "/overview"]:
        assert other.name not in str(ok(api.get(path, headers=headers))), path
    for path in [*lists, "/schema-observations", "/events/stream"]:
        with api.stream("GET", path, params={"source": other.name}, headers=headers) as answer:
            assert answer.status_code == 403, path
    for path in ("/controls/resync", "/lineages/reset-materialization"):
        assert ok(api.post(path, headers=headers)) == {"lineages": []}
        assert api.post(path, json={"source": other.name}, headers=headers).status_code == 403


def test_a_token_ends_when_it_is_revoked_or_its_source_deleted(api, new):
    tenant = new.tenant()
    (token, revoked), (_, orphaned) = issue(api), issue(api, source=tenant.name)
    assert ok(api.get("/tokens/current", headers=revoked))["id"] == token["id"]

    ok(api.delete(f"/tokens/{token['id']}"))
    ok(api.delete(tenant.path))

    assert [api.get("/sources", headers=h).status_code for h in (revoked, orphaned)] == [401, 401]
    assert api.post("/tokens", json={"name": "late", "source": tenant.name}).status_code == 404


def test_changes_are_recorded_under_their_token(api, new):
    tenant = new.tenant()
    token, headers = issue(api, name="deploy bot", scope="manage")

    for _ in range(2):
        ok(api.patch(f"{tenant.path}/policy", json={"messages_per_second": 5}, headers=headers))
    ok(api.post(f"{tenant.path}/devices", json={"name": "d1"}, headers=headers))

    device, policy, source = ok(api.get("/audit", params={"source": tenant.name}))["items"]
    assert (device["action"], device["subject"]) == ("device.create", "d1")
    assert (policy["actor"], policy["action"], policy["detail"]) == (
        f"deploy bot#{token['id']}",
        "policy.change",
        {"messages_per_second": {"from": None, "to": 5}},
    )
    assert source["action"] == "source.create" and source["actor"] != policy["actor"]


def test_secrets_are_in_no_table_log_or_command_line(stack, api, new):
    tenant = new.tenant()
    (token, headers), device = issue(api), tenant.account("d1")
    ok(api.get(tenant.path, headers=headers))
    assert new.mqtt(device).publish(b"not JSON")
    endpoints = stack.endpoints
    urls = endpoints.mqtt_url, endpoints.postgres_dsn
    secrets = [token["token"], device["password"], *(httpx.URL(url).password for url in urls)]

    with connect(endpoints.postgres_dsn, "tests") as connection:
        (tables,) = connection.execute(
            "SELECT string_agg(query_to_xml('TABLE tidegate.' || name, true, false, '')::text, '')"
            " FROM unnest('{api_tokens, audit_log, devices, sources}'::text[]) AS name"
        ).fetchone()
    places = {"the tables": tables}
    for part, pid in endpoints.pids.items():
        places[part] = stack.log(part) + Path(f"/proc/{pid}/cmdline").read_text()

    assert tenant.name in tables
    assert [name for name, text in places.items() if any(s in text for s in secrets)] == []


def family(api, source):
    """A token, its child and its grandchild, and an enrolment token that the grandchild made."""
    made, headers = [], {}
    for _ in range(3):
        token = ok(api.post("/tokens", json={"name": "ci", "scope": "manage"}, headers=headers))
        headers = {"Authorization": f"Bearer {token['token']}"}
        made.append(token | {"headers": headers})
    wanted = {"name": "image", "source": source, "max_uses": 9}
    return *made, ok(api.post("/enrolment-tokens", json=wanted, headers=headers))


def answers_to(stack, api, *tokens):
    *own, enrolment = tokens
    enrolled = api.post(
        f"{stack.endpoints.api_url}/enrol",
        json={"name": "unit", "key": "0" * 32},
        headers={"Authorization": f"Bearer {enrolment['token']}"},
    )
    current = [api.get("/tokens/current", headers=each["headers"]) for each in own]
    return [answer.status_code for answer in (*current, enrolled)]


def test_a_tokens_descendants_are_revoked_with_it(stack, api, new):
    parent, child, grandchild, enrolment = tokens = family(api, new.tenant().name)

    ok(api.delete(f"/tokens/{child['id']}"))

    assert answers_to(stack, api, *tokens) == [200, 401, 401, 403]
    assert (child["parent_id"], enrolment["parent_id"]) == (parent["id"], grandchild["id"])
    assert ok(api.get("/audit", params={"action": "token.revoke"}))["items"][0]["detail"] == {
        "id": child["id"],
        "tokens": [child["id"], grandchild["id"]],
        "enrolment_tokens": [enrolment["id"]],
    }


def test_descendants_that_were_kept_can_be_revoked_later(stack, api, new):
    parent, *_ = tokens = family(api, new.tenant().name)

    ok(api.delete(f"/tokens/{parent['id']}", params={"keep_descendants": True}))
    assert answers_to(stack, api, *tokens) == [401, 200, 200, 200]

    ok(api.delete(f"/tokens/{parent['id']}"))
    assert answers_to(stack, api, *tokens) == [401, 401, 401, 403]
