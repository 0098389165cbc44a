"""Lists what a source can export, and reads it."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.export.models import Column
from tidegate.export.rules import TIME_RANGES, Exportable, digest_of, export_type
from tidegate.mirror.history.view import record_views
from tidegate.mirror.rules.mapping import RECORD_COLUMNS
from tidegate.mirror.tables import column_types, quoted, run
from tidegate.sources.store import Source

_SQL = load_queries(__name__)
_BOOKKEEPING = ("_key", "_epoch", "_seq", "_schema", *RECORD_COLUMNS)
_CHUNK_BYTES = 2**20


def exportable(connection: Connection, source: Source) -> list[Exportable]:
    found = fetch_as(connection, Exportable, _SQL["exportable"], {"id": source.id})
    views = set(
        record_views(connection, source.name, [e.name for e in found if e.kind == "mirror"])
    )
    return [each for each in found if each.kind != "record" or each.name in views]


def lock_room(connection: Connection) -> int:
    """Return how many tables all of Postgres's sessions together are sure to be able to lock."""
    return int(connection.execute(_SQL["lock_room"]).fetchall()[0][0])


def begin(connection: Connection) -> None:
    """Set up a new transaction. Its first query takes the snapshot."""
    connection.execute(_SQL["begin"])


def lock(connection: Connection, source: str, tables: Sequence[str]) -> None:
    """Keep tables from being altered, as any query of them does."""
    if tables:
        names = ", ".join(quoted(source, each) for each in tables)
        connection.execute(f"LOCK TABLE {names} IN ACCESS SHARE MODE".encode(), prepare=False)


class Survey(NamedTuple):
    columns: list[Column]
    rows: dict[int, int]
    digests: dict[int, str]
    """These two are by the start of each part. `rows` has -1 for what is before them all."""


class Reading:
    """Reads a relation that is cut into parts at these starts."""

    def __init__(
        self, connection: Connection, source: str, relation: Exportable, starts: Collection[int]
    ) -> None:
        self._connection, self._relation = connection, quoted(source, relation.name)
        self._starts = [-1, *sorted(starts)]
        self._types = {
            name: "time" if kind == "time without time zone" else kind
            for name, kind in column_types(connection, source, relation.name).items()
            if name not in _BOOKKEEPING and not name.startswith("_tidegate_new_")
        }
        self._columns = ", ".join(map(quoted, self._types))
        # Of the text, since Postgres's hashes of values take some different values for the same.
        self._hash = f'hashtextextended(ROW({self._columns})::text COLLATE "C", 0)'
        self._position = "0::bigint"
        if relation.written_at and self._types.get(relation.written_at) == "timestamptz":
            seconds = f"date_part('epoch', {quoted(relation.written_at)})"
            self._position = f"(least(greatest({seconds}, 0), 9e9) * 1e6)::bigint"
        listed = ",".join(map(str, self._starts))
        self._part = f"width_bucket({self._position}, '{{{listed}}}'::bigint[])"

    def survey(self) -> Survey:
        """Find each part's digest and each column's type, in one pass over the rows."""
        asked = {name: _needs(name, kind) for name, kind in self._types.items()}
        query = _statement(
            "survey",
            part=self._part,
            hash_sum=f"sum({self._hash})" if self._starts[1:] else "0",
            needs=", ".join(each for needs in asked.values() for each in needs),
            relation=self._relation,
        )
        rows = dict.fromkeys(self._starts, 0)
        digests = dict.fromkeys(self._starts, digest_of(0, 0))
        most = [0] * sum(map(len, asked.values()))
        for part, count, hash_sum, needs in run(self._connection, query):
            start = self._starts[part - 1]
            rows[start], digests[start] = count, digest_of(count, int(hash_sum))
            most = [max(one, other or 0) for one, other in zip(most, needs, strict=True)]
        answers, columns = iter(most), []
        for name, kind in self._types.items():
            chosen = export_type(kind, list(islice(answers, len(asked[name]))))
            columns.append(Column(name, chosen or self._double_or_text(name)))
        return Survey(columns, rows, digests)

    def rows(self, kept: Collection[int]) -> Iterator[str]:
        """Yield the rows of all but the kept parts as CSV, about a megabyte at a time."""
        flags = ",".join("f" if start in kept else "t" for start in self._starts)
        query = _statement(
            "rows",
            position=self._position,
            hash=self._hash,
            columns=self._columns,
            relation=self._relation,
            wanted=f"('{{{flags}}}'::boolean[])[{self._part}]" if kept else "true",
        )
        chunk = bytearray()
        with self._connection.cursor().copy(query.encode()) as copy:
            for row in copy:
                chunk += row
                if len(chunk) >= _CHUNK_BYTES:
                    yield chunk.decode()
                    chunk.clear()
        if chunk:
            yield chunk.decode()

    def _double_or_text(self, name: str) -> str:
        query = _statement("are_doubles", relation=self._relation, column=quoted(name))
        return "double" if run(self._connection, query).fetchall()[0][0] else "text"


def _needs(name: str, kind: str) -> list[str]:
    """Return the aggregates whose results `export_type` takes for a column."""
    if kind == "numeric":
        return [_statement(each, column=quoted(name)) for each in ("whole_digits", "scale")]
    if kind in TIME_RANGES:
        first, end = TIME_RANGES[kind]
        return [_statement("out_of_range", column=quoted(name), first=first, end=end)]
    return []


def _statement(name: str, **parts: str) -> str:
    return _SQL[name].decode().format(**parts)
