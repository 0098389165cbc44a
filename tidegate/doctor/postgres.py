"""Checks the Postgres server, the database and Tidegate's user."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tidegate.db.connections import (
    CONNECTIONS_PER_ROLE,
    OLDEST_POSTGRES_VERSION,
    Connection,
    DatabaseError,
    describe,
    fetch_as,
    fetch_named,
    load_queries,
)
from tidegate.db.migrate import DatabaseTooNew, pending_migrations
from tidegate.doctor.finding import Finding, Server, Severity, check_clock
from tidegate.errors import Unavailable
from tidegate.settings import Settings, SettingsError
from tidegate.terminal import duration

ERROR, WARNING = Severity.ERROR, Severity.WARNING

_SQL = load_queries(__name__)
_SHORTEST_STATEMENT_TIMEOUT_MS = 60_000
_ONLY_READ = "SET statement_timeout = '20s'; SET default_transaction_read_only = on"


@dataclass(frozen=True)
class PostgresFacts:
    """What a new session of Tidegate's user finds. Names are quoted for SQL."""

    version: int
    database: str
    username: str
    encoding: str
    has_schema: bool
    may_create: bool
    standby: bool
    read_only: bool
    fsync: bool
    full_page_writes: bool
    synchronous_commit: str
    has_synchronous_standbys: bool
    statement_timeout_ms: int
    connection_limit: int
    """The least of the server's, the database's and the user's, less what others hold."""
    clock: float


def check_postgres(settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with Postgres. Raises `Unavailable` if it does not answer."""
    try:
        with _connect(dsn := checked_dsn(settings)) as connection:
            # First, since a setting made through such a pooler would reach other clients.
            if _shares_sessions(connection, dsn):
                yield _finding(
                    ERROR,
                    "A pooler shares sessions between transactions, so Tidegate's settings would"
                    " be lost: those that make a commit durable, and keep times and floats exact.",
                    "Connect directly, or set the pooler's `pool_mode = session`.",
                    loses_data=True,
                )
                return
            connection.execute(_ONLY_READ)
            began = time.time()
            (facts,) = fetch_as(connection, PostgresFacts, _SQL["facts"], {})
            yield from check_clock(Server.POSTGRES, facts.clock, began, time.time())
            yield from check_server(facts)
            denied = list(_check_privileges(connection, facts))
            yield from denied or _check_migrations(connection)
            running = {} if denied else _count_running_roles(connection)
            yield from check_connections(facts, running)
    except DatabaseError as error:
        raise Unavailable(describe(error)) from None


def checked_dsn(settings: Settings) -> str:
    """Return the connection string, unless libpq would quote some of its password in an error."""
    dsn = settings.postgres_dsn.get_secret_value()
    try:
        parts = conninfo_to_dict(dsn)
    except DatabaseError:
        raise SettingsError("TIDEGATE_POSTGRES_DSN: not a libpq connection string") from None
    # An @ or a / in a URL's password puts a piece of it into the host or the port.
    hosts, ports = str(parts.get("host", "")).split(","), str(parts.get("port", ""))
    if any(re.match("[^/@].*@", host) for host in hosts) or re.search(r"[^\d,\s]", ports):
        raise SettingsError(
            "TIDEGATE_POSTGRES_DSN: the host or port is wrong. Percent-encode a password in a URL"
        )
    return dsn


def check_server(facts: PostgresFacts) -> Iterator[Finding]:
    """Yield what is wrong with the server's version and settings, and with the database."""
    if facts.version < OLDEST_POSTGRES_VERSION:
        problem = f"This is version {facts.version}. Tidegate needs {OLDEST_POSTGRES_VERSION}."
        yield _finding(ERROR, problem, f"Upgrade to {OLDEST_POSTGRES_VERSION} or later.")
    if facts.encoding != "UTF8":
        yield _finding(
            # A database that is in use may never have met such text, and its roles must start.
            WARNING if facts.has_schema else ERROR,
            f"The database's encoding is {facts.encoding}, which refuses some of devices' text.",
            "Use a database made with `CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0`.",
            loses_data=True,
        )
    if not facts.may_create:
        yield _finding(
            ERROR,
            f"The user {facts.username} may not create schemas, and each source needs one.",
            f"Run `GRANT CREATE ON DATABASE {facts.database} TO {facts.username}`.",
        )
    if facts.standby:
        problem = "This server is a standby, so it is read-only."
        yield _finding(ERROR, problem, "Name the primary in TIDEGATE_POSTGRES_DSN.")
    elif facts.read_only:
        yield _finding(
            ERROR,
            "New sessions are read-only. Some providers do this when the disk is nearly full.",
            "Turn default_transaction_read_only off for the server, the database and the user.",
        )
    yield from _check_durability(facts)
    if 0 < facts.statement_timeout_ms < _SHORTEST_STATEMENT_TIMEOUT_MS:
        yield _finding(
            WARNING,
            f"statement_timeout is {facts.statement_timeout_ms} ms, which can cancel a migration "
            "or a large mirror write.",
            f"Run `ALTER ROLE {facts.username} SET statement_timeout = 0`, or allow at least "
            f"{duration(_SHORTEST_STATEMENT_TIMEOUT_MS / 1000)}.",
        )


def check_connections(facts: PostgresFacts, running: dict[str, int]) -> Iterator[Finding]:
    """Yield a finding unless the running processes, and one of each role at least, all fit."""
    counts = {role: running.get(role, 1) for role in CONNECTIONS_PER_ROLE}
    needed = sum(count * CONNECTIONS_PER_ROLE[role] for role, count in counts.items())
    if facts.connection_limit < needed:
        shares = (f"{role} {n} x {CONNECTIONS_PER_ROLE[role]}" for role, n in counts.items())
        yield _finding(
            ERROR,
            f"Tidegate can open {facts.connection_limit} connections, and its roles may need "
            f"{needed} ({', '.join(shares)}).",
            "Raise max_connections, or the CONNECTION LIMIT of the user or the database.",
        )


def _check_durability(facts: PostgresFacts) -> Iterator[Finding]:
    # Only warnings, since some providers turn these off on storage that makes them needless.
    for name, on in {"fsync": facts.fsync, "full_page_writes": facts.full_page_writes}.items():
        if not on:
            yield _finding(
                WARNING,
                f"{name} is off, so a power failure can destroy rows that devices were told "
                "are stored.",
                f"Set {name} = on, unless your provider's storage does not need it.",
                loses_data=True,
            )
    fix = f"Run `ALTER ROLE {facts.username} SET synchronous_commit = on`."
    if facts.synchronous_commit == "off":
        problem = (
            "synchronous_commit is off. Tidegate turns it on in its own sessions, but other "
            "programs' commits can be lost."
        )
        yield _finding(WARNING, problem, fix)
    elif facts.synchronous_commit == "local" and facts.has_synchronous_standbys:
        problem = (
            "synchronous_commit is local, so commits do not wait for the synchronous standby, "
            "and a failover can lose them."
        )
        yield _finding(WARNING, problem, fix, loses_data=True)


def _check_privileges(connection: Connection, facts: PostgresFacts) -> Iterator[Finding]:
    """Yield the objects that the user cannot use. Without them, no further check can be made."""
    if denied := [row.name for row in fetch_named(connection, _SQL["denied"])]:
        more = f", and {len(denied) - 3} more" if len(denied) > 3 else ""
        yield _finding(
            ERROR,
            f"The user {facts.username} lacks privileges on {', '.join(denied[:3])}{more}.",
            f"Make {facts.username} the owner of the schema tidegate and of its tables.",
        )


def _check_migrations(connection: Connection) -> Iterator[Finding]:
    try:
        if pending_migrations(connection):
            yield _finding(ERROR, "The database is not migrated.", "Run `tidegate migrate`.")
    except DatabaseTooNew:
        yield _finding(ERROR, "A later release has migrated the database.", "Upgrade Tidegate.")


def _count_running_roles(connection: Connection) -> dict[str, int]:
    """Count the live workers and connectors. An API gives no sign of life."""
    try:
        return {row.role: row.count for row in fetch_named(connection, _SQL["running"])}
    except psycopg.errors.UndefinedTable:
        return {}


def _shares_sessions(connection: Connection, dsn: str) -> bool:
    """Return whether a pooler moves a connection between sessions, or lends its session out."""

    def session(of: Connection) -> int:
        return int(of.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])

    if (first := session(connection)) == connection.info.backend_pid:
        return False  # A pooler makes up the id that it gives to its clients.
    with _connect(dsn) as other:
        # A pooler hands out its sessions either in turn, or the last one first.
        return any(session(connection) != first or session(other) == first for _ in range(5))


def _connect(dsn: str) -> Connection:
    """Connect without the roles' session settings, which would hide the server's own."""
    parts = conninfo_to_dict(dsn)
    # Of several hosts the roles use the primary. A single one is examined whatever it is.
    wanted = "read-write" if "," in str(parts.get("host")) else "any"
    return psycopg.connect(
        dsn,
        autocommit=True,
        application_name="tidegate-doctor",
        client_encoding="UTF8",
        connect_timeout=5,
        tcp_user_timeout=30_000,
        target_session_attrs=wanted,
    )


def _finding(severity: Severity, problem: str, fix: str, loses_data: bool = False) -> Finding:
    return Finding(Server.POSTGRES, severity, problem, fix, loses_data)
