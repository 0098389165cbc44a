"""The erased values and the marks of erased rows, as digests."""

from collections.abc import Collection, Iterable

from msgspec import convert

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.erasure.rows.identity import Mark
from tidegate.erasure.rows.rules import ErasedValue, Sieve
from tidegate.lineages.rules.state import Lineage

_SQL = load_queries(__name__)


def values_of(connection: Connection, source: str, table: str | None = None) -> list[ErasedValue]:
    found = connection.execute(_SQL["values"], {"source": source, "table": table})
    return [convert(each, ErasedValue) for (each,) in found]


def add_value(connection: Connection, source: str, value: ErasedValue) -> int:
    """Store an erased value, unless it is stored already, and return its id."""
    place = [source, value.source_table, value.device, list(value.names), value.salt, value.digest]
    return int(connection.execute(_SQL["add_value"], place).fetchall()[0][0])


def remove_value(connection: Connection, source: str, value: ErasedValue) -> None:
    """Let a value's rows in again, also those that are marked."""
    place = [source, value.source_table, value.device, value.digest]
    connection.execute(_SQL["remove_value"], place)


def marks_of(connection: Connection, keys: Collection[tuple[str, str]]) -> list[Mark]:
    """Return the marks under these pairs of a device and a key's digest."""
    arrays = [[device for device, _ in keys], [digest for _, digest in keys]]
    return fetch_as(connection, Mark, _SQL["marks"], arrays) if keys else []


def stale_marks(connection: Connection, lineage_ids: Collection[int]) -> list[Mark]:
    return fetch_as(connection, Mark, _SQL["stale"], [list(lineage_ids)])


def save_marks(connection: Connection, marks: Iterable[Mark]) -> None:
    by_key = {
        (e.device, e.lineage_id, e.key_digest, e.value_id, e.epoch_rank, e.commit_seq): e
        for e in marks
    }
    if by_key:
        connection.execute(_SQL["save_marks"], [as_json(list(by_key.values()))])


def remove_marks(connection: Connection, marks: Collection[Mark]) -> None:
    """Remove these marks, and any other that their lineages have for the same key and value."""
    if marks:
        connection.execute(_SQL["remove_marks"], [as_json(list(marks))])


def put_in_force(connection: Connection, lineage_id: int, values: Iterable[ErasedValue]) -> None:
    connection.execute(_SQL["put_in_force"], [lineage_id, [each.id for each in values]])


def suspend(connection: Connection, values: Iterable[ErasedValue]) -> None:
    """Have ingest leave these values' marks alone, until a job has put them in force again."""
    connection.execute(_SQL["suspend"], [[each.id for each in values]])


def marked(
    connection: Connection, sieve: Sieve, device: str, keys: Collection[str]
) -> list[tuple[str, Mark]]:
    """Return a device's marks under these keys, each with its key."""
    by_digest = {digest: key for key in keys for digest in sieve.key_digests(key)}
    marks = marks_of(connection, [(device, digest) for digest in by_digest])
    return [(by_digest[each.key_digest], each) for each in marks]


def erased_keys(connection: Connection, lineage: Lineage, keys: Collection[str]) -> set[str]:
    """Return the keys under which a lineage's device has an erased row."""
    sieve = Sieve(values_of(connection, lineage.source, lineage.source_table))
    found = marked(connection, sieve, lineage.device, keys)
    return {key for key, mark in found if mark.is_present and mark.lineage_id == lineage.id}


def count_present(connection: Connection, device_id: int) -> dict[str, int]:
    """Count, by table, the erased rows that a device has not deleted."""
    return dict(connection.execute(_SQL["count_present"], [device_id]).fetchall())


def replace_staged(
    connection: Connection, lineage_id: int, batch_id: int, payload: bytes, fresh: list[int]
) -> None:
    connection.execute(_SQL["replace_staged"], [payload, fresh, len(fresh), lineage_id, batch_id])


def noted_keys(connection: Connection, lineage_id: int) -> list[str]:
    """Return the keys that a lineage has in Tidegate's tables of deleted and of late rows."""
    return [key for (key,) in connection.execute(_SQL["noted_keys"], {"lineage": lineage_id})]


def forget_keys(connection: Connection, lineage_id: int, keys: list[str]) -> None:
    connection.execute(_SQL["forget_keys"], {"lineage": lineage_id, "keys": keys})
