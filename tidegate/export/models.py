"""The lines of an export's stream. Each is one JSON object, whose `kind` says which it is."""

from datetime import datetime
from typing import TypeAlias

from msgspec import Struct


class Column(Struct, frozen=True):
    name: str
    type: str
    """Its type in Parquet, as `rules.export_type` names it."""


class _Line(Struct, tag_field="kind"):
    pass


class Snapshot(_Line, tag="snapshot"):
    """The first line. The others are all from this one snapshot."""

    at: datetime
    complete_through: datetime | None
    jobs: list[str]
    """The purposes of the jobs that were changing these tables' rows."""
    gone: list[str]
    """The caller's relations that Postgres no longer has."""


class Relation(_Line, tag="relation"):
    """A table or view. `Rows` follow, with all that is not in the kept parts."""

    name: str
    columns: list[Column]
    layout: str
    kept: list[int]
    """The starts of the caller's parts that still equal Postgres."""
    rows: int
    rows_to_send: int


class Rows(_Line, tag="rows"):
    csv: str
    """Whole rows as Postgres writes them, by position: the position, a hash, and the columns."""


class Waiting(_Line, tag="waiting"):
    """Postgres is still at work."""


class Failure(_Line, tag="failure"):
    status: int
    detail: str


class End(_Line, tag="end"):
    """The last line. A stream without it is not whole."""


Line: TypeAlias = Snapshot | Relation | Rows | Waiting | Failure | End
