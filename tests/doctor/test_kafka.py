"""Starting on, and examining, a real Kafka that somebody else has set up."""

import json
import re
import shlex

import pytest

from tests.doctor.kafka_rig import CLIENT_SECRET
from tidegate import startup
from tidegate.doctor.kafka import check_kafka
from tidegate.errors import Unavailable
from tidegate.settings import SettingsError
from tidegate.topics import kafka
from tidegate.topics.kafka import BACKLOG_CHANGELOG, DOWNLINK, INGRESS


@pytest.fixture
def settings(rig, settings_from):
    return lambda **changes: settings_from(rig.variables(**changes))


def problems(settings):
    """All but the one that this broker always has."""
    found = [finding.problem for finding in check_kafka(settings)]
    return [problem for problem in found if "create topics on demand" not in problem]


def test_the_doctor_creates_nothing_on_a_new_cluster(rig):
    status, output, topics = rig.first_visit
    assert (status, topics) == (1, set())
    missing = f"error: These topics are missing.*{INGRESS.name}.*\n    Fix: Run `tidegate migrate`"
    assert re.search(missing, output)
    assert "the right to join a group is unchecked" in output


def test_the_doctor_is_content_after_migrate(rig):
    rig.run("migrate", "migrate").output()
    postgres, brokers, _ = json.loads(rig.run("doctor", "doctor --json").output())
    assert postgres == {"server": "postgres", "reachable": True, "findings": []}
    (finding,) = brokers["findings"]
    assert (finding["severity"], finding["loses_data"]) == ("warning", False)
    assert "auto.create.topics.enable=false" in finding["fix"]


def test_topic_settings_can_be_overridden_or_left_to_the_broker(rig, settings):
    config = {
        DOWNLINK.name: {"retention.ms": 86_400_000, "segment.ms": 120_000},
        "*": {"segment.ms": "", "max.message.bytes": 8_388_608},
    }
    chosen = settings(KAFKA_TOPIC_CONFIG=json.dumps(config), MAX_PAYLOAD_BYTES=8_000_000)
    startup.wait_for_kafka(chosen)
    startup.guard_topics(chosen)
    ingress, downlink = (rig.topics()[topic.name].config for topic in (INGRESS, DOWNLINK))
    assert (downlink["retention.ms"], downlink["segment.ms"]) == ("86400000", "120000")
    assert (ingress["retention.ms"], ingress["segment.ms"]) == ("259200000", "604800000")
    assert problems(chosen) == []

    too_large = settings(KAFKA_TOPIC_CONFIG=json.dumps(config))
    startup.wait_for_kafka(too_large)
    with pytest.raises(
        SettingsError, match=r"hold up all sources.*TIDEGATE_MAX_PAYLOAD_BYTES=8188608"
    ):
        startup.guard_topics(too_large)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"KAFKA_TOPIC_CONFIG": '{"*": {"segment.bytes": 1}}'}, "segment.bytes.*TOPIC_CONFIG"),
        ({"KAFKA_SASL_USERNAME": "stranger"}, "Authorization failed.*Give Tidegate's user Create"),
        ({"KAFKA_REPLICATION": 3}, "only 1 broker.*TIDEGATE_KAFKA_REPLICATION"),
    ],
)
def test_a_refusal_is_an_error_that_the_doctor_foresees(settings, monkeypatch, changes, message):
    monkeypatch.setattr(startup, "_PATIENCE_SECONDS", 1)
    message = f"did not create the topic {INGRESS.name}: .*{message}"
    foreseen = [f"{each.problem} {each.fix}" for each in check_kafka(settings(**changes))]
    assert any(re.search(message, text) for text in foreseen), foreseen
    with pytest.raises(SettingsError, match=message):
        startup.wait_for_kafka(settings(**changes))


def test_the_operator_makes_the_topics_from_the_doctors_commands(rig, settings, monkeypatch):
    monkeypatch.setattr(startup, "_PATIENCE_SECONDS", 1)
    left = settings(KAFKA_MANAGE_TOPICS="false")
    with pytest.raises(SettingsError, match=f"missing: {INGRESS.name}.*tidegate doctor"):
        startup.wait_for_kafka(left)
    assert rig.topics() == {}
    for finding in check_kafka(left):
        if "--create" in finding.fix:
            words = shlex.split(finding.fix.split("`")[1])
            config = dict(word.split("=") for word in words if "=" in word)
            name, count = (words[words.index(flag) + 1] for flag in ("--topic", "--partitions"))
            rig.create(name, int(count), **config)
    assert startup.wait_for_kafka(left) == 2
    assert problems(left) == []

    startup.wait_for_kafka(settings(KAFKA_MANAGE_TOPICS="false", MAX_PAYLOAD_BYTES=20_000_000))
    assert rig.topics()[INGRESS.name].config["max.message.bytes"] == "10200000"


def test_missing_rights_are_named(rig, settings):
    startup.wait_for_kafka(settings())
    rig.allow("reader", "TOPIC", "READ")
    reader = settings(KAFKA_SASL_USERNAME="reader")
    assert problems(reader) == [
        "Every topic: Tidegate's user may not read the settings, so they are not checked.",
        "Tidegate's user may not read the brokers' settings, so they are not checked.",
        f"Tidegate's user may not write {', '.join(topic.name for topic in kafka.ALL)}.",
        "Tidegate's user may not join the consumer group tidegate.",
    ]
    with pytest.raises(SettingsError, match="did not read the settings of the topic"):
        startup.wait_for_kafka(reader)

    rig.allow("reader", "TOPIC", "WRITE", "DESCRIBE_CONFIGS")
    rig.allow("reader", "GROUP", "READ")
    assert problems(reader) == [
        "Tidegate's user may not read the brokers' settings, so they are not checked."
    ]
    assert startup.wait_for_kafka(reader) == 2
    with pytest.raises(SettingsError, match=r"did not raise max\.message\.bytes.*AlterConfigs"):
        startup.wait_for_kafka(settings(KAFKA_SASL_USERNAME="reader", MAX_PAYLOAD_BYTES=2**25))


def test_existing_topics_are_checked_before_they_are_used(rig, settings, caplog):
    rig.create(INGRESS.name, 3, cleanup_policy="compact", retention_ms=60_000)
    rig.create(BACKLOG_CHANGELOG.name, 1)
    startup.wait_for_kafka(settings())
    with pytest.raises(SettingsError, match=f"{INGRESS.name}: compaction is on"):
        startup.guard_topics(settings())
    with pytest.raises(SettingsError, match=r"has 1 partition and .* has 3.*--partitions 3"):
        startup.guard_worker_topics(settings())
    assert any("changelog: it is not compacted" in problem for problem in problems(settings()))

    rig.configure(INGRESS, "cleanup.policy", "delete")
    startup.guard_topics(settings())
    assert f"kafka can lose data: {INGRESS.name}: records expire after 1 min" in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"KAFKA_SASL_PASSWORD": "wrong"}, "TIDEGATE_KAFKA_OAUTH_TOKEN_URL.* 401"),
        ({"KAFKA_OAUTH_SCOPE": "other"}, "SASL authentication error.*insufficient_scope"),
    ],
)
def test_a_refused_login_says_why(settings, changes, cause):
    with pytest.raises(Unavailable, match=cause) as raised:
        problems(settings(**changes))
    assert CLIENT_SECRET not in str(raised.value)
