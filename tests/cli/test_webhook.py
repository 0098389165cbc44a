"""Notifications, from a cause in `why` to a receiver."""

import base64
import hmac

import pytest

from tests.pipeline.helpers import drained, rows, start_syncing
from tests.webhooks import receiving
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

PATH = "/services/T0/B0/private"


@pytest.fixture
def receiver():
    with receiving() as made:
        yield made


def causes(cli, source):
    return [each["cause"] for each in cli.json("why", source.name, status=None)["findings"]]


def names(changes):
    return [each["device"] for each in changes]


def test_a_cause_is_told_once_when_it_begins_and_once_when_it_ends(cli, db, source, receiver):
    first, second = source.device("till-1"), source.device("till-2")
    for each in (first, second):
        each.send("t", rows(1, 1))
        source.lineage("t", each.name, status="paused")
    cli.run("policy set", source.name, "notify_after.in_review=0s")
    secret = cli.json("webhook set", source.name, receiver.url + PATH)["secret"]

    (began,) = receiver.wait_for("in_review", 1)
    assert (names(began["began"]), began["ended"], began["open"]) == (["till-1", "till-2"], [], 2)
    assert began["text"].startswith(f"{source.name}: in_review began on 2 devices: till-1, till-2")
    path, headers, body, _ = receiver.requests[0]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert (path, headers["webhook-signature"]) == (
        PATH,
        f"v1,{base64.b64encode(signature).decode()}",
    )
    shown = cli.run("webhook show", source.name).stdout
    assert "in_review (2 devices)" in shown
    stored = db.execute("SELECT w::text FROM tidegate.webhooks w").fetchall()
    assert not any(each in f"{stored}{shown}{source.items('/audit')}" for each in (PATH, secret))

    source.approve("t")
    _, ended = receiver.wait_for("in_review", 2)
    assert (ended["began"], names(ended["ended"]), ended["open"]) == ([], ["till-1", "till-2"], 0)
    assert len(cli.json("webhook notifications", source.name)) == 2
    cli.run("webhook delete --yes", source.name)
    assert "has no webhook" in cli.run("webhook show", source.name, status=None).stderr


def test_a_device_that_is_offline_and_a_source_that_is_behind_are_told_of(
    cli, db, source, device, receiver
):
    start_syncing(source, device)
    cli.run("policy set", source.name, "notify_after.offline=0s", "offline_after_seconds=1")
    cli.run("webhook set", source.name, receiver.url)
    assert names(receiver.wait_for("offline", 1)[0]["began"]) == [device.name]
    source.set_policy(offline_after_seconds=3600)
    device.send("t", rows(1, 1))
    assert names(receiver.wait_for("offline", 2)[1]["ended"]) == [device.name]

    lineage = drained(source, device)
    proved = "UPDATE tidegate.edge_table_lineages SET complete_through = now() - %s::interval"
    db.execute(f"{proved} WHERE id = %s", ["23 h", lineage["id"]])
    assert "incomplete" not in causes(cli, source)
    db.execute(f"{proved} WHERE id = %s", ["25 h", lineage["id"]])
    assert "incomplete" in causes(cli, source)
    source.set_policy(notify_after={"incomplete": "1s"})
    assert device.name in receiver.wait_for("incomplete", 1)[0]["text"]


def test_a_failing_webhook_is_shown_and_retried_and_delays_no_other(
    cli, stack, source, device, receiver
):
    receiver.status = 302
    source.set_policy(notify_after={"in_review": "0s"})
    cli.run("webhook set", source.name, receiver.url + PATH)
    assert "302 Found" in cli.run("webhook test", source.name, status=1).stderr
    assert "webhook_failing" in causes(cli, source)

    receiver.status = 503
    receiver.is_answering.clear()
    device.send("t", rows(1, 1))
    wait_until(lambda: receiver.requests[1:], "the review is not told")
    with ScratchSource(stack.endpoints) as other, receiving() as well:
        cli.run("webhook set", other.name, well.url)
        cli.run("webhook test", other.name)
    receiver.status = 204
    receiver.is_answering.set()
    receiver.wait_for("in_review", 1)
    assert {each.path for each in receiver.requests} == {PATH}
    assert len({each.headers["webhook-id"] for each in receiver.requests[1:]}) == 1
    wait_until(lambda: "webhook_failing" not in causes(cli, source), "`why` still names it")


def test_alertmanager_gets_an_alert_for_each_device_and_its_end(cli, source, device, receiver):
    source.set_policy(notify_after={"in_review": "0s"})
    cli.run("webhook set --format alertmanager", source.name, receiver.url)
    device.send("t", rows(1, 1))
    first = wait_until(lambda: receiver.requests, "no alert is sent")[0]
    labels = {"source": source.name, "cause": "in_review", "device": device.name}
    assert first.path == "/api/v2/alerts"
    assert [each["labels"] for each in first.json] == [{"alertname": "TidegateInReview"} | labels]
    source.approve("t")
    wait_until(
        lambda: receiver.requests[-1].json[0]["endsAt"] < first.json[0]["endsAt"], "it does not end"
    )


def test_only_a_token_for_all_sources_names_the_address(source, receiver):
    path = f"/sources/{source.name}/webhook"
    made = source.call("POST", "/tokens", {"name": "own", "scope": "manage", "source": source.name})
    own = {"Authorization": f"Bearer {made['token']}"}
    assert source.api.put(path, json={"url": receiver.url}, headers=own).status_code == 403
    assert source.api.put(path, json={"url": receiver.url}).status_code == 200
    assert source.api.delete(path, headers=own).status_code == 403
    assert source.api.get(path, headers=own).json()["secret"] is None


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1/private", "ftp://127.0.0.1/private", "http://127.0.0.1:99999/private"]
)
def test_a_bad_address_is_refused_and_not_repeated(source, url):
    answer = source.api.put(f"/sources/{source.name}/webhook", json={"url": url})
    assert (answer.status_code, "private" in answer.text) == (422, False)
    assert "starts with https://" in answer.text
