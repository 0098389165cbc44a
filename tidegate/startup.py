"""Roles start in any order: each waits here for what it needs, and says what that is."""

import logging
from collections.abc import Callable
from typing import TypeVar

import psycopg
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from tidegate.background import BackgroundLoop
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
    dsn = settings.postgres_dsn.get_secret_value()
    try:
        psycopg.conninfo.conninfo_to_dict(dsn)
    except psycopg.ProgrammingError:
        # libpq's own message quotes the string, password and all.
        raise SettingsError("TIDEGATE_POSTGRES_DSN: not a libpq connection string") from None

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
