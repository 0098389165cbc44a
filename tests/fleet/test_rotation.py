"""Passwords that change with no visit, and units that are kept out."""

import shutil
from urllib.parse import urlsplit

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from benchmarks.link_proxy import SlowProxy
from tests.fleet.units import ScriptedUnit, Unit, ask, is_let_in, new_token, wait_rotated
from tidegate.local.waiting import wait_until
from tidegate.rotation import steps
from tidegate.testing.device import ScriptedDevice
from tidegate.topics.mqtt import Up


def changes(source, name):
    events = source.items("/events", type="access_changed", device=name)
    return [each["data"]["change"] for each in events]


def causes(cli, name):
    return {each["cause"] for each in cli.json("why", name, status=None)["findings"]}


def age_passwords(db, source, days):
    db.execute(
        "UPDATE tidegate.devices SET password_set_at = now() - %s * interval '1 day'"
        " WHERE source_id = (SELECT id FROM tidegate.sources WHERE name = %s)",
        [days, source.name],
    )


def test_an_offline_unit_changes_its_password_and_its_backup_is_locked_out(
    cli, source, db, tmp_path
):
    source.set_policy(auto_approve_tables=["*"])
    unit, name = Unit(source, tmp_path / "unit", new_token(source)), f"{source.name}/aa-bb"
    assert unit.sync().endswith("everything is receipted")
    old = unit.credentials
    shutil.copytree(unit.folder, backup := tmp_path / "backup")

    assert "when it is next connected" in cli.out("devices rotate", name)

    assert not cli.why(name, "rotation_pending")["rotation_pending"]["problem"]
    (pending,) = (
        f
        for f in cli.json("why", source.name, status=None)["findings"]
        if f["figures"].get("devices")
    )
    assert name in cli.follow(pending).stdout
    assert is_let_in(source.endpoints, old)
    with unit.running():
        wait_until(lambda: unit.credentials["password"] != old["password"], "it keeps its password")
        wait_rotated(source, "aa-bb")
    new = unit.credentials
    assert (is_let_in(source.endpoints, old), is_let_in(source.endpoints, new)) == (False, True)
    assert "next_password" not in new and new["username"] == old["username"]
    unit.write("INSERT INTO t VALUES (7)")
    assert unit.sync().endswith("everything is receipted")
    wait_until(lambda: len(source.mirror("t")) == 2, "the new row is not mirrored")
    actions = [each["action"] for each in source.items("/audit") if "rotate" in each["action"]]
    assert actions[::-1] == ["device.rotate_request", "device.rotate_offer", "device.rotate"]
    assert new["password"] not in (unit.folder / "stderr").read_text()
    for table in ("devices", "revocations", "audit_log", "device_replies", "dead_letters"):
        found = f"SELECT FROM tidegate.{table} t WHERE strpos(t::text, %s) > 0"
        assert not db.execute(found, [new["password"]]).fetchall()

    path = f"/sources/{source.name}/devices/aa-bb"
    wait_until(lambda: not source.call("GET", path)["connected"], "it stays connected")
    unit.folder = backup

    def is_named():  # A status that was still on its way would make the first word void.
        return "refused" in unit.sync() and "locked_out" in causes(cli, name)

    wait_until(is_named, "it is not called locked out")
    assert "offline" not in causes(cli, name)
    wait_until(lambda: "locked_out" in changes(source, "aa-bb"), "the lockout is not announced")
    assert changes(source, "aa-bb")[:2] == ["rotation_requested", "rotated"]


def test_a_label_rotates_those_that_can_and_locks_no_other_out(cli, source):
    token = new_token(source)
    north, south = (ScriptedUnit(source, token, name) for name in ("north", "south"))
    released = ask(source, token, "released").json()
    by_hand = source.account("by-hand")
    for name in ("north", "released", "by-hand"):
        cli.run("devices label", f"{source.name}/{name}", "site=Oslo")

    asked = cli.json("devices rotate --label=site=Oslo", source.name, status=1)

    assert [(each["name"], each["outcome"]) for each in asked["devices"]] == [
        *(("by-hand", "unable"), ("north", "requested"), ("released", "unable"))
    ]
    north.offer(north.request_rotation())
    wait_rotated(source, "north")
    accounts = (north.account, north.next_account, south.account, released, by_hand)
    assert [is_let_in(source.endpoints, each) for each in accounts] == [False, *[True] * 4]
    # The key that it enrolled with must not bring the first password back.
    assert ask(source, token, "north", north.key).status_code == 409
    assert "no device" in cli.error("devices rotate --label=site=Olso", source.name, status=3)
    assert "--yes" in cli.error("devices rotate", source.name, status=2)
    assert "SOURCE/DEVICE" in cli.error("devices rotate --now", source.name, status=2)
    refused = source.api.post(f"/sources/{source.name}/rotations", json={"device": "by-hand"})
    assert refused.status_code == 409 and "has not enrolled" in refused.text


@pytest.mark.parametrize("command", ["revoke", "replace", "rotate --now"])
def test_ending_an_account_is_immediate_and_voids_the_unit_s_offer(cli, source, db, command):
    token = new_token(source)
    unit, name = ScriptedUnit(source, token, "a"), f"{source.name}/a"
    request_id = unit.request_rotation()

    cli.run(f"devices {command} --yes", name)

    assert not is_let_in(source.endpoints, unit.account)
    assert not db.execute("SELECT FROM tidegate.rotations WHERE id = %s", [request_id]).fetchall()


def test_a_device_that_fails_to_rotate_keeps_its_password_and_is_named(cli, source):
    unit, name = ScriptedUnit(source, new_token(source), "a"), f"{source.name}/a"
    request_id = unit.request_rotation()
    for answer, said in [
        ({"error": "no space\0"}, "no space"),
        ({"password_hash": ""}, "cannot be read"),
        ({}, "has no new password"),
    ]:
        unit.say(Up.VERIFY, request_id=request_id, **answer)
        wait_until(lambda s=said: s in cli.out("why", name, status=1), f"`why` lacks {said!r}")
    assert "cannot_rotate" in cli.json("devices show", name)["causes"]
    assert is_let_in(source.endpoints, unit.account)

    unit.offer(request_id)

    wait_rotated(source, "a")
    assert is_let_in(source.endpoints, unit.next_account)


def test_the_policy_rotates_old_passwords_and_names_those_that_it_cannot(cli, source, db):
    unit = ScriptedUnit(source, new_token(source), "a")
    source.account("by-hand")
    age_passwords(db, source, 29)
    cli.run("policy set", source.name, "rotate_after_days=30")

    def pending():
        steps.request_old(db)
        return [each["name"] for each in source.items("/devices") if each["rotation_requested_at"]]

    assert pending() == [] and "cannot_rotate" not in causes(cli, f"{source.name}/by-hand")
    age_passwords(db, source, 31)
    assert pending() == ["a"]
    unit.offer(unit.request_rotation())
    wait_rotated(source, "a")
    assert pending() == []
    assert source.items("/audit", action="device.rotate")[0]["actor"] == "policy"
    cli.run("", *cli.why(f"{source.name}/by-hand")["cannot_rotate"]["command"][1:], "--yes")
    assert "cannot_rotate" not in causes(cli, f"{source.name}/by-hand")


def test_a_device_is_locked_out_until_it_uses_the_password_that_it_was_issued(cli, source):
    device, name = source.device("a"), f"{source.name}/a"
    device.status()
    device.disconnect()

    issued = cli.json("devices rotate --yes", name)

    assert "offline" not in cli.why(name, "locked_out")
    shown = cli.json("devices show", name)
    assert (shown["health"], shown["causes"]) == ("problem", ["locked_out"])
    device = ScriptedDevice(source.endpoints.mqtt_url, issued)
    device.connect()
    device.status()
    device.disconnect()
    assert "locked_out" not in cli.json("devices show", name)["causes"]


def test_only_the_unit_itself_can_say_that_it_is_locked_out(cli, source):
    unit, name = ScriptedUnit(source, new_token(source), "a"), f"{source.name}/a"

    def report(username):
        bearer = {"Authorization": f"Bearer {username}"}
        url = f"{source.endpoints.api_url}/enrol"
        return httpx.put(url, headers=bearer, trust_env=False, timeout=60).status_code

    assert [report(f"tg.{source.name}.a.{'0' * 24}"), report("tg.x")] == [401, 401]
    device = ScriptedDevice(source.endpoints.mqtt_url, unit.account)
    device.connect()
    path = f"/sources/{source.name}/devices/a"
    wait_until(lambda: source.call("GET", path)["connected"], "it is not connected")
    assert report(unit.account["username"]) == 204  # As from an old copy of the unit.
    device.disconnect()
    assert "locked_out" not in cli.json("devices show", name)["causes"]


def test_why_names_the_units_whose_enrolment_is_refused(cli, source):
    body = {"devices": [{"name": "a"}, {"name": "b"}], "with_accounts": False}
    source.call("POST", f"/sources/{source.name}/device-imports", body)
    token = new_token(source, max_uses=1, imported_only=True)
    statuses = [ask(source, token, name).status_code for name in ("stray", "a", "b", "b")]
    assert statuses == [403, 200, 403, 403]

    told = cli.out("why", source.name, status=1)

    assert "enrolment_refused: 1 device: b" in told and "is used up" in told
    assert "stray: the enrolment token is only for imported names." in told
    assert "only for imported names" in cli.error("why", f"{source.name}/stray", status=3)
    wait_until(lambda: changes(source, "b"), "the refusal is not announced")
    assert changes(source, "b") == ["enrolment_refused"]
    another = new_token(source)
    assert all(ask(source, another, name).is_success for name in ("b", "stray"))
    assert "enrol" not in cli.out("why", source.name, status=1)


def test_a_unit_that_runs_once_on_a_slow_link_answers_the_request_that_waited(source, tmp_path):
    """The broker sends what has waited a round trip before the agent has subscribed."""
    unit = Unit(source, tmp_path / "unit", new_token(source))
    assert unit.sync().endswith("everything is receipted")
    old = unit.credentials
    source.call("POST", f"/sources/{source.name}/rotations", {"device": "aa-bb"})

    slow = SlowProxy(
        urlsplit(source.endpoints.mqtt_url).port, 10**6, round_trip=0.2, cut_every=10**6
    )
    with start_blocking_portal() as portal:
        flag = f"--mqtt-url=mqtt://127.0.0.1:{portal.call(slow.listen)}"
        path = f"/sources/{source.name}/devices/aa-bb"
        wait_until(
            lambda: not source.call("GET", path)["rotation_requested_at"] or not unit.sync(flag),
            "the answer never arrives",
            step=3,
        )

    assert unit.sync().endswith("everything is receipted")
    assert unit.credentials["password"] != old["password"]
