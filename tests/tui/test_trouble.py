"""Text that a terminal would obey, an API that goes away, and a real terminal."""

import os
import pty
import select
import socket
import subprocess
import sys

import httpx
import pytest

from tests.tui.driver import driving
from tidegate.client import Client
from tidegate.local.waiting import wait_until
from tidegate.ui.tui import view

pytestmark = pytest.mark.anyio

SLY, SPELT = "[/]\x1b[2J[b]\u202e", r"[/]\x1b[2J[b]\u202e"


async def test_what_a_device_wrote_stays_text_on_every_screen(source, device, client):
    device.send(f"t{SLY}", [{"id": 1, f"c{SLY}": f"v{SLY}"}])
    table, column, value = (f"{letter}{SPELT}" for letter in "tcv")
    async with driving(client, (160, 40)) as tui:
        for keys, *wanted in [
            ("2", "Lineages", table),
            ("enter", "d Staged", table),
            ("d", "Staged rows of", table, column, value),
            ("enter", "esc Close", f"{column} {value}"),
            ("escape 4", "queued", table),
            ("enter", "esc Close", f"source_table {table}"),
            ("escape 3", "Queued schema reviews", table),
            ("enter", "CREATE TABLE", table, column, value),
        ]:
            await tui.press(*keys.split())
            await tui.see(*wanted)
            assert tui.text.replace("\n", "").isprintable()


async def test_the_last_answer_stays_while_the_api_is_away(source, device, client, tui):
    await tui.see(source.name)
    real = client._http.base_url
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client._http.base_url = httpx.URL(real, port=closed.getsockname()[1])
        await tui.see("cannot reach the API", source.name)
    device.send("t", [{"id": 1}])
    client._http.base_url = real
    await tui.see("1 lineage", without=["cannot reach"])


async def test_keys_work_while_the_api_is_silent(monkeypatch):
    monkeypatch.setattr(view, "_PATIENCE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "token")
        async with driving(client, (20, 5)) as tui:
            await tui.press(*"2/", "escape", "down", "enter", *"34g1")
            await tui.pilot.resize_terminal(80, 24)
            await tui.see("Waiting for the API")
            await tui.press("?")
            await tui.see("Approve or reject a review")


def test_it_runs_in_a_real_terminal_and_gives_it_back(source, token):
    settings = {"TIDEGATE_API_URL": source.endpoints.api_url, "TIDEGATE_API_TOKEN": token["token"]}
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "tidegate", "tui"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=os.environ | settings | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"},
    )
    written = bytearray()

    def wrote(text):
        while select.select([ours], [], [], 0)[0]:
            written.extend(os.read(ours, 65536))
        return text.encode() in written

    try:
        wait_until(lambda: wrote(source.name), lambda: f"it wrote {written[-2000:]}")
        os.write(ours, b"q")
        wait_until(lambda: wrote("\x1b[?1049l"), "it did not leave the alternate screen")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
