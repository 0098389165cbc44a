from pathlib import Path

import psycopg
import pytest
from rich.console import Console

from tidegate.local.jars import fetch_pinned, find_java
from tidegate.testing.source import ScratchSource

HERE = Path(__file__).parent


def jars(name):
    pom, lock = ((HERE / f"{name.lower()}.{end}").read_text() for end in ("xml", "lock"))
    return f"{fetch_pinned(name, pom, lock, Console(stderr=True))}/*"


@pytest.fixture(scope="session")
def java():
    return find_java(Console(stderr=True)).resolve()


@pytest.fixture
def source(stack):
    with ScratchSource(stack.endpoints) as made:
        yield made


@pytest.fixture
def db(source):
    with psycopg.connect(source.endpoints.postgres_dsn, autocommit=True) as connection:
        connection.execute(f"SET search_path = {source.name}")
        yield connection
