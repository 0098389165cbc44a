"""Pages and commands agree with each other, and offer only what would not be refused."""

import re

from tests.cli.conftest import cli
from tests.pipeline.helpers import rows, start_syncing
from tests.web.test_access import sign_in
from tidegate.local.waiting import wait_until

__all__ = ["cli", "sign_in"]


def badges(page):
    return re.findall(r'class="badge \w+">([^<]+)', page.text)


def test_a_new_device_and_one_that_has_just_left_have_one_state(source, chained, sign_in, cli):
    session, name = sign_in(), f"{source.name}/{chained.name}"
    source.account("boxed")
    assert set(badges(session.get(f"/devices/{source.name}/boxed"))) == {"Never seen"}

    address = f"/lineages/{start_syncing(source, chained)['id']}"
    assert f"{address}/verify" in session.get(address).text
    chained.disconnect()
    cli.why(name, "offline")
    assert cli.json("devices show", name)["health"] == "ok"
    assert "State offline" in cli.out("devices show", name)
    for page in (session.get(f"/devices/{name}"), session.get(address)):
        assert badges(page)[:2] == ["Offline", "Offline"]
    for page in (session.get(address), session.get(f"{address}/verify")):
        assert "It cannot be verified now. The device is offline." in page.text
        assert 'id="verify"' not in page.text and 'name="repair"' not in page.text


def test_a_devices_dead_letters_are_counted_alike_everywhere(source, chained, sign_in, cli):
    def refuse(table, count):
        for n in range(count):
            chained.publish(chained.table(table).batch(rows(n, n)) | {"rows": f"bad {n}"})

    name, lineage = f"{source.name}/{chained.name}", start_syncing(source, chained)
    start_syncing(source, chained, "u")
    chained.publish(b"not JSON")
    refuse("a", 2)
    refuse("b", 3)
    wait_until(lambda: len(source.items("/dead-letters")) == 6, "not all were refused")
    session = sign_in()
    assert set(re.findall(r"(\d+) dead letter", session.get("/").text)) == {"6"}
    assert "6 dead letters" in cli.out("why", source.name, status=1)

    # A later batch of any table shows that the message with no table got through.
    chained.send("u", rows(1, 1))
    wait_until(lambda: not cli.json("why", name, status=1)["findings"], "it is still told")
    assert "Dead letters" not in badges(session.get(f"/lineages/{lineage['id']}"))


def test_what_would_be_refused_is_not_offered(source, sign_in):
    reader = sign_in("read")
    for address in ("/", "/devices"):
        page = reader.get(address).text
        assert "/devices/new" not in page and "This token can only read" in page

    device, session = source.device(), sign_in()
    device.send("plain", rows(1, 1))
    device.send("kept", rows(1, 1), keep_history=True)
    plain, kept = (session.get(f"/reviews/{source.review(t)['id']}") for t in ("plain", "kept"))
    assert 'name="partition"' in kept.text and 'name="partition"' not in plain.text
    assert "Only telemetry and tables with keep_history" in plain.text
