"""A broker that takes no packet over 128 kB, whether or not it says so."""

from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from benchmarks.link_proxy import CountingProxy
from tests.device.application import Application, bag, contents, fill
from tests.device.broker import AgentProcess, Broker, wait_for
from tests.device.verifying import verify
from tidegate.device.link.pacing import SizeLimits
from tidegate.device.link.transport import Transport
from tidegate.device.settings import config
from tidegate.schemas.compact import expanded_size, inflate
from tidegate.schemas.rejections import Code, Refused
from tidegate.wire.compact import deflate

LIMIT = 131_072
TABLE = "CREATE TABLE t(id INTEGER PRIMARY KEY, v)"
NOISE, TOO_LARGE = "randomblob(1000)", "randomblob(200000)"


class OldBroker(CountingProxy):
    """It refuses MQTT 5, as a broker of 3.1.1 does."""

    async def _serve(self, reader, writer):
        connect = await reader.read(4096)
        if b"MQTT\x05" in connect:
            writer.write(b"\x20\x02\x00\x01")
            writer.close()
        else:
            reader._buffer[:0] = connect
            await super()._serve(reader, writer)


@pytest.mark.server
@pytest.mark.parametrize("way", ["announced", "unannounced", "3.1.1"])
def test_all_rows_that_fit_arrive_and_the_one_that_cannot_is_reported(way, tmp_path):
    broker, app = Broker(tmp_path), Application(tmp_path / "app.db")
    setting = "message_size_limit" if way == "unannounced" else "max_packet_size"
    with (tmp_path / "mosquitto.conf").open("a") as file:
        file.write(f"{setting} {LIMIT}\n")
    app.run(f"{TABLE}; {fill('t', 1500, NOISE)}; UPDATE t SET v = {TOO_LARGE} WHERE id = 700")
    with ExitStack() as exits:
        exits.callback(app.stop)
        broker.start()
        exits.callback(broker.stop)
        port = broker.port
        if way == "3.1.1":
            port = exits.enter_context(start_blocking_portal()).call(OldBroker(port).listen)
        agent = AgentProcess(app.path, f"mqtt://127.0.0.1:{port}")
        exits.callback(agent.kill)

        wait_for(lambda: len(broker.cloud.rows("t")) == 1499)
        (skipped,) = wait_for(lambda: broker.cloud.status.conditions)
        assert skipped.kind == "rows_skipped" and '{"id":700}' in skipped.detail
        assert way != "announced" or agent.log.count("connected to") == 1

        app.run("UPDATE t SET v = 'small' WHERE id = 700")
        wait_for(lambda: bag(broker.cloud.rows("t")) == contents(app.path, "t"))
        wait_for(lambda: not broker.cloud.status.conditions)


def limit(rig, size):
    rig.link = rig.link._replace(max_payload=size)
    rig.set_online(True)
    rig.wire.clear()


@pytest.mark.parametrize("wire_format", ["compact", "json"])
def test_what_was_sent_at_a_larger_size_goes_again_in_pieces(synced, wire_format):
    synced.start(wire_format=wire_format)
    synced.uplink = lambda message: [message] * (len(message.payload) <= LIMIT)
    for table in ("t", "other"):
        synced.app.run(f"DELETE FROM {table}; {fill(table, 600, NOISE)}")
    synced.until(lambda: any(len(message.payload) > LIMIT for message in synced.wire))

    limit(synced, LIMIT)
    synced.sync()

    assert max(len(message.payload) for message in synced.wire) <= LIMIT
    assert (synced.epochs("t"), synced.epochs("other")) == (1, 1)


def test_a_queued_row_that_cannot_fit_is_sent_once_the_limit_rises(synced):
    synced.set_online(False)
    synced.app.run(f"UPDATE t SET v = {TOO_LARGE} WHERE id < 3; INSERT INTO t VALUES (4, 'fits')")
    synced.wait(2)

    limit(synced, LIMIT)
    synced.wait(300)
    assert synced.changes("t") == [("insert", {"id": 4})]
    assert "too large to send" in synced.agent.problems["t"]

    limit(synced, 2 * LIMIT + 50_000)
    synced.sync()
    assert not synced.agent.problems and synced.epochs("t") == 1


def test_a_link_that_is_cut_teaches_no_limit_on_a_row():
    limits = SizeLimits()

    for now in range(0, 1000, 30):
        limits.note_hang_up(5_000_000, now, is_prompt=False)

    assert limits.max_payload(1000) == float("inf")


def test_a_guessed_limit_is_tried_again_after_an_hour():
    limits = SizeLimits()

    for now in range(5):
        assert limits.max_payload(now) == float("inf")
        limits.note_hang_up(200_000, now, is_prompt=True)

    assert limits.batch_bytes(5) < limits.max_payload(5) < 200_000
    assert limits.batch_bytes(3700) == limits.max_payload(3700) == float("inf")


@pytest.mark.parametrize("wire_format", ["compact", "json"])
def test_the_status_of_many_tables_and_its_answer_fit(rig, wire_format):
    def carry(message):
        assert len(message.payload) <= 8000
        return [message]

    rig.app.run(";".join(f"CREATE TABLE t{n}(id INTEGER PRIMARY KEY, v)" for n in range(60)))
    rig.app.run(fill("t59", 3))
    rig.link, rig.uplink = rig.link._replace(max_payload=8000), carry
    rig.downlink = lambda message: [message] * (len(message.payload) <= 8000)

    rig.start(wire_format=wire_format)
    rig.sync()

    assert len(rig.cloud.status.tables) == 60


@pytest.mark.parametrize(
    "payload",
    [b"\xfd", b"\xfd\x02{}", deflate(b"{}")[:-3], b"\xfd\x01" + deflate(b"{}" * 60)[2:]],
)
def test_a_broken_long_status_is_refused(payload):
    with pytest.raises(Refused) as refused:
        inflate(payload)

    assert refused.value.code is Code.INVALID_COMPACT


def test_a_long_status_counts_at_its_full_size_and_is_bounded():
    assert expanded_size(deflate(b" " * 100_000), LIMIT) == 100_000
    with pytest.raises(Refused, match="expands to over"):
        inflate(deflate(b" " * 5_000_000))


def test_a_websocket_is_pinged_well_within_a_minute(monkeypatch):
    monkeypatch.setattr(Transport, "reconnect", lambda _: None)
    address = config.Broker("127.0.0.1", 1, False, "s/d", "gateway", websocket_path="/ws")

    for mqtt_5 in (True, False):
        client = Transport(address, None, 1, mqtt_5=mqtt_5)
        client.open_session()
        assert 0 < client.keepalive <= 30


def test_verify_asks_and_answers_within_the_limit(rig):
    def carry(message):
        assert len(message.payload) <= LIMIT
        return [message]

    rig.app.run(
        "CREATE TABLE t(k TEXT PRIMARY KEY);"
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)"
        f" INSERT INTO t SELECT '{'鍵' * 180}' || i FROM n"
    )
    rig.link = rig.link._replace(max_payload=LIMIT)
    rig.uplink = rig.downlink = carry
    rig.sync()
    rig.cloud.mirror["t"].clear()

    result, _ = verify(rig.cloud, "t", rig.tell, rig.until, repair=True)

    assert [each.repaired for each in result.differences] == [True] * 600
