"""The worker's part: reads the publications that may have changed, and tends their rollouts."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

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


class Turn(NamedTuple):
    """A publication that needs the publisher."""

    publication: Publication
    read_after: datetime | None
    """Its tables are read, unless they have been since this time."""


def find_turns(
    connection: Connection, heard: Collection[str], busy: Collection[int] = ()
) -> tuple[list[Turn], float]:
    """List the publications that are due or were heard of, and the seconds until another is due.

    `heard` has the payloads of the notifications since the last call. Those whose ids are `busy`
    are being served, and so are not due.
    """
    if not (publications := store.list_publications(connection, None)):
        return [], READ_INTERVAL.total_seconds()
    ((now,),) = connection.execute("SELECT clock_timestamp()")
    turns, due_in = [], READ_INTERVAL
    for each in publications:
        signs = (EVERYTHING, f"publication {each.id}", *(f"relation {n}" for n in each.relations))
        if (each.due_at <= now and each.id not in busy) or any(sign in heard for sign in signs):
            turns.append(Turn(each, now))
        elif f"source {each.source}" in heard:
            turns.append(Turn(each, None))
        elif each.id not in busy:
            due_in = min(due_in, each.due_at - now)
    return turns, due_in.total_seconds()


def take_turn(connection: Connection, turn: Turn) -> None:
    try:
        _serve(connection, *turn)
    except (NotFound, LockNotAvailable):  # It is deleted, or somebody reads it for long.
        ask_to_read(connection, turn.publication)


def _serve(connection: Connection, listed: Publication, read_after: datetime | None) -> None:
    with rolling_out(connection, listed.source_id, listed.name) as rollout:
        publication = rollout.publication
        rollout.judge_failures()
        checked_at = publication.checked_at
        if read_after and not (checked_at and checked_at > read_after) and rollout.try_read():
            rollout.release_or_wait()
    # What was written before a trigger was made has woken nobody.
    if read_after and reading.watch(connection, publication.relations):
        ask_to_read(connection, publication)
