"""Ingress checkpoints: where a worker starts to read each partition of the ingress topic.

A checkpoint is written after the commits that it covers, so any replica or dump that has the
checkpoint also has those commits. That holds only within one *incarnation*: one run of one server,
on one copy of the data. When the incarnation changes, a worker must read its checkpoints again.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.ingest.store.pending_gaps import Reach, note_loss
from tidegate.lineages.rules.gaps import Loss

_SQL = load_queries(__name__)


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """Every partition's checkpoint, as one incarnation of the database had it."""

    incarnation: str
    offsets: Mapping[int, int]
    firsts: Mapping[int, int] = field(default_factory=dict)
    """Where Kafka's partitions are known to begin."""

    def start_offset(self, partition: int, committed: int) -> int:
        """Return where to start reading, given the offset that the group has committed to Kafka.

        The committed offset counts if it is lower, so that an operator can have records read
        again, and if the partition has no checkpoint yet, as after an upgrade.
        """
        start = min(committed, self.offsets.get(partition, committed))
        return max(start, self.firsts.get(partition, 0))


def read_incarnation(connection: Connection) -> str:
    """Return a name that changes whenever the database may have lost commits."""
    return str(connection.execute(_SQL["incarnation"]).fetchall()[0][0])


def read(
    connection: Connection, topic_id: str, firsts: Mapping[int, int] | None = None
) -> Checkpoints:
    """Read the checkpoints. One from an earlier topic of the same name restarts at 0.

    One that is below its partition's first offset, as `firsts` gives it, moves up to that.
    """
    incarnation, firsts = read_incarnation(connection), firsts or {}
    with connection.transaction():
        _note_lost_records(connection, connection.execute(_SQL["restart"], {"topic_id": topic_id}))
        _note_lost_records(connection, connection.execute(_SQL["skip_expired"], [as_json(firsts)]))
        return Checkpoints(incarnation, dict(connection.execute(_SQL["read"]).fetchall()), firsts)


def save(
    connection: Connection,
    incarnation: str,
    topic_id: str,
    offsets: Mapping[int, int],
    skipped_to: Mapping[int, int],
) -> bool:
    """Store offsets, by partition. Returns False, and stores none, in another incarnation.

    `skipped_to` has the offsets at which Kafka went on, where it lacked the records before them.
    """
    if read_incarnation(connection) != incarnation:
        return False
    if offsets:
        with connection.transaction():
            if skipped_to:
                behind = connection.execute(_SQL["behind"], [as_json(skipped_to)])
                _note_lost_records(connection, behind)
            connection.execute(_SQL["save"], [topic_id, as_json(offsets)])
    return True


def _note_lost_records(connection: Connection, partitions: Iterable[tuple[int]]) -> None:
    note_loss(connection, Loss.KAFKA_LOST_RECORDS, [Reach(partition=n) for (n,) in partitions])
