"""Notes that messages were lost, for the tables whose devices will not send them again.

Those are the tables of base-protocol devices. The sweep turns each note into a gap.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.lineages.rules.gaps import Loss
from tidegate.lineages.store import Share

_SQL = load_queries(__name__)


class Reach(NamedTuple):
    """The tables that a lost message may have been for. None means any."""

    source_id: int | None = None
    partition: int | None = None
    device: str | None = None
    source_table: str | None = None


def note_loss(connection: Connection, loss: Loss, reach: Iterable[Reach]) -> None:
    if rows := [each._asdict() for each in set(reach)]:
        connection.execute(_SQL["add"], {"cause": loss.value, "reach": as_json(rows)})


def lineages_with_losses(connection: Connection, share: Share) -> list[tuple[str, int]]:
    """Return the source and id of each such lineage in the share."""
    return connection.execute(_SQL["lineages"], share._asdict()).fetchall()


def take_losses(connection: Connection, lineage_ids: Collection[int]) -> list[tuple[int, Loss]]:
    """Remove and return the notes of these lineages, which the caller has locked."""
    taken = connection.execute(_SQL["take"], [list(lineage_ids)])
    return [(lineage_id, Loss(cause)) for lineage_id, cause in taken]
