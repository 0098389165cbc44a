"""Deduplication records and delete tombstones, for batches that arrive twice or late."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from sys import byteorder
from uuid import UUID

from psycopg.rows import dict_row

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.ingest.rules import DedupEntry, Mark
from tidegate.lineages.rules.changes import Version
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.batch import Batch

_SQL = load_queries(__name__)
MAX_OUTRANKED = 1000
"""How many of a lineage's past epochs are remembered."""


class DedupLog:
    """Remembers accepted batches and outranked epochs, including those of this transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._entries: defaultdict[tuple[int, int], list[DedupEntry]] = defaultdict(list)
        self._outranked: dict[tuple[int, str], int] = {}

    def recall(self, lineage: Lineage, batch: Batch) -> Iterator[DedupEntry]:
        """Yield the remembered batches that could hold one of this batch's sequence numbers."""
        first, last = batch.first_commit_seq, batch.last_commit_seq
        for entry in self._entries.get((lineage.id, lineage.epoch_rank), ()):
            if entry.first_seq <= last and entry.last_seq >= first:
                yield entry
        numbers = list(batch.rows.seqs) or [first]
        values = [lineage.id, lineage.epoch_rank, first, last, numbers, numbers]
        with self._connection.cursor(row_factory=dict_row, binary=True) as cursor:
            for row in cursor.execute(_SQL["recall"], values):
                marks = _unpack(row["marks"])
                yield DedupEntry(str(row["batch_id"]), row["first_seq"], row["last_seq"], marks)

    def remember(self, lineage: Lineage, entry: DedupEntry) -> None:
        self._entries[lineage.id, lineage.epoch_rank].append(entry)

    def outranked(self, lineage: Lineage | None, epoch: str | None) -> tuple[str, ...]:
        """Return the epoch, in a tuple, if a later epoch of the lineage has replaced it."""
        if not (lineage and lineage.epoch_rank and epoch) or epoch == lineage.journal_epoch:
            return ()
        pair = (lineage.id, epoch)
        found = (
            pair in self._outranked or self._connection.execute(_SQL["is_outranked"], pair).rowcount
        )
        return (epoch,) if found else ()

    def outrank(self, lineage: Lineage, epoch: str) -> None:
        self._outranked[lineage.id, epoch] = lineage.epoch_rank

    def save(self) -> None:
        """Write what this transaction remembered. The lineages must be saved first."""
        if outranked := [(*pair, rank) for pair, rank in self._outranked.items()]:
            self._connection.execute(_SQL["outrank"], [as_json(outranked)])
        if ids := {lineage_id for lineage_id, _, rank in outranked if rank > MAX_OUTRANKED}:
            values = {"ids": list(ids), "kept": MAX_OUTRANKED}
            self._connection.execute(_SQL["forget_epochs"], values)
        if not self._entries:
            return
        with self._connection.cursor() as cursor, cursor.copy(_SQL["remember"]) as copy:
            copy.set_types(["int8", "int4", "uuid", "int8", "int8", "bytea"])
            for epoch, entries in self._entries.items():
                for each in entries:
                    seqs = (each.first_seq, each.last_seq)
                    copy.write_row((*epoch, UUID(each.batch_id), *seqs, _pack(each.marks)))


def tombstones(connection: Connection, lineage_id: int, keys: Iterable[str]) -> dict[str, Version]:
    found = connection.execute(_SQL["tombstones"], [lineage_id, as_json(list(keys))])
    return {key: (rank, seq) for key, rank, seq in found}


def record_tombstones(connection: Connection, deletes: Mapping[int, Mapping[str, Version]]) -> None:
    """Remember deletes, given by lineage, so that a late change cannot revive their rows."""
    if rows := [(n, key, *at) for n, keys in deletes.items() for key, at in keys.items()]:
        connection.execute(_SQL["bury"], [as_json(rows)])


def _pack(marks: list[Mark]) -> bytes:
    return _little_endian(array("q", chain.from_iterable(marks))).tobytes()


def _unpack(stored: bytes) -> list[Mark]:
    numbers = _little_endian(array("q", stored))
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _little_endian(numbers: "array[int]") -> "array[int]":
    if byteorder == "big":
        numbers.byteswap()
    return numbers
