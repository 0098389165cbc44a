"""The rules for Kafka topics that exist, whoever made them. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tidegate.doctor.finding import Finding, Server, Severity
from tidegate.settings import Settings
from tidegate.terminal import counted, duration
from tidegate.topics.clients import max_record_bytes
from tidegate.topics.cluster import ClusterState, TopicState
from tidegate.topics.config import (
    SIZE_LIMIT,
    default_config,
    manages_size_limit,
    overrides,
    topic_config,
)
from tidegate.topics.kafka import ALL, BACKLOG_CHANGELOG, EVENTS, INGRESS, REVOCATIONS

ERROR, WARNING = Severity.ERROR, Severity.WARNING


def check_topics(cluster: ClusterState, settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with the topics. Topics with the same problem share one finding."""
    yield from check_changelog_partitions(cluster)
    names = defaultdict(list)
    for name, state in cluster.topics.items():
        for finding in (*_check_replicas(state, cluster), *_check_config(state, settings)):
            names[finding].append(name)
    for finding, topics in names.items():
        where = "Every topic" if len(topics) == len(ALL) else ", ".join(topics)
        yield replace(finding, problem=f"{where}: {finding.problem}")


def check_changelog_partitions(cluster: ClusterState) -> Iterator[Finding]:
    """Yield an error unless the changelog has a partition for each of the ingress topic's."""
    ingress, changelog = map(cluster.topics.get, (INGRESS.name, BACKLOG_CHANGELOG.name))
    if ingress and changelog and changelog.partitions < ingress.partitions:
        yield _finding(
            ERROR,
            f"{BACKLOG_CHANGELOG.name} has {counted(changelog.partitions, 'partition')} and "
            f"{INGRESS.name} has {ingress.partitions}, so workers cannot keep their table.",
            f"Run `kafka-topics.sh --alter --topic {BACKLOG_CHANGELOG.name} "
            f"--partitions {ingress.partitions}`.",
        )


def _check_replicas(state: TopicState, cluster: ClusterState) -> Iterator[Finding]:
    config, brokers, matters = state.config or {}, len(cluster.broker_ids), _holds_data(state)
    required = int(config.get("min.insync.replicas", 1))
    if state.replicas == 1 and brokers > 1:
        yield _finding(
            WARNING,
            f"one replica on a cluster of {brokers} brokers, so one lost disk loses records.",
            "Add replicas with `kafka-reassign-partitions.sh`, and set "
            f"TIDEGATE_KAFKA_REPLICATION={min(brokers, 3)} for topics that are created later.",
            matters,
        )
    if state.replicas > 2 and config.get("min.insync.replicas") == "1":
        problem = "min.insync.replicas is 1, so Kafka may confirm what only one broker has."
        yield _finding(WARNING, problem, _set("min.insync.replicas", state.replicas - 1), matters)
    if state.replicas > 1 and config.get("unclean.leader.election.enable") == "true":
        problem = "a replica that lacks confirmed records may become the leader."
        yield _finding(WARNING, problem, _set("unclean.leader.election.enable", "false"), matters)
    if required > state.replicas:
        yield _finding(
            WARNING,
            f"min.insync.replicas is {required}, with only {counted(state.replicas, 'replica')}. "
            "Kafka refuses every write, or ignores the setting, depending on its version.",
            _set("min.insync.replicas", max(1, state.replicas - 1)),
        )
    if state.in_sync < state.replicas:
        stopped = state.in_sync < min(required, state.replicas)
        yield _finding(
            ERROR if stopped else WARNING,
            f"a partition has {state.in_sync} of {state.replicas} replicas in sync"
            + (", so it takes no writes." if stopped else "."),
            "Bring back the brokers that are down, and let them catch up.",
        )


def _check_config(state: TopicState, settings: Settings) -> Iterator[Finding]:
    if state.config is None:
        yield _finding(
            WARNING,
            "Tidegate's user may not read the settings, so they are not checked.",
            "Give it DescribeConfigs on its topics.",
            loses_data=True,
        )
        return
    yield from _check_cleanup(state, state.config, settings)
    yield from _check_size_limit(state, state.config, settings)
    if state.topic is INGRESS and state.config.get("message.timestamp.type") == "CreateTime":
        problem = "records carry each connector's clock, so their ages may be wrong."
        yield _finding(WARNING, problem, _set("message.timestamp.type", "LogAppendTime"))
    for name, wanted in overrides(state.topic, settings).items():
        if wanted and (actual := state.config.get(name, wanted)) != wanted:
            problem = f"{name} is {actual}. TIDEGATE_KAFKA_TOPIC_CONFIG applies only to new topics."
            yield _finding(WARNING, problem, _set(name, wanted))


def _check_cleanup(
    state: TopicState, config: dict[str, str], settings: Settings
) -> Iterator[Finding]:
    topic, policy = state.topic, config.get("cleanup.policy")
    expires = any(int(config.get(f"retention.{limit}", -1)) >= 0 for limit in ("ms", "bytes"))
    if topic is REVOCATIONS and "delete" in (policy or "") and expires:
        problem = "its records expire, so a restore of Postgres would bring back what was revoked."
        yield _finding(ERROR, problem, _set("cleanup.policy", "compact"), loses_data=True)
        return
    if topic.retention is None:
        if policy and "compact" not in policy:
            problem = "it is not compacted, so a worker that starts has more and more to read."
            yield _finding(WARNING, problem, _set("cleanup.policy", "compact"))
        return
    if policy and "compact" in policy:
        yield _finding(
            ERROR if topic is INGRESS else WARNING,
            "compaction is on, so Kafka deletes unread records once their key has a newer one.",
            _set("cleanup.policy", "delete"),
            _holds_data(state),
        )
    if not _holds_data(state):
        return
    wanted = int((default_config(topic, settings) | topic_config(topic, settings))["retention.ms"])
    if 0 <= (kept := int(config.get("retention.ms", -1))) < wanted:
        yield _finding(
            WARNING,
            f"records expire after {duration(kept / 1000)}, read or not.",
            f"{_set('retention.ms', wanted)} To accept it, put it in TIDEGATE_KAFKA_TOPIC_CONFIG.",
            loses_data=True,
        )
    cap = config.get("retention.bytes", "-1")
    if int(cap) >= 0 and cap != overrides(topic, settings).get("retention.bytes"):
        yield _finding(
            WARNING,
            f"a partition drops its oldest records beyond {int(cap):,} bytes, read or not.",
            f"{_set('retention.bytes', -1)} To accept it, put it in TIDEGATE_KAFKA_TOPIC_CONFIG.",
            loses_data=True,
        )


def _check_size_limit(
    state: TopicState, config: dict[str, str], settings: Settings
) -> Iterator[Finding]:
    topic, largest = state.topic, max_record_bytes(settings)
    # Only the ingress topic has records as large as a payload, and compacted ones' are tiny.
    smallest = max_record_bytes(settings.model_copy(update={"max_payload_bytes": 0}))
    needed = {INGRESS: largest, BACKLOG_CHANGELOG: 0, REVOCATIONS: 0}.get(topic, smallest)
    if (limit := int(config.get(SIZE_LIMIT, needed))) >= needed:
        return
    problem = f"{SIZE_LIMIT} is {limit:,}, and Tidegate may send {needed:,}."
    if manages_size_limit(topic, settings):
        yield _finding(WARNING, problem, "Run `tidegate migrate`, which raises it.")
    elif topic is INGRESS:
        fix = _set(SIZE_LIMIT, needed)
        if limit >= smallest:
            room = limit - (largest - settings.max_payload_bytes)
            fix += (
                f" Or set TIDEGATE_MAX_PAYLOAD_BYTES={room}, and each source's in_flight_bytes too."
            )
        problem += " A larger message would hold up all sources, until their queues overflow."
        yield _finding(ERROR, problem, fix, loses_data=True)
    else:
        problem += " A larger record would hold up this topic."
        yield _finding(WARNING, problem, _set(SIZE_LIMIT, needed))


def _holds_data(state: TopicState) -> bool:
    """Whether the topic's records matter. Receipts are sent again, and the changelog is rebuilt."""
    return state.topic in (INGRESS, REVOCATIONS, *EVENTS)


def _set(name: str, value: object) -> str:
    return f"Run `kafka-configs.sh --alter --topic TOPIC --add-config {name}={value}`."


def _finding(severity: Severity, problem: str, fix: str, loses_data: bool = False) -> Finding:
    return Finding(Server.KAFKA, severity, problem, fix, loses_data)
