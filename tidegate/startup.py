"""Roles start in any order: each waits here for what it needs, and says what that is."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

import psycopg
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from tidegate.background import BackgroundLoop
from tidegate.doctor.finding import Finding, Severity
from tidegate.doctor.postgres import check_postgres, checked_dsn
from tidegate.errors import Unavailable
from tidegate.settings import Settings, SettingsError
from tidegate.store.database import Connection, connect
from tidegate.store.migrate import pending_migrations
from tidegate.topics.admin import ensure_topics, raise_size_limits
from tidegate.topics.clients import client_config

log = logging.getLogger(__name__)
T = TypeVar("T")

_REMIND_SECONDS = 30


def _wait_for(what: str, attempt: Callable[[], T]) -> T:
    retry_on = (Unavailable, psycopg.OperationalError)
    loop = BackgroundLoop(f"waiting for {what}", retry_on=retry_on, remind_seconds=_REMIND_SECONDS)
    return loop.wait_for(attempt)


def wait_for_postgres(settings: Settings) -> Connection:
    """Return a connection as soon as Postgres accepts one."""
    dsn = checked_dsn(settings)

    def connection() -> Connection:
        try:
            return connect(dsn, "startup")
        except psycopg.OperationalError as error:
            raise Unavailable(str(error)) from None

    return _wait_for("Postgres (TIDEGATE_POSTGRES_DSN)", connection)


def wait_for_schema(settings: Settings) -> None:
    """Wait until the database is migrated. Raises `DatabaseTooNew` if it is ahead of this code."""

    def migrated() -> None:
        with wait_for_postgres(settings) as connection:
            if pending_migrations(connection):
                raise Unavailable("run `tidegate migrate`")

    _wait_for("the database schema", migrated)


def guard_postgres(settings: Settings) -> None:
    """Run the checks of Postgres that can lose data: refuse an error, and log a warning."""
    _refuse_data_loss(_wait_for("Postgres", lambda: list(check_postgres(settings))))


def warn_of_broker(settings: Settings) -> None:
    """Log what can lose data on the MQTT broker, as soon as it answers.

    This neither waits nor refuses, since a connector serves the sources that are safe.
    """
    from tidegate.doctor.rabbitmq import check_rabbitmq  # Only the connector needs httpx.

    def check() -> None:
        loop = BackgroundLoop("cannot check the broker for now", retry_seconds=5)
        _log_data_loss(loop.wait_for(lambda: list(check_rabbitmq(settings))))

    threading.Thread(target=check, name="broker-check", daemon=True).start()


def _refuse_data_loss(findings: list[Finding]) -> None:
    if errors := [each for each in findings if each.loses_data and each.severity is Severity.ERROR]:
        raise SettingsError(" ".join(f"{each.problem} {each.fix}" for each in errors))
    _log_data_loss(findings)


def _log_data_loss(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.loses_data:
            log.warning("%s can lose data: %s %s", finding.server, finding.problem, finding.fix)


def wait_for_kafka(settings: Settings) -> int:
    """Wait for Kafka, bring the topics up to date, and return the number of ingress partitions."""
    # A failed request says only that it timed out; the cause comes through this callback.
    causes: list[KafkaError] = []
    try:
        admin = AdminClient(client_config(settings), error_cb=causes.append, log_level=0)
    except KafkaException as error:
        raise SettingsError(f"TIDEGATE_KAFKA_*: {error.args[0].str()}") from None

    def topics() -> int:
        try:
            partitions = ensure_topics(admin, settings)
            raise_size_limits(admin, settings)
            return partitions
        except KafkaException as error:
            admin.poll(0)
            telling = [c for c in causes if c.code() != KafkaError._ALL_BROKERS_DOWN]
            causes.clear()
            # Not fatal: the other brokers of a new cluster may still be starting.
            if error.args[0].code() == KafkaError.INVALID_REPLICATION_FACTOR:
                raise Unavailable(f"TIDEGATE_KAFKA_REPLICATION: {error.args[0].str()}") from None
            raise Unavailable((telling[-1] if telling else error.args[0]).str()) from None

    partitions = _wait_for(f"Kafka at {settings.kafka_bootstrap} (TIDEGATE_KAFKA_*)", topics)
    if "kafka_partitions" in settings.model_fields_set and partitions != settings.kafka_partitions:
        log.warning("TIDEGATE_KAFKA_PARTITIONS has no effect: the topics have %d", partitions)
    return partitions
