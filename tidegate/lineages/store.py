"""Loads and saves lineages. Any number of them take one statement."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
from psycopg.abc import Params

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.errors import NotFound
from tidegate.fleet.rules import Labels
from tidegate.lineages.rules.state import Lineage

_SQL = load_queries(__name__)
_decode = msgspec.json.Decoder(list[Lineage]).decode

_FIXED = ("id", "source_id", "device_id", "source", "device", "source_table")
_CHANGING = [name for name in Lineage.__struct_fields__ if name not in _FIXED]
# All that an ordinary batch changes. Saving these alone costs Postgres about half as much.
_PROGRESS = (
    *("server_watermark", "floor_seq", "mirrored_seq", "bookmark", "highest_entry"),
    *("state_version", "last_batch_at", "complete_through"),
)
_progress_of = attrgetter("id", *_PROGRESS)
_others_of = attrgetter(*(name for name in _CHANGING if name not in _PROGRESS))


class Share(NamedTuple):
    """One worker's part of the lineages: those of the ingress partitions that it reads."""

    partitions: list[int]
    of: int


class LineageFilter(NamedTuple):
    source: str | None = None
    device: str | None = None
    source_table: str | None = None
    status: str | None = None
    hold: str | None = None
    error: str | None = None
    """Text in the materialization error. Empty for any error."""
    search: str | None = None
    open_gaps: bool | None = None
    labels: Labels | None = None
    """Those that its device must have."""


def select_lineages(connection: Connection, query: bytes, values: Params) -> list[Lineage]:
    """Load lineages with a query that gives rows of `edge_table_lineages`, whole or in part."""
    statement = _SQL["as_json"].replace(b"{query}", query.removesuffix(b";"))
    return _decode(connection.execute(statement, values).fetchall()[0][0])


def get_lineage(connection: Connection, lineage_id: int) -> Lineage:
    if not (found := select_lineages(connection, _SQL["by_id"], [lineage_id])):
        raise NotFound(f"there is no lineage {lineage_id}")
    return found[0]


def list_lineages(
    connection: Connection, wanted: LineageFilter, after: int, limit: int
) -> list[Lineage]:
    values = _values(wanted) | {"after": after, "limit": limit}
    return select_lineages(connection, _SQL["matching"] + b"\n" + _SQL["page"], values)


def count_lineages(connection: Connection, wanted: LineageFilter) -> int:
    query = b"SELECT count(*) FROM (" + _SQL["matching"] + b") AS matching"
    return int(connection.execute(query, _values(wanted) | {"after": 0}).fetchall()[0][0])


def _values(wanted: LineageFilter) -> dict[str, object]:
    return wanted._asdict() | {"labels": as_json(wanted.labels) if wanted.labels else None}


def all_lineages(connection: Connection, wanted: LineageFilter) -> Iterator[Lineage]:
    after = 0
    while page := list_lineages(connection, wanted, after, 1000):
        yield from page
        after = page[-1].id


def lock_by_id(connection: Connection, ids: Collection[int]) -> list[Lineage]:
    return select_lineages(connection, _SQL["lock_by_id"], [as_json(list(ids))])


def ids_bound_by_cuts(connection: Connection, ids: Collection[int], *, all_of: bool) -> set[int]:
    """Return every lineage of these lineages' devices, if a staged batch of one needs others."""
    return {n for (n,) in connection.execute(_SQL["bound_by_cuts"], [as_json(list(ids)), all_of])}


def unchained_tables(connection: Connection, device_ids: Collection[int]) -> set[tuple[int, str]]:
    """Return the base-protocol tables of these devices, as pairs of a device's id and a name."""
    return set(connection.execute(_SQL["unchained"], [list(device_ids)])) if device_ids else set()


def lock_by_table(connection: Connection, tables: Collection[tuple[int, str]]) -> list[Lineage]:
    """Lock and load lineages by pairs of a device's id and a table's name."""
    return select_lineages(connection, _SQL["lock_by_table"], [as_json(list(tables))])


def list_behind(connection: Connection, share: Share) -> list[Lineage]:
    """List the share's staged or held lineages, unlocked, with only what the hold rules read."""
    return select_lineages(connection, _SQL["behind"], share._asdict())


def ids_with_schema(
    connection: Connection, source_id: int, table: str, review_id: int
) -> list[int]:
    found = connection.execute(_SQL["with_schema"], [source_id, table, review_id])
    return [number for (number,) in found]


def reserve_ids(connection: Connection, count: int) -> list[int]:
    return [number for (number,) in connection.execute(_SQL["reserve_ids"], [count])]


def count_tables(connection: Connection, device_ids: Collection[int]) -> Counter[int]:
    found = connection.execute(_SQL["count_tables"], [as_json(list(device_ids))])
    return Counter(dict(found.fetchall()))


def staged_bytes_of(connection: Connection, source_ids: Iterable[int]) -> dict[int, int]:
    totals = dict.fromkeys(source_ids, 0)
    return totals | dict(connection.execute(_SQL["staged_bytes"], [list(totals)]).fetchall())


def fingerprint(lineage: Lineage) -> bytes:
    """Return a value that changes with anything in the lineage except its progress."""
    return msgspec.msgpack.encode(_others_of(lineage))


def save(
    connection: Connection,
    changed: Sequence[Lineage],
    new: Sequence[Lineage],
    advanced: Sequence[Lineage] = (),
) -> None:
    """Write lineages. The `advanced` ones have the `fingerprint` with which they were loaded."""
    if new:
        connection.execute(_statement("create", _CHANGING), [as_json(new)])
    progress = [dict(zip(("id", *_PROGRESS), _progress_of(e), strict=True)) for e in advanced]
    for some, columns, rows in ((changed, _CHANGING, changed), (advanced, _PROGRESS, progress)):
        if some:
            ids = as_json([each.id for each in some])
            connection.execute(_statement("save", columns), [as_json(rows), ids])


def _statement(name: str, columns: Sequence[str]) -> bytes:
    own, new = (", ".join(prefix + column for column in columns) for prefix in ("", "n."))
    return _SQL[name].decode().format(columns=own, new_columns=new).encode()


def follows_deletes(connection: Connection, source_id: int, table: str) -> bool:
    """Return whether devices send this table, and none as telemetry or with `keep_history`."""
    return bool(connection.execute(_SQL["follow_deletes"], [source_id, table]).fetchall()[0][0])
