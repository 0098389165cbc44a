"""Checks the Postgres server, the database and Tidegate's user."""

import re
from collections.abc import Iterator

from psycopg.conninfo import conninfo_to_dict

from tidegate.doctor.finding import Finding, Server, Severity
from tidegate.errors import Unavailable
from tidegate.settings import Settings, SettingsError
from tidegate.store.database import DatabaseError, connect, describe
from tidegate.store.migrate import DatabaseTooNew, pending_migrations


def check_postgres(settings: Settings) -> Iterator[Finding]:
    """Yield what is wrong with Postgres. Raises `Unavailable` if it does not answer."""
    try:
        with connect(checked_dsn(settings), "doctor") as connection:
            if pending_migrations(connection):
                problem = "The database is not migrated."
                yield Finding(Server.POSTGRES, Severity.ERROR, problem, "Run `tidegate migrate`.")
    except DatabaseTooNew:
        problem = "A later release has migrated the database."
        yield Finding(Server.POSTGRES, Severity.ERROR, problem, "Upgrade Tidegate.")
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
    if re.search(r"[^,]@", str(parts.get("host"))) or re.search(
        r"[^\d,\s]", str(parts.get("port", ""))
    ):
        raise SettingsError(
            "TIDEGATE_POSTGRES_DSN: the host or port is wrong. Percent-encode a password in a URL"
        )
    return dsn
