"""compose/, as far as it can be tried without a container engine."""

import os
import re
from contextlib import ExitStack

import httpx
import pytest
import yaml
from confluent_kafka.admin import AdminClient

from tests.deploy.containers import CHECKOUT, Containers, compose_services
from tidegate.local.conda import SPECS
from tidegate.local.waiting import wait_until
from tidegate.topics.kafka import EVENTS

PASSWORDS = {"POSTGRES_PASSWORD": "one", "POSTGRES_ADMIN_PASSWORD": "two", "BROKER_PASSWORD": "3"}
# The suite has already run the rest on its own stack. Set this empty to run them all here too.
PIPELINE_TESTS = os.environ.get("TIDEGATE_TEST_COMPOSE_FILTER", "default_cap")
SERIES = re.compile(r"\btidegate_\w+")


@pytest.fixture(scope="module")
def services():
    return compose_services(**PASSWORDS)


@pytest.fixture(scope="module")
def containers(services, tmp_path_factory):
    with ExitStack() as exits:
        containers = Containers(services, tmp_path_factory.mktemp("compose"), exits)
        containers.up()
        yield containers


def query(containers, path, **parameters):
    url = f"http://127.0.0.1:{containers.port('prometheus', 9090)}/api/v1/{path}"
    return httpx.get(url, params=parameters, trust_env=False, timeout=60).json()["data"]


def test_nothing_is_published_beyond_loopback_but_what_devices_need(services):
    def published(services):
        ports = (port for service in services.values() for port in service.get("ports", ()))
        return {port["target"] for port in ports if port.get("host_ip") != "127.0.0.1"}

    assert published(services) == set()
    assert published(compose_services(DEVICE_ADDRESS="192.0.2.1")) == {1883, 5672}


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
