"""How many calls Tidegate makes to RabbitMQ's management API, each of which scans the broker."""

from types import SimpleNamespace

import httpx
import pytest

from tidegate.connectors.rabbitmq import management
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.fleet.views import ask_broker


def counted(answer):
    calls = []

    def handle(request):
        calls.append(request)
        return httpx.Response(200, json=answer(request.url.params))

    http = httpx.Client(base_url="http://127.0.0.1/api/", transport=httpx.MockTransport(handle))
    return RabbitMQ(http), calls


@pytest.mark.parametrize(("count", "expected_calls"), [(0, 1), (500, 1), (501, 2), (20_000, 2)])
def test_listing_queues_takes_at_most_two_calls(count, expected_calls):
    queues = [{"name": f"tg.plant.{number}"} for number in range(count)]

    def answer(query):
        if "page" in query:
            return {"items": queues[:500], "page_count": -(-count // 500)}
        return [*queues, {"name": "tg.Plant.0"}, {"name": "other"}]

    broker, calls = counted(answer)

    assert list(broker.queues(["tg.plant."])) == queues
    assert len(calls) == expected_calls


def test_listing_devices_takes_one_call():
    listed = [SimpleNamespace(username=f"u{n}" if n else None) for n in range(1000)]
    connections = [
        {"name": "a", "user": "u1", "vhost": "/"},
        {"name": "b", "user": "u2", "vhost": "x"},
    ]
    broker, calls = counted(lambda _: connections)

    connected = ask_broker(broker, listed)

    assert [connected.get(each.username) for each in listed] == [None, True, *[False] * 998]
    assert len(calls) == 1


@pytest.mark.parametrize(("count", "expected_calls"), [(500, [1, 2, 3]), (501, [1, 1, 2])])
def test_the_pages_of_a_large_fleet_share_one_call(monkeypatch, count, expected_calls):
    users = [f"u{n}" for n in range(count)]
    broker, calls = counted(lambda _: [{"name": u, "user": u, "vhost": "/"} for u in users])
    for now, expected in zip([100, 104, 106], expected_calls, strict=True):
        monkeypatch.setattr(management, "time", SimpleNamespace(monotonic=lambda now=now: now))
        assert broker.connected_usernames() == set(users)
        assert len(calls) == expected
