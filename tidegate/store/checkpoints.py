"""Ingress checkpoints: where a worker starts to read each partition of the ingress topic.

A checkpoint is written after the commits that it covers, so a replica or a dump that has it has
them too. That holds only within one *incarnation*: one run of one server, on one copy of the data.
What a worker knows of one incarnation says nothing about the next.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tidegate.store.database import Connection, as_json
from tidegate.store.queries import load_queries

_SQL = load_queries("checkpoints")


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """Every partition's checkpoint, as one incarnation of the database had it."""

    incarnation: str
    offsets: Mapping[int, int]

    def start_offset(self, partition: int, committed: int) -> int:
        """Return where to start reading, given the offset that the group has committed to Kafka.

        The committed offset counts if it is lower, so that an operator can have records read
        again, and if the partition has no checkpoint yet, as after an upgrade.
        """
        return min(committed, self.offsets.get(partition, committed))


def read_incarnation(connection: Connection) -> str:
    """Return a name that changes whenever the database may have lost commits."""
    return str(connection.execute(_SQL["incarnation"]).fetchall()[0][0])


def read(connection: Connection, topic_id: str) -> Checkpoints:
    """Read the checkpoints. One that was made in an earlier topic of the same name counts as 0."""
    incarnation = read_incarnation(connection)
    return Checkpoints(incarnation, dict(connection.execute(_SQL["read"], [topic_id]).fetchall()))


def save(
    connection: Connection, incarnation: str, topic_id: str, offsets: Mapping[int, int]
) -> bool:
    """Store offsets, by partition. Returns False, and stores none, in another incarnation."""
    if read_incarnation(connection) != incarnation:
        return False
    if offsets:
        connection.execute(_SQL["save"], [topic_id, as_json(offsets)])
    return True
