"""Takes values that have left a published table out of the releases that are kept.

Nothing says which published row an erased one became, since a view may stand between them. So every
release gets the table as it is now, and keeps its other tables, its number and its state.
"""

from collections.abc import Collection

from tidegate.db.connections import Connection, storable
from tidegate.erasure.store import forget_statistics
from tidegate.errors import Invalid
from tidegate.publications import store
from tidegate.publications.rollout import Rollout, new_release_id, rolling_out
from tidegate.publications.rules import copies_of


def erase_copies(connection: Connection, source: str, tables: Collection[str]) -> None:
    """Follow an erasure from these mirror and history tables, in every source's publications."""
    names = {f"{source}.{name}" for name in tables}
    for each in store.list_publications(connection, None):
        if copies := copies_of(each, names):
            with rolling_out(connection, each.source_id, each.name) as rollout:
                try:
                    with connection.transaction():
                        has_changed = rollout.read()
                except Invalid as error:
                    _delete_releases(rollout, error)
                else:
                    erase_past(rollout, copies, has_changed=has_changed)


def erase_past(rollout: Rollout, tables: Collection[str], *, has_changed: bool) -> None:
    """Keep no row of these tables that the latest version lacks. Read them first."""
    connection, publication, releases = rollout.connection, rollout.publication, rollout.releases
    found = [store.differences(connection, publication, each, tables) for each in releases]
    store.delete_ended_rows(connection, publication, tables)
    if any(each.has_more for each in found):
        store.backdate_rows(connection, publication, tables, min(e.version for e in releases))
        now = {shape.name: shape for shape in publication.shapes}
        for release, differs in zip(releases, found, strict=True):
            own = [now.get(each.name) if each.name in tables else each for each in release.shapes]
            if differs.has_more or differs.has_fewer or own != release.shapes:
                release.id = new_release_id()  # A device that has it fetches it again.
            release.shapes = [shape for shape in own if shape]
            release.row_counts = {
                name: publication.row_counts[name] if name in tables else release.row_counts[name]
                for name in (shape.name for shape in release.shapes)
            }
            if not differs.elsewhere and release.shapes == publication.shapes:
                release.version = publication.version
            store.save_release(connection, publication, release)
    _forget_statistics(connection)
    latest = rollout.latest
    if has_changed or (latest and latest.version == publication.version):
        rollout.release_or_wait()


def _delete_releases(rollout: Rollout, error: Invalid) -> None:
    """With tables that cannot be read, no release is known to be free of the values."""
    publication = rollout.publication
    store.delete_content(rollout.connection, publication)
    rollout.releases.clear()
    publication.shapes, publication.row_counts = [], {}
    publication.error, publication.waiting = storable(str(error)), None
    _forget_statistics(rollout.connection)


def _forget_statistics(connection: Connection) -> None:
    forget_statistics(connection, "tidegate.published_rows")
