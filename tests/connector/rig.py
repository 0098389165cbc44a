"""Roles on servers that no other test uses, and a stand-in for the worker."""

import itertools
import signal
from collections import defaultdict
from contextlib import contextmanager, suppress

import httpx
from confluent_kafka import Consumer, TopicPartition
from msgspec.structs import replace
from pika.exceptions import NackError

from tests.deploy.roles import Process, program
from tidegate.access.store import create_token
from tidegate.db.connections import connect
from tidegate.db.notifications import Signal, notify
from tidegate.local.ports import HOST, free_port
from tidegate.local.process import TIDEGATE
from tidegate.local.readiness import is_ready
from tidegate.local.waiting import wait_until
from tidegate.schemas.ingress import read_uplink
from tidegate.topics.kafka import INGRESS

PARTITIONS = 4
_numbers = itertools.count(1)


def settings_for(servers):
    return servers.endpoints.server_environment() | {"TIDEGATE_KAFKA_PARTITIONS": str(PARTITIONS)}


class Role(Process):
    def __init__(self, servers, role, settings):
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        self._probe = role, replace(servers.endpoints, monitor_urls={role: self.url})
        listener = "TIDEGATE_API_PORT" if role == "api" else "TIDEGATE_MONITOR_PORT"
        command = program([*TIDEGATE, "run", role], settings | {listener: str(port)})
        super().__init__(servers.data_dir, f"{role}-{next(_numbers)}", command)

    def wait_ready(self):
        self.wait_to("get ready", lambda: is_ready(*self._probe))

    def is_named(self, connector):
        return f"-{self.popen.pid}-" in (connector or "")

    def get(self, path):
        return httpx.get(self.url + path, timeout=60, trust_env=False)

    def stop(self):
        self.popen.terminate()
        assert self.status() == 0, self.log.ending()

    @contextmanager
    def frozen(self):
        self.popen.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.popen.send_signal(signal.SIGCONT)


class Deployment:
    """An API and a connector, which last until `exits` unwinds."""

    def __init__(self, servers, exits, **settings):
        self.servers, self._exits = servers, exits
        self._settings = settings_for(servers) | settings
        self.api_role, self.connector = self.start("api"), self.start("connector")
        with connect(servers.endpoints.postgres_dsn, "tests") as connection:
            token = create_token(connection, "tests")
        self.endpoints = replace(
            servers.endpoints,
            api_url=self.api_role.url,
            api_token=token,
            mqtt_url=self._settings["TIDEGATE_MQTT_URL"],
        )
        self.api = exits.enter_context(self.endpoints.api_client())
        self.api_role.wait_ready()
        self.connector.wait_ready()

    def start(self, role, **settings):
        started = self._exits.enter_context(Role(self.servers, role, self._settings | settings))
        # A connector that is killed counts towards the shares until its heartbeat is old.
        self._exits.callback(lambda: started.popen.terminate() or started.status())
        return started


class Ingress:
    """Reads the ingress topic and commits only when told to."""

    def __init__(self, endpoints, from_start=False):
        self._dsn = endpoints.postgres_dsn
        self._consumer = Consumer(
            {
                "bootstrap.servers": endpoints.kafka_bootstrap,
                "group.id": "tests",
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 20,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
            }
        )
        partitions = [TopicPartition(INGRESS.name, number) for number in range(PARTITIONS)]
        for partition in partitions:
            partition.offset = (
                0 if from_start else self._consumer.get_watermark_offsets(partition, 60)[1]
            )
        self._consumer.assign(partitions)
        self._uplinks = defaultdict(list)

    def uplinks(self, tenant):
        for m in self._consumer.consume(10_000, 0.05):
            if not m.error():
                place = m.partition(), m.offset(), m.timestamp()[1]
                uplink = read_uplink(m.key(), m.value(), m.headers(), *place)
                self._uplinks[uplink.source].append(uplink)
        return list(self._uplinks[tenant.name])

    def payloads(self, tenant):
        return [uplink.payload for uplink in self.uplinks(tenant)]

    def wait_for(self, tenant, count):
        return wait_until(
            lambda: found if len(found := self.uplinks(tenant)) >= count else None,
            lambda: f"Kafka has {len(self.uplinks(tenant))} of {count} messages",
            step=0,
        )

    def drain(self, tenant, payloads):
        """Commit whatever comes until these have, and give each payload's first arrival."""

        def all_came():
            self.commit(tenant, uplinks := self.uplinks(tenant))
            return {uplink.payload for uplink in uplinks} >= set(payloads)

        wait_until(
            all_came, lambda: f"{len({*payloads} - {*self.payloads(tenant)})} never came", step=0
        )
        return list(dict.fromkeys(self.payloads(tenant)))

    def commit(self, tenant, uplinks):
        newest = {
            u.partition: (tenant.id, u.partition, u.offset + 1, u.appended_at) for u in uplinks
        }
        with connect(self._dsn, "tests") as connection:
            connection.cursor().executemany(
                "INSERT INTO tidegate.ingress_positions VALUES (%s, %s, %s, %s)"
                " ON CONFLICT (source_id, partition) DO UPDATE"
                " SET next_offset = excluded.next_offset, appended_at = excluded.appended_at",
                newest.values(),
            )
            notify(connection, Signal.POSITIONS, tenant.name)

    def close(self):
        self._consumer.close()


def numbered(count, size=1000, start=0):
    return [b"%0*d" % (size, number) for number in range(start, start + count)]


def fill(amqp, size, at_most):
    """Publish until the broker refuses a message, and return those that it confirmed."""
    taken = []
    with suppress(NackError):
        for number in range(at_most):
            amqp.publish(payload := b"%0*d" % (size, number))
            taken.append(payload)
    return taken
