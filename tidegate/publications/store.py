"""Publications, their releases and rows, and what devices have reported of them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import convert

from tidegate.db.connections import Connection, as_json, fetch_named, load_queries
from tidegate.errors import Conflict, NotFound
from tidegate.fleet.rules import Labels
from tidegate.publications.models import Delivery, State
from tidegate.publications.rules import KEPT_RELEASES, Definition, Publication, Release
from tidegate.schemas.uplink import Report
from tidegate.wire.releases import MAX_CHUNK_BYTES

_SQL = load_queries(__name__)


def _select(connection: Connection, condition: str, values: Any) -> list[Publication]:
    found = connection.execute(_SQL["select"] + b"\n" + _SQL[condition], values)
    return [convert(row, Publication) for (row,) in found]


def list_publications(connection: Connection, source_id: int | None) -> list[Publication]:
    """List a source's publications, or with None everybody's."""
    return _select(connection, "of_source", {"source_id": source_id})


def names_of(connection: Connection, source_id: int) -> set[str]:
    return {name for (name,) in connection.execute(_SQL["names"], [source_id])}


def get(connection: Connection, source_id: int, name: str, *, lock: bool = False) -> Publication:
    """Raises `NotFound`. Whoever changes a publication or its releases locks it first."""
    if not (found := _select(connection, "lock" if lock else "by_name", [source_id, name])):
        raise NotFound(f"the source has no publication {name}")
    return found[0]


def create(connection: Connection, source_id: int, name: str, definition: Definition) -> None:
    if not connection.execute(_SQL["create"], [source_id, name, as_json(definition)]).rowcount:
        raise Conflict(f"there is already a publication {name}")


def ensure(connection: Connection, source_id: int, name: str, definition: Definition) -> None:
    values = {"source_id": source_id, "name": name, "definition": as_json(definition)}
    connection.execute(_SQL["ensure"], values)


def save(connection: Connection, publication: Publication) -> None:
    connection.execute(_SQL["save"], [as_json(publication)])


def delete(connection: Connection, publication: Publication) -> None:
    connection.execute(_SQL["delete"], [publication.id])


def releases_of(connection: Connection, publication_id: int) -> list[Release]:
    """List the releases that are kept, newest first."""
    found = connection.execute(_SQL["releases"], [publication_id])
    return [convert(row, Release) for (row,) in found]


def save_release(connection: Connection, publication: Publication, release: Release) -> None:
    connection.execute(_SQL["save_release"], [as_json(release), publication.id])


def are_kept(connection: Connection, publication_id: int, ids: Collection[str]) -> bool:
    ((kept,),) = connection.execute(_SQL["count_releases"], [publication_id, list(ids)])
    return bool(kept == len(ids))


def forget_old(connection: Connection, publication: Publication) -> None:
    """Delete the releases that nobody needs, and the rows that no other has."""
    releases = releases_of(connection, publication.id)
    kept = releases[:KEPT_RELEASES] + [each for each in releases if each.is_for_all][:1]
    values = {"id": publication.id, "name": publication.name, "source_id": publication.source_id}
    connection.execute(_SQL["forget_releases"], values | {"kept": [each.number for each in kept]})
    connection.execute(_SQL["forget_rows"], values)


class Differences(NamedTuple):
    """How a release differs from the latest version: in some tables, and in the others."""

    has_more: bool
    has_fewer: bool
    elsewhere: bool


def differences(
    connection: Connection, publication: Publication, release: Release, tables: Collection[str]
) -> Differences:
    values = {"id": publication.id, "targets": list(tables), "version": release.version}
    return Differences(*connection.execute(_SQL["differences"], values).fetchall()[0])


def delete_ended_rows(
    connection: Connection, publication: Publication, tables: Collection[str]
) -> None:
    connection.execute(_SQL["delete_ended_rows"], {"id": publication.id, "targets": list(tables)})


def backdate_rows(
    connection: Connection, publication: Publication, tables: Collection[str], version: int
) -> None:
    """Put these tables' rows in every version from this one on."""
    values = {"id": publication.id, "targets": list(tables), "version": version}
    connection.execute(_SQL["backdate_rows"], values)


def delete_content(connection: Connection, publication: Publication) -> None:
    for query in ("delete_releases", "delete_rows"):
        connection.execute(_SQL[query], [publication.id])


def removed_rows(
    connection: Connection, publication: Publication, since: Release
) -> dict[str, int]:
    """Count by table the keys that a release has, and the latest version lacks."""
    targets = [shape.name for shape in publication.shapes]
    values = {"id": publication.id, "targets": targets, "version": since.version}
    return dict(connection.execute(_SQL["removed_rows"], values).fetchall())


def page_of_rows(connection: Connection, values: Mapping[str, object], *, begun: bool) -> Any:
    """Return a page of the rows that have begun between two versions, or that have ended."""
    query = _SQL["page_of_rows"].replace(b"{rows}", _SQL["rows_begun" if begun else "rows_ended"])
    return fetch_named(connection, query, values)[0]


def deliveries(
    connection: Connection,
    publication: Publication,
    labels: Labels,
    *,
    device: str | None = None,
    state: State | None = None,
    after: int = 0,
    limit: int | None = None,
) -> dict[int, Delivery]:
    """Return where the devices that have these labels stand, by id, in their names' order."""
    values = {"id": publication.id, "labels": as_json(labels), "device": device, "state": state}
    values |= {"source_id": publication.source_id, "after": after, "limit": limit}
    found = fetch_named(connection, _SQL["deliveries"], values)
    return {row.device_id: Delivery.of(row._asdict()) for row in found}


def of_devices(connection: Connection, device_ids: Collection[int]) -> list[Any]:
    """Return these devices' rows of the view `deliveries`."""
    return fetch_named(connection, _SQL["of_devices"], [list(device_ids)]) if device_ids else []


def count_states(connection: Connection, publication: Publication) -> dict[str, int]:
    return dict(connection.execute(_SQL["count_states"], [publication.id]).fetchall())


def count_failures(
    connection: Connection, publication: Publication, release: Release
) -> tuple[int, int]:
    """Count the devices that cannot write a release, and all those that should have it."""
    ((failed, devices),) = connection.execute(
        _SQL["count_failures"], [publication.id, release.number]
    )
    return failed, devices


def take_unoffered(connection: Connection, publication: Publication) -> dict[int, Any]:
    """Mark as offered the devices that are behind and do not know it. Returns their reports."""
    if publication.is_built_in:
        connection.execute(_SQL["add_receivers"], [publication.id])
    values = {"id": publication.id, "name": publication.name, "source_id": publication.source_id}
    return {row.device_id: row for row in fetch_named(connection, _SQL["take_unoffered"], values)}


def settings_of(
    connection: Connection,
    source_id: int,
    labels: Labels,
    device: str | None,
    after: int,
    limit: int | None,
) -> list[Any]:
    """Return what each device has said of its settings, and where it stands with the cloud's."""
    values = {"source_id": source_id, "labels": as_json(labels), "device": device}
    return fetch_named(connection, _SQL["settings"], values | {"after": after, "limit": limit})


def holders(connection: Connection, publication: Publication) -> list[str]:
    """Name the devices that have said that they hold some of it."""
    found = connection.execute(_SQL["holders"], [publication.source_id, publication.name])
    return [name for (name,) in found]


def receivers(connection: Connection, device_ids: Collection[int]) -> dict[int, Any]:
    found = fetch_named(connection, _SQL["receivers"], [list(device_ids)])
    return {row.device_id: row for row in found}


def save_reports(connection: Connection, reports: Mapping[int, Report]) -> None:
    rows = [
        {
            "device_id": device_id,
            "report_id": report.request_id,
            "tables": [name.lower() for name in report.tables],
            "holdings": {holding.name: holding for holding in report.publications},
            "max_bytes": min(report.max_bytes, MAX_CHUNK_BYTES),
            "error": report.error,
        }
        for device_id, report in sorted(reports.items())
    ]
    connection.execute(_SQL["save_reports"], [as_json(rows)])


def mark_offered(connection: Connection, device_ids: Sequence[int]) -> None:
    if device_ids:
        connection.execute(_SQL["mark_offered"], [device_ids])


def forget_receivers(connection: Connection, device_ids: Sequence[int]) -> None:
    if device_ids:
        connection.execute(_SQL["forget_receivers"], [device_ids])
