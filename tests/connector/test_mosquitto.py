"""A broker with no management, which acknowledges messages that it drops."""

import getpass
import json
from contextlib import ExitStack

import pytest

from tests.connector.rig import Deployment
from tests.deploy.roles import Process, program
from tests.sources.gateway import syncing_gateways, write_until
from tidegate.local.conda import fetch_program
from tidegate.local.ports import HOST, free_port
from tidegate.local.waiting import wait_until
from tidegate.schemas.compact import inflate
from tidegate.testing.script import TableScript
from tidegate.wire.compact import deflate


class Mosquitto:
    """It queues four messages for an absent client, takes 128 kB, and keeps nothing on disk."""

    def __init__(self, folder, exits):
        self.port, self._folder, self._exits = free_port(), folder, exits
        self._config = folder / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nlistener {self.port} {HOST}\n"
            "allow_anonymous true\nmax_queued_messages 4\nmax_packet_size 131072\n"
        )
        self.start()

    def start(self):
        command = program([fetch_program("mosquitto", "mosquitto"), "-c", self._config], {})
        self.process = self._exits.enter_context(Process(self._folder, "mosquitto", command))
        self.process.wait_to_say("running")

    def kill(self):
        self.process.popen.kill()
        self.process.status()


@pytest.fixture(scope="module")
def mosquitto(own_servers):
    with ExitStack() as exits:
        yield Mosquitto(own_servers.data_dir, exits)


@pytest.fixture(scope="module")
def deployment(own_servers, mosquitto):
    url = f"mqtt://{HOST}:{mosquitto.port}"
    with ExitStack() as exits:
        started = Deployment(
            own_servers, exits, TIDEGATE_MQTT_URL=url, TIDEGATE_BROKER_ADMIN_URL=""
        )
        started.start("worker").wait_ready()
        yield started


def test_what_mosquitto_drops_or_forgets_is_sent_again(new, deployment, mosquitto, tmp_path):
    tenant = new.tenant()
    with ExitStack() as exits:
        gateways = syncing_gateways(tenant, 2, tmp_path, exits)

        tenant.set_enabled(False)
        deployment.connector.wait_to_say("no longer taking", tenant.name)
        log = mosquitto.process.log
        write_until(gateways, lambda: "being dropped" in log.text(), "nothing was dropped")
        tenant.set_enabled(True)
        for gateway in gateways:
            gateway.wait_until_mirrored()

        mosquitto.kill()
        for gateway in gateways:
            gateway.write()
        mosquitto.start()
        for gateway in gateways:
            gateway.wait_until_mirrored()


def test_an_answer_that_the_broker_would_refuse_is_compressed_or_held_back(new, deployment):
    device = new.mqtt(new.tenant().account("d1"))
    tables = [{"source_table": f"t{n}", "published_commit_seq": 0} for n in range(1000)]
    status = {"format_version": 1, "request_kind": "status", "tables": tables}
    for table in tables:
        table["journal_epoch"] = "019b7c0f-0000-7e52-8c44-0a9d3e6f1b02"
    assert device.subscribe(f"{device.root}/sync/ingest/receipt")

    for fields in ({"request_id": "plain"}, {"request_id": "short", "deflate_answer": True}):
        payload = deflate(json.dumps(status | fields).encode())
        assert device.publish(payload, topic=f"{device.root}/sync/ingest/request")

    (answer,) = wait_until(lambda: device.received, "no answer came")
    assert len(inflate(answer)) > 131_072
    receipt = json.loads(inflate(answer))
    assert (receipt["request_id"], len(receipt["tables"])) == ("short", 1000)


def test_a_deletion_that_the_brokers_absence_cut_short_can_be_repeated(new, deployment, mosquitto):
    tenant = new.tenant()
    tenant.device().send("t", [{"id": 1}])
    lineage = f"/lineages/{tenant.lineage('t', staged_rows=1)['id']}"

    mosquitto.kill()
    assert deployment.api.delete(tenant.path).status_code == 503
    mosquitto.start()
    tenant.call("DELETE", tenant.path)

    assert deployment.api.get(lineage).status_code == 404


def test_accounts_and_queues_are_left_to_the_brokers_owner(new, deployment):
    tenant = new.tenant()
    unknown = {"username": "made-by-hand", "password": "", "root_topic": f"{tenant.name}/d1"}
    batch = json.dumps(TableScript("t").batch([{"id": 1}]))

    assert new.mqtt(unknown).publish(batch)

    tenant.lineage("t", "d1", staged_rows=1)
    assert tenant.call("GET", f"{tenant.path}/devices/d1")["connected"] is None
    assert tenant.state()["queue_bytes"] is None
    for action in ("rotate", "revoke"):
        refused = deployment.api.post(f"{tenant.path}/devices/d1/{action}")
        assert refused.status_code == 409 and "change them there" in refused.text
