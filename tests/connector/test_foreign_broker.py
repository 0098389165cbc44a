"""A RabbitMQ that somebody else set up: quorum queues, another virtual host, and poor settings."""

import secrets
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from msgspec.structs import replace

from tests.connector.rig import Deployment, fill, numbered, settings_for
from tests.sources.clients import ok
from tidegate.connectors.rabbitmq.definitions import new_account, queue_policy, session_queue
from tidegate.connectors.rabbitmq.management import managed_broker
from tidegate.connectors.rabbitmq.repair import repair
from tidegate.db.connections import connect
from tidegate.doctor.rabbitmq import check_rabbitmq
from tidegate.errors import Conflict
from tidegate.local.waiting import wait_until
from tidegate.settings import Settings
from tidegate.sources.rules import Policy
from tidegate.sources.service import Provisioning
from tidegate.sources.store import get_source

VHOST = "edge"
KINDS = ("queues", "exchanges", "policies", "users")
CONFIG = f"""
mqtt.vhost = {VHOST}
mqtt.durable_queue_type = quorum
cluster_exchange_limit = 20
mqtt.prefetch = 10
mqtt.max_packet_size_authenticated = 5000000
mqtt.max_session_expiry_interval_seconds = 86400
mqtt.allow_anonymous = true
"""


@pytest.fixture(scope="module")
def admin(own_servers):
    url = f"{own_servers.endpoints.broker_admin_url}/api"
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture(scope="module")
def deployment(own_servers, admin):
    login = admin.base_url
    config = own_servers.data_dir / "broker/conf.d/foreign.conf"
    config.parent.mkdir(exist_ok=True)
    config.write_text(
        f"{CONFIG}anonymous_login_user = {login.username}\n"
        f"anonymous_login_pass = {login.password}\n"
    )
    with ExitStack() as exits:
        exits.callback(own_servers.wait_ready, "broker")
        exits.callback(own_servers.kill, "broker")
        exits.callback(config.unlink)
        own_servers.kill("broker")
        own_servers.wait_ready("broker")
        ok(admin.put(f"/vhosts/{VHOST}", json={}))
        exits.callback(admin.delete, f"/vhosts/{VHOST}")
        started = Deployment(own_servers, exits, TIDEGATE_BROKER_VHOST=VHOST)
        amqp_url = started.endpoints.amqp_url.replace("%2F", VHOST)
        started.endpoints = replace(started.endpoints, amqp_url=amqp_url)
        yield started


@pytest.fixture
def settings(own_servers, deployment):
    variables = settings_for(own_servers).items()
    fields = {name.removeprefix("TIDEGATE_").lower(): value for name, value in variables}
    return Settings(**fields, broker_vhost=VHOST)


@contextmanager
def operator_policy(admin, pattern, definition):
    path = f"/operator-policies/{VHOST}/house-rules"
    ok(admin.put(path, json={"pattern": pattern, "definition": definition, "apply-to": "queues"}))
    try:
        yield
    finally:
        admin.delete(path)


def source_of(settings, tenant):
    with connect(settings.postgres_dsn.get_secret_value(), "tests") as db:
        return get_source(db, tenant.name)


def test_a_full_quorum_queue_refuses_disconnects_and_loses_nothing(new, ingress, settings, admin):
    tenant = new.tenant(incoming_queue_bytes=20_000, in_flight_bytes=5000)
    other = new.mqtt(new.tenant().account("d1"))
    device, amqp = new.mqtt(tenant.account("d1")), new.amqp(tenant.account("filler"))
    first = numbered(12, 1000, start=100)
    assert device.publish(*first)
    tenant.wait_for(halted_since=bool, queue_bytes=7000)

    taken = first + fill(amqp, 1000, at_most=60)

    assert 26 <= len(taken) <= 28
    assert not device.publish(b"refused")
    tenant.wait_for(overflows=bool)
    assert other.is_alive()
    assert ingress.drain(tenant, taken) == taken
    queue = session_queue(source_of(settings, tenant).client_id)
    assert ok(admin.get(f"/queues/{VHOST}/{queue}"))["type"] == "quorum"


def test_repair_replaces_a_released_policy_and_a_message_survives_many_deliveries(
    new, ingress, settings
):
    tenant = new.tenant(incoming_queue_bytes=5000)
    tenant.set_enabled(False)
    tenant.wait_for(connector=None)
    source, amqp = source_of(settings, tenant), new.amqp(tenant.account("d1"))
    released = queue_policy(source) | {"apply-to": "queues"}
    del released["definition"]["max-length"]

    with managed_broker(settings) as broker, connect(new.endpoints.postgres_dsn, "tests") as db:
        broker.put_policy(released)
        broker.delete_policy(f"tidegate-quorum-{tenant.name}")
        amqp.publish(b"first")
        repair(settings, broker, db)
        for _ in range(25):
            assert broker.oldest_message(session_queue(source.client_id), remove=False)
    taken = fill(amqp, 1000, at_most=20)
    tenant.set_enabled(True)

    assert 5 <= len(taken) < 20
    assert ingress.drain(tenant, taken) == [b"first", *taken]


def test_a_message_that_cannot_become_mqtt_blocks_no_quorum_queue(new, ingress):
    tenant, sent = new.tenant(), numbered(4)
    amqp = new.amqp(tenant.account("a"))

    for payload in sent:
        amqp.publish(payload, headers={"x-correlation-id": 5} if payload == sent[1] else None)

    assert ingress.drain(tenant, sent) == sent


@pytest.mark.parametrize(
    ("definition", "named"),
    [
        ({"overflow": "drop-head"}, "`overflow: drop-head`"),
        ({"message-ttl": 60_000}, "`message-ttl: 60000`"),
        ({"delivery-limit": 50}, "`delivery-limit: 50`"),
    ],
)
def test_a_source_whose_queue_would_lose_messages_is_refused(deployment, admin, definition, named):
    name = f"s{secrets.token_hex(4)}"

    with operator_policy(admin, "^mqtt-subscription-", definition):
        refused = deployment.api.post("/sources", json={"name": name})

    assert refused.status_code == 409
    assert named in refused.json()["detail"] and "'house-rules'" in refused.json()["detail"]
    assert deployment.api.get(f"/sources/{name}").status_code == 404
    assert name not in admin.get(f"/policies/{VHOST}").text + admin.get("/bindings").text


def test_a_policy_that_comes_later_shows_in_why_until_it_goes(new, settings, deployment, admin):
    tenant = new.tenant()
    tenant.account("d1")

    def why():
        with managed_broker(settings) as broker, connect(new.endpoints.postgres_dsn, "tests") as db:
            repair(settings, broker, db)
        return deployment.api.get(f"{tenant.path}/devices/d1/why").text

    with operator_policy(admin, "^mqtt-subscription-", {"message-ttl": 60_000}):
        wait_until(lambda: "`message-ttl: 60000`" in why(), "the policy is not shown")
    wait_until(lambda: "message-ttl" not in why(), "the policy is still shown")

    assert "source_queue_unsafe" in why() and "created with an expiry" in why()
    gauge = f'tidegate_source_queue_unsafe{{source="{tenant.name}"}} 1.0'
    url, login = f"{deployment.api_role.url}/metrics", ("token", deployment.endpoints.api_token)
    wait_until(lambda: gauge in httpx.get(url, auth=login, trust_env=False).text, "no gauge")


def test_an_exchange_that_a_device_found_room_for_is_removed(new, admin):
    amqp = new.amqp(new.tenant().account("d1"))

    amqp.channel.exchange_declare(amqp.queue, "fanout")

    path = f"/exchanges/{VHOST}/{amqp.queue}"
    wait_until(lambda: admin.get(path).status_code == 404, "it is still there", step=0.2)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_source_is_refused_if_mqtt_arrives_in_another_virtual_host(settings, kind):
    wrong = settings.model_copy(update={"broker_vhost": "/", "broker_queue_type": kind})

    with (
        managed_broker(wrong) as broker,
        connect(settings.postgres_dsn.get_secret_value(), "tests") as db,
        pytest.raises(Conflict, match=r"not in the virtual host '/'.*TIDEGATE_BROKER_VHOST"),
    ):
        Provisioning(wrong, broker, db, "tests").create_source("astray", Policy())


def test_deleting_a_source_spares_its_namesake_in_another_virtual_host(new, settings, admin):
    tenant = new.tenant()
    own, (foreign, _) = tenant.account("d1"), new_account(tenant.name, "d1")
    with managed_broker(settings.model_copy(update={"broker_vhost": "/"})) as broker:
        broker.put_account(foreign)

    tenant.call("DELETE", tenant.path)

    assert admin.get(f"/users/{own['username']}").status_code == 404
    assert admin.delete(f"/users/{foreign.username}").status_code == 204


def test_the_doctor_names_each_poor_setting_and_changes_nothing(new, settings, admin):
    new.tenant()

    def definitions():
        found = ok(admin.get("/definitions"))
        return {kind: sorted(map(str, found[kind])) for kind in KINDS}

    with operator_policy(admin, "^mqtt-subscription-", {"message-ttl": 60_000}):
        before = definitions()
        findings = list(check_rabbitmq(settings))
        wait_until(lambda: definitions() == before, "the checks left something behind")

    expected = {
        "after 86400 s": True,
        "over 5000000 bytes": False,
        "no account": False,
        "`message-ttl: 60000`": True,
        "created with an expiry": True,
        "only 10 messages": False,
        "gives each device a quorum queue": False,
        "room for another exchange": False,
    }
    found = {text: f.loses_data for text in expected for f in findings if text in f.problem}
    assert found == expected


def test_the_roles_say_what_can_lose_data_when_they_start(deployment):
    for role in (deployment.api_role, deployment.connector):
        role.wait_to_say("rabbitmq can lose data", "after 86400 s", "= infinity")


def test_the_doctor_names_a_missing_virtual_host_and_missing_rights(settings, admin):
    def problems(**changed):
        return " ".join(f.problem for f in check_rabbitmq(Settings(**dict(settings) | changed)))

    url = str(admin.base_url.copy_with(username="guest-admin", password="secret", path="/"))
    assert "no virtual host 'other'" in problems(broker_vhost="other")
    ok(admin.put("/users/guest-admin", json={"password": "secret", "tags": "monitoring"}))
    assert "not an administrator" in problems(broker_admin_url=url)
    ok(admin.put("/users/guest-admin", json={"password": "secret", "tags": "administrator"}))
    assert "may not configure or read" in problems(broker_admin_url=url)
    ok(admin.delete("/users/guest-admin"))
