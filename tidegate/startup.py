"""Roles start in any order: each waits here for what it needs, and says what that is."""

import logging
import re
import time
from collections.abc import Callable
from typing import TypeVar

import psycopg
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from tidegate.settings import Settings, SettingsError
from tidegate.store.database import Connection, connect
from tidegate.store.migrate import pending_migrations
from tidegate.topics.admin import ensure_topics, raise_size_limits
from tidegate.topics.clients import client_config

log = logging.getLogger(__name__)
T = TypeVar("T")

_REPEAT_SECONDS = 30


class _NotYet(Exception):
    pass


def _wait(what: str, attempt: Callable[[], T]) -> T:
    said, said_at = "", 0.0
    while True:
        try:
            return attempt()
        except (_NotYet, psycopg.OperationalError) as error:
            cause = re.sub(r"\d+", "", str(error))  # Timings differ from one attempt to the next.
            if cause != said or time.monotonic() - said_at > _REPEAT_SECONDS:
                said, said_at = cause, time.monotonic()
                log.warning("waiting for %s: %s", what, " ".join(str(error).split()))
            time.sleep(0.5)


def wait_for_postgres(settings: Settings) -> Connection:
    dsn = settings.postgres_dsn.get_secret_value()
    try:
        psycopg.conninfo.conninfo_to_dict(dsn)
    except psycopg.ProgrammingError:
        # libpq's own message quotes the string, password and all.
        raise SettingsError("TIDEGATE_POSTGRES_DSN: not a libpq connection string") from None
    return _wait("Postgres (TIDEGATE_POSTGRES_DSN)", lambda: connect(dsn, "startup"))


def wait_for_schema(settings: Settings) -> None:
    """Raises `DatabaseTooNew` rather than wait for what will not happen."""

    def migrated() -> None:
        with wait_for_postgres(settings) as connection:
            if pending_migrations(connection):
                raise _NotYet("run `tidegate migrate`")

    _wait("the database schema", migrated)


def wait_for_kafka(settings: Settings) -> int:
    """Also brings the topics up to date. Returns the number of ingress partitions."""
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
                raise _NotYet(f"TIDEGATE_KAFKA_REPLICATION: {error.args[0].str()}") from None
            raise _NotYet((telling[-1] if telling else error.args[0]).str()) from None

    partitions = _wait(f"Kafka at {settings.kafka_bootstrap} (TIDEGATE_KAFKA_*)", topics)
    if "kafka_partitions" in settings.model_fields_set and partitions != settings.kafka_partitions:
        log.warning("TIDEGATE_KAFKA_PARTITIONS has no effect: the topics have %d", partitions)
    return partitions
