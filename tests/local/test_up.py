"""`tidegate up` from start to end, as an ordinary user.

The tests share one data folder, since each start costs seconds. The rest of the suite runs its
stacks as whoever runs the tests, which in CI is root.
"""

import json
import os
import pwd
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import uuid
from pathlib import Path

import pika
import psycopg
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from rich.console import Console

from tests.local.processes import listening_addresses, owner, processes_in
from tidegate.local import StackError, read_endpoints
from tidegate.local.cache import CACHE_VARIABLE, cache_dir
from tidegate.local.control import LocalStack
from tidegate.local.process import is_running, process_tree
from tidegate.local.readiness import is_ready
from tidegate.local.stack import fetch_servers
from tidegate.local.waiting import wait_until
from tidegate.topics.kafka import INGRESS

USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
PARTS = {"postgres", "kafka", "broker", "api", "connector", "worker-1"}


def as_ordinary_user():
    if os.geteuid() != 0:
        return []
    # Root's Python and checkout may lie in folders that are closed to others, so leave the right
    # to read. A container often lacks that one, and has only the wider.
    status = Path("/proc/self/status").read_text()
    may_read = int(status.split("CapEff:")[1].split()[0], 16) & 4
    right = "+dac_read_search" if may_read else "+dac_override"
    return [
        *("setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"),
        *(f"--inh-caps={right}", f"--ambient-caps={right}", "--pdeathsig=keep"),
    ]


@pytest.fixture(scope="module")
def folder_stack():
    fetch_servers(Console())  # The other user may not write to the cache.
    data_dir = Path(tempfile.mkdtemp(prefix="tidegate up é-"))
    (data_dir / "logs").mkdir()
    (data_dir / "extra").mkdir()
    (data_dir / "extra/roles.env").write_text("TIDEGATE_KAFKA_PARTITIONS=2\n")
    for path in (data_dir, *data_dir.rglob("*")):
        os.chown(path, USER.pw_uid, USER.pw_gid)
    stack = LocalStack(data_dir, settings={CACHE_VARIABLE: str(cache_dir())})
    stack.arguments[:0] = as_ordinary_user()
    yield stack
    stack.stop()
    shutil.rmtree(data_dir)


@pytest.fixture
def up(folder_stack):
    if folder_stack.process is None or folder_stack.process.poll() is not None:
        folder_stack.start()
    return folder_stack


def refusal(stack):
    """What a further `up` on the same folder says."""
    result = subprocess.run(stack.arguments, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def store_everywhere(endpoints):
    name = f"kept_{uuid.uuid4().hex}"
    with psycopg.connect(endpoints.postgres_dsn) as connection:
        connection.execute(f"CREATE TABLE {name} AS SELECT 'row' AS kept")
    kafka = {"bootstrap.servers": endpoints.kafka_bootstrap}
    admin, producer = AdminClient(kafka), Producer(kafka)
    admin.create_topics([NewTopic(name, 1, 1)])[name].result()
    producer.produce(name, b"record")
    assert producer.flush(60) == 0
    with pika.BlockingConnection(pika.URLParameters(endpoints.amqp_url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare(name, durable=True)
        channel.basic_publish("", name, b"message", pika.BasicProperties(delivery_mode=2))
    return name


def stored(endpoints, name):
    with psycopg.connect(endpoints.postgres_dsn) as connection:
        (row,) = connection.execute(f"SELECT kept FROM {name}").fetchone()
    consumer = Consumer({"bootstrap.servers": endpoints.kafka_bootstrap, "group.id": name})
    consumer.assign([TopicPartition(name, 0, 0)])
    record = consumer.poll(60).value()
    consumer.close()
    with pika.BlockingConnection(pika.URLParameters(endpoints.amqp_url)) as connection:
        message = connection.channel().basic_get(name)[2]
    return row, record, message


def test_every_part_runs_as_the_user_and_listens_on_loopback_alone(up):
    tree = process_tree(up.process.pid)
    assert set(up.endpoints.pids) == PARTS
    assert {owner(pid) for pid in up.endpoints.pids.values()} == {USER.pw_uid} != {0}
    addresses = listening_addresses(tree)
    assert len(addresses) >= 9
    assert {host for host, _ in addresses} == {"127.0.0.1"}


def test_the_passwords_are_for_the_owner_alone(up):
    for name in ("endpoints.json", "stack.json"):
        assert stat.S_IMODE((up.data_dir / name).stat().st_mode) == 0o600
    kept = json.loads((up.data_dir / "stack.json").read_text())
    shown = up.log_tails(lines=10_000) + "".join(
        Path(f"/proc/{pid}/cmdline").read_text() for pid in up.endpoints.pids.values()
    )
    assert "Ready" in shown
    for name in ("postgres_password", "postgres_admin_password", "broker_password", "api_token"):
        assert kept[name] not in shown


def test_only_the_admin_login_is_a_superuser(up):
    rights = "SELECT rolsuper, rolcreatedb FROM pg_roles WHERE rolname = current_user"
    with psycopg.connect(up.endpoints.postgres_dsn) as connection:
        assert connection.execute(rights).fetchone() == (False, True)
        assert connection.execute("SELECT count(*) FROM pg_stat_statements").fetchone() > (0,)
    with psycopg.connect(up.endpoints.postgres_admin_dsn) as connection:
        assert connection.execute(rights).fetchone() == (True, True)


def test_the_settings_for_every_role_shape_the_topics(up):
    admin = AdminClient({"bootstrap.servers": up.endpoints.kafka_bootstrap})
    assert len(admin.list_topics(timeout=60).topics[INGRESS.name].partitions) == 2


def test_print_env_gives_a_shell_the_settings_of_the_stack(up):
    script = 'eval "$("$@" --print-env)" && env -0'
    output = subprocess.check_output(["sh", "-c", script, "sh", *up.arguments], text=True)
    seen = dict(entry.split("=", 1) for entry in output.split("\0") if entry)
    assert seen["TIDEGATE_API_TOKEN"] == up.endpoints.api_token != ""
    assert seen.items() >= up.endpoints.environment().items()


def test_a_second_up_is_refused_and_harms_nothing(up):
    before = up.endpoints
    assert f"already running on {up.data_dir} (process {up.process.pid})" in refusal(up)
    assert up.endpoints == before


def test_a_part_can_be_frozen_or_kept_down(up):
    pid = up.pid("postgres")
    with up.frozen("postgres"):
        assert not is_ready("postgres", up.endpoints)
    up.wait_ready("postgres")
    assert up.pid("postgres") == pid

    with up.down("postgres"), pytest.raises(StackError, match="postgres is not ready"):
        up.wait_ready("postgres", timeout=1)
    assert up.pid("postgres") != pid


def test_killed_parts_come_back_with_their_data(up):
    name, before = store_everywhere(up.endpoints), up.endpoints.pids
    for part in sorted(PARTS):
        up.kill(part)
    up.wait_ready()
    assert all(up.pid(part) != before[part] for part in PARTS)
    assert stored(up.endpoints, name) == ("row", b"record", b"message")
    assert "kafka was killed by signal 9; restarting it" in up.log("up")


def test_a_stop_leaves_no_process_and_a_start_finds_data_and_ports_again(up):
    name, before = store_everywhere(up.endpoints), up.endpoints
    assert processes_in(up.data_dir)
    up.freeze("kafka")
    up.process.terminate()
    assert up.process.wait(120) == 0
    assert processes_in(up.data_dir) == []
    assert not (up.data_dir / "endpoints.json").exists()

    port = int(before.kafka_bootstrap.rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port)):
        assert f"port {port}, kept for kafka, is taken" in refusal(up)
    assert processes_in(up.data_dir) == []

    up.start()
    assert up.endpoints.environment() == before.environment()
    assert stored(up.endpoints, name) == ("row", b"record", b"message")
    with before.api_client() as api:
        assert api.get("/sources").status_code == 200


def test_no_process_outlives_a_killed_up(up):
    tree = process_tree(up.process.pid)
    up.process.send_signal(signal.SIGKILL)
    up.process.wait()
    wait_until(lambda: not any(map(is_running, tree)), "a part is still running")
    assert processes_in(up.data_dir) == []
    with pytest.raises(StackError, match="no `tidegate up` is running"):
        read_endpoints(up.data_dir)
