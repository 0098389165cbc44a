"""The check of rotations passes when all is well, and finds an old password that works again."""

import httpx

from tests.chaos.rotations import UNITS, Rotations
from tidegate.wire.requests import password_hash


def test_it_finds_an_old_password_that_is_back_and_one_that_is_stored(rig):
    rig.wait_ready()
    with Rotations(rig, seed=1) as rotations:
        assert rotations.check() == []
        assert rotations.count >= len(UNITS)

        username, first = (
            rotations.units["till-0"].credentials["username"],
            rotations.passwords["till-0"][0],
        )
        user = {"password_hash": password_hash(first, b"salt"), "tags": []}
        httpx.put(
            f"{rig.endpoints.broker_admin_url}/api/users/{username}", json=user, trust_env=False
        ).raise_for_status()
        labels = {"labels": {"note": first}}
        rotations.source.call("PATCH", f"/sources/{rotations.source.name}/devices/till-1", labels)

        found = rotations.find_old_passwords()

    assert {
        "the broker accepts an earlier password of till-0",
        "tidegate.devices has a password",
    } <= {*found}
