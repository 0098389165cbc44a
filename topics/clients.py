"""Settings for confluent-kafka's clients."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from tidegate.errors import Unavailable
from tidegate.settings import Settings, SettingsError

_RECORD_OVERHEAD = 200_000


def max_record_bytes(settings: Settings) -> int:
    """Return the size limit of a record: the largest payload, with its key and headers.

    Producers and topics share this limit.
    """
    return max(settings.max_payload_bytes, 2_000_000) + _RECORD_OVERHEAD


def client_config(settings: Settings) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap.servers": settings.kafka_bootstrap,
        "security.protocol": settings.kafka_security_protocol,
        "reconnect.backoff.max.ms": 1000,
        # A frozen node accepts connections and answers nothing. Try another soon.
        "socket.connection.setup.timeout.ms": 3000,
        "enable.metrics.push": False,
        # A lost topic would come back with the broker's defaults, such as one partition.
        "allow.auto.create.topics": False,
        "logger": logging.getLogger("kafka"),
    }
    if settings.kafka_oauth_token_url:
        config["sasl.mechanism"] = settings.kafka_sasl_mechanism
        config["oauth_cb"] = lambda _: _oauth_credentials(settings)
    elif settings.kafka_security_protocol.startswith("SASL") and settings.kafka_sasl_password:
        config["sasl.mechanism"] = settings.kafka_sasl_mechanism
        config["sasl.username"] = settings.kafka_sasl_username
        config["sasl.password"] = settings.kafka_sasl_password.get_secret_value()
    files = {
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_cert_file,
        "ssl.key.location": settings.kafka_key_file,
    }
    return config | {name: str(path) for name, path in files.items() if path}


def _oauth_credentials(settings: Settings) -> tuple[str, float, str | None, dict[str, str]]:
    """Return a token as librdkafka wants it: with its expiry, principal and SASL extensions."""
    from tidegate.topics.oauth import current_token  # Few workers need httpx.

    token, extensions = current_token(settings), settings.kafka_oauth_extensions or {}
    return token.value, token.expires_at, settings.kafka_sasl_username, extensions


def producer_config(settings: Settings) -> dict[str, Any]:
    return client_config(settings) | {
        "enable.idempotence": True,
        # librdkafka's default would put a key on another partition than Faust and Java do.
        "partitioner": "murmur2_random",
        "message.max.bytes": max_record_bytes(settings),
        # Records go to a new leader only once the requests to the old one have ended.
        "socket.timeout.ms": 6000,
        "request.timeout.ms": 5000,
        "socket.nagle.disable": True,
        "linger.ms": 2,
    }


@contextmanager
def admin_client(settings: Settings) -> Iterator[AdminClient]:
    """Give a new admin client. A request that fails raises `Unavailable`, with the real cause."""
    if settings.kafka_oauth_token_url:
        _oauth_credentials(settings)  # Inside the client, a failure would lose its cause.
    # A failed request says only that it timed out; the cause comes through this callback.
    causes: list[KafkaError] = []
    try:
        admin = AdminClient(client_config(settings), error_cb=causes.append, log_level=0)
    except KafkaException as error:
        raise SettingsError(f"TIDEGATE_KAFKA_*: {error.args[0].str()}") from None
    try:
        yield admin
    except KafkaException as error:
        admin.poll(0)
        telling = [cause for cause in causes if cause.code() != KafkaError._ALL_BROKERS_DOWN]
        raise Unavailable((telling[-1] if telling else error.args[0]).str()) from None
