from pathlib import Path

import pytest
from rich.console import Console

from tests.pipeline.conftest import db, source
from tidegate.local.jars import fetch_pinned, find_java

__all__ = ["db", "source"]

HERE = Path(__file__).parent


def jars(name):
    pom, lock = ((HERE / f"{name.lower()}.{end}").read_text() for end in ("xml", "lock"))
    return f"{fetch_pinned(name, pom, lock, Console(stderr=True))}/*"


@pytest.fixture(scope="session")
def java():
    return find_java(Console(stderr=True)).resolve()
