import secrets
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tests.pipeline.rig import Rig
from tidegate.db import migrate
from tidegate.db.connections import connect
from tidegate.testing.source import ScratchSource

# An encoding that lacks most characters is the simplest way to have Postgres refuse a value.
LATIN = "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc"


@pytest.fixture
def source(stack):
    with ScratchSource(stack.endpoints) as made:
        yield made


@pytest.fixture
def device(source):
    """It speaks the base protocol."""
    return source.device()


@pytest.fixture
def chained(source):
    return source.device(chained=True)


@pytest.fixture
def db(source):
    """A connection in which the source's mirror tables need no schema."""
    with psycopg.connect(source.endpoints.postgres_dsn, autocommit=True) as connection:
        connection.execute(f"SET search_path = {source.name}")
        yield connection


@contextmanager
def empty_database(servers):
    if not servers.postgres_admin_dsn:
        pytest.skip("it needs the right to create a database")
    name, owner = f"blame_{secrets.token_hex(4)}", conninfo_to_dict(servers.postgres_dsn)["user"]
    with psycopg.connect(servers.postgres_admin_dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} OWNER {owner} {LATIN}")
    yield make_conninfo(servers.postgres_dsn, dbname=name)
    with psycopg.connect(servers.postgres_admin_dsn, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def dsn(servers):
    """A migrated database that no role uses."""
    with empty_database(servers) as made:
        with connect(made, "test") as connection:
            migrate.migrate(connection)
        yield made


@pytest.fixture
def released(servers, monkeypatch):
    """A connection to an empty database at version 14, for a test to fill and then upgrade."""
    earlier = {version: text for version, text in migrate._migrations().items() if version <= 14}
    with empty_database(servers) as made, connect(made, "test") as connection:
        with monkeypatch.context() as patch:
            patch.setattr(migrate, "_migrations", lambda: earlier)
            migrate.migrate(connection)
        yield connection


@pytest.fixture
def rig(dsn):
    with connect(dsn, "test") as db:
        db.execute("TRUNCATE tidegate.sources CASCADE")
        yield Rig(db)
