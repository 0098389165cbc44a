"""Every route of the API and of the console, under each scope."""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from fastapi import APIRouter
from fastapi.testclient import TestClient
from psycopg import sql

from tests.pipeline.conftest import db, device, source
from tests.pipeline.helpers import act, drained, rows, start_syncing
from tidegate.access.rules import WITHHELD, allows, without_values
from tidegate.api.app import OPEN_ROUTERS, ROUTERS, create_app
from tidegate.api.auth import stated_permission
from tidegate.local.waiting import wait_until
from tidegate.settings import Settings
from tidegate.ui.web.app import ENTRANCES, PARTS, add_console

__all__ = ["db", "device", "source"]

SECRET = "4111-ca-nary"
API = [("/api/v1", route) for router in ROUTERS for route in router.routes]
CONSOLE = [("", route) for part in (*ENTRANCES, *PARTS) for route in part.router.routes]
ROUTES = {
    f"{method} {prefix}{route.path_format}": stated_permission(route)
    for prefix, route in [*API, *CONSOLE, *(("", r) for each in OPEN_ROUTERS for r in each.routes)]
    for method in route.methods
}


def test_every_route_states_its_permission_and_all_other_changes_need_manage():
    assert [route for route, needed in ROUTES.items() if needed is None] == []
    assert {route.split()[1].split("/")[1] for route, n in ROUTES.items() if n == "open"} == {
        *("healthz", "readyz", "metrics", "registry", "enrol", "sign-in"),
    }
    changes = {
        route.replace("POST ", ""): needed
        for route, needed in ROUTES.items()
        if not route.startswith("GET") and needed not in ("open", "manage")
    }
    operations = ("pause", "resume", "reset-materialization", "snapshot")
    assert changes == {
        "/account": "monitor",
        "/sign-out": "monitor",
        "/devices/{source}/{device}/agent/log": "operate",
        "/devices/all": "operate",
        "/lineages/{id}/{action}": "operate",
        "/api/v1/config/plan": "read",
        "/api/v1/schema-reviews/{id}/preview": "read",
        "/api/v1/sources/{source}/export": "read",
        "/api/v1/sources/{source}/devices/{device}/log": "operate",
        "/api/v1/controls/resync": "operate",
        "/api/v1/sources/{source}/webhook/test": "operate",
        "/sources/{source}/notifications/test": "operate",
        "/api/v1/lineages/{id}/verify": "operate",
        **{f"/api/v1/lineages/{one}{a}": "operate" for one in ("", "{id}/") for a in operations},
    }


def test_a_route_that_states_no_permission_is_refused(monkeypatch):
    forgetful = APIRouter()
    forgetful.get("/forgotten")(lambda: SECRET)
    monkeypatch.setattr("tidegate.api.app.ROUTERS", [forgetful])
    monkeypatch.setattr("tidegate.ui.web.app.PARTS", [SimpleNamespace(router=forgetful)])
    settings = Settings(postgres_dsn="", kafka_bootstrap="localhost", mqtt_url="mqtt://localhost")
    client = TestClient(add_console(create_app(settings)))
    for path in ("/api/v1/forgotten", "/forgotten"):
        answer = client.get(path)
        assert answer.status_code == 403 and "states no permission" in answer.text


def test_only_what_may_quote_a_row_is_withheld():
    kept = {
        "labels": {"error": "a label"},
        "questions": [{"column": "v", "reason": "misfits"}],
        "hold_details": [{"hold": "operator", "reason": "a new sensor"}],
        "findings": [{"cause": "at_cap", "details": ["Staged: 3 of 2 rows"]}],
        "error": None,
    }
    assert without_values(kept) == kept
    quoting = {"a_new_error": SECRET, "findings": [{"cause": "new", "details": [SECRET] * 2}]}
    assert without_values([quoting | {"key_order": [SECRET]}]) == [
        {
            "a_new_error": WITHHELD,
            "findings": [{"cause": "new", "details": [WITHHELD]}],
            "key_order": [],
        }
    ]


@pytest.fixture
def holder(source):
    """Make a client that has a token of a scope, and a session of the console with it."""
    with ExitStack() as cleanup:

        def make(scope):
            wanted = {"name": scope, "scope": scope, "source": source.name}
            token = source.call("POST", "/tokens", wanted)
            client = httpx.Client(base_url=source.endpoints.api_url, trust_env=False, timeout=60)
            cleanup.enter_context(client).post("/sign-in", data={"token": token["token"]})
            client.headers["Authorization"] = f"Bearer {token['token']}"
            client.csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/account").text)[1]
            client.actor = f"{scope}#{token['id']}"
            return client

        yield make


@pytest.fixture
def reads(source, device, db):
    """Put the secret wherever a value can get to, and return the address of every GET."""
    first = [{"id": SECRET, "v": SECRET, "n": 1}]
    lineage = start_syncing(source, device, first=first)
    device.send("t", [{"id": "misfit", "v": "", "n": SECRET}])
    drained(source, device)
    db.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE '%', new.v; END $$;"
        " CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    source.set_policy(materialization_failure_limit=1)
    device.send("t", [{"id": "refused", "v": SECRET, "n": 2}])
    wait_until(lambda: source.items("/events", type="requested"), "it was not paused")
    device.send("queued", rows(1, 1, w=SECRET))
    device.publish({"format_version": SECRET})
    device.status()
    published = sql.SQL("CREATE TABLE prices AS SELECT {}::text AS sku").format(SECRET)
    db.execute(published)
    table = {"from": f"{source.name}.prices", "key": ["sku"]}
    source.call("POST", f"/sources/{source.name}/publications", {"name": "p", "tables": [table]})
    reviews = [each["id"] for each in source.items("/schema-reviews")]
    ids = {"lineages": [lineage["id"]], "schema-reviews": reviews, "reviews": reviews}
    ids["dead-letters"] = [each["id"] for each in source.items("/dead-letters")]
    names = {"source": source.name, "device": device.name, "name": "p", "action": "pause"}
    names |= {"table": "t", "step": "release"}
    found = {}
    for route, needed in ROUTES.items():
        method, path = route.split()
        if method == "GET" and needed != "open" and not path.endswith("/stream"):
            for id in ids.get(path.removeprefix("/api/v1").split("/")[1], [2**40]):
                given = names | {"id": id}
                found[re.sub(r"\{(\w+)\}", lambda m, g=given: str(g.get(m[1], 1)), path)] = needed
    yield found
    db.execute("DROP TABLE prices; DROP FUNCTION refuse CASCADE")


def stream_to_the_pause(client):
    with client.stream("GET", "/api/v1/events/stream", params={"cursor": 0}) as stream:
        lines = stream.iter_lines()
        return "".join(iter(lambda: "" if "pause_lineage" in (x := next(lines)) else x + "\n", ""))


def test_monitor_sees_no_value_and_each_look_at_rows_is_audited_once(source, holder, reads, db):
    monitor, reader = holder("monitor"), holder("read")
    for address, needed in reads.items():
        answer = monitor.get(address)
        assert (answer.status_code == 403) == (needed != "monitor"), address
        assert answer.status_code < 500 and SECRET not in answer.text, address
    assert SECRET not in stream_to_the_pause(monitor) and SECRET in stream_to_the_pause(reader)

    recorded = "SELECT count(*) FROM tidegate.revocations WHERE source = %s"
    before = db.execute(recorded, [source.name]).fetchone()
    telling = {address for address in [*reads] * 2 if SECRET in reader.get(address).text}
    ends = {re.sub(r"\d+|test_\w+", "N", each.removeprefix("/api/v1")) for each in telling}
    assert ends >= {
        *("/lineages", "/lineages/N/staged-rows", "/lineages/N/mirror-rows", "/controls"),
        *("/schema-reviews/N", "/dead-letters", "/dead-letters/N", "/events", "/sources/N/why"),
        *("/", "/tables/N/t", "/reviews/N", "/devices/N/device-N"),
    }
    assert reader.post(f"/api/v1/sources/{source.name}/export").status_code == 200
    audited = [
        (entry["subject"], entry["detail"]["through"])
        for entry in source.items("/audit", action="rows.read")
        if entry["actor"] in (monitor.actor, reader.actor)
    ]
    (letter,) = source.items("/dead-letters")
    assert sorted(audited) == [
        ("*/t", "record"),
        (f"device-1, dead letter {letter['id']}", "payload"),
        ("device-1/t", "mirror rows"),
        ("device-1/t", "staged rows"),
        ("every table", "export"),
        ("queued", "review"),
        ("t", "review"),
    ]
    assert db.execute(recorded, [source.name]).fetchone() == before


@pytest.mark.parametrize("scope", ["monitor", "read", "operate"])
def test_a_scope_is_refused_every_route_above_it(source, holder, scope):
    client = holder(scope)
    form = {"csrf": client.csrf}
    for route, needed in ROUTES.items():
        if needed != "open" and not allows(scope, needed):
            method, path = route.replace("{source}", source.name).split()
            path = re.sub(r"\{\w*id\}", str(2**40), path)
            answer = client.request(
                method, re.sub(r"\{\w+\}", "x", path), data=form if path[:5] != "/api/" else None
            )
            assert answer.status_code == 403, route
            assert re.search("needs the scope|read-only", answer.text), route


def test_operate_pauses_and_resumes(source, device, holder):
    lineage, operator = start_syncing(source, device), holder("operate")
    path = f"/api/v1/lineages/{lineage['id']}"
    assert operator.post(f"{path}/pause").json()["holds"] == ["operator"]
    assert operator.post(f"{path}/resume").json()["holds"] == []
    assert act(source, lineage, "resume").status_code == 409
    page, form = f"/lineages/{lineage['id']}", {"csrf": operator.csrf}
    assert f'href="{page}/pause' in operator.get(page).text
    for action in ("discard-staged", "acknowledge-gaps"):
        assert "needs the scope manage" in operator.post(f"{page}/{action}", data=form).text
    assert source.items("/audit", action="lineage.resume")[0]["actor"] == operator.actor
