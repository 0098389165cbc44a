"""Roles start in any order: each waits here for what it needs, and says what that is.

It then runs those of the doctor's checks that can lose data.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import psycopg
from confluent_kafka import KafkaError, KafkaException

from tidegate.background import BackgroundLoop
from tidegate.db.connections import Connection, connect
from tidegate.db.migrate import pending_migrations
from tidegate.doctor.finding import Finding, Severity
from tidegate.doctor.postgres import check_postgres, checked_dsn
from tidegate.doctor.topics import check_changelog_partitions, check_topics
from tidegate.errors import Unavailable
from tidegate.settings import Settings, SettingsError
from tidegate.topics.admin import REFUSALS, ensure_topics, raise_size_limits
from tidegate.topics.clients import admin_client
from tidegate.topics.cluster import ClusterState, describe_cluster

log = logging.getLogger(__name__)
T = TypeVar("T")

_REMIND_SECONDS = 30
_WATCH_SECONDS = 10
# The other brokers of a new cluster may still be starting, or the operator's topics arriving.
_MAY_PASS = (KafkaError.INVALID_REPLICATION_FACTOR, KafkaError._UNKNOWN_TOPIC)
_PATIENCE_SECONDS = 120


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


def wait_for_kafka(settings: Settings) -> int:
    """Wait for Kafka, bring the topics up to date, and return the number of ingress partitions.

    Raises `SettingsError` if Kafka's refusal is permanent.
    """
    first_refused_at: float | None = None

    def topics() -> int:
        nonlocal first_refused_at
        with admin_client(settings) as admin:
            try:
                partitions = ensure_topics(admin, settings)
                raise_size_limits(admin, settings)
                return partitions
            except KafkaException as error:
                cause: KafkaError = error.args[0]
                if cause.code() not in REFUSALS:
                    raise
        refusal = f"{cause.str()}. {REFUSALS[cause.code()]}"
        first_refused_at = first_refused_at or time.monotonic()
        if cause.code() in _MAY_PASS and time.monotonic() - first_refused_at < _PATIENCE_SECONDS:
            raise Unavailable(refusal)
        raise SettingsError(refusal)

    partitions = _wait_for(_kafka_at(settings), topics)
    if "kafka_partitions" in settings.model_fields_set and partitions != settings.kafka_partitions:
        log.warning("TIDEGATE_KAFKA_PARTITIONS has no effect: the topics have %d", partitions)
    return partitions


def apply_record(settings: Settings) -> None:
    """Bring the two copies of the record of revocations in step, and apply what Postgres lost."""
    from tidegate.revocations.keeper import Keeper  # A connector needs none of it.

    def keep() -> None:
        with wait_for_postgres(settings) as connection:
            Keeper(settings).keep(connection)

    _wait_for("the record of revocations", keep)


def guard_postgres(settings: Settings) -> None:
    """Run the checks of Postgres that can lose data: refuse an error, and log a warning."""
    _refuse_data_loss(_wait_for("Postgres", lambda: list(check_postgres(settings))))


def guard_topics(settings: Settings) -> None:
    """Run the checks of the topics that can lose data: refuse an error, and log a warning."""
    _refuse_data_loss(list(check_topics(_wait_for_topics(settings), settings)))


def guard_worker_topics(settings: Settings) -> None:
    """Log the checks of the topics that can lose data, and refuse a changelog that cannot work.

    A worker refuses nothing else: the sooner it reads an unsafe topic, the less is lost.
    """
    cluster = _wait_for_topics(settings)
    _refuse(list(check_changelog_partitions(cluster)))
    _log_data_loss(check_topics(cluster, settings))


def watch_topics(settings: Settings) -> None:
    """End the process if the ingress topic is changed or made again so that it loses records.

    Ending loses nothing: the broker keeps what was not acknowledged, and then pushes back. A size
    limit that Tidegate manages is raised again instead.
    """

    def watch() -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with suppress(Unavailable, SettingsError), admin_client(settings) as admin:
                if errors := _data_loss_errors(check_topics(describe_cluster(admin), settings)):
                    log.error("stopping: %s", _sentences(errors))
                    os._exit(2)
                with suppress(KafkaException):
                    raise_size_limits(admin, settings)

    threading.Thread(target=watch, name="topic-watch", daemon=True).start()


def warn_of_broker(settings: Settings) -> None:
    """Log what can lose data on the MQTT broker, as soon as it answers.

    This neither waits nor refuses, since a role still serves the sources that are safe.
    """
    from tidegate.doctor.rabbitmq import check_rabbitmq  # A worker needs no httpx.

    def check() -> None:
        loop = BackgroundLoop("cannot check the broker for now", retry_seconds=5)
        _log_data_loss(loop.wait_for(lambda: list(check_rabbitmq(settings, try_forbidden=False))))

    threading.Thread(target=check, name="broker-check", daemon=True).start()


def _kafka_at(settings: Settings) -> str:
    return f"Kafka at {settings.kafka_bootstrap} (TIDEGATE_KAFKA_*)"


def _wait_for_topics(settings: Settings) -> ClusterState:
    def describe() -> ClusterState:
        with admin_client(settings) as admin:
            cluster = describe_cluster(admin)
        if cluster.missing:  # A broker may not have heard of a new topic yet.
            wait_for_kafka(settings)
            raise Unavailable(f"the topic {cluster.missing[0].name} is not visible yet")
        return cluster

    return _wait_for(_kafka_at(settings), describe)


def _data_loss_errors(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.loses_data and each.severity is Severity.ERROR]


def _refuse_data_loss(findings: list[Finding]) -> None:
    _refuse(_data_loss_errors(findings))
    _log_data_loss(findings)


def _refuse(findings: list[Finding]) -> None:
    if findings:
        raise SettingsError(_sentences(findings))


def _log_data_loss(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.loses_data:
            log.warning("%s can lose data: %s", finding.server, _sentences([finding]))


def _sentences(findings: list[Finding]) -> str:
    return " ".join(f"{finding.problem} {finding.fix}" for finding in findings)
