"""A unit's side of a rotation, through power cuts, failing writes and lost or late messages."""

import base64
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from tidegate.device.errors import DeviceError
from tidegate.device.settings import enrolment
from tidegate.device.settings.account import Account
from tidegate.device.settings.enrolment import Credentials, store_credentials, stored_account
from tidegate.wire.requests import password_hash


class PowerCut(BaseException):
    pass


def matches(hashed, password):
    return hashed == password_hash(password, base64.b64decode(hashed)[:4])


def connect(account, broker_hash):
    """Try as the agent does, and return whether the unit gets in before it gives up."""
    while not matches(broker_hash, account.password):
        if account.note_refused():
            return False
    account.note_accepted(account.password)
    return True


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_events_locks_a_unit_out(tmp_path, monkeypatch, seed):
    chance, file = random.Random(seed), tmp_path / "credentials"
    store_credentials(file, Credentials("s/d", None, "user", "first"))

    def write(path, data, mode):
        if chance.random() < 0.2:
            raise chance.choice([PowerCut(), OSError(28, "No space left on device")])
        Path(path).write_bytes(data)

    monkeypatch.setattr(enrolment, "write_durably", write)
    in_force, rotation, requests, offers = [password_hash("first", b"salt")], 0, [], []
    account, is_connected = None, False
    for _ in range(400):
        event = chance.choice(["ask", "answer", "apply", "drop", "restart"])
        try:
            account = account or Account("", *stored_account(file, None))
            is_connected = is_connected or connect(account, in_force[-1])
            assert is_connected
            if event == "ask":
                requests.append(rotation)
            elif event == "answer" and requests:
                asked = requests.pop(chance.randrange(len(requests)))
                with suppress(DeviceError):
                    offers.append((asked, account.offer(str(asked))))
            elif event == "apply" and offers:
                asked, hashed = offers.pop(chance.randrange(len(offers)))
                if asked == rotation:
                    assert hashed not in in_force
                    in_force, rotation, is_connected = [*in_force, hashed], rotation + 1, False
            elif event == "drop":
                is_connected = False
            elif event == "restart":
                raise PowerCut
        except PowerCut:
            account, is_connected = None, False
    assert rotation >= 3


def test_a_unit_under_an_earlier_name_rotates_that_name_s_account(tmp_path):
    file = tmp_path / "credentials"
    store_credentials(tmp_path / "credentials.of-a", Credentials("s/a", None, "ua", "pa"))
    store_credentials(file, Credentials("s/b", None, "ub", "pb"))
    assert json.loads(file.read_text())["format_version"] == 1

    hashed = Account("", *stored_account(file, "a")).offer("r")

    assert matches(hashed, stored_account(file, "a")[1].next_password)
    assert stored_account(file, "b")[1] == Credentials("s/b", None, "ub", "pb")
