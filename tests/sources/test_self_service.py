"""Making, changing and deleting sources and devices."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from psycopg.errors import UndefinedTable

from tests.pipeline.helpers import drained, ids, rows, start_syncing
from tests.sources.clients import ok
from tidegate.db.connections import connect
from tidegate.local.waiting import wait_until
from tidegate.sources.rules import TablePolicy


def refusal(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.status_code, response.json()["detail"]


def at_the_broker(stack, kind, word):
    found = httpx.get(f"{stack.endpoints.broker_admin_url}/api/{kind}", trust_env=False).json()
    return [entry["name"] for entry in found if word in entry["name"]]


@pytest.mark.parametrize(
    "name", ["", "a.b", "a/b", "a+", "é", "a\n", "x" * 64, 7, "tidegate", "Public", "pg_temp_1"]
)
def test_a_bad_source_name_is_refused(api, name):
    status, detail = refusal(api.post("/sources", json={"name": name}))

    assert status == 422 and "name" in detail


def test_a_source_does_not_take_over_somebodys_schema(stack, api):
    name = f"billing_{secrets.token_hex(4)}"
    with connect(stack.endpoints.postgres_dsn, "tests") as connection:
        connection.execute(f"CREATE SCHEMA {name}")

    status, detail = refusal(api.post("/sources", json={"name": name}))

    assert status == 409 and f"schema {name}" in detail
    assert api.get(f"/sources/{name}").status_code == 404


def test_the_longest_names_work(api, new):
    name = secrets.token_hex(4).rjust(63, "-")
    ok(api.post("/sources", json={"name": name}))
    device = ok(api.post(f"/sources/{name}/devices", json={"name": "-" * 63}))

    assert new.mqtt(device).is_alive()
    new.amqp(device).publish(b"{}")
    ok(api.delete(f"/sources/{name}", params={"purge": True}))


def test_of_many_requests_for_one_device_one_gets_an_account(stack, api, new):
    tenant = new.tenant()

    with ThreadPoolExecutor(30) as pool:
        ask = [
            pool.submit(api.post, f"{tenant.path}/devices", json={"name": "d"}) for _ in range(30)
        ]
    created, *refused = sorted((future.result() for future in ask), key=lambda r: r.status_code)

    assert {response.status_code for response in refused} == {409}
    assert at_the_broker(stack, "users", tenant.name) == [ok(created)["username"]]


def test_devices_are_listed_in_pages(api, new):
    tenant = new.tenant()
    names = [tenant.account(f"d{number}")["name"] for number in range(4)]

    first = ok(api.get(f"{tenant.path}/devices", params={"limit": 2}))
    last = ok(api.get(f"{tenant.path}/devices", params={"limit": 2, "cursor": first["next"]}))

    assert [device["name"] for device in first["items"] + last["items"]] == names
    assert last["next"] is None and ok(api.get(tenant.path))["devices"] == 4


def test_a_policy_is_changed_by_merge_patch(new):
    tenant = new.tenant(max_pending_rows_per_lineage=50, messages_per_second=2.5)
    tenant.set_policy(tables={"a": {"resume_threshold_percent": 10}, "b.c d": {}})
    tenant.set_policy(tables={"b": {"resume_threshold_percent": 20}})

    tenant.set_policy(
        max_pending_rows_per_lineage=None,
        tables={"a": {"max_pending_rows_per_lineage": 5}, "b": None},
    )

    policy = tenant.call("GET", f"{tenant.path}/policy")
    assert (policy["max_pending_rows_per_lineage"], policy["messages_per_second"]) == (100_000, 2.5)
    unset = dict.fromkeys(TablePolicy.model_fields)
    assert policy["tables"] == {
        "a": unset | {"max_pending_rows_per_lineage": 5, "resume_threshold_percent": 10}
    }
    assert tenant.call("PATCH", f"{tenant.path}/policy", policy) == policy


def test_a_bad_policy_names_its_field_and_changes_nothing(api, new):
    tenant = new.tenant()
    path = f"{tenant.path}/policy"
    before = ok(api.get(path))

    for field, value in [
        ("max_pending_rows_per_lineage", 0),
        ("max_pending_rows_per_lineage", "5"),
        ("max_pending_rows_per_lineage", True),
        ("incoming_queue_bytes", 2**63),
        ("in_flight_bytes", 10_000_001),
        ("resume_threshold_percent", 101),
        ("messages_per_second", 0),
        ("messages_per_secnod", 5),
        ("tables", {"a": {"in_flight_bytes": 5}}),
        ("tables", {"a\0": {"resume_threshold_percent": 5}}),
    ]:
        status, detail = refusal(
            api.patch(path, json={"allow_additive_continue": True, field: value})
        )
        assert status == 422 and field in detail, (value, detail)

    assert ok(api.get(path)) == before


def test_a_body_may_be_unlabelled_json_but_not_broken_or_huge(api, new):
    path = f"{new.tenant().path}/policy"
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}

    saved_on_windows = b'\xef\xbb\xbf{"messages_per_second": 5}\r\n'
    assert (
        ok(api.patch(path, content=saved_on_windows, headers=as_curl))["messages_per_second"] == 5
    )
    status, detail = refusal(api.patch(path, content=b"{'a': 1}"))
    assert status == 422 and "not JSON at character 1" in detail
    assert refusal(api.patch(path, content=iter([b" " * 1_000_001] * 4)))[0] == 413


def test_a_deleted_device_keeps_its_name_until_it_is_purged(api, new):
    tenant = new.tenant()
    tenant.account("d1")
    devices = f"{tenant.path}/devices"

    ok(api.delete(f"{devices}/d1"))

    assert refusal(api.get(f"{devices}/d1")) == (404, f"the device {tenant.name}/d1 is deleted")
    assert [len(ok(api.get(devices, params={"deleted": d}))["items"]) for d in (0, 1)] == [0, 1]
    status, detail = refusal(api.post(devices, json={"name": "d1"}))
    assert status == 409 and "until it is purged" in detail
    ok(api.delete(f"{devices}/d1", params={"purge": True}))
    assert new.mqtt(tenant.account("d1")).publish(b"{}")


def test_a_deleted_source_leaves_the_broker_and_keeps_its_name_until_purged(stack, api, new):
    tenant = new.tenant()
    device = tenant.account("d1")
    new.amqp(device).bind(f"{device['root_topic']}/sync/ingest/control")
    with connect(stack.endpoints.postgres_dsn, "tests") as connection:
        query = "SELECT tidegate.unseal(client_id) FROM tidegate.sources WHERE id = %s"
        (client_id,) = connection.execute(query, [tenant.id]).fetchone()
    traces = [("queues", client_id), *((k, tenant.name) for k in ("queues", "users", "policies"))]
    assert all(at_the_broker(stack, *trace) for trace in traces)

    ok(api.delete(tenant.path))

    assert [at_the_broker(stack, *trace) for trace in traces] == [[]] * 4
    assert refusal(api.get(tenant.path)) == (404, f"the source {tenant.name} is deleted")
    assert api.post("/sources", json={"name": tenant.name}).status_code == 409
    ok(api.delete(tenant.path, params={"purge": True}))
    ok(api.post("/sources", json={"name": tenant.name}))
    assert len(ok(api.get("/audit", params={"source": tenant.name}))["items"]) == 1


def test_mirror_rows_stay_until_their_device_or_source_is_purged(api, new):
    tenant = new.tenant()
    devices = [tenant.device(name) for name in ("a", "b")]
    start_syncing(tenant, devices[0])
    devices[1].send("t", rows(1, 1))
    drained(tenant, devices[1])

    ok(api.delete(f"{tenant.path}/devices/a"))
    assert [lineage["device"] for lineage in tenant.items("/lineages")] == ["b"]
    assert ids(tenant) == [0, 1]
    ok(api.delete(f"{tenant.path}/devices/a", params={"purge": True}))
    assert ids(tenant) == [1]
    ok(api.delete(tenant.path))
    assert ids(tenant) == [1]
    ok(api.delete(tenant.path, params={"purge": True}))
    with pytest.raises(UndefinedTable):
        tenant.mirror("t")


def test_a_source_has_none_of_the_events_of_a_purged_namesake(api, new):
    tenant = new.tenant()
    tenant.device().send("t", rows(0, 0))
    tenant.lineage("t", staged_rows=1)
    wait_until(lambda: len(tenant.items("/events")) == 2, "the review and the hold have no events")

    ok(api.delete(tenant.path, params={"purge": True}))
    ok(api.post("/sources", json={"name": tenant.name}))

    assert tenant.items("/events") == []
