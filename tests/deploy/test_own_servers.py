"""The roles, from settings alone, against servers that demand TLS and SASL.

One deployment is brought up in the worst order: roles, then servers, then the migration.
"""

import json
import re
from contextlib import ExitStack

import psycopg
import pytest
from confluent_kafka.admin import ConfigResource, NewTopic
from msgspec.structs import replace
from rich.console import Console

from tests.deploy.roles import Process, program
from tests.deploy.secured import KAFKA_PASSWORD, SecuredServers
from tidegate.local.demo.databases import prepare
from tidegate.local.demo.story import tell
from tidegate.local.ports import free_port
from tidegate.local.readiness import is_ready
from tidegate.local.waiting import wait_until
from tidegate.settings import Settings
from tidegate.topics import kafka
from tidegate.topics.admin import ensure_late_topic
from tidegate.topics.kafka import topic_named

ROLES = ("api", "connector", "worker")
TOPIC_SETTINGS = {"KAFKA_PARTITIONS": "3"}


class Deployment:
    def __init__(self, servers, exits):
        self.servers, self._exits = servers, exits
        self.processes, self._urls = {}, {}

    def start(self, name, command, **changes):
        port = free_port(besides=self.servers.ports.values())
        self.servers.ports[name], self._urls[name] = port, f"http://127.0.0.1:{port}"
        own = {"API_PORT": port, "MONITOR_PORT": port} | TOPIC_SETTINGS | changes
        settings = self.servers.role_settings() | {f"TIDEGATE_{k}": str(v) for k, v in own.items()}
        command = program(["tidegate", *command.split()], settings)
        process = Process(self.servers.data_dir, name, command)
        self.processes[name] = self._exits.enter_context(process)
        return process

    @property
    def endpoints(self):
        return replace(self.servers.plain, api_url=self._urls["api"], monitor_urls=self._urls)

    def is_ready(self, name):
        return is_ready(name, self.endpoints)

    def wait_ready(self, *names):
        for name in names:
            self.processes[name].wait_to("become ready", lambda name=name: self.is_ready(name))


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    servers = SecuredServers(tmp_path_factory.mktemp("secured"))
    with ExitStack() as exits:
        exits.callback(servers.stop)
        with ExitStack() as processes:
            deployment = Deployment(servers, processes)
            roles = [deployment.start(role, f"run {role}") for role in ROLES]
            for role in roles:
                role.wait_to_say("waiting for Postgres")
            servers.start()
            servers.add_scram_user()
            for role in roles:
                role.wait_to_say("waiting for the database schema")
            assert not any(map(deployment.is_ready, ROLES))

            migrations = [deployment.start(f"migrate-{n}", "migrate") for n in (1, 2)]
            migrations[0].wait_to_say("waiting for Kafka", "TIDEGATE_KAFKA_REPLICATION")
            exits.enter_context(servers.second_kafka())
            assert [migration.status() for migration in migrations] == [0, 0]
            deployment.wait_ready(*ROLES)
            yield deployment


def test_each_role_said_what_it_waited_for_in_json_and_with_no_password(deployment):
    secrets = re.findall(r":(\w+)@", str(deployment.servers.role_settings()))
    assert len(secrets) == 3
    for role in ROLES:
        process = deployment.processes[role]
        lines = [json.loads(line) for line in process.lines()]
        assert {line["role"] for line in lines} == {role}
        assert lines[0]["message"].startswith("waiting for Postgres (TIDEGATE_POSTGRES_DSN): ")
        assert any("run `tidegate migrate`" in line["message"] for line in lines)
        assert not any(secret in process.log.text() for secret in (*secrets, KAFKA_PASSWORD))


def test_of_two_migrations_at_once_one_did_everything(deployment):
    outputs = [deployment.processes[f"migrate-{n}"].output() for n in (1, 2)]
    applied = sorted(int(re.search(r"Applied (\d+)", output)[1]) for output in outputs)
    with psycopg.connect(deployment.endpoints.postgres_dsn) as connection:
        (versions,) = connection.execute("SELECT count(*) FROM tidegate.migrations").fetchone()
    assert applied == [0, versions] != [0, 0]


def test_every_topic_has_the_partitions_asked_for_and_the_clusters_replicas(deployment):
    rows = topic_named("integration.rows.plant.valves")
    settings = Settings.model_construct(kafka_partitions=3)
    ensure_late_topic(deployment.servers.kafka_admin(), settings, rows)
    wait_until(lambda: rows.name in deployment.servers.kafka_admin().list_topics().topics, "none")

    found = deployment.servers.kafka_admin().list_topics(timeout=60).topics
    shapes = {
        name: [len(partition.replicas) for partition in topic.partitions.values()]
        for name, topic in found.items()
        if not name.startswith("__")
    }
    assert shapes == {topic.name: [2] * (topic.partitions or 3) for topic in (*kafka.ALL, rows)}


def test_a_larger_payload_limit_reaches_the_topics_and_a_smaller_does_not(deployment):
    for name, limit in {"grow": 20_000_000, "shrink": 5_000_000}.items():
        said = deployment.start(name, "migrate", MAX_PAYLOAD_BYTES=limit).output()
        assert "Applied 0 migrations" in said
    admin, ingress = deployment.servers.kafka_admin(), ConfigResource("topic", kafka.INGRESS.name)

    def config():
        return {k: v.value for k, v in admin.describe_configs([ingress])[ingress].result().items()}

    wait_until(lambda: config()["max.message.bytes"] == "20200000", config)
    assert config()["message.timestamp.type"] == "LogAppendTime"


def test_rows_and_controls_pass_through_all_three_servers(deployment, tmp_path):
    token = deployment.start("token", "bootstrap-token").output().strip()
    endpoints = replace(deployment.endpoints, api_token=token)
    assert tell(endpoints, prepare(tmp_path, None, devices=1), Console())


def test_a_role_says_why_a_server_turns_it_away_and_can_be_stopped_meanwhile(deployment):
    tls = deployment.servers.tls
    dsn = deployment.servers.role_settings()["TIDEGATE_POSTGRES_DSN"]
    distrust = "certificate verify failed"
    faults = [
        ({"KAFKA_SASL_PASSWORD": "wrong"}, "Kafka", "SASL authentication error"),
        ({"KAFKA_CA_FILE": tls / "other-ca.pem"}, "Kafka", distrust),
        ({"POSTGRES_DSN": f"{dsn}&sslrootcert={tls}/other-ca.pem"}, "Postgres", distrust),
        (
            {"MQTT_CERT_FILE": tls / "stranger.crt", "MQTT_KEY_FILE": tls / "stranger.key"},
            "the MQTT broker",
            "TIDEGATE_MQTT_",
        ),
    ]
    refused = [deployment.start(f"refused-{n}", "run worker", **f[0]) for n, f in enumerate(faults)]
    for process, (_, server, cause) in zip(refused, faults, strict=True):
        process.wait_to_say(f"waiting for {server}", cause)
        assert not deployment.is_ready(process.name)
        process.popen.terminate()
    assert [process.status() for process in refused] == [0, 0, 0, 0]


def test_sigterm_ends_each_role_cleanly_and_leaves_its_work_to_the_next(deployment):
    successor = deployment.start("successor", "run worker", KAFKA_SASL_MECHANISM="PLAIN")
    deployment.wait_ready("successor")
    roles = [deployment.processes[role] for role in ROLES]
    for role in roles:
        role.popen.terminate()
    assert [role.status() for role in roles] == [0, 0, 0]
    assert not any("Traceback" in role.log.text() for role in roles)

    def ingress_partitions_by_member():
        described = admin.describe_consumer_groups([kafka.WORKER_GROUP], request_timeout=60)
        return [
            sum(each.topic == kafka.INGRESS.name for each in member.assignment.topic_partitions)
            for member in described[kafka.WORKER_GROUP].result().members
        ]

    admin = deployment.servers.kafka_admin()
    successor.wait_to("take over", lambda: ingress_partitions_by_member() == [3])


def test_one_replica_on_two_brokers_gets_a_warning(deployment):
    deployment.processes["successor"].__exit__()
    admin, name = deployment.servers.kafka_admin(), kafka.EVENTS[-1].name
    admin.delete_topics([name])[name].result()
    admin.create_topics([NewTopic(name, 3, 1)])[name].result()
    warning = f"{name}: one replica on a cluster of 2 brokers"
    assert f"kafka can lose data: {warning}" in deployment.start("warned", "migrate").output()
    doctor = deployment.start("doctor", "doctor")
    assert doctor.status() == 1
    assert f"warning, can lose data: {warning}" in doctor.log.text()


def test_no_command_touches_a_database_that_a_later_release_has_migrated(deployment):
    with psycopg.connect(deployment.endpoints.postgres_dsn, autocommit=True) as connection:
        connection.execute("INSERT INTO tidegate.migrations (version) VALUES (9999)")
        commands = ["migrate", *(f"run {role}" for role in ROLES)]
        processes = [deployment.start(f"old-{c.split()[-1]}", c) for c in commands]
        statuses = [process.status() for process in processes]
        connection.execute("DELETE FROM tidegate.migrations WHERE version = 9999")
    assert statuses == [2, 2, 2, 2]
    for process in processes:
        (line,) = process.lines()
        assert re.search("database is at version 9999.*upgrade Tidegate", line)
