"""What the agent and the command line write survives a power cut."""

import json
import os
import stat

import pytest

from tidegate.device.errors import DeviceError
from tidegate.device.settings.config import AgentSettings
from tidegate.device.settings.enrolment import TOKEN_VARIABLE, Credentials, Enrolment
from tidegate.files import write_durably

ACCOUNT = Credentials("s/d", None, "user", "password")
CUTS = {"empty": lambda _: b"", "half": lambda data: data[:30], "zeroed": lambda d: bytes(len(d))}


@pytest.fixture
def file(tmp_path):
    Enrolment("", "", file := tmp_path / "new folder/state.credentials").save(ACCOUNT)
    return file


def broker_for(file):
    flags = {"mqtt_url": "mqtt://127.0.0.1", "enrol_url": "http://127.0.0.1", "name": "d"}
    return AgentSettings(None, {**flags, "credentials_file": str(file)}).broker()


def test_the_content_is_on_the_disk_before_its_name_and_the_name_before_it_returns(
    tmp_path, monkeypatch
):
    (file := tmp_path / "file").write_text("old")
    file.chmod(0o600)
    (link := tmp_path / "link").symlink_to(file)
    synced = []
    monkeypatch.setattr(
        os,
        "fsync",
        lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), file.read_text())),
    )
    write_durably(link, b"new")
    assert synced == [(False, "old"), (True, "new")]
    assert (sorted(tmp_path.iterdir()), stat.S_IMODE(file.stat().st_mode)) == ([file, link], 0o600)


@pytest.mark.parametrize("cut", [*CUTS.values(), lambda _: b"\xff garbage"], ids=[*CUTS, "garbage"])
def test_damaged_credentials_are_mended_from_their_copy(file, cut):
    whole = file.read_bytes()
    file.write_bytes(cut(whole))
    assert (broker_for(file).account.password, file.read_bytes()) == ("password", whole)
    assert {stat.S_IMODE(each.stat().st_mode) for each in file.parent.iterdir()} == {0o600}


def test_an_earlier_agents_credentials_get_their_copy_at_the_first_start(tmp_path):
    file = tmp_path / "credentials"
    file.write_text(json.dumps({"format_version": 1, **ACCOUNT._asdict()}))
    broker_for(file)
    file.write_text("")
    assert broker_for(file).account.password == "password"


@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
def test_with_both_damaged_the_unit_enrols_again_if_it_has_a_token(file, cut, monkeypatch):
    for each in file.parent.iterdir():
        each.write_bytes(cut(each.read_bytes()))
    with pytest.raises(DeviceError, match="has no whole account: to enrol, set enrol_token_file"):
        broker_for(file)
    monkeypatch.setenv(TOKEN_VARIABLE, f"tge.s.{'0' * 64}")
    enrolment = broker_for(file).enrolment
    assert enrolment.key_for("s/d") == enrolment.key_for("s/d")


def test_deleting_the_file_gives_the_account_up(file):
    file.unlink()
    with pytest.raises(DeviceError, match="there is no account yet"):
        broker_for(file)
