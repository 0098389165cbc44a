"""Reads and replaces what Tidegate's own tables may hold of a device's values."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from tidegate.db.connections import Connection, fetch_as
from tidegate.db.queries import load_queries
from tidegate.sources.store import Source

_SQL = load_queries(__name__)

ERASED = "(erased, since it may have quoted an erased column)"
# A breaker's reason: see `breaker.write_failed`. Python and Postgres both read this pattern.
QUOTING_REASON = r"(mirror writes failed: )(?:.|\n)*"
ERASED_REASON = rf"\1{ERASED}"


class StagedPayload(NamedTuple):
    id: int
    payload: bytes


class Letter(NamedTuple):
    id: int
    source_table: str | None
    code: str
    detail: str
    payload: bytes | None


def staged_payloads(connection: Connection, lineage_id: int) -> Iterator[StagedPayload]:
    after = 0
    while page := fetch_as(
        connection, StagedPayload, _SQL["staged"], [lineage_id, after], binary=True
    ):
        yield from page
        after = page[-1].id


def replace_staged(connection: Connection, lineage_id: int, staged: StagedPayload) -> None:
    connection.execute(_SQL["replace_staged"], [staged.payload, lineage_id, staged.id])


def letters(connection: Connection, source_id: int, table: str) -> Iterator[Letter]:
    """Yield the dead letters that are, or may be, of this table."""
    after = 0
    while page := fetch_as(
        connection, Letter, _SQL["letters"], [source_id, table, after], binary=True
    ):
        yield from page
        after = page[-1].id


def replace_letter(connection: Connection, letter: Letter) -> None:
    connection.execute(_SQL["replace_letter"], [letter.payload, letter.detail, letter.id])


def review_ids(connection: Connection, source_id: int, table: str) -> list[int]:
    return [number for (number,) in connection.execute(_SQL["reviews"], [source_id, table])]


def erase_errors(connection: Connection, source: Source, table: str) -> None:
    """Replace Postgres's words in the table's past events and controls."""
    values = {"source": source.name, "source_id": source.id, "table": table, "erased": ERASED}
    values |= {"quoting": QUOTING_REASON, "replacement": ERASED_REASON}
    connection.execute(_SQL["control_reasons"], values)
    connection.execute(_SQL["event_errors"], values)


def delete_replies(connection: Connection, device_ids: Collection[int]) -> None:
    """Delete these devices' answers to verify, which can hold rows."""
    connection.execute(_SQL["replies"], [list(device_ids)])
