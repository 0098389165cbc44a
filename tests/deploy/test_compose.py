"""compose/, as far as it can be tried without a container engine."""

import os
import re
import socket
import ssl
import tomllib
from contextlib import ExitStack

import httpx
import psycopg
import pytest
import yaml
from confluent_kafka.admin import AdminClient

from tests.deploy.containers import CHECKOUT, Containers, compose_services
from tests.fleet.test_enrolment import Unit, new_token
from tidegate.access.store import create_token
from tidegate.local import Endpoints
from tidegate.local.conda import SPECS
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.topics.kafka import EVENTS

# Only the certificate has this address: every process here listens on loopback.
OPENED = {"DEVICE_ADDRESS": "192.0.2.1", "DEVICE_HOST": "fleet.example.com"}
# The suite has already run the rest on its own stack. Set this empty to run them all here too.
PIPELINE_TESTS = os.environ.get("TIDEGATE_TEST_COMPOSE_FILTER", "default_cap")
SERIES = re.compile(r"\btidegate_\w+")


@pytest.fixture(scope="module")
def services():
    return compose_services()


@pytest.fixture(scope="module")
def containers(services, tmp_path_factory):
    """A stack whose volumes began closed, with the public passwords, and that was then opened."""
    with ExitStack() as exits:
        containers = Containers(services, tmp_path_factory.mktemp("compose"), exits)
        containers.up("kafka", "postgres", "prepare", "rabbitmq")
        containers.took_public_passwords = takes_public_passwords(containers)
        containers.first_authority = (containers.volume("secrets") / "ca.pem").read_text()
        containers.stop("rabbitmq")
        containers.services = compose_services(**OPENED)
        containers.up()
        yield containers


def takes_public_passwords(containers):
    """Whether RabbitMQ does, Tidegate's role in Postgres, and the superuser."""
    url = f"http://127.0.0.1:{containers.port('rabbitmq', 15672)}/api/whoami"
    taken = [httpx.get(url, auth=("tidegate", "tidegate"), trust_env=False, timeout=60).is_success]
    for role in ("tidegate", "postgres"):
        try:
            port = containers.port("postgres", 5432)
            psycopg.connect(f"postgresql://{role}:{role}@127.0.0.1:{port}/tidegate").close()
            taken.append(True)
        except psycopg.OperationalError as error:
            assert "password authentication failed" in str(error)
            taken.append(False)
    return taken


def query(containers, path, **parameters):
    url = f"http://127.0.0.1:{containers.port('prometheus', 9090)}/api/v1/{path}"
    return httpx.get(url, params=parameters, trust_env=False, timeout=60).json()["data"]


def test_nothing_is_published_beyond_loopback_but_what_devices_need(services):
    def published(services):
        ports = (port for service in services.values() for port in service.get("ports", ()))
        return {port["target"] for port in ports if port.get("host_ip") != "127.0.0.1"}

    assert published(services) == set()
    assert published(compose_services(DEVICE_ADDRESS="192.0.2.1")) == {8883, 8443}
    assert published(compose_services(AMQP_ADDRESS="192.0.2.1")) == {5671}


def test_opening_the_stack_replaces_the_public_passwords_and_keeps_its_own(containers):
    assert containers.took_public_passwords == [True] * 3
    assert takes_public_passwords(containers) == [False] * 3
    urls = containers.volume("private") / "urls"
    chosen = urls.read_text()
    for changes in ({}, {"BROKER_PASSWORD": "tidegate"}):
        containers.start("prepare", **changes).output()
        assert urls.read_text() == chosen
    assert (containers.volume("secrets") / "ca.pem").read_text() == containers.first_authority


@pytest.mark.parametrize("host", ["", "https://fleet.example.com"])
def test_a_certificate_needs_a_name(containers, host):
    process = containers.start("prepare", DEVICE_ADDRESS="0.0.0.0", DEVICE_HOST=host)
    assert process.status() == 1 and "DEVICE_HOST" in process.lines()[-1]


def test_each_open_port_has_a_certificate_for_the_names_that_devices_use(containers):
    context = ssl.create_default_context(cafile=containers.volume("secrets") / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    for service, port in [("rabbitmq", 8883), ("rabbitmq", 5671), ("enrol", 8443)]:
        for name in OPENED.values():
            plain = socket.create_connection(("127.0.0.1", containers.port(service, port)), 60)
            context.wrap_socket(plain, server_hostname=name).close()


def test_a_unit_enrols_and_syncs_over_tls(containers, tmp_path):
    secrets = containers.volume("secrets")
    settings = tomllib.loads((secrets / "tidegate.toml").read_text())
    with psycopg.connect(settings["postgres_dsn"]) as db:
        api_token = create_token(db, "test")
    api_url = f"http://127.0.0.1:{containers.port('api', 8080)}"
    unused = {"amqp_url": "", "kafka_bootstrap": ""}
    endpoints = Endpoints(api_url=api_url, api_token=api_token, **settings, **unused)
    with ScratchSource(endpoints, auto_approve_tables=["*"]) as source:
        outcome = Unit(source, tmp_path / "unit", new_token(source), rows=3).sync(
            f"--enrol-url=https://localhost:{containers.port('enrol', 8443)}",
            f"--mqtt-url=mqtts://localhost:{containers.port('rabbitmq', 8883)}",
            f"--ca-file={secrets / 'ca.pem'}",
        )
        assert outcome.endswith("everything is receipted")
        source.lineage("t", "aa-bb", staged_batches=0)
        assert len(source.mirror("t")) == 3


@pytest.mark.server
def test_workers_and_connectors_scale():
    scaled = compose_services(WORKERS="5", CONNECTORS="2")
    for name, replicas in {"worker": 5, "connector": 2}.items():
        assert scaled[name]["deploy"]["replicas"] == replicas
        assert scaled[name].keys().isdisjoint({"ports", "container_name"})


def test_each_server_keeps_a_volume_and_is_the_version_that_the_tests_use(services):
    images = {name: service["image"] for name, service in services.items() if "image" in service}
    for name in images:
        assert "volume" in {volume["type"] for volume in services[name]["volumes"]}
    tags = {name: image.partition(":")[2].partition("-")[0] for name, image in images.items()}
    assert SPECS["postgresql"][0].startswith(f"postgresql={tags['postgres']}.")
    assert SPECS["rabbitmq"] == [f"rabbitmq-server={tags['rabbitmq']}"]
    assert f"kafka_2.13-{tags['kafka']}.jar" in (CHECKOUT / "tidegate/local/jars.lock").read_text()


def test_the_servers_and_roles_may_open_far_more_files_than_dockers_default(services):
    for name in services.keys() - {"tests"}:
        assert services[name]["ulimits"]["nofile"] == {"soft": 65536, "hard": 65536}


def test_kafka_sends_a_client_on_the_host_to_the_published_port(services, containers):
    (published,) = services["kafka"]["ports"]
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"HOST://{published['host_ip']}:{published['published']}" in advertised
    port = containers.port("kafka", published["target"])
    metadata = AdminClient({"bootstrap.servers": f"127.0.0.1:{port}"}).list_topics(timeout=60)
    assert [broker.port for broker in metadata.brokers.values()] == [port]
    assert metadata.topics.keys() > {topic.name for topic in EVENTS}


def test_no_image_of_ours_runs_as_root(services):
    stages = (CHECKOUT / "compose/Dockerfile").read_text().split("\nFROM ")
    users = {stage.split()[2]: re.findall(r"\nUSER (\w+)", stage) for stage in stages[1:-1]}
    targets = {service["build"]["target"] for service in services.values() if "build" in service}
    assert {target: users[target][-1] for target in targets} == {
        "tidegate": "10001",
        "tests": "10001",
    }


def test_the_tests_profile_passes_against_the_other_services(containers):
    options = f"-p no:cacheprovider -k '{PIPELINE_TESTS}'"
    report = containers.start("tests", PYTEST_ADDOPTS=options).output()
    assert re.search(r"\b[1-9]\d* passed", report)


def test_prometheus_reaches_every_role_and_finds_every_series_that_an_alert_needs(containers):
    rules = yaml.safe_load((CHECKOUT / "compose/alerts.yml").read_text())["groups"]
    needed = {name for g in rules for rule in g["rules"] for name in SERIES.findall(rule["expr"])}
    assert needed

    def missing():
        return needed - set(query(containers, "metadata"))

    def answering():
        found = query(containers, "query", query="up == 1")["result"]
        return sorted(each["metric"]["job"].removeprefix("tidegate-") for each in found)

    wait_until(lambda: not missing(), lambda: f"no role exports {missing()}", step=0.5)
    everyone = ["api", "connector", "worker", "worker"]
    wait_until(lambda: answering() == everyone, lambda: f"only {answering()} answer", step=0.5)
    assert len(query(containers, "rules")["groups"]) == len(rules)
