"""The fault run against three Kafka nodes and a RabbitMQ cluster of three, all on loopback.

`tidegate up` still supervises Postgres and the roles. Its own Kafka and broker are ended unused.
"""

import base64
import secrets
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

import httpx
import msgspec
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from rich.console import Console

from tests.chaos.exits import Outage
from tests.chaos.rig import Rig
from tests.chaos.run import Result, check
from tidegate.local import StackError, kafka, rabbitmq
from tidegate.local.folder import part_log, write_private
from tidegate.local.ports import HOST
from tidegate.local.process import Command, Supervised, signal_tree
from tidegate.local.stack import fetch_servers
from tidegate.local.waiting import wait_until

NODES = (1, 2, 3)
STRIKES = [(kind, server) for server in ("kafka", "broker") for kind in ("freeze", "kill")]
FAULT_SECONDS = 25
FROZEN_KAFKA_SECONDS = 20

# Its timeouts are Kafka's defaults, unlike the local stack's.
_KAFKA = """\
process.roles=broker,controller
node.id={node}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{address},CONTROLLER://{controller}
log.dirs=data
auto.create.topics.enable=false
default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=4
group.initial.rebalance.delay.ms=0
num.network.threads=2
num.io.threads=4
log.cleaner.dedupe.buffer.size=16777216
"""


class ClusterRig(Rig):
    """Clients reach the brokers through a load balancer, which checks their health every second."""

    def __init__(self, data_dir):
        self._nodes, self._ports, self._own = {}, {}, {}
        self._healthy, self._turns, self._closing = set(), count(), threading.Event()
        super().__init__(data_dir)

    @property
    def endpoints(self):
        return msgspec.structs.replace(super().endpoints, **self._own)

    def start(self):
        programs = fetch_servers(Console(quiet=True))
        threading.Thread(target=self._check_health, daemon=True).start()
        try:
            self._start_brokers(programs.rabbitmq)
            self._start_kafka(programs)
            self.wait_whole()
            super().start()
        except BaseException:
            self.stop()
            raise
        for unused in ("kafka", "broker"):
            self.take_down(unused)
        return self

    def stop(self):
        self._closing.set()
        super().stop()
        for node in self._nodes.values():
            node.stop()
            node.wait(deadline=0)

    def wait_whole(self):
        """Wait until every node serves, and every partition has three replicas in sync."""

        def in_sync():
            with suppress(KafkaException):
                found = self.kafka_admin().list_topics(timeout=3)
                partitions = [
                    p for topic in found.topics.values() for p in topic.partitions.values()
                ]
                return len(found.brokers) == 3 and all(len(p.isrs) == 3 for p in partitions)

        def clustered():
            with suppress(httpx.HTTPError):
                nodes = len(self._healthy) == 3 and self.broker("nodes")
                return nodes and [node.get("running") for node in nodes] == [True] * 3

        wait_until(in_sync, "Kafka lacks a node", 180, 1)
        wait_until(clustered, "RabbitMQ lacks a node", 180, 1)

    def kafka_admin(self):
        return AdminClient({"bootstrap.servers": self._own["kafka_bootstrap"], "log_level": 0})

    def broker(self, path):
        return self._http.get(f"{self._own['broker_admin_url']}/api/{path}", timeout=10).json()

    def busiest(self, server):
        """The node whose loss hurts most: the workers' coordinator, or a source queue's leader."""
        if server == "kafka":
            admin = self.kafka_admin()
            group = admin.describe_consumer_groups(["tidegate"])["tidegate"].result()
            return f"kafka-{group.coordinator.id}"
        leader = next(queue["leader"] for queue in self.broker("queues") if "leader" in queue)
        return leader.partition("@")[0]

    @contextmanager
    def struck(self, kind, node):
        """Keep a node frozen or dead for the length of the block."""
        pid, marker = self._nodes[node].pid, self.data_dir / f"{node}.down"
        marker.touch()
        signal_tree(pid, signal.SIGSTOP if kind == "freeze" else signal.SIGKILL)
        try:
            yield
        finally:
            marker.unlink()
            if kind == "freeze":
                signal_tree(pid, signal.SIGCONT)

    def _route(self, folder):
        names = ("kafka", "controller", "mqtt", "mqtt_ws", "amqp", "admin", "erlang")
        self._ports = {name: {n: folder.port(f"{name}-of-{n}") for n in NODES} for name in names}
        self._epmd_port, self._password = folder.port("epmd"), folder.kept.broker_password
        self._account = f"{rabbitmq.USER}:{self._password}@{HOST}"
        self._own = {
            "kafka_bootstrap": ",".join(f"{HOST}:{port}" for port in self._ports["kafka"].values()),
            "mqtt_url": f"mqtt://{self._account}:{self._balance('mqtt')}",
            "broker_admin_url": f"http://{self._account}:{self._balance('admin')}",
        }
        settings = self.role_settings | {f"TIDEGATE_{k.upper()}": v for k, v in self._own.items()}
        lines = "".join(f"{name}={value}\n" for name, value in settings.items())
        write_private(folder.subfolder("extra") / "roles.env", lines)

    def _balance(self, name):
        def choose():
            nodes = sorted(self._healthy) or NODES
            return self._ports[name][nodes[next(self._turns) % len(nodes)]]

        return self.network["balancer", name].forward(choose)

    def _check_health(self):
        def is_healthy(node):
            url = f"http://{self._account}:{self._ports['admin'][node]}/api/health/checks"
            with suppress(httpx.TransportError):
                return http.get(f"{url}/ready-to-serve-clients").is_success

        with httpx.Client(timeout=2, trust_env=False) as http, ThreadPoolExecutor(3) as pool:
            while not self._closing.wait(1):
                answers = zip(NODES, pool.map(is_healthy, NODES), strict=True)
                self._healthy = {node for node, healthy in answers if healthy}

    def _start_kafka(self, programs):
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        voters = ",".join(f"{n}@{HOST}:{port}" for n, port in self._ports["controller"].items())
        for node in NODES:
            name = f"kafka-{node}"
            address, controller = (
                f"{HOST}:{self._ports[p][node]}" for p in ("kafka", "controller")
            )
            config = _KAFKA.format(node=node, voters=voters, address=address, controller=controller)
            (home := self.data_dir / name).joinpath("tmp").mkdir(parents=True)
            (home / "server.properties").write_text(config)
            log = self._log(name)
            self._launch(name, kafka.node(home, cluster_id, programs.java, programs.jars, log))

    def _start_brokers(self, prefix):
        epmd = [prefix / "bin/epmd", "-address", HOST, "-port", str(self._epmd_port)]
        self._launch("epmd", Command(epmd, {"PATH": "/usr/bin:/bin"}))
        cookie = secrets.token_hex(16)
        cluster = "cluster_formation.peer_discovery_backend = classic_config\n" + "".join(
            f"cluster_formation.classic_config.nodes.{n} = broker-{n}@localhost\n" for n in NODES
        )
        for node in NODES:
            name, ports = f"broker-{node}", {key: of[node] for key, of in self._ports.items()}
            (home := self.data_dir / name).mkdir()
            account = {"user": rabbitmq.USER, "password": self._password}
            config = rabbitmq.CONFIG.format(host=HOST, **account, **ports)
            write_private(home / "rabbitmq.conf", config + cluster)
            write_private(home / "enabled_plugins", "[rabbitmq_management,rabbitmq_mqtt].\n")
            write_private(home / ".erlang.cookie", cookie)
            alone = rabbitmq.node(home, prefix, self._epmd_port)
            own = {
                "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
                "RABBITMQ_NODENAME": f"{name}@localhost",
                "RABBITMQ_DIST_PORT": str(ports["erlang"]),
            }
            arguments = [*alone.arguments[:-1], own["RABBITMQ_NODENAME"]]
            self._launch(
                name, replace(alone, arguments=arguments, environment=alone.environment | own)
            )

    def _launch(self, name, command):
        marker = self.data_dir / f"{name}.down"
        self._nodes[name] = Supervised(command, self._log(name), keep_down=marker)

    def _log(self, name):
        (self.data_dir / "logs").mkdir(exist_ok=True)
        return part_log(self.data_dir, name)


def run_cluster(fleet, say, strikes=STRIKES):
    """Freeze and kill one node of each server in turn, and then run the usual checks."""
    rig, result = fleet.rig, Result(setback=fleet.setback)
    try:
        for kind, server in strikes:
            rig.wait_ready()
            rig.wait_shared()
            node, began = rig.busiest(server), time.time()
            with rig.struck(kind, node):
                time.sleep(FAULT_SECONDS)
            rig.wait_whole()
            rig.outages.append(Outage(kind, server, began, time.time()))
            result.recoveries.append(fleet.wait_flowing())
            result.faults[kind] += 1
            longest = dict.fromkeys(fleet.devices, 0)
            for wait in list(fleet.waits.values()):
                if wait.what == "row" and wait.ended > began:
                    longest[wait.device] = max(longest[wait.device], wait.seconds)
            waits = ", ".join(f"{device} {seconds:.0f}" for device, seconds in longest.items())
            say(f"{kind} {node} for {FAULT_SECONDS} s. The longest waits of rows: {waits}")
            worst = max(longest.values())
            if (kind, server) == ("freeze", "kafka") and worst >= FROZEN_KAFKA_SECONDS:
                result.findings.append(f"{kind} {node}: a row waited {worst:.0f} s")
    except StackError as error:
        result.findings.append(str(error))
        return result
    check(fleet, result)
    return result
