"""Applies the numbered migrations, and checks a database's version."""

from importlib.resources import files

from tidegate.db.connections import Connection

_LOCK = 0x7469_6465_0001


class DatabaseTooNew(Exception):
    """A later release has migrated this database, so this one must leave it alone."""


def _migrations() -> dict[int, bytes]:
    entries = (files("tidegate.db") / "migrations").iterdir()
    found = {int(e.name[:4]): e.read_bytes() for e in entries if e.name.endswith(".sql")}
    return dict(sorted(found.items()))


def pending_migrations(connection: Connection) -> list[int]:
    """The versions that the database lacks. Raises `DatabaseTooNew` if it has unknown ones."""
    applied: set[int] = set()
    if connection.execute("SELECT to_regclass('tidegate.migrations')").fetchall()[0][0]:
        applied = {row[0] for row in connection.execute("SELECT version FROM tidegate.migrations")}
    known = _migrations().keys()
    if applied - known:
        raise DatabaseTooNew(
            f"the database is at version {max(applied)}, but this Tidegate knows only up to "
            f"{max(known)}: upgrade Tidegate"
        )
    return sorted(known - applied)


def migrate(connection: Connection) -> list[int]:
    """Apply what is pending, all or nothing. Safe to repeat, and to run from several places."""
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        connection.execute("""
            CREATE SCHEMA IF NOT EXISTS tidegate;
            CREATE TABLE IF NOT EXISTS tidegate.migrations (
                version integer PRIMARY KEY,
                applied_at timestamptz NOT NULL DEFAULT now()
            )
        """)
        pending, migrations = pending_migrations(connection), _migrations()
        for version in pending:
            connection.execute(migrations[version])
            connection.execute("INSERT INTO tidegate.migrations (version) VALUES (%s)", [version])
    return pending
