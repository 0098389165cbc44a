"""A stack with more than one of each role, and a link of its own from each role to each server."""

import os
import re
import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg
from confluent_kafka.admin import AdminClient
from prometheus_client.parser import text_string_to_metric_families

from tests.chaos import exits
from tests.chaos.proxy import Network
from tidegate.local.control import LocalStack
from tidegate.local.folder import claim
from tidegate.local.ports import HOST
from tidegate.local.process import signal_tree
from tidegate.local.readiness import SERVERS
from tidegate.local.stack import endpoints_of
from tidegate.local.waiting import wait_until

WORKERS = ("worker-1", "worker-2", "worker-3")
CONNECTORS = ("connector", "connector-2")
ROLES = (*WORKERS, *CONNECTORS, "api")
PARTITIONS = 4

_SERVER_OF = {
    "TIDEGATE_POSTGRES_DSN": "postgres",
    "TIDEGATE_MQTT_URL": "broker",
    "TIDEGATE_BROKER_ADMIN_URL": "broker",
}


class Rig(LocalStack):
    """Timeouts are the product's defaults. The rig's own connections pass through no link."""

    def __init__(self, data_dir):
        settings = {"TIDEGATE_KAFKA_PARTITIONS": str(PARTITIONS)}
        super().__init__(
            data_dir, workers=len(WORKERS), connectors=len(CONNECTORS), settings=settings
        )
        self.network = Network()
        self.plant_file, self.devices_dir = data_dir / "plant", data_dir / "devices"
        planted = Path(__file__).with_name("planted")
        self.role_settings = settings | {"PYTHONPATH": planted, "PLANT_FILE": self.plant_file}
        self.locks = defaultdict(threading.Lock)
        """A fault holds that of its target."""
        # What the run did, and how the agents ended. Each other part's exits are in its log.
        self.signals, self.outages, self.agent_exits = [], [], []
        self._http = httpx.Client(timeout=5, trust_env=False)
        with claim(data_dir) as folder:
            self._route(folder)
            self.spare_postgres_port = folder.port("postgres-spare")
            link = self.network["replica", "postgres"]
            self.replication_port = link.forward(folder.port("postgres"))

    def __exit__(self, *exception):
        self.stop()
        self.network.close()
        self._http.close()

    def through(self, client, server, url):
        """The same URL, by way of the link between the two."""
        port = urlsplit(url).port
        return url.replace(f":{port}", f":{self.network[client, server].forward(port)}")

    def postgres(self):
        return psycopg.connect(self.endpoints.postgres_dsn, autocommit=True)

    def query(self, statement, *values):
        with self.postgres() as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def publish_all_tables(self):
        """As Debezium does by default. A table with no replica identity then refuses deletes."""
        with psycopg.connect(self.endpoints.postgres_admin_dsn, autocommit=True) as db:
            if not db.execute("SELECT FROM pg_publication").rowcount:
                db.execute("CREATE PUBLICATION everything FOR ALL TABLES")

    def gauge(self, worker, name, **labels):
        """The sum of a worker's series of this name, or None if it does not answer."""
        try:
            text = self._http.get(f"{self.endpoints.monitor_urls[worker]}/metrics").text
        except httpx.TransportError:
            return None
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def wait_shared(self, *workers):
        """Wait until these workers, or all, have every partition between them and none is idle."""

        def shared():
            counts = [self.gauge(each, "tidegate_worker_partitions") for each in workers or WORKERS]
            return all(counts) and sum(counts) == PARTITIONS

        wait_until(shared, f"{workers or WORKERS} do not share the partitions", step=0.2)

    def broker(self, path):
        """An answer of RabbitMQ's management API."""
        return self._http.get(f"{self.endpoints.broker_admin_url}/api/{path}", timeout=60).json()

    def kafka_admin(self):
        return AdminClient({"bootstrap.servers": self.endpoints.kafka_bootstrap, "log_level": 0})

    @contextmanager
    def without(self, *parts, number=signal.SIGKILL):
        """Keep parts dead for the length of the block. Unlike `down`, it waits for none after."""
        try:
            with ThreadPoolExecutor(len(parts)) as pool:
                list(pool.map(lambda part: self.take_down(part, number), parts))
            yield
        finally:
            for part in parts:
                self.bring_up(part)

    def kill(self, part, number=signal.SIGKILL):
        pid = self.pid(part)
        self.send_signal(part, pid, number)
        wait_until(lambda: self.endpoints.pids.get(part) != pid, f"{part} did not end", step=0.02)

    def send_signal(self, part, pid, number):
        """End a process, and note that the run did."""
        with suppress(ProcessLookupError, FileNotFoundError):  # It has just ended by itself.
            caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
            handled = bool(int(caught, 16) >> (number - 1) & 1)
            self.signals.append(exits.Signal(part, pid, number, handled))
            (signal_tree if number == signal.SIGKILL else os.kill)(pid, number)

    def match_exits(self):
        """Return how many exits so far had each cause, and the crashes and exits that had none."""
        logs = [(part, self.log(part)) for part in (*SERVERS, "postgres-spare", *ROLES)]
        ended = [each for part, log in logs for each in exits.read_exits(part, log)]
        causes, findings = exits.match(ended + self.agent_exits, self.signals, self.outages)
        return causes, findings + [each for log in logs for each in exits.crashes(*log)]

    def _route(self, folder):
        direct, extra = endpoints_of(folder, []), folder.subfolder("extra")
        # Kafka tells clients where to connect, so each link needs a listener that names it.
        listeners = ["${listeners}"]
        advertised = [f"PLAINTEXT://{direct.kafka_bootstrap}"]
        protocols = ["PLAINTEXT:PLAINTEXT", "CONTROLLER:PLAINTEXT"]
        for role in ROLES:
            name, port = role.upper().replace("-", ""), folder.port(f"kafka-for-{role}")
            address = f"{HOST}:{self.network[role, 'kafka'].forward(port)}"
            listeners.append(f"{name}://{HOST}:{port}")
            advertised.append(f"{name}://{address}")
            protocols.append(f"{name}:PLAINTEXT")
            settings = {
                setting: self.through(role, server, direct.server_environment()[setting])
                for setting, server in _SERVER_OF.items()
            }
            settings["SKEW_FILE"] = self.data_dir / f"skew-of-{role}"
            _write(extra / f"{role}.env", settings | {"TIDEGATE_KAFKA_BOOTSTRAP": address})
        kafka = {
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(advertised),
            "listener.security.protocol.map": ",".join(protocols),
            "num.network.threads": 1,
        }
        _write(extra / "kafka.properties", kafka)
        _write(extra / "roles.env", self.role_settings)


def _write(path, values):
    path.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
