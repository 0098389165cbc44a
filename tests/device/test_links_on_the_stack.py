"""WebSockets, an HTTP proxy, budgets and byte counts, with the agent on the real stack."""

import base64
import ssl
import time
from functools import partial
from urllib.parse import urlsplit

import pytest
import trustme
from anyio.from_thread import start_blocking_portal

from benchmarks.link_proxy import CountingProxy, SlowProxy
from tests.device.application import fill
from tests.device.broker import wait_for

TABLE = "CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT)"
NOISE = "hex(randomblob(50))"


class HttpProxy(CountingProxy):
    """It takes one account, and tunnels to one port."""

    async def _serve(self, reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        is_known = base64.b64encode(b"site:p@ss") in request
        if is_known and request.startswith(b"CONNECT 127.0.0.1:%d " % self.target):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await super()._serve(reader, writer)
        else:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            writer.close()


@pytest.fixture
def listen():
    """Starts a proxy, and returns its port."""
    with start_blocking_portal() as portal:
        yield lambda proxy, *tls: portal.call(proxy.listen, *tls)


def why(gateway):
    return gateway.source.api.get(f"/sources/{gateway.source.name}/devices/device-1/why").text


def broker_port(gateway):
    return urlsplit(gateway.source.endpoints.mqtt_url).port


def test_it_syncs_over_wss_through_an_http_proxy(gateway, listen, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    port = listen(CountingProxy(urlsplit(gateway.source.endpoints.mqtt_ws_url).port), tls)
    proxy_port = listen(proxy := HttpProxy(port))
    flags = (f"--mqtt-url=wss://127.0.0.1:{port}/ws", f"--ca-file={tmp_path / 'ca.pem'}")
    start = partial(gateway.start, *flags)
    gateway.app.run(f"{TABLE}; {fill('t', 20_000, NOISE)}")

    refused = start(f"--proxy=http://site:guess@127.0.0.1:{proxy_port}")
    refused.wait_for_log("407 Proxy Authentication Required")
    refused.kill()
    start(f"--proxy=http://site:p%40ss@127.0.0.1:{proxy_port}")
    gateway.source.approve("t")

    wait_for(gateway.is_equal)
    assert gateway.verify()["differences"] == []
    assert proxy.bytes > 1_000_000 and "guess" not in refused.log


def test_the_cloud_counts_the_bytes_that_crossed_the_link(gateway, listen):
    port = listen(link := CountingProxy(broker_port(gateway)))
    gateway.app.run(f"{TABLE}; {fill('t', 2000, NOISE)}")
    agent = gateway.start(f"--mqtt-url=mqtt://127.0.0.1:{port}", "--once")
    assert agent.finish() == 0

    (device,) = gateway.source.items(f"/sources/{gateway.source.name}/devices")
    assert device["bytes_this_month"] == pytest.approx(link.bytes, rel=0.02)
    assert device["bytes_last_month"] == 0


def test_why_shows_a_spent_budget(gateway):
    gateway.app.run(f"{TABLE}; {fill('t', 2000, NOISE)}")
    gateway.start("--monthly-bytes=1000000")
    wait_for(lambda: "budget_spent" in why(gateway))


def test_a_slow_link_that_keeps_being_cut_brings_every_row_and_why_shows_progress(gateway, listen):
    port = listen(SlowProxy(broker_port(gateway), rate=5000, round_trip=0.2, cut_every=8))
    gateway.app.run(f"{TABLE}; {fill('t', 1500, NOISE)}")
    gateway.start(f"--mqtt-url=mqtt://127.0.0.1:{port}", "--status-interval=2")
    gateway.source.approve("t")
    wait_for(lambda: '"snapshot_rows":1500' in (said := why(gateway)) and "seconds_left" in said)
    wait_for(gateway.is_equal, 120)


@pytest.mark.parametrize(("table", "epochs", "watermark"), [("t", 1, 101), ("wider", 2, 100)])
def test_a_new_column_sends_the_table_again_only_if_its_rows_move(
    gateway, table, epochs, watermark
):
    gateway.app.run(f"{TABLE}; {fill('t', 100)}")
    agent = gateway.start("--status-interval=1")
    gateway.source.approve("t")
    wait_for(gateway.is_equal)
    gateway.app.run("ALTER TABLE t ADD note TEXT")
    gateway.source.approve("t", table=table)

    wait_for(gateway.is_equal)
    gateway.source.lineage("t", status="active", staged_rows=0, server_watermark=watermark)
    assert gateway.verify()["differences"] == []
    assert agent.log.count("begins a snapshot") == epochs


def test_a_row_that_a_snapshot_skips_is_kept_in_the_history(gateway):
    gateway.mirror_one_table(3).kill()
    gateway.source.set_policy(in_flight_bytes=20_000)
    gateway.app.run(
        "UPDATE t SET v = hex(zeroblob(20000)) WHERE id = 2; ALTER TABLE t RENAME v TO w"
    )
    gateway.start()
    gateway.source.approve("t", columns={"w": {"ignore": False}})

    wait_for(lambda: len(gateway.source.mirror("t")) == 2)
    assert gateway.db.execute("SELECT v FROM t__history WHERE id = 2").fetchall() == [("row 2",)]


def test_max_bytes_per_second_holds_the_agent_back(gateway):
    gateway.app.run(f"{TABLE}; {fill('t', 2000, NOISE)}")
    gateway.start("--max-bytes-per-second=1000")
    began = time.monotonic()
    lineage = wait_for(lambda: (found := gateway.source.lineage("t"))["staged_rows"] > 50 and found)
    assert lineage["staged_rows"] * 50 < 1000 * (time.monotonic() - began) + 4000
