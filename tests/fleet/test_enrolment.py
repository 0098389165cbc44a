"""Enrolment at the API, and by the real agent."""

import json
import secrets
import socket
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.fleet.units import Unit, ask, new_token
from tidegate import __version__
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice


def refusal(answer):
    return answer.status_code, answer.json()["detail"]


def speak(source, account):
    device = ScriptedDevice(source.endpoints.mqtt_url, account | {"name": "a"}, chained=True)
    device.connect()
    device.status()
    device.disconnect()


def test_a_lost_answer_is_given_again_and_to_no_other_unit(source):
    token, key = new_token(source, max_uses=1), secrets.token_hex(32)
    first = ask(source, token, "a", key).json()
    speak(source, first)

    assert ask(source, token, "a", key).json() == first
    assert refusal(ask(source, token, "b")) == (
        403,
        "the enrolment token is used up: it was for 1 device",
    )
    assert "devices replace" in refusal(ask(source, new_token(source), "a"))[1]
    assert [each["uses"] for each in source.items("/enrolment-tokens")] == [1, 0]
    audited = [e for e in source.items("/audit") if e["action"].startswith("device.")]
    assert [(each["action"], each["subject"]) for each in audited[::-1]] == [
        ("device.enrol", "a"),
        ("device.enrol_again", "a"),
        ("device.enrol_refused", "b"),
        ("device.enrol_refused", "a"),
    ]
    assert key not in json.dumps(audited) and first["password"] not in json.dumps(audited)


def test_of_units_that_ask_at_once_only_as_many_as_the_uses_enrol(source):
    token = new_token(source, max_uses=3)
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda n: ask(source, token, f"d{n % 6}"), range(12)))
    granted = [each.json()["root_topic"] for each in answers if each.is_success]
    assert len(set(granted)) == len(granted) == len(source.items("/devices")) == 3


def test_a_token_is_limited_to_imported_names_and_to_its_time(cli, source, db):
    imports = f"/sources/{source.name}/device-imports"
    waiting = {"devices": [{"name": "a"}, {"name": "stolen"}], "with_accounts": False}
    source.call("POST", imports, waiting)
    (used,) = source.call("POST", imports, {"devices": [{"name": "used"}]})["devices"]
    speak(source, used | {"root_topic": f"{source.name}/used"})
    source.account("added")
    cli.run("devices revoke --yes", f"{source.name}/stolen")
    token = new_token(source, imported_only=True)

    statuses = [ask(source, token, n).status_code for n in ("new", "used", "added", "stolen", "a")]

    assert statuses == [403, 409, 409, 409, 200]
    db.execute(
        "UPDATE tidegate.enrolment_tokens SET expires_at = now() WHERE id = %s", [token["id"]]
    )
    assert refusal(ask(source, token, "b")) == (403, "the enrolment token has expired")
    cli.run("enrolment-tokens revoke --yes", token["id"])
    assert refusal(ask(source, token, "b")) == (403, "the enrolment token is revoked")
    headers = {"Authorization": f"Bearer {new_token(source)['token']}"}
    assert source.api.get("/devices", headers=headers).status_code == 401


def test_a_name_that_was_issued_a_password_is_refused_until_it_is_replaced(cli, source):
    body = {"devices": [{"name": "imported"}]}
    (imported,) = source.call("POST", f"/sources/{source.name}/device-imports", body)["devices"]
    token = new_token(source)
    for name, account in {"imported": imported, "added": source.account("added")}.items():
        status, reason = refusal(ask(source, token, name))
        assert status == 409 and "was issued a password" in reason
        speak(source, account | {"root_topic": f"{source.name}/{name}"})
    cli.run("devices replace --yes", f"{source.name}/imported")
    assert ask(source, token, "imported").is_success


def test_refusals_are_rate_limited_and_keep_no_good_unit_out(source):
    token = new_token(source)
    source.account("taken")
    answers = [ask(source, token, "taken") for _ in range(40)]
    assert [each.status_code for each in answers[:20]] == [409] * 20
    limited = [each for each in answers if each.status_code == 429]
    assert int(limited[0].headers["Retry-After"]) > 0 and "is taken" in limited[0].text
    assert len(source.items("/audit", action="device.enrol_refused")) == 40 - len(limited)
    assert ask(source, token, "free").status_code == 200


def test_an_api_token_expires_and_so_do_those_that_it_made(cli, source, db):
    made = cli.json("tokens create short --scope=manage --expires-in=1h --source", source.name)
    theirs = type(cli)(source.endpoints.api_url, made["token"])
    assert theirs.json("tokens create longer --expires-in=2d")["expires_at"] == made["expires_at"]
    image = theirs.json("enrolment-tokens create image --uses=1 --source", source.name)
    assert image["expires_at"] == made["expires_at"]
    db.execute("UPDATE tidegate.api_tokens SET expires_at = now() WHERE id = %s", [made["id"]])
    assert "expired" in theirs.error("status", status=5)


def test_a_unit_enrols_once_and_its_replacement_takes_over(cli, source, tmp_path):
    source.set_policy(auto_approve_tables=["*"])
    token, name = new_token(source), f"{source.name}/aa-bb"
    old, new = Unit(source, tmp_path / "old", token), Unit(source, tmp_path / "new", token, rows=3)
    assert old.sync().endswith("everything is receipted")
    assert stat.S_IMODE((old.folder / "state.credentials").stat().st_mode) == 0o600
    (old.folder / "token").unlink()
    assert old.sync().endswith("everything is receipted")
    assert f"tidegate devices replace {name}" in new.sync()

    cli.run("devices replace --yes", name)

    assert cli.why(name, "not_enrolled")
    assert "may have revoked or replaced this unit" in old.sync()
    assert new.sync().endswith("everything is receipted")
    wait_until(lambda: len(source.mirror("t")) == 3, "the new unit's rows are not mirrored")
    (shown,) = source.items("/devices")
    assert (shown["name"], shown["enrolment"], shown["agent_version"]) == (
        *("aa-bb", "enrolled", __version__),
    )


def test_a_unit_gets_its_account_back_after_a_mistaken_name(source, tmp_path):
    unit = Unit(source, tmp_path / "unit", new_token(source, max_uses=2))
    for name, said in [
        ("a", "receipted"),
        ("b", "receipted"),
        ("c", "used up"),
        ("a", "receipted"),
    ]:
        (unit.folder / "serial").write_text(name)
        assert said in unit.sync()


def test_a_unit_that_could_not_store_its_answer_asks_again_with_its_key(source, tmp_path):
    token, key = new_token(source, max_uses=1), secrets.token_hex(32)
    unit, granted = Unit(source, tmp_path / "unit", token), ask(source, token, "aa-bb", key).json()
    pending = {"format_version": 1, "root": granted["root_topic"], "key": key}
    (file := unit.folder / "state.credentials").write_text(json.dumps(pending))
    assert unit.sync().endswith("everything is receipted")
    assert json.loads(file.read_text())["password"] == granted["password"]


def test_a_unit_captures_before_it_can_enrol_and_leaves_no_key_in_its_image(source, tmp_path):
    unit = Unit(source, tmp_path / "unit", new_token(source))
    with closing(socket.socket()) as nobody:
        nobody.bind(("127.0.0.1", 0))
        said = unit.sync(f"--enrol-url=https://127.0.0.1:{nobody.getsockname()[1]}", timeout=2)
    assert "cannot enrol as" in said and "Connection refused" in said
    assert not list(unit.folder.glob("*credentials*"))
    with closing(sqlite3.connect(unit.folder / "app.db")) as app:
        assert app.execute("SELECT count(*) FROM sqlite_master WHERE type = 'trigger'").fetchone()[
            0
        ]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--enrol-url=http://tidegate.invalid", "must be https://"),
        ("--name=a b", "name must be 1 to 63"),
        ("--root=s/d", "root does not go with enrol_url"),
        ("--enrol-token-file=serial", "another kind of token"),
        ("--credentials-file=serial", "is damaged"),
    ],
)
def test_a_wrong_setting_is_named(source, tmp_path, flag, cause):
    assert cause in Unit(source, tmp_path / "unit", new_token(source)).sync(flag)
