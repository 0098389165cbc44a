"""Reads and replaces a device's values, in Tidegate's own tables and in users' tables."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.mirror.rules.mapping import RESIDUE
from tidegate.mirror.tables import quoted, run
from tidegate.sources.store import Source

_SQL = load_queries(__name__)

ERASED = "(erased, since it may have quoted an erased value)"
# A breaker's reason: see `breaker.write_failed`. Python and Postgres both read this pattern.
QUOTING_REASON = r"(mirror writes failed: )(?:.|\n)*"
ERASED_REASON = rf"\1{ERASED}"


class StagedPayload(NamedTuple):
    lineage_id: int
    id: int
    payload: bytes


class Letter(NamedTuple):
    id: int
    device: str
    source_table: str | None
    code: str
    detail: str
    payload: bytes | None


def staged_payloads(
    connection: Connection, source_id: int, table: str, lineage_id: int, after: int
) -> list[StagedPayload]:
    """Return the table's next few staged batches, after this one of this lineage."""
    values = {"source_id": source_id, "table": table, "lineage_id": lineage_id, "after": after}
    return fetch_as(connection, StagedPayload, _SQL["staged"], values, binary=True)


def replace_staged(connection: Connection, staged: StagedPayload) -> None:
    connection.execute(_SQL["replace_staged"], [staged.payload, staged.lineage_id, staged.id])


def letters_after(connection: Connection, source_id: int, table: str, after: int) -> list[Letter]:
    """Return the next few dead letters that are, or may be, of this table."""
    return fetch_as(connection, Letter, _SQL["letters"], [source_id, table, after], binary=True)


def letters(connection: Connection, source_id: int, table: str) -> Iterator[Letter]:
    after = 0
    while page := letters_after(connection, source_id, table, after):
        yield from page
        after = page[-1].id


def replace_letter(connection: Connection, letter: Letter) -> None:
    connection.execute(_SQL["replace_letter"], [letter.payload, letter.detail, letter.id])


def review_ids(connection: Connection, source_id: int, table: str) -> list[int]:
    return [number for (number,) in connection.execute(_SQL["reviews"], [source_id, table])]


def erase_errors(connection: Connection, source: Source, table: str) -> None:
    """Replace the Postgres error texts in the table's past events and controls."""
    values = {"source": source.name, "source_id": source.id, "table": table, "erased": ERASED}
    values |= {"quoting": QUOTING_REASON, "replacement": ERASED_REASON}
    connection.execute(_SQL["control_reasons"], values)
    connection.execute(_SQL["event_errors"], values)


def delete_replies(connection: Connection, device_ids: Collection[int]) -> None:
    """Delete these devices' answers to verify, which can hold rows."""
    connection.execute(_SQL["replies"], [list(device_ids)])


def count_rows(
    connection: Connection, table: str, columns: Collection[str], device_names: list[str], page: str
) -> int:
    """Count the rows that `erasing` would change in a quoted table."""
    query = f"SELECT count(*) FROM {table} WHERE {page} AND ({has_value(columns)})"
    return int(run(connection, query, [device_names]).fetchall()[0][0])


def erasing(columns: Collection[str], *, has_residue: bool) -> list[str]:
    """Return the assignments that clear columns, `_exact` and any residues.

    `$1` has the device's names.
    """
    kept = ["_exact", *[RESIDUE] * has_residue]
    cleared = [f"{quoted(name)} = NULL" for name in columns]
    return [*cleared, *(f"{name} = nullif({name} - $1::text[], '{{}}')" for name in kept)]


def forget_statistics(connection: Connection, table: str) -> None:
    """Replace the planner's statistics of a quoted table, which quote some of its values."""
    # ANALYZE leaves those of an empty table as they were, and only Postgres 18 can remove them.
    if connection.info.server_version >= 180000:
        connection.execute(_SQL["clear_statistics"], {"table": table})
    run(connection, f"ANALYZE {table}")


def forget_own_statistics(connection: Connection) -> None:
    """Do that for Tidegate's own tables whose statistics may quote a device's values."""
    for (table,) in connection.execute(_SQL["quoting_tables"]).fetchall():
        forget_statistics(connection, quoted("tidegate", table))


def has_value(columns: Collection[str]) -> str:
    """Return the condition for the rows that `erasing` changes."""
    return " OR ".join(["_exact ?| $1::text[]", *(f"{quoted(n)} IS NOT NULL" for n in columns)])
