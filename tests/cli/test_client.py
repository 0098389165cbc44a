"""Paging, and the event stream through a connection that keeps breaking."""

import select
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.pipeline.helpers import rows, start_syncing
from tidegate import client as client_module
from tidegate.client import ApiError, Client
from tidegate.local.waiting import wait_until


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes to the API and back. While `cut` is set, it drops every connection."""

    daemon_threads = True

    def __init__(self, api_url):
        super().__init__(("127.0.0.1", 0), None)
        self.api, self.cut = urlsplit(api_url), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, near, _):
        with socket.create_connection((self.api.hostname, self.api.port)) as far, suppress(OSError):
            while not self.cut.is_set():
                for end in select.select([near, far], [], [], 0.02)[0]:
                    if not (data := end.recv(65536)):
                        return
                    (far if end is near else near).sendall(data)


@pytest.fixture
def relay(stack):
    with Relay(stack.endpoints.api_url) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(stack, relay):
    with Client(relay.url, stack.endpoints.api_token) as made:
        yield made


@pytest.fixture
def follow():
    """Reads a stream in a thread, and gives the events so far and the future of its end."""
    streams = []
    with ThreadPoolExecutor() as threads:

        def start(stream):
            streams.append(stream)
            seen = []
            return seen, threads.submit(lambda: [seen.append(event) for event in stream])

        yield start
        for stream in streams:
            stream.close()


def test_a_list_is_followed_through_its_pages(client, cli, source, monkeypatch):
    monkeypatch.setattr(client_module, "_PAGE", 2)
    names = [source.account(f"d{n}")["name"] for n in range(5)]
    for limit in (None, 3, 4, 9):
        found = client.items(f"/sources/{source.name}/devices", limit=limit)
        assert [device["name"] for device in found] == names[:limit]
    cut = cli.run("audit --limit=3 --source", source.name)
    assert len(cut.stdout.splitlines()) == 1 + 3 and "--limit 0" in cut.stderr


def test_the_stream_has_no_gap_and_no_repeat(client, relay, source, device, follow):
    table, news = "line\u2028break", []
    stream = client.events(on_connection=news.append, source=source.name)
    seen, end = follow(stream)

    def stored(count):
        return len(events := source.items("/events", type="materialized")) == count and events

    # The first cut comes before any event, when only the server knows where "now" was.
    for turn in (1, 2, 3):
        wait_until(lambda: news[-1:] == [None], "it did not connect")
        relay.cut.set()
        wait_until(lambda: news[-1], "it did not notice the cut")
        if turn == 1:
            start_syncing(source, device, table)
        else:
            device.send(table, rows(turn, turn))
        wait_until(lambda turn=turn: stored(turn), "no event came")
        relay.cut.clear()

    everything = source.items("/events")
    wait_until(lambda: len(seen) >= len(everything), "the stream did not catch up")
    stream.close()
    end.result(60)
    assert seen == everything


def test_the_stream_ends_when_its_token_is_revoked(relay, source, follow):
    token = source.call("POST", "/tokens", {"name": "watcher", "source": source.name})
    news = []
    with Client(relay.url, token["token"]) as client:
        _, end = follow(client.events(on_connection=news.append))
        wait_until(lambda: news, "it did not connect")
        source.call("DELETE", f"/tokens/{token['id']}")
        with pytest.raises(ApiError, match="unknown, expired or revoked"):
            end.result(60)
