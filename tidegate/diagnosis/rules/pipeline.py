"""Causes that hold up every device of a source."""

from collections.abc import Iterator

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, tidegate
from tidegate.outbox.rules import TO_DEVICES, Lane
from tidegate.sources.models import FULL_PERCENT
from tidegate.terminal import counted, size
from tidegate.topics.kafka import CONTROLS, INGRESS, is_row_topic

WORKER_SILENT_SECONDS = 10  # A worker sends a heartbeat every two seconds.
_INGESTING_SECONDS = 20  # `ingested_at` is the start of a period of 10 s.
HALTED_SECONDS = 10
RECENT_OVERFLOW_SECONDS = 120
_FAILING_WORK = {
    "ingest": "Messages cannot be ingested",
    "checkpoint": "The workers' place in Kafka cannot be read or saved",
    "replay": "Staged rows cannot be replayed",
    "relay": "Controls, receipts and events cannot be relayed",
    "sweep": "Holds cannot be released, or schemas approved by policy",
    "presence": "Devices that go offline or come back cannot be announced",
}


def pipeline_findings(facts: Facts) -> Iterator[Finding]:
    """Yield what holds up the whole source. A stall is reported only if no role is down."""
    stopped = [*_worker_findings(facts), *_connector_findings(facts)]
    yield from stopped or _stall_findings(facts)
    yield from _queue_findings(facts)
    if hazard := facts.pipeline.queue_hazard:
        yield Finding(
            Cause.SOURCE_QUEUE_UNSAFE,
            "The source's queue can lose messages that the broker acknowledged",
            details=[hazard],
            advice="Change the broker's setting. Tidegate's device agent resends what was lost.",
            command=tidegate("doctor"),
        )


def _worker_findings(facts: Facts) -> Iterator[Finding]:
    pipeline = facts.pipeline
    if facts.age(pipeline.worker_seen_at) > WORKER_SILENT_SECONDS:
        yield Finding(
            Cause.WORKERS_DOWN,
            "The workers are down",
            pipeline.worker_seen_at,
            [f"Nothing reaches Postgres. {size(pipeline.in_flight_bytes)} wait in Kafka."],
            {"in_flight_bytes": pipeline.in_flight_bytes},
            "Start a worker. If one runs, its log says what it waits for.",
            tidegate("run worker"),
        )
    elif failing := _failure_findings(facts):
        yield from failing
    else:
        for lane in pipeline.lanes:
            if lane.is_stuck and lane.topic in TO_DEVICES:
                what = "Pauses and resumes" if lane.topic == CONTROLS.name else "Receipts"
                effect = f"{what} do not reach the devices meanwhile."
                yield _lane_finding(Cause.OUTBOX_STUCK, lane, effect)


def event_findings(facts: Facts) -> Iterator[Finding]:
    """Yield the topics whose events wait or were dropped. That holds up no device and no row."""
    if facts.age(facts.pipeline.worker_seen_at) > WORKER_SILENT_SECONDS:
        return
    for lane in facts.pipeline.lanes:
        if lane.is_stuck and lane.topic not in TO_DEVICES and not is_row_topic(lane.topic):
            effect = "They wait in Postgres, up to outbox_bytes_per_topic. Rows are not held up."
            yield _lane_finding(Cause.EVENTS_DELAYED, lane, effect)
        if lane.dropped_events:
            yield Finding(
                Cause.EVENTS_DROPPED,
                f"{counted(lane.dropped_events, 'event')} never reached {lane.name}",
                lane.last_dropped_at,
                ["They were the oldest of more than outbox_bytes_per_topic that waited for it."],
                {"dropped_events": lane.dropped_events},
                "Tell the topic's consumers.",
                problem=lane.is_stuck,
            )


def _lane_finding(cause: Cause, lane: Lane, effect: str) -> Finding:
    return Finding(
        cause,
        f"Nothing is reaching {lane.name}",
        lane.oldest_at,
        [*filter(None, [lane.error]), effect],
        advice="Check Kafka and that topic. What waits is published once it is well.",
        command=tidegate("doctor"),
    )


def _failure_findings(facts: Facts) -> list[Finding]:
    """Return the oldest failure of each service that stands between a device and the mirror."""
    found: dict[str, Finding] = {}
    for failure in facts.pipeline.failures:
        if failure.service in _FAILING_WORK.keys() - found.keys():
            found[failure.service] = Finding(
                Cause.WORKER_FAILING,
                _FAILING_WORK[failure.service],
                failure.since,
                [failure.error],
                advice="Fix what the error names. The workers keep trying, and lose nothing.",
            )
    return list(found.values())


def _connector_findings(facts: Facts) -> Iterator[Finding]:
    if facts.presence == "broker_down":
        advice = "Check RabbitMQ. Devices buffer their rows meanwhile."
        yield Finding(Cause.BROKER_DOWN, "The broker does not answer", advice=advice)
    if not facts.pipeline.enabled:
        yield Finding(
            Cause.SOURCE_DISABLED,
            "The source is disabled",
            facts.pipeline.connector_seen_at,
            ["Its messages wait in its queue at the broker."],
            command=tidegate("sources enable", facts.source),
        )
    elif not facts.pipeline.has_connector:
        yield Finding(
            Cause.CONNECTOR_DOWN,
            "No connector has the source",
            facts.pipeline.connector_seen_at,
            ["Its messages wait in its queue at the broker."],
            advice="Start a connector. If one runs, its log says what it waits for.",
            command=tidegate("run connector"),
        )


def _stall_findings(facts: Facts) -> Iterator[Finding]:
    pipeline = facts.pipeline
    figures = {"in_flight_bytes": pipeline.in_flight_bytes, "queue_bytes": pipeline.queue_bytes}
    amounts = f"{size(pipeline.in_flight_bytes)} are in flight"
    since = pipeline.halted_since
    is_halted = since is not None and facts.age(since) > HALTED_SECONDS
    is_only_slow = is_halted and facts.age(pipeline.ingested_at) < _INGESTING_SECONDS
    if pipeline.stalled_since and not is_only_slow:
        where = "The connector is not passing them on to Kafka."
        advice = "Check Kafka and the broker, and read the connector's log."
        if pipeline.stalled_partition is not None:
            where = f"The oldest is in partition {pipeline.stalled_partition} of {INGRESS.name}."
            advice = "Check Kafka, then Postgres's locks and disk space, and the workers' /readyz."
        yield Finding(
            Cause.INGEST_STALLED,
            "The source's messages wait, and are not being taken in",
            pipeline.stalled_since,
            [where, f"{amounts}, and {size(pipeline.queue_bytes)} at the broker."],
            figures,
            advice,
        )
    elif is_halted:
        yield Finding(
            Cause.SOURCE_HALTED,
            "The source is at its in-flight bound",
            since,
            [f"{amounts}, of {size(facts.policy.in_flight_bytes)}. The workers are behind."],
            figures,
            "Add a worker, or find what slows Postgres down.",
            tidegate("run worker"),
        )


def _queue_findings(facts: Facts) -> Iterator[Finding]:
    pipeline, limit = facts.pipeline, facts.policy.incoming_queue_bytes
    figures = {
        "queue_bytes": pipeline.queue_bytes,
        "queue_messages": pipeline.queue_messages,
        "queue_limit_bytes": limit,
        "overflows": pipeline.overflows,
    }
    messages = counted(pipeline.queue_messages, "message")
    details = [f"It holds {messages}: {size(pipeline.queue_bytes)} of {size(limit)}."]
    last = pipeline.last_overflow_at
    overflowing = facts.age(last) < RECENT_OVERFLOW_SECONDS
    if last and overflowing:
        details.append(
            f"It has refused {counted(pipeline.overflows, 'message')}, the last {facts.ago(last)}."
            " Tidegate's device agent sends them again."
        )
    if refused := pipeline.too_large_bytes:
        yield Finding(
            Cause.SOURCE_QUEUE_FULL,
            "The source's queue is too small for a message",
            last,
            [f"Its limit is {size(limit)}, and it has refused a message of {size(refused)}."],
            figures,
            "Give it more room. Tidegate's device agent then sends the message again.",
            tidegate("policy set", facts.source, f"incoming_queue_bytes={10 * refused}"),
        )
    # Large messages overflow a queue well short of its cap.
    elif pipeline.queue_bytes * 100 >= limit * FULL_PERCENT or (
        overflowing and pipeline.queue_bytes
    ):
        yield Finding(
            Cause.SOURCE_QUEUE_FULL,
            "The source's queue is full",
            pipeline.queue_full_since,
            details,
            figures,
            "It empties once a connector and the workers keep up. Meanwhile, give it more room.",
            tidegate("policy set", facts.source, f"incoming_queue_bytes={2 * limit}"),
        )
    elif overflowing:
        summary = "The source's queue overflowed, and has room again"
        yield Finding(Cause.SOURCE_OVERFLOWED, summary, last, details, figures, problem=False)
    elif pipeline.queue_messages:
        summary = "Messages wait in the source's queue"
        yield Finding(Cause.SOURCE_QUEUED, summary, None, details, figures, problem=False)
