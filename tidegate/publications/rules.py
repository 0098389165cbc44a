"""What a publication is, when its changes are released, to whom, and what a device must fetch."""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct, field

from tidegate.errors import Conflict, Invalid, NotFound
from tidegate.publications.models import ReleaseState, Waiting
from tidegate.schemas.uplink import Holding
from tidegate.wire.releases import is_reserved
from tidegate.wire.settings import BUILT_IN

DEVICE_NAME = "name"
"""The label that stands for the device's name. No device can have a label of that key."""
ANY_ORIGIN = "*"
"""Stands for whatever a function reads."""
RELEASE_ID_LENGTH = 12
DEFAULT_HALT_PERCENT = 25
KEPT_RELEASES = 20
"""These can be rolled back to. An older one is kept only while a device holds it."""
# Fewer rows than this are no accident, even if they are most of a table.
_MASS_REMOVAL_ROWS = 10
_NEVER_READ = ("tidegate", "information_schema")


class Filter(Struct, frozen=True, omit_defaults=True):
    column: str
    label: str | None = None
    device: bool = False


class TableSpec(Struct, frozen=True, omit_defaults=True):
    """One table or view, as the operator gave it."""

    relation: str = field(name="from")
    to: str
    key: list[str]
    filter: Filter | None = None

    @property
    def path(self) -> tuple[str, str]:
        schema, _, name = self.relation.partition(".")
        return schema, name


class Definition(Struct, frozen=True):
    tables: list[TableSpec]
    release: Literal["auto", "manual"] = "auto"
    halt_percent: int = DEFAULT_HALT_PERCENT


class Shape(Struct, frozen=True):
    """A table as devices get it: each column's name and kind, and the positions of the key's."""

    name: str
    columns: list[tuple[str, str]]
    key: list[int]
    label: str | None = None
    """The label that chooses a device's rows."""


class Publication(Struct, kw_only=True):
    id: int
    source_id: int
    source: str
    name: str
    definition: Definition
    schemas: list[str]
    relations: list[int]
    origins: dict[str, list[str]]
    """By table on the device: every SCHEMA.NAME that it has been read from, or `ANY_ORIGIN`."""
    version: int
    shapes: list[Shape]
    row_counts: dict[str, int]
    waiting: Waiting | None
    error: str | None
    checked_at: datetime | None
    due_at: datetime
    created_at: datetime

    @property
    def is_built_in(self) -> bool:
        """Whether it carries the agent's settings, and not tables of the application."""
        return self.name in BUILT_IN


class Release(Struct, kw_only=True):
    number: int
    id: str
    version: int
    shapes: list[Shape]
    row_counts: dict[str, int]
    canaries: list[int] | None
    state: ReleaseState
    created_by: str
    created_at: datetime

    @property
    def is_for_all(self) -> bool:
        """Whether any device may be sent it."""
        return self.canaries is None and self.state in ("active", "forced")


def check_name(name: str) -> None:
    if name.startswith("_"):
        raise Invalid(f"{name} cannot name a publication: names that begin with _ are Tidegate's")


def check_definition(definition: Definition, taken: Mapping[str, str]) -> None:
    """Raise `Invalid` for a mistake. `taken` has the others' tables in lower case, and whose."""
    names = [table.to.lower() for table in definition.tables]
    for table, name in zip(definition.tables, names, strict=True):
        if not all(table.path):
            raise Invalid(f"`from` is SCHEMA.TABLE, not {table.relation!r}")
        if is_reserved(name) or not name.isascii() or "*" in name:
            raise Invalid(f"{table.to!r} cannot name a table that devices receive")
        if names.count(name) > 1 or name in taken:
            whose = f"the publication {taken[name]}" if name in taken else "this publication"
            raise Invalid(f"{whose} already writes a table {table.to!r}")
        if len(set(table.key)) < len(table.key):
            raise Invalid(f"the key of {table.relation} names a column twice")
        if table.filter and (table.filter.label is not None) == table.filter.device:
            raise Invalid(f"the filter of {table.relation} needs a `label`, or else `device`: true")


def check_readable(relation: str, schema: str, allowed: Collection[str] | None) -> None:
    """Raise `Invalid` unless a publication may read the schema. None allows any of the users'."""
    if schema in _NEVER_READ or schema.startswith("pg_"):
        raise Invalid(f"{relation} reads the schema {schema}, which is never published")
    if allowed is not None and schema not in allowed:
        raise Invalid(
            f"{relation} reads the schema {schema}. Only a token for all sources can allow that,"
            " by creating or applying the publication"
        )


def check_callable(relation: str, schema: str, name: str, allowed: Collection[str] | None) -> str:
    """Like `check_readable`, for a function that may read anything. Returns what allows it."""
    function = f"{schema}.{name}()"
    if schema in _NEVER_READ or schema.startswith("pg_"):
        raise Invalid(f"{relation} calls {function}, whose results are never published")
    if allowed is not None and function not in allowed:
        raise Invalid(
            f"{relation} calls {function}, which can read any table. Only a token for all sources"
            " can allow that, by creating or applying the publication"
        )
    return function


def copies_of(publication: Publication, relations: Collection[str]) -> set[str]:
    """Return the publication's tables that may have rows of these, in any release."""
    wanted = {ANY_ORIGIN, *relations}
    return {table for table, read in publication.origins.items() if wanted.intersection(read)}


def removes_most(before: Mapping[str, int], removed: Mapping[str, int]) -> bool:
    """Return whether more than half of some table's rows would go. Both are by table."""
    return any(
        rows >= _MASS_REMOVAL_ROWS and 2 * rows > before.get(table, 0)
        for table, rows in removed.items()
    )


def why_wait(
    definition: Definition, latest: Release | None, *, is_mass_removal: bool
) -> Waiting | None:
    """Say why a new version is left for a person to release, if it is."""
    if definition.release == "manual":
        return "manual"
    if latest and latest.canaries is not None:
        return "canary"
    return "removal" if is_mass_removal else None


def choose_canaries(publication: str, devices: Mapping[int, str], percent: float) -> list[int]:
    """Choose at least one of the devices, by id. A larger share includes each smaller one."""
    order = sorted(
        devices, key=lambda n: hashlib.sha256(f"{publication}/{devices[n]}".encode()).digest()
    )
    return sorted(order[: math.ceil(len(order) * percent / 100)])


def next_state(release: Release, halt_percent: int, failed: int, devices: int) -> ReleaseState:
    """Halt a release that too many of its devices cannot write, until all of them can.

    One broken device says nothing of a release, unless it is a canary.
    """
    if release.state == "halted" and not failed:
        return "active"
    enough = 1 if release.canaries is not None else 2
    if release.state == "active" and failed >= enough and 100 * failed >= halt_percent * devices:
        return "halted"
    return release.state


def rollback_target(releases: Sequence[Release], number: int | None) -> Release:
    """Choose what to go back to, among releases that are listed newest first."""
    if number is not None:
        if found := [each for each in releases if each.number == number]:
            return found[0]
        raise NotFound(f"there is no release {number}, or it is no longer kept")
    for each in releases[1:]:
        if each.is_for_all and each.version != releases[0].version:
            return each
    raise Conflict("there is no earlier release to go back to")


class Download(NamedTuple):
    """The way from the edition that a device has to one that it should have."""

    base: Release | None
    base_edition: str | None
    target: Release
    edition: str
    after: tuple[int, int, int] | None
    """Where to go on: the step, and the version and id of the last row that was sent in it."""

    def is_whole(self, shape: Shape) -> bool:
        """Return whether the device gets all its rows of a table, and not what has changed."""
        if not (self.base and self.base_edition and shape in self.base.shapes):
            return True
        return shape.label is not None and _share(self.base_edition) != _share(self.edition)


def plan_download(holding: Holding, edition: str, releases: Mapping[str, Release]) -> Download:
    """Say what a device fetches next on its way to an edition. `releases` are by id.

    A download that has begun is finished first, or steady changes would keep it from ever ending.
    """

    def release_of(edition: str | None) -> Release | None:
        return releases.get((edition or "")[:RELEASE_ID_LENGTH])

    wanted, base = releases[edition[:RELEASE_ID_LENGTH]], release_of(holding.copy)
    if holding.fetching is None:
        return Download(base, holding.copy if base else None, wanted, edition, None)
    begun = release_of(holding.fetching)
    if (
        begun
        and holding.after
        and (begun is wanted or (begun.is_for_all and begun.number < wanted.number))
        and _share(holding.fetching) == _share(edition)
        and (base or holding.copy is None)
    ):
        return Download(base, holding.copy, begun, holding.fetching, holding.after)
    return Download(None, None, wanted, edition, None)  # Its copy is part one, part another.


def _share(edition: str) -> str:
    return edition[RELEASE_ID_LENGTH:]
