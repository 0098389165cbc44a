"""Checks the Kafka cluster and Tidegate's topics."""

from collections.abc import Iterator

from tidegate.doctor.finding import Finding, Server, Severity
from tidegate.settings import Settings
from tidegate.topics import kafka
from tidegate.topics.clients import admin_client


def check_kafka(settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with Kafka. Raises `Unavailable` if it does not answer."""
    with admin_client(settings) as admin:
        existing = admin.list_topics(timeout=5).topics
    if missing := [topic.name for topic in kafka.ALL if topic.name not in existing]:
        problem = f"These topics are missing: {', '.join(missing)}."
        yield Finding(Server.KAFKA, Severity.ERROR, problem, "Run `tidegate migrate`.")
