"""Whether a part answers as its clients need it to."""

import logging
import socket
from urllib.parse import urlsplit

import httpx
import psycopg
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tidegate.local.endpoints import Endpoints

SERVERS = ("postgres", "kafka", "broker")
TIMEOUT_SECONDS = 2

# A refused connection is an answer here, and no reason for librdkafka to write to the terminal.
_unheard = logging.Logger(__name__, logging.CRITICAL)


def is_ready(part: str, endpoints: Endpoints) -> bool:
    return why_not_ready(part, endpoints) is None


def why_not_ready(part: str, endpoints: Endpoints) -> str | None:
    try:
        match part:
            case "postgres":
                psycopg.connect(endpoints.postgres_dsn, connect_timeout=TIMEOUT_SECONDS).close()
                return None
            case "kafka":
                led = _kafka_leads_every_partition(endpoints.kafka_bootstrap)
                return None if led else "a partition has no leader"
            case "broker":
                check = f"{endpoints.broker_admin_url}/api/health/checks/ready-to-serve-clients"
                return _complaint(check)
            case _:
                return _complaint(f"{endpoints.monitor_urls[part]}/readyz")
    except (OSError, psycopg.OperationalError, KafkaException, httpx.TransportError) as error:
        return " ".join(str(error).split()) or type(error).__name__


def _kafka_leads_every_partition(bootstrap: str) -> bool:
    _connect(f"//{bootstrap.partition(',')[0]}")
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0}, logger=_unheard)
    cluster = admin.list_topics(timeout=TIMEOUT_SECONDS)
    return bool(cluster.brokers) and all(
        partition.leader >= 0
        for topic in cluster.topics.values()
        for partition in topic.partitions.values()
    )


def _complaint(url: str) -> str | None:
    # An HTTP client takes some 20 ms to make, which a starting server has more use for.
    _connect(url)
    response = httpx.get(url, timeout=TIMEOUT_SECONDS, trust_env=False)
    return None if response.is_success else response.text.strip() or response.reason_phrase


def _connect(url: str) -> None:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    socket.create_connection((parts.hostname, port), TIMEOUT_SECONDS).close()
