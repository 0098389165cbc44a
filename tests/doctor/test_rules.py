"""The rules for servers that the tests cannot have: old ones, and clusters of several."""

from dataclasses import replace

import pytest

from tidegate.doctor.finding import Server, check_clock
from tidegate.doctor.kafka import check_broker_config
from tidegate.doctor.postgres import PostgresFacts, check_server
from tidegate.doctor.topics import check_topics
from tidegate.settings import Settings, SettingsError
from tidegate.topics.cluster import ClusterState, TopicState
from tidegate.topics.config import topic_config
from tidegate.topics.kafka import ALL, BACKLOG_CHANGELOG, DOWNLINK, EVENTS, INGRESS, REVOCATIONS

SETTINGS = Settings.model_construct(kafka_replication=3)
POSTGRES = PostgresFacts(
    version=14,
    database="db",
    username="me",
    encoding="UTF8",
    has_schema=True,
    may_create=True,
    standby=False,
    read_only=False,
    fsync=True,
    full_page_writes=True,
    synchronous_commit="on",
    has_synchronous_standbys=True,
    statement_timeout_ms=60_000,
    connection_limit=100,
    clock=0,
)


def findings(changed, config=None, settings=SETTINGS, **changes):
    """Of three brokers whose topics are as Tidegate makes them, but for these changes."""
    states = {t.name: TopicState(t, 8, 3, 3, topic_config(t, settings)) for t in ALL}
    state = states[changed.name]
    states[changed.name] = replace(state, config=state.config | (config or {}), **changes)
    return list(check_topics(ClusterState([1, 2, 3], states), settings))


@pytest.mark.parametrize(
    ("topic", "config", "changes", "severity", "loses_data", "problem"),
    [
        (INGRESS, {"min.insync.replicas": "1"}, {"replicas": 1}, "warning", True, "one replica"),
        (DOWNLINK, {"min.insync.replicas": "1"}, {"replicas": 1}, "warning", False, "one replica"),
        (INGRESS, {"min.insync.replicas": "1"}, {}, "warning", True, "only one broker"),
        (INGRESS, {"min.insync.replicas": "4"}, {}, "warning", False, "only 3 replicas"),
        (INGRESS, {"unclean.leader.election.enable": "true"}, {}, "warning", True, "the leader"),
        (INGRESS, {}, {"in_sync": 2}, "warning", False, "2 of 3 replicas in sync."),
        (INGRESS, {}, {"in_sync": 1}, "error", False, "takes no writes"),
        (INGRESS, {}, {"partitions": 9}, "error", False, "has 8 partitions"),
        (INGRESS, {"cleanup.policy": "compact,delete"}, {}, "error", True, "compaction"),
        (EVENTS[0], {"cleanup.policy": "compact"}, {}, "warning", True, "compaction"),
        (
            REVOCATIONS,
            {"cleanup.policy": "compact,delete", "retention.ms": "9"},
            {},
            "error",
            True,
            "revoked",
        ),
        (BACKLOG_CHANGELOG, {"cleanup.policy": "delete"}, {}, "warning", False, "not compacted"),
        (INGRESS, {"retention.ms": "86400000"}, {}, "warning", True, "after 1 d"),
        (INGRESS, {"retention.bytes": "1000"}, {}, "warning", True, "1,000 bytes"),
        (INGRESS, {"message.timestamp.type": "CreateTime"}, {}, "warning", False, "clock"),
        (INGRESS, {"max.message.bytes": "1000"}, {}, "warning", False, "is 1,000"),
    ],
)
def test_one_fault_of_a_topic_is_one_finding(topic, config, changes, severity, loses_data, problem):
    (finding,) = findings(topic, config, **changes)
    assert (finding.severity, finding.loses_data) == (severity, loses_data)
    assert topic.name in finding.problem
    assert problem in finding.problem


def test_what_is_safe_or_was_chosen_is_no_finding():
    assert findings(INGRESS, {"retention.ms": "-1", "retention.bytes": "-1"}) == []
    assert findings(EVENTS[0], partitions=1) == []
    chosen = {"edge.*": {"retention.ms": 1000, "retention.bytes": 1000, "preallocate": False}}
    settings = SETTINGS.model_copy(update={"kafka_topic_config": chosen})
    assert findings(INGRESS, {"preallocate": "false"}, settings) == []
    (finding,) = findings(INGRESS, {"retention.ms": "2000"}, settings)
    assert "applies only to new topics" in finding.problem


def test_a_pattern_that_matches_no_topic_is_refused():
    settings = SETTINGS.model_copy(update={"kafka_topic_config": {"edge.ingress": {"a": "b"}}})
    with pytest.raises(SettingsError, match=r"no topic matches 'edge\.ingress'"):
        topic_config(INGRESS, settings)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("inter.broker.protocol.version", "2.8-IV1", "2.7-IV2"),
        ("group.min.session.timeout.ms", "6000", "6001"),
        ("group.max.session.timeout.ms", "6000", "5999"),
        ("socket.request.max.bytes", "10200000", "10199999"),
        ("log.cleaner.enable", "true", "false"),
    ],
)
def test_a_brokers_setting_is_named_in_the_fix(name, good, bad):
    assert list(check_broker_config({name: good}, SETTINGS)) == []
    (finding,) = check_broker_config({name: bad}, SETTINGS)
    assert name in finding.fix


@pytest.mark.parametrize(
    ("changes", "loses_data", "problem"),
    [
        ({"version": 13}, False, "version 13"),
        ({"standby": True, "read_only": True}, False, "standby"),
        ({"full_page_writes": False}, True, "full_page_writes is off"),
        ({"synchronous_commit": "local"}, True, "a failover"),
    ],
)
def test_one_fault_of_postgres_is_one_finding(changes, loses_data, problem):
    (finding,) = check_server(replace(POSTGRES, **changes))
    assert finding.loses_data == loses_data
    assert problem in finding.problem


def test_a_slow_answer_is_not_taken_for_skew():
    def skew(theirs):
        return [
            each.problem.split(" this")[0] for each in check_clock(Server.KAFKA, theirs, 100, 200)
        ]

    assert skew(95) == skew(150) == skew(205) == []
    assert (skew(94), skew(207)) == (["Its clock is 6 s behind"], ["Its clock is 7 s ahead of"])
