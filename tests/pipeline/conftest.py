import psycopg
import pytest

from tidegate.testing.source import ScratchSource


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
