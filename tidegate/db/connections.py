"""Connections to Postgres, named queries, and which errors are temporary."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files
from typing import Any, TypeVar

import msgspec
import psycopg
from psycopg.abc import Params
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow, class_row, namedtuple_row
from psycopg_pool import ConnectionPool, PoolTimeout

from tidegate.db import clock

Connection = psycopg.Connection[TupleRow]
DatabaseError = psycopg.Error
T = TypeVar("T")

OLDEST_POSTGRES_VERSION = 14
"""The oldest major version that Tidegate runs on."""

CONNECTIONS_PER_ROLE = {"api": 15, "connector": 7, "worker": 21}
"""The most connections that one process of each role holds. `tidegate migrate` needs one."""

LOCK_TIMEOUT = "10s"

# Connection, read-only standby, idle timeouts, rollback, resources, lock, shutdown, I/O.
_TRANSIENT_STATES = ("08", "25006", "25P03", "25P04", "40", "53", "55P03", "55006", "57", "58")

# With `row_security` off, a forced policy makes a query fail. Otherwise it could hide a row from a
# delete.
_SESSION = """
    SET TimeZone = 'UTC';
    SET DateStyle = 'ISO';
    SET extra_float_digits = 3;
    SET jit = off;
    SET default_transaction_isolation = 'read committed';
    -- A receipt says that rows are durable, whatever the server's default.
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    -- A plan made while a table was empty would go on scanning it as it grows.
    SET plan_cache_mode = force_custom_plan;
    SET idle_in_transaction_session_timeout = '60s';
    SET row_security = off;
"""

# Row security that is forced on Tidegate could hide rows from it, and a delete or an erasure would
# then miss them in silence. With `row_security` off, Postgres refuses such a statement instead. It
# is on only while every such table has a policy that shows Tidegate all its rows.
_CHOOSE_ROW_SECURITY = """
    WITH applying AS NOT MATERIALIZED (
        SELECT polrelid, polcmd = '*' AND polpermissive AS admits, polpermissive,
               -- Only a constant can be printed without its table, and so without a lock.
               CASE WHEN starts_with(polqual::text, '{CONST ') THEN pg_get_expr(polqual, 0) = 'true'
                    ELSE false END AS is_true
        FROM pg_policy WHERE polname <> 'tidegate: guard' AND row_security_active(polrelid)
        AND EXISTS (SELECT FROM unnest(polroles) AS r WHERE r = 0 OR pg_has_role(r, 'USAGE')))
    SELECT set_config('row_security', (EXISTS (SELECT FROM applying) AND NOT EXISTS (
        SELECT FROM pg_class c
        WHERE relrowsecurity AND row_security_active(oid) AND has_table_privilege(oid, 'DELETE')
          AND (SELECT bool_or(admits AND is_true) AND bool_and(polpermissive OR is_true)
               FROM applying WHERE polrelid = c.oid) IS NOT TRUE))::text, false)
"""


class ReadOnly(psycopg.OperationalError):
    """Postgres answers, but takes no writes."""

    def __str__(self) -> str:
        return "the database is read-only: it is a standby, or default_transaction_read_only is on"


def is_transient(error: BaseException) -> bool:
    """Whether the error is temporary, so that a retry may succeed with no operator's help."""
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    return error.sqlstate.startswith(_TRANSIENT_STATES)


def describe(error: psycopg.Error) -> str:
    """Return Postgres's own message, without the statement or the values that it would quote."""
    return storable(error.diag.message_primary or " ".join(str(error).split()))


def _options(dsn: str, role: str) -> dict[str, Any]:
    return {
        "autocommit": True,
        "application_name": f"tidegate-{role}",
        "client_encoding": "UTF8",
        "connect_timeout": 5,
        # A session that opens read-only may stay so for good. Of several hosts, this also finds
        # the primary.
        "target_session_attrs": conninfo_to_dict(dsn).get("target_session_attrs", "read-write"),
        # Without these, a connection whose peer vanished would be waited on for hours.
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        "tcp_user_timeout": 30_000,
    }


def _configure(connection: Connection) -> None:
    connection.execute(_SESSION)
    clock.note(connection.execute("SELECT clock_timestamp()").fetchall()[0][0])


def connect(dsn: str, role: str) -> Connection:
    """Open a connection in autocommit: wrap writes in `connection.transaction()`.

    Raises `ReadOnly` if the server takes no writes.
    """
    connection = _open(dsn, **_options(dsn, role))
    _configure(connection)
    return connection


def _open(dsn: str, **options: Any) -> Connection:
    try:
        return psycopg.connect(dsn, **options)
    except psycopg.OperationalError as error:
        # libpq gives no code for a failure to connect.
        if "session is read-only" in str(error):
            raise ReadOnly from error
        raise


def is_usable(connection: Connection) -> bool:
    """Whether a connection is open and may write, as far as the server last reported."""
    return not connection.closed and not any(
        connection.info.parameter_status(setting) == "on"
        for setting in ("default_transaction_read_only", "in_hot_standby")
    )


class Pool(ConnectionPool[Connection]):
    """A pool that hands out only connections that may write, and says so if there are none."""

    def __init__(self, dsn: str, role: str, size: int) -> None:
        self._read_only = False
        pool = self

        class Opener(Connection):
            @classmethod
            def connect(cls, conninfo: str = "", **options: Any) -> Any:
                try:
                    connection = _open(conninfo, **options)
                except psycopg.OperationalError as error:
                    pool._read_only = isinstance(error, ReadOnly)
                    raise
                pool._read_only = False
                return connection

        super().__init__(
            dsn,
            connection_class=Opener,
            kwargs=_options(dsn, role),
            configure=_configure,
            check=self._check_writable,
            min_size=1,
            max_size=size,
            timeout=5,
            # The pool doubles its wait between attempts; giving up early keeps that wait short.
            reconnect_timeout=3,
            open=True,
        )

    def getconn(self, timeout: float | None = None) -> Connection:
        """Take a connection. Raises `ReadOnly` or `PoolTimeout` if none comes in time."""
        try:
            return super().getconn(timeout)
        except PoolTimeout:
            if self._read_only:
                raise ReadOnly from None
            raise

    def _check_writable(self, connection: Connection) -> None:
        connection.execute(_CHOOSE_ROW_SECURITY)  # This also finds a connection that is lost.
        if not is_usable(connection):
            self._read_only = True
            connection.close()
            raise ReadOnly


def open_pool(dsn: str, role: str, size: int) -> Pool:
    """A pool of connections like those of `connect`. It opens even while Postgres is down."""
    return Pool(dsn, role, size)


@contextmanager
def transaction(connection: Connection) -> Iterator[datetime]:
    """Run a transaction that may write to mirrors, and give the database's clock."""
    with connection.transaction():
        # A deferred constraint on a mirror must fail its own write, not everybody's commit.
        cursor = connection.execute(
            "SELECT clock_timestamp(); SET CONSTRAINTS ALL IMMEDIATE;"
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'".encode()
        )
        ((now,),) = cursor.fetchall()
        clock.note(now)
        connection.execute(_CHOOSE_ROW_SECURITY)
        yield now


def fetch_as(
    connection: Connection, kind: type[T], query: bytes, values: Params, *, binary: bool = False
) -> list[T]:
    """Run a query, and make a `kind` of each row by matching column names to its fields."""
    with connection.cursor(row_factory=class_row(kind), binary=binary) as cursor:
        return cursor.execute(query, values).fetchall()


def fetch_named(connection: Connection, query: bytes, values: Params | None = None) -> list[Any]:
    """Run a query, and return rows that have their columns as attributes."""
    with connection.cursor(row_factory=namedtuple_row) as cursor:
        return cursor.execute(query, values).fetchall()


def as_json(value: object) -> str:
    """Encode many rows as one parameter, which is far cheaper than adapting each value."""
    return msgspec.json.encode(value).decode()


def storable(text: str, limit: int = 1000) -> str:
    """Shorten text from outside, and replace what a text column cannot hold."""
    return text[:limit].encode(errors="replace").decode().replace("\0", "\ufffd")


def load_queries(module: str) -> dict[str, bytes]:
    """Read the SQL file beside a module: `store.sql` for `tidegate.reviews.store`."""
    package, _, name = module.rpartition(".")
    text = (files(package) / f"{name}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: body.strip().encode() for name, body in zip(parts[::2], parts[1::2], strict=True)}
