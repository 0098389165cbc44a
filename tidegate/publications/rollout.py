"""Makes a publication's releases, and changes their state. The publisher and operators share it."""

import secrets
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from msgspec.structs import replace
from psycopg.errors import LockNotAvailable, QueryCanceled

from tidegate.db.connections import Connection, storable, transaction
from tidegate.errors import Invalid
from tidegate.outbox import store as outbox
from tidegate.publications import reading, store
from tidegate.publications.exchange import offer
from tidegate.publications.models import ReleaseState
from tidegate.publications.rules import (
    RELEASE_ID_LENGTH,
    Publication,
    Release,
    next_state,
    removes_most,
    why_wait,
)
from tidegate.publications.settings_content import built_in_tables
from tidegate.schemas.events import ReleaseChanged

# With no word from a trigger, the tables are read this often, and for this share of the time.
READ_INTERVAL = timedelta(seconds=10)
_MAX_READING_SHARE = 1 / 50
_LOCKED_RETRY, _LOCKED_TOO_LONG = timedelta(seconds=0.5), timedelta(seconds=60)
_CHANGES_BETWEEN_CLEANUPS = 10


def new_release_id() -> str:
    return secrets.token_hex(RELEASE_ID_LENGTH // 2)


class Rollout:
    """One locked publication, and its releases, newest first."""

    def __init__(self, connection: Connection, publication: Publication, now: datetime) -> None:
        self.connection, self.publication, self.now = connection, publication, now
        self.releases = store.releases_of(connection, publication.id)
        self.events: list[ReleaseChanged] = []

    @property
    def latest(self) -> Release | None:
        return next(iter(self.releases), None)

    def read(self, tables: reading.Tables | None = None) -> bool:
        """Read the tables, and return whether they have changed. Raises `Invalid`."""
        connection, publication = self.connection, self.publication
        began = self._clock()
        if publication.is_built_in:
            tables = built_in_tables(connection, publication)
        tables = tables or reading.describe_tables(
            connection, publication.definition, publication.schemas
        )
        has_changed = reading.read_version(connection, publication, tables)
        publication.checked_at, publication.error = began, None
        publication.due_at = self._next_reading(began)
        return has_changed

    def try_read(self) -> bool:
        """Like `read`, but it notes why the tables cannot be read, and raises nothing."""
        publication, began = self.publication, self._clock()
        try:
            with self.connection.transaction():
                return self.read()
        except Invalid as error:
            publication.error, publication.due_at = storable(str(error)), self._next_reading(began)
        except (LockNotAvailable, QueryCanceled):
            publication.due_at = self.now + _LOCKED_RETRY
            if self.now - (publication.checked_at or self.now) > _LOCKED_TOO_LONG:
                publication.error = "another transaction keeps one of its tables locked"
        return False

    def release_or_wait(self) -> None:
        """Release the latest version if it is new and needs no person, or else note why not."""
        publication, latest, was = self.publication, self.latest, self.publication.waiting
        if latest and latest.version == publication.version:
            publication.waiting = None
            return
        current = next((each for each in self.releases if each.is_for_all), None)
        current = None if publication.is_built_in else current
        removed = store.removed_rows(self.connection, publication, current) if current else {}
        is_mass_removal = bool(current and removes_most(current.row_counts, removed))
        publication.waiting = why_wait(
            publication.definition, latest, is_mass_removal=is_mass_removal
        )
        if publication.waiting is None:
            self.release(publication, "auto")
        elif publication.waiting == "removal" and was != "removal":
            self._announce(None, "held")

    def release(
        self, content: Publication | Release, actor: str, canaries: list[int] | None = None
    ) -> Release:
        """Release the latest version, or an earlier release's. That ends any canary."""
        for each in self.releases:
            if each.canaries is not None:
                self.set_state(each, "withdrawn")
        release = Release(
            number=self.latest.number + 1 if self.latest else 1,
            id=new_release_id(),
            version=content.version,
            shapes=content.shapes,
            row_counts=content.row_counts,
            canaries=canaries,
            state="active",
            created_by=actor,
            created_at=self.now,
        )
        self.releases.insert(0, release)
        store.save_release(self.connection, self.publication, release)
        self._announce(release, "released")
        is_latest = content.version == self.publication.version
        self.publication.waiting = None if is_latest else "rollback"
        return release

    def promote(self, release: Release) -> None:
        """Give a release to all devices. One that was halted will not halt again."""
        release.canaries, release.state = None, "forced" if release.state == "halted" else "active"
        store.save_release(self.connection, self.publication, release)
        self._announce(release, "promoted")

    def set_state(self, release: Release, state: ReleaseState) -> None:
        if state != release.state:
            release.state = state
            store.save_release(self.connection, self.publication, release)
            self._announce(release, "resumed" if state == "active" else state)

    def judge_failures(self) -> None:
        """Halt the latest release if too many devices cannot write it, or let it go on."""
        if release := self.latest:
            counts = store.count_failures(self.connection, self.publication, release)
            percent = self.publication.definition.halt_percent
            self.set_state(release, next_state(release, percent, *counts))

    def _announce(self, release: Release | None, change: str) -> None:
        self.events.append(
            ReleaseChanged(
                event_id=str(uuid.uuid4()),
                occurred_at=self.now,
                source=self.publication.source,
                source_table="",
                publication=self.publication.name,
                release=release.number if release else None,
                change=change,
                canaries=len(release.canaries) if release and release.canaries else None,
            )
        )

    def _next_reading(self, began: datetime) -> datetime:
        ended = self._clock()
        return ended + max(READ_INTERVAL, (ended - began) / _MAX_READING_SHARE)

    def _clock(self) -> datetime:
        now: datetime = self.connection.execute("SELECT clock_timestamp()").fetchall()[0][0]
        return now


@contextmanager
def rolling_out(connection: Connection, source_id: int, name: str) -> Iterator[Rollout]:
    """Run a transaction on a publication. At its end the devices are told what they lack."""
    with transaction(connection) as now:
        publication = store.get(connection, source_id, name, lock=True)
        before = replace(publication)
        yield (rollout := Rollout(connection, publication, now))
        if publication != before:
            store.save(connection, publication)
        if (
            before.version < publication.version
            and not publication.version % _CHANGES_BETWEEN_CLEANUPS
        ):
            store.forget_old(connection, publication)
        outbox.post(connection, events=rollout.events, downlinks=offer(connection, publication))
