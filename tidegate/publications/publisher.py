"""The worker's part: reads the publications that may have changed, and tends their rollouts."""

from collections.abc import Collection
from datetime import datetime, timedelta

from psycopg.errors import LockNotAvailable

from tidegate.db.connections import Connection
from tidegate.db.notifications import Signal, notify
from tidegate.errors import NotFound
from tidegate.publications import reading, store
from tidegate.publications.rollout import READ_INTERVAL, rolling_out
from tidegate.publications.rules import Publication

EVERYTHING = ""
"""What a listener hears when it has connected, and may have missed something."""


def ask_to_read(connection: Connection, publication: Publication) -> None:
    notify(connection, Signal.PUBLICATIONS, f"publication {publication.id}")


def take_turn(connection: Connection, heard: Collection[str]) -> float:
    """Serve each publication that is due or was heard of. Returns the seconds until one is due.

    `heard` has the payloads of the notifications since the last turn.
    """
    if not (publications := store.list_publications(connection, None)):
        return READ_INTERVAL.total_seconds()
    ((now,),) = connection.execute("SELECT clock_timestamp()")
    for each in publications:
        signs = (EVERYTHING, f"publication {each.id}", *(f"relation {n}" for n in each.relations))
        must_read = each.due_at <= now or any(sign in heard for sign in signs)
        if must_read or f"source {each.source}" in heard:
            try:
                each.due_at = _serve(connection, each, now if must_read else None)
            except (NotFound, LockNotAvailable):  # It is deleted, or somebody reads it for long.
                ask_to_read(connection, each)
    due_in: timedelta = min(each.due_at for each in publications) - now
    return min(max(due_in, timedelta()), READ_INTERVAL).total_seconds()


def _serve(connection: Connection, listed: Publication, read_after: datetime | None) -> datetime:
    with rolling_out(connection, listed.source_id, listed.name) as rollout:
        publication = rollout.publication
        rollout.judge_failures()
        checked_at = publication.checked_at
        if read_after and not (checked_at and checked_at > read_after) and rollout.try_read():
            rollout.release_or_wait()
    # What was written before a trigger was made has woken nobody.
    if read_after and reading.watch(connection, publication.relations):
        ask_to_read(connection, publication)
    return publication.due_at
