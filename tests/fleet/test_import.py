"""Importing, labelling and exporting devices, and acting on them by label."""

import csv
import stat

import pytest
import typer

from tests.pipeline.helpers import rows, start_syncing
from tidegate.testing.device import ScriptedDevice
from tidegate.ui.cli.commands import device_files


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(device_files, "_DEVICES_A_REQUEST", 2)


@pytest.fixture
def load(cli, source, tmp_path):
    def run(text, *flags, encoding="utf-8-sig", **options):
        (tmp_path / "fleet.csv").write_text(text, encoding)
        return cli.run("devices import fleet.csv --source", source.name, *flags, **options)

    return run


def labels(source):
    return {each["name"]: each["labels"] for each in source.items("/devices")}


def accounts(source, tmp_path):
    with (tmp_path / f"{source.name}-credentials.csv").open() as file:
        return list(csv.DictReader(file))


def test_an_import_is_previewed_repeated_and_gives_passwords_that_work(load, source, tmp_path):
    text = "Name;Site;Rack\r\na;Tromsø;1\r\nb;Oslo;\r\nc;Oslo;3\r\n"
    assert "This would leave 3 created" in load(text, "--dry-run").stdout
    assert (labels(source), len(list(tmp_path.iterdir()))) == ({}, 1)

    done = load(text)
    assert "Importing: 2 of 3" in done.stderr
    issued = accounts(source, tmp_path)
    assert issued[0]["password"] not in done.output
    assert stat.S_IMODE((tmp_path / f"{source.name}-credentials.csv").stat().st_mode) == 0o600
    assert labels(source)["a"] == {"site": "Tromsø", "rack": "1"}

    assert "3 unchanged" in load(text).stdout
    assert "1 relabelled, 1 created" in load("name,rack,floor\na,,2\nd,4,\n").stdout
    assert labels(source)["a"] == {"site": "Tromsø", "floor": "2"}
    assert accounts(source, tmp_path)[:3] == issued
    device = ScriptedDevice(source.endpoints.mqtt_url, issued[2], chained=True)
    device.connect()
    device.status()
    device.disconnect()
    assert [each["name"] for each in source.items("/devices", health="never_seen")] == list("abd")


def test_a_bad_last_row_changes_nothing(load, cli, source, tmp_path):
    source.account("gone")
    cli.run("devices delete --yes", f"{source.name}/gone")
    assert "line 5: 'a b' is not a name" in load("name\na\nb\nc\na b\n", status=2).stderr
    assert "line 5: the deleted device gone" in load("name\na\nb\nc\ngone\n", status=4).stderr
    assert "not UTF-8" in load("name,site\na,Tromsø\n", encoding="cp1252", status=2).stderr
    assert "not a credentials file" in load("name\na\n", "--credentials=fleet.csv", status=2).stderr
    assert "cannot write" in load("name\na\n", "--credentials=no/such.csv", status=1).stderr
    assert (labels(source), len(list(tmp_path.iterdir()))) == ({}, 1)

    load("name,site\na,Tromsø\n", "--encoding=cp1252", "--for-enrolment", encoding="cp1252")
    assert (labels(source), len(list(tmp_path.iterdir()))) == ({"a": {"site": "Tromsø"}}, 1)


def test_only_passwords_that_are_lost_and_unused_are_issued_again(load, source, tmp_path):
    load("name\nkept\nlost\nused\n")
    kept, lost, used = accounts(source, tmp_path)
    device = ScriptedDevice(source.endpoints.mqtt_url, used, chained=True)
    device.connect()
    device.status()
    device.disconnect()
    file = tmp_path / f"{source.name}-credentials.csv"
    file.write_text("\n".join(file.read_text().splitlines()[:2]))
    file.chmod(0o644)

    assert "replace 1 password" in load("name\nkept\nlost\nused\n", "--reissue", status=2).stderr
    assert "2 unchanged, 1 reissued" in load("name\nkept\nlost\nused\n", "--reissue", "-y").stdout

    same, again = accounts(source, tmp_path)
    assert (same, again["name"], stat.S_IMODE(file.stat().st_mode)) == (kept, "lost", 0o600)
    assert again["password"] != lost["password"]
    device = ScriptedDevice(source.endpoints.mqtt_url, again)
    device.connect()
    device.disconnect()


def test_a_repeat_issues_just_the_passwords_of_a_lost_answer(load, source, tmp_path, monkeypatch):
    load("name\nshipped\n")
    (tmp_path / f"{source.name}-credentials.csv").unlink()
    send, names = device_files._send, "name\nshipped\na\nb\nc\nd\n"

    def lose_the_second_answer(api, source, some, **options):
        answer = send(api, source, some, **options)
        if "with_accounts" in options and some[0]["name"] == "b":
            raise typer.Exit(130)
        return answer

    with monkeypatch.context() as patched:
        patched.setattr(device_files, "_send", lose_the_second_answer)
        load(names, status=130)
    with (tmp_path / f"{source.name}-credentials.csv").open("a") as file:
        file.write(f"b,{source.name}/b,user,half-a-passw")

    assert "2 unchanged, 2 reissued, 1 created" in load(names, "--yes").stdout
    assert [each["name"] for each in accounts(source, tmp_path)] == ["a", "b", "c", "d"]
    assert not list(tmp_path.glob("*.pending"))


def test_labels_are_edited_and_an_export_imports_unchanged(cli, source, name, tmp_path):
    source.account("device-1")
    assert cli.json("devices label", name, "Note==1+1", "old=x")["labels"]["note"] == "=1+1"
    assert cli.out("devices label", name, "old=") == f"{name} has note==1+1."
    assert "reserved" in cli.error("devices label", name, "name=x", status=2)

    cli.run("devices export", source.name, "out.csv")

    assert (
        (tmp_path / "out.csv")
        .read_text("utf-8-sig")
        .splitlines()[1]
        .startswith('"device-1","\'=1+1","never_seen"')
    )
    assert "1 unchanged" in cli.out("devices import out.csv --source", source.name)


def test_lineages_are_paused_resumed_and_sent_again_by_label(cli, source, chained):
    start_syncing(source, chained)
    for other in (source.device("base"), source.device("elsewhere", chained=True)):
        other.send("t", rows(1, 1))
        source.lineage("t", other.name)
    for device in ("device-1", "base"):
        cli.run("devices label", f"{source.name}/{device}", f"site={source.name}")
    selector = f"--label=SITE={source.name}"

    assert cli.out("lineages pause --reason=moving", selector) == "Held 2 lineages."
    assert cli.out("lineages pause", selector).endswith("It does not apply to 2 more.")
    assert [each["device"] for each in source.items("/lineages", hold="operator")] == [
        *("device-1", "base")
    ]
    (problem,) = cli.json("why", source.name, status=1)["problems"]
    assert (problem["cause"], problem["names"]) == ("operator_paused", ["base", "device-1"])
    assert len(cli.json("", *problem["list_command"][1:])) == 2
    assert cli.out("lineages resume --table=t", selector) == "Released 2 lineages."
    assert cli.out("lineages snapshot", selector).startswith("Asked for a snapshot of 1 lineage.")
    assert [each["snapshot_requested"] for each in cli.json("lineages list", selector)] == [1, 0]
    for command in ("lineages pause", f"why {source.name}", f"verify {source.name}"):
        assert "those labels" in cli.error(command, "--label=site=nowhere", status=3)


def test_a_token_for_one_source_selects_nothing_in_another(cli, source, chained, name):
    start_syncing(source, chained)
    cli.run("devices label", name, f"site={source.name}")
    with type(source)(source.endpoints) as other:
        token = other.call(
            "POST", "/tokens", {"name": "t", "scope": "manage", "source": other.name}
        )
        theirs = type(cli)(source.endpoints.api_url, token["token"])
        theirs.error("lineages pause", f"--label=site={source.name}", status=3)
        assert theirs.json("devices list") == []
        theirs.error("why", source.name, status=5)
        theirs.error("enrolment-tokens create t --uses=1 --source", source.name, status=5)
