"""The agent as it is installed: a process, on a real broker, with a real clock."""

import resource
import socket
import subprocess
import threading
from contextlib import closing, suppress
from itertools import count

import pytest

from tests.device.application import Application, bag, contents, fill
from tests.device.broker import PASSWORD, AgentProcess, Broker, wait_for
from tidegate.device.commands.bundle import write_bundle
from tidegate.device.link import connection
from tidegate.device.link.messages import ROWS, Message
from tidegate.device.settings import config
from tidegate.local.conda import fetch_program


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def app(tmp_path, journal_mode):
    app = Application(tmp_path / "app.db", journal_mode, busy_timeout=30)
    app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 3)}")
    yield app
    app.stop()


@pytest.fixture
def run(broker, app):
    started = []

    def run(*flags, **options):
        started.append(AgentProcess(app.path, f"mqtt://127.0.0.1:{broker.port}", *flags, **options))
        return started[-1]

    yield run
    for agent in started:
        agent.kill()


@pytest.fixture
def is_equal(broker, app):
    return lambda: bag(broker.cloud.rows("t")) == contents(app.path, "t")


def tls(broker, ca="ca.pem", cert="client.pem", host="127.0.0.1"):
    flags = [f"--mqtt-url=mqtts://{host}:{broker.tls_port}", f"--ca-file={broker.folder / ca}"]
    return [*flags, f"--cert-file={broker.folder / cert}"] if cert else flags


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_kills_beside_a_busy_application_lose_nothing_and_fail_nothing(broker, app, run, is_equal):
    numbers = count(4)

    def write_until_more_is_mirrored():
        watermark = max(row["id"] for row in [{"id": 0}, *broker.cloud.rows("t")])
        n = next(numbers)
        app.run(f"BEGIN; SELECT count(*) FROM t; INSERT INTO t VALUES ({n}, random())")
        app.run(f"DELETE FROM t WHERE id = {n - 3} AND id % 2; COMMIT")
        return watermark > target

    for _ in range(3):
        target, agent = next(numbers) + 10, run()
        wait_for(write_until_more_is_mirrored)
        agent.kill()
    assert run("--once").finish() == 0
    assert is_equal()
    assert broker.cloud.lineages["t"].epoch_rank == 1


def test_it_outlives_the_broker_and_stops_on_sigterm(broker, app, run, is_equal):
    agent = run()
    wait_for(is_equal)
    second = run()
    assert second.finish() == 1
    assert "an agent is already running" in second.log
    broker.stop()
    app.run("DELETE FROM t WHERE id = 1")
    agent.wait_for_log("closed the connection")
    broker.start()
    wait_for(is_equal)
    agent.process.terminate()
    assert agent.finish() == 0


def test_a_wrong_password_is_named_and_loses_nothing(run, is_equal):
    agent = run("--once", password="wrong horse")
    assert agent.finish() == 1
    assert "Check the username, and TIDEGATE_DEVICE_PASSWORD" in agent.log
    assert "horse" not in agent.log
    assert run("--once").finish() == 0
    assert is_equal()


def test_a_full_disk_is_named_and_loses_nothing(app, run, is_equal):
    agent = run()
    wait_for(is_equal)
    _, unlimited = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
    app.run(fill("t", 2000, start=4))
    agent.wait_for_log("Is the disk full? Nothing is lost")
    assert not is_equal()
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(is_equal)


def test_tls_with_a_client_certificate(broker, run, is_equal):
    assert run("--once", *tls(broker)).finish() == 0
    assert is_equal()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"ca": "other-ca.pem"}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
        ({"cert": None}, "client certificate"),
        ({"cert": "other-client.pem"}, "client certificate"),
        ({"cert": "ca.pem"}, "cannot use cert_file"),
        ({"ca": "absent.pem"}, "cannot use ca_file"),
    ],
    ids=str,
)
def test_a_fault_in_tls_is_named(broker, run, fault, message):
    run(*tls(broker, **fault)).wait_for_log(message)
    assert not broker.cloud.lineages


def test_once_gives_up_at_its_timeout(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"--mqtt-url=mqtt://127.0.0.1:{closed.getsockname()[1]}"
        agent = run(url, "--once", "--timeout=0.2")
        assert agent.finish() == 1
    assert "gave up after 0.2 s before everything was receipted" in agent.log


def test_a_broker_that_never_acknowledges_is_left_and_tried_again(monkeypatch):
    """RabbitMQ does this to a publisher whose queue is full."""
    monkeypatch.setattr(connection, "_FIRST_ACK_TIMEOUT", 0.2)
    monkeypatch.setattr(connection, "_FIRST_DELAY", 0.01)

    def serve(server):
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            with connection, suppress(ConnectionError):
                while packet := connection.recv(4096):
                    if b"MQTT\x05" in packet:  # It speaks only 3.1.1.
                        connection.sendall(b"\x20\x02\x00\x01")
                    elif packet[0] == 0x10:  # CONNECT
                        connection.sendall(b"\x20\x02\x00\x00")
                    elif packet[0] == 0x82:  # SUBSCRIBE
                        connection.sendall(b"\x90\x05" + packet[2:4] + b"\x01\x01\x01")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=[server], daemon=True).start()
        address = config.Broker(*server.getsockname(), tls=False, root="s/d", username="u")
        with closing(connection.BrokerConnection(address)) as client:
            first = wait_for(lambda: client.poll(0.01) or client.session)
            room = client.room
            client.publish(Message(ROWS, b"{}"))
            assert client.room == room - 2
            assert "acknowledged nothing" in wait_for(lambda: client.poll(0.01) or client.error)
            assert wait_for(lambda: client.poll(0.01) or client.session) > first
            assert client.room == room
        server.shutdown(socket.SHUT_RDWR)


def test_the_delay_grows_with_failures_and_starts_over_after_a_good_connection(broker, monkeypatch):
    failures = []
    monkeypatch.setattr(connection, "reconnect_delay", lambda count: failures.append(count) or 0.05)
    monkeypatch.setattr(connection, "_STEADY_SECONDS", 0)
    address = config.Broker("127.0.0.1", broker.port, False, "s/d", "gateway", PASSWORD)
    with closing(connection.BrokerConnection(address)) as client:
        for _ in range(2):
            failures.clear()
            broker.stop()
            wait_for(lambda: client.poll(0.01) or len(failures) == 3)
            assert failures == [0, 1, 2]
            broker.start()
            wait_for(lambda: client.poll(0.01) or client.session)
            room = client.room
            client.publish(Message("unheard", b"{}"))
            wait_for(lambda room=room: client.poll(0.01) or client.room == room)


def test_the_bundle_runs_on_a_bare_python_3_9(tmp_path, broker, app, run):
    bundle = tmp_path / "tidegate-device"
    write_bundle(bundle)
    bare = [fetch_program("python39", "python3.9"), "-I", "-S"]
    assert subprocess.run([*bare, "-c", "import paho"], capture_output=True).returncode == 1
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    settings = tmp_path / "device.toml"
    settings.write_text('password_file = "password"\n[tables.t]\nexclude_columns = ["v"]\n')

    agent = run(
        "--once", f"--config={settings}", *tls(broker), password="", program=[*bare, bundle]
    )
    assert agent.finish() == 0, agent.log
    assert broker.cloud.rows("t") == [{"id": 1}, {"id": 2}, {"id": 3}]
    for command, said in {
        "check": "will sync",
        "status": "synced",
        "uninstall": "Removed 6",
    }.items():
        files = [f"--db={app.path}", f"--state={agent.state}"]
        assert said in subprocess.check_output([*bare, bundle, command, *files], text=True)


def test_the_same_sources_give_the_same_bundle(tmp_path):
    for name in "ab":
        write_bundle(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
