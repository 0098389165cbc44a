"""Staged batches. Each is kept whole, as the device sent it, and decoded again when it is read."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.ingest.cuts.rules import Entry
from tidegate.ingest.rules import Admission
from tidegate.lineages.rules.changes import Need, Segment, cut_segment
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import Share
from tidegate.schemas.batch import Kind
from tidegate.schemas.decode_batch import decode_rows, decode_telemetry
from tidegate.schemas.envelope import without_bom
from tidegate.schemas.values import Value

_SQL = load_queries(__name__)
_DECODERS = {"rows": decode_rows, "telemetry": decode_telemetry}
_SAMPLE_ROWS, _SAMPLE_BYTES = 2000, 4_000_000


class Place(NamedTuple):
    lineage_id: int
    id: int


class StagedBatch(NamedTuple):
    lineage_id: int
    id: int
    review_id: int
    epoch_rank: int
    late: bool
    fresh: list[int] | None
    staged_at: datetime
    payload: bytes
    needs: list[list[Any]] | None = None

    def segment(self, lineage: Lineage) -> Segment:
        batch = _DECODERS[lineage.kind](without_bom(self.payload))
        admission = Admission(self.fresh, self.late)
        place = (self.review_id, self.epoch_rank)
        segment = cut_segment(lineage, batch, *place, admission, self.payload)
        segment.arrived_at, segment.needs = self.staged_at, _needs(self.needs)
        return segment


class ReplayCandidate(NamedTuple):
    """A lineage with staged batches that the mirror may take."""

    source: str
    lineage_id: int
    due_in: float
    """Seconds until its next attempt. Zero or less means now."""
    next_batch_bytes: int


def replay_queue(
    connection: Connection, share: Share, lane: int, lanes: int, skip: Collection[str] = ()
) -> list[ReplayCandidate]:
    """List the lineages of one replay lane, the one that has waited longest first."""
    values = share._asdict() | {"lane": lane, "lanes": lanes, "skip": list(skip)}
    return fetch_as(connection, ReplayCandidate, _SQL["replay_queue"], values)


def insert(connection: Connection, segments: Sequence[Segment]) -> None:
    if not segments:
        return
    with connection.cursor() as cursor, cursor.copy(_SQL["insert"]) as copy:
        copy.set_types(
            ["int8", "int8", "int4", "bool", "int4[]", "int4", "int4", "bytea", "int8", "jsonb"]
        )
        for each in segments:
            place = (each.lineage.id, each.review_id, each.epoch_rank)
            sizes = (len(each.rows), len(each.payload))
            cut = (each.batch.last_commit_seq, each.needs or None)
            copy.write_row(
                (*place, each.admission.late, each.admission.fresh, *sizes, each.payload, *cut)
            )


def oldest(connection: Connection, lineage_ids: Sequence[int], size: int) -> list[StagedBatch]:
    """Read each lineage's first batch, and those after it that stay within `size` bytes."""
    values = {"ids": as_json(lineage_ids), "size": size, "most": max(1, 2000 // len(lineage_ids))}
    return fetch_as(connection, StagedBatch, _SQL["oldest"], values, binary=True)


def entries(
    connection: Connection, lineage_ids: Sequence[int], most: int | None
) -> dict[int, list[Entry]]:
    """Describe each lineage's first staged batches, without reading their rows."""
    found: dict[int, list[Entry]] = {}
    rows = connection.execute(_SQL["entries"], [as_json(lineage_ids), most], binary=True)
    for lineage_id, number, rank, last_seq, size, staged_at, needs in rows:
        entry = Entry(number, rank, last_seq, size, staged_at, _needs(needs))
        found.setdefault(lineage_id, []).append(entry)
    return found


def _needs(stored: list[list[Any]] | None) -> list[Need]:
    return [Need(*each) for each in stored or ()]


def read_from(connection: Connection, lineage_id: int, first_id: int) -> Iterator[StagedBatch]:
    """Yield a lineage's staged batches from `first_id` on, reading one at a time."""
    while found := fetch_as(
        connection, StagedBatch, _SQL["next"], [lineage_id, first_id], binary=True
    ):
        yield (batch := found[0])
        first_id = batch.id + 1


def remove(connection: Connection, places: Sequence[Place]) -> None:
    if places:
        connection.execute(_SQL["remove"], [as_json(places)])


def remove_all(connection: Connection, lineage_id: int) -> None:
    connection.execute(_SQL["remove_all"], [lineage_id])


def sample_rows(connection: Connection, review_id: int, kind: Kind) -> list[dict[str, Value]]:
    """Return some of the first rows that were staged with a schema."""
    samples: list[dict[str, Value]] = []
    values = {"review_id": review_id, "rows": _SAMPLE_ROWS, "size": _SAMPLE_BYTES}
    for (payload,) in connection.execute(_SQL["samples"], values, binary=True):
        batch = _DECODERS[kind](without_bom(payload))
        samples += [row.row for row in batch.rows if row.row is not None]
    return samples
