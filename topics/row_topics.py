"""The names of the topics that row events go to."""

import hashlib
import re
from collections.abc import Iterator
from datetime import timedelta

from tidegate.topics.kafka import Topic

PREFIX = "integration.rows."
_LONGEST_NAME = 249
_REFUSED = re.compile(r"[^A-Za-z0-9_-]")


def row_topic(name: str) -> Topic:
    return Topic(name, "device/the row's key", "Each change to a table's rows", timedelta(days=7))


def topic_names(source: str, table: str) -> Iterator[str]:
    """Yield the names that a table's topic may have, best first. They depend on nothing else."""
    name, digest = f"{PREFIX}{source}.{_REFUSED.sub('_', table)}", f"{source}/{table}".encode()
    if table and not _REFUSED.search(table) and len(name) <= _LONGEST_NAME:
        yield name
    while True:
        digest = hashlib.sha256(digest).digest()
        yield f"{name[: _LONGEST_NAME - 9]}_{digest.hex()[:8]}"
