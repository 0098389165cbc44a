"""What was revoked, deleted or erased stays so when Postgres is restored from an older dump."""

import subprocess
from contextlib import ExitStack, suppress

import httpx
import psycopg
import pytest
from confluent_kafka.admin import AdminClient

from tests.chaos.records import in_kafka
from tests.cli.terminal import Terminal
from tests.fleet.units import ScriptedUnit, ask, is_let_in, wait_rotated
from tests.pipeline.helpers import drained
from tests.pipeline.test_erasure import SECRET, holders
from tidegate.errors import Unavailable
from tidegate.local.conda import fetch_program
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice
from tidegate.testing.source import ScratchSource
from tidegate.topics.admin import topic_id
from tidegate.topics.kafka import REVOCATIONS

GONE = f"tel{SECRET}"
ROW = {"id": 1, "phone": f"tel{SECRET}", "v": 1}


@pytest.fixture
def new_source(rig):
    rig.wait_ready()
    with ExitStack() as made:
        yield lambda: made.enter_context(ScratchSource(rig.endpoints))


@pytest.fixture
def backup(rig, tmp_path):
    return Backup(rig, tmp_path / "dump")


class Backup:
    def __init__(self, rig, path):
        self._dsn, self._path = rig.endpoints.postgres_admin_dsn, path

    def take(self):
        self._run("pg_dump", "--format=custom", f"--file={self._path}", self._dsn)

    def restore(self, meanwhile=lambda: None):
        """The roles go on running, so each finds the old data as soon as it is there."""
        with psycopg.connect(self._dsn, dbname="postgres", autocommit=True) as db:
            db.execute("DROP DATABASE tidegate WITH (FORCE)")
            db.execute("CREATE DATABASE tidegate OWNER tidegate")
        meanwhile()
        self._run("pg_restore", "--single-transaction", f"--dbname={self._dsn}", self._path)

    def _run(self, name, *arguments):
        subprocess.run([fetch_program("postgresql", name), *arguments], check=True)


def bearer(token):
    return {"Authorization": f"Bearer {token['token']}"}


def first_answer(source, token):
    """The status of the first answer to this token that is not a server's error."""

    def status():
        try:
            code = source.api.get("/tokens/current", headers=bearer(token)).status_code
        except httpx.TransportError:
            return None
        return code if code < 500 else None

    return wait_until(status, "the API does not serve", 120)


def enrol(source, token, name, key):
    url, body = f"{source.endpoints.api_url}/enrol", {"name": name, "key": key * 32}
    return source.api.post(url, json=body, headers=bearer(token))


def query(rig, statement, *values):
    with psycopg.connect(rig.endpoints.postgres_dsn) as db:
        return db.execute(statement, values or None).fetchall()


def test_every_kind_holds_through_a_restore(rig, new_source, backup):
    source, purged, deleted = new_source(), new_source(), new_source()
    devices = f"/sources/{source.name}/devices"
    wanted = {"name": "image", "source": source.name, "max_uses": 99}
    image, leaked = (source.call("POST", "/enrolment-tokens", wanted) for _ in range(2))
    token = source.call("POST", "/tokens", {"name": "leaked", "scope": "manage"})
    child = source.api.post("/tokens", json={"name": "child"}, headers=bearer(token)).json()
    old = {name: source.account(name) for name in ("revoked", "rotated", "revived", "unlucky")}
    old["replaced"] = enrol(source, image, "replaced", "a").json()
    units = {name: ScriptedUnit(source, image, name) for name in ("by-itself", "pending")}
    once = source.call("POST", "/enrolment-tokens", wanted | {"max_uses": 1})

    def imported(**more):
        body = {"devices": [{"name": "reissued", **more}], "with_accounts": True}
        return source.call("POST", f"/sources/{source.name}/device-imports", body)["devices"][0]

    old["reissued"] = imported()
    kept, gone = source.device(), source.device("gone")
    for device in (kept, gone):
        device.send("t", [ROW])
    kept.send("dropped", [{"id": 1}])
    source.approve("t"), source.approve("dropped")
    drained(source, kept), drained(source, gone)
    kept.send("people", [{"id": n, "mail": mail} for n, mail in enumerate([GONE, "was", "stays"])])
    source.approve("people"), drained(source, kept)
    webhook = f"/sources/{source.name}/webhook"
    source.call("PUT", webhook, {"url": f"{rig.endpoints.api_url}/leaked"})
    backup.take()

    source.call("PUT", webhook, {"url": rig.endpoints.api_url, "format": "alertmanager"})

    # Kafka has these rows, and brings them again.
    update = kept.table("people").batch([{"id": 1, "mail": GONE}])
    kept.publish(update | {"rows": [update["rows"][0] | {"op": "update"}]})
    kept.send("people", [{"id": 3, "mail": GONE}, {"id": 4, "mail": "readmitted"}])
    wait_until(lambda: len(source.mirror("people")) == 5, "people is behind")
    for route, value in (("erase", GONE), ("erase", "readmitted"), ("readmit", "readmitted")):
        chosen = {"source_table": "people", "column": "mail", "value": value}
        source.call("POST", f"/sources/{source.name}/{route}-rows", chosen)
    for device, table in ((kept, "t"), (gone, "t"), (kept, "late"), (kept, "dropped")):
        device.send(table, [ROW | {"id": 2} if table != "dropped" else {"id": 2}])
    source.approve("late")
    for count, table in ((4, "t"), (1, "late"), (2, "dropped")):
        wait_until(lambda n=count, t=table: len(source.mirror(t)) == n, f"{table} is behind")
    for table in ("t", "late"):
        erased = {"source_table": table, "column": "phone"}
        source.call("POST", f"/sources/{source.name}/erase-column", erased)
    source.call("DELETE", f"/lineages/{source.lineage('dropped')['id']}")
    source.call("DELETE", f"/tokens/{token['id']}")
    source.call("DELETE", f"/enrolment-tokens/{leaked['id']}")
    old["enrolled"] = enrol(source, once, "enrolled", "b").json()
    for name in ("revoked", "revived", "enrolled"):
        source.call("POST", f"{devices}/{name}/revoke")
    new = {
        name: source.call("POST", f"{devices}/{name}/rotate")
        for name in ("rotated", "revived", "unlucky")
    }
    new["reissued"] = imported(reissue=True)
    source.call("POST", f"{devices}/replaced/replace")
    gone.disconnect()
    source.call("DELETE", f"{devices}/gone", purge=True)
    new["gone"] = source.account("gone")
    again = ScriptedDevice(rig.endpoints.mqtt_url, new["gone"])
    again.connect()
    again.send("t", [ROW | {"id": 7}])
    source.lineage("t", "gone")
    again.disconnect()
    source.call("DELETE", f"/sources/{purged.name}", purge=True)
    source.call("DELETE", f"/sources/{deleted.name}")
    excluded = {"labels": {"site=north": {"exclude_tables": ["cards"]}}, "flush_interval": 2}
    source.set_policy(messages_per_second=1000, agent=excluded)
    hashes = query(rig, "SELECT password_hash FROM tidegate.devices WHERE password_hash > ''")
    forgotten = new_source()
    forgotten.device().send("t", [ROW])
    forgotten.approve("t")
    exported = forgotten.call("GET", "/config", source=forgotten.name)
    forgotten.call(
        "POST", f"/sources/{forgotten.name}/erase-column", erased | {"source_table": "t"}
    )

    units["by-itself"].offer(units["by-itself"].request_rotation())
    wait_rotated(source, "by-itself")
    pending = units["pending"].request_rotation()
    # The broker gets this one's new password, and Postgres never commits that.
    caught = units["caught"] = ScriptedUnit(source, image, "caught")
    with psycopg.connect(rig.endpoints.postgres_dsn) as db:
        never = "CHECK (name <> 'caught' OR enrolment_key_hash IS NOT NULL)"
        db.execute(f"ALTER TABLE tidegate.devices ADD {never}")
    caught.offer(caught.request_rotation())
    wait_until(lambda: is_let_in(rig.endpoints, caught.next_account), "the broker is not told")

    def lose_accounts():
        for name in ("unlucky", "reissued"):
            httpx.delete(f"{rig.endpoints.broker_admin_url}/api/users/{new[name]['username']}")

    backup.restore(meanwhile=lose_accounts)

    assert (first_answer(source, token), first_answer(source, child)) == (401, 401)
    assert enrol(source, leaked, "other", "c").status_code == 403
    assert source.call("GET", f"/sources/{source.name}/policy")["agent"] == excluded
    assert source.call("GET", f"/sources/{source.name}/publications/_settings")["releases"]
    assert source.call("GET", webhook)["format"] == "alertmanager"
    assert enrol(source, once, "other", "c").status_code == 403
    assert "was erased" in source.api.post("/config/apply", json=exported).text
    assert enrol(source, image, "enrolled", "b").status_code == 409
    assert enrol(source, image, "replaced", "a").status_code == 409
    assert source.call("GET", f"{devices}/revoked")["revoked_at"]
    names = {each["name"] for each in source.call("GET", "/sources", limit=1000)["items"]}
    assert names.isdisjoint([purged.name, deleted.name])
    assert not query(rig, "SELECT FROM pg_namespace WHERE nspname = %s", purged.name)

    kept.send("late", [ROW | {"id": 3}])
    source.lineage("late", staged_rows=2)
    assert source.approve("late")["mapping"]["ignored"] == ["phone"]
    wait_until(lambda: len(source.mirror("t")) >= 3, "the rows since the dump do not come again")
    rows = [(row["_device"], row["id"]) for row in source.mirror("t")]
    assert rows == [("device-1", 1), ("device-1", 2), ("gone", 7)]
    assert source.mirror("dropped") == []
    assert query(rig, f'SELECT mail FROM "{source.name}".people__all') == [("stays",)]
    with psycopg.connect(rig.endpoints.postgres_dsn, autocommit=True) as db:
        assert holders(source, db) == set()

    def overview():
        return source.call("GET", "/overview")

    wait_until(lambda: overview()["devices_to_rotate"], "no device is shown as needing a rotation")
    assert overview()["devices_to_rotate"] == [
        f"{source.name}/{n}" for n in ("reissued", "unlucky")
    ]
    # PL assert "password_lost" in source.api.get(f"{devices}/unlucky/why").text
    assert [name for name, account in old.items() if is_let_in(rig.endpoints, account)] == []
    assert [name for name in new if is_let_in(rig.endpoints, new[name])] == [
        "rotated",
        "revived",
        "gone",
    ]
    units["pending"].offer(pending)
    for name, unit in units.items():
        wait_rotated(source, name)
        works = [is_let_in(rig.endpoints, each) for each in (unit.account, unit.next_account)]
        assert works == [False, True] and ask(source, image, name, unit.key).status_code == 409
    report = overview()["restore"]
    assert report["cause"] == "restore"
    assert {"column.erase", "token.revoke"} <= {each["action"] for each in report["applied_again"]}
    assert {("review.approve", "late"), ("policy.change", source.name)} <= {
        (each["action"], each["subject"]) for each in report["forgotten"]
    }
    assert "password_lost" in source.api.get(f"{devices}/unlucky/why").text
    printed = Terminal(rig.endpoints.api_url, rig.endpoints.api_token).out("status")
    assert f"policy.change {source.name}" in printed
    assert f"tidegate devices rotate {source.name}/unlucky" in printed
    with httpx.Client(base_url=rig.endpoints.api_url, trust_env=False) as console:
        console.post("/sign-in", data={"token": rig.endpoints.api_token})
        page = console.get("/").text
    assert "went back in time in a restore" in page
    assert "A restore lost the password of" in page
    source.call("POST", f"{devices}/unlucky/rotate")
    imported(reissue=True)
    source.call("POST", "/restore/acknowledge")
    assert (overview()["restore"], overview()["devices_to_rotate"]) == (None, [])

    record = str(in_kafka(rig))
    secrets = [SECRET, token["token"], leaked["token"], *(each for (each,) in hashes)]
    secrets += [
        each[part] for each in (*old.values(), *new.values()) for part in ("username", "password")
    ]
    assert source.name in record
    assert [each for each in secrets if each in record] == []


def test_kafka_is_down_then_lost_and_then_postgres_is_restored(rig, new_source, backup):
    source = new_source()
    early, late = (source.call("POST", "/tokens", {"name": "leaked"}) for _ in range(2))
    backup.take()
    assert "Tidegate-Warning" not in source.api.delete(f"/tokens/{early['id']}").headers

    def at_risk():
        return source.call("GET", "/overview")["revocations_at_risk"]

    with rig.frozen("kafka"):
        cli = Terminal(rig.endpoints.api_url, rig.endpoints.api_token)
        assert "would undo them" in cli.run("tokens revoke --yes", late["id"]).stderr
        assert (first_answer(source, late), at_risk()) == (401, 1)
    wait_until(lambda: at_risk() == 0, "Kafka does not get the revocation")

    admin = AdminClient({"bootstrap.servers": rig.endpoints.kafka_bootstrap, "log_level": 0})
    entries = in_kafka(rig).keys()
    lost_id = topic_id(admin, REVOCATIONS)
    admin.delete_topics([REVOCATIONS.name])[REVOCATIONS.name].result()

    def is_filled_again():
        with suppress(Unavailable):
            return topic_id(admin, REVOCATIONS) != lost_id and in_kafka(rig).keys() >= entries

    wait_until(is_filled_again, "the topic is not filled again", 120, 0.3)

    with rig.frozen("kafka"):
        backup.restore()
        answer = source.api.get("/tokens/current", headers=bearer(early))
        assert answer.status_code == 503
    assert (first_answer(source, early), first_answer(source, late)) == (401, 401)
    source.call("POST", "/restore/acknowledge")
