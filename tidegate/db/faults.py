"""Tells whether a transaction failed because of a message in it, or because of the database.

Only a message's fault may make a dead letter or count toward a breaker. An error from Postgres is
blamed on the database unless it is known to be about a value, since waiting loses nothing.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg
from psycopg.errors import QueryCanceled

from tidegate.db.connections import Connection, is_transient
from tidegate.errors import Unavailable

T = TypeVar("T")

# A character, number or time that its type cannot hold, or a value past one of Postgres's limits.
_REFUSED_VALUE = ("22003", "22007", "22008", "22009", "22021", "22P02", "22P05", "54000")
# A line of an error's context that names a function. Data is quoted only after a colon.
_IN_FUNCTION = re.compile(r"^[^:\n]*(PL/|SQL)", re.MULTILINE)
_BLAME_NOTE = "It came from a statement on Tidegate's own tables, with no unchecked value."


def is_database_fault(error: BaseException) -> bool:
    """Whether the server or Tidegate's own tables are at fault, whatever was being written."""
    if not isinstance(error, psycopg.Error):
        return isinstance(error, Unavailable | MemoryError | OSError)
    if is_transient(error) or is_blamed_on_database(error):
        return True
    if error.sqlstate is None:  # The driver could not convert a value.
        return not isinstance(error, psycopg.DataError)
    # Tidegate has no functions, so that is somebody's trigger, which can raise any code.
    in_function = _IN_FUNCTION.search(error.diag.context or "")
    return bool(in_function) or error.sqlstate not in _REFUSED_VALUE


@contextmanager
def blame_database() -> Iterator[None]:
    """Mark errors as the database's fault, around statements that no message can make fail."""
    try:
        yield
    except psycopg.Error as error:
        error.add_note(_BLAME_NOTE)
        raise


def is_blamed_on_database(error: BaseException) -> bool:
    return _BLAME_NOTE in getattr(error, "__notes__", ())


def retry_without_timeout(connection: Connection, attempt: Callable[[], T]) -> T:
    """Run a transaction, and if `statement_timeout` ends it, run it once more with no timeout.

    Use it only for work of a bounded size, which would otherwise time out on every attempt.
    """
    try:
        return attempt()
    except QueryCanceled:
        (timeout,) = connection.execute("SHOW statement_timeout").fetchall()[0]
    connection.execute("SET statement_timeout = 0")
    try:
        return attempt()
    finally:
        if not connection.closed:
            connection.execute("SELECT set_config('statement_timeout', %s, false)", [timeout])
