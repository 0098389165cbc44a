"""Names the topics that the relay cannot write to. Only a write shows that Kafka refuses one."""

from collections.abc import Iterator

from tidegate.db.connections import DatabaseError, connect
from tidegate.doctor.finding import Finding, Server, Severity
from tidegate.outbox import store as outbox
from tidegate.settings import Settings
from tidegate.terminal import counted, duration


def check_outbox(settings: Settings) -> Iterator[Finding]:
    """Yield what the relay has recorded in Postgres about each topic."""
    try:
        with connect(settings.postgres_dsn.get_secret_value(), "doctor") as connection:
            connection.execute("SET statement_timeout = '5s'")
            lanes = outbox.lanes(connection)
    except DatabaseError:  # The checks of Postgres say why.
        return
    for lane in lanes:
        if lane.error:
            waited = duration(lane.waiting_seconds)
            problem = f"{lane.name} has taken no write for {waited}: {lane.error.rstrip('.')}."
            fix = "Correct the topic's settings, rights or replicas. What waits is then published."
            yield Finding(Server.KAFKA, Severity.ERROR, problem, fix)
        if lane.dropped_events:
            dropped = counted(lane.dropped_events, "event")
            problem = f"{lane.name} lacks {dropped}, dropped while it took no write."
            fix = "Tell its consumers. To keep more, raise TIDEGATE_OUTBOX_BYTES_PER_TOPIC."
            yield Finding(Server.KAFKA, Severity.WARNING, problem, fix)
