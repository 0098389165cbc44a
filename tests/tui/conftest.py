import pytest

from tests.tui.driver import driving
from tidegate.client import Client
from tidegate.testing.source import ScratchSource
from tidegate.ui.tui import view


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def quick_refresh(monkeypatch):
    monkeypatch.setattr(view, "REFRESH_SECONDS", 0.25)


@pytest.fixture
def source(stack):
    with ScratchSource(stack.endpoints) as made:
        yield made


@pytest.fixture
def device(source):
    return source.device()


@pytest.fixture
def scope():
    return "manage"


@pytest.fixture
def token(source, scope):
    """It covers only the test's source, so the TUI shows nothing of other tests."""
    body = {"name": "on-call", "scope": scope, "source": source.name}
    return source.call("POST", "/tokens", body)


@pytest.fixture
def client(source, token):
    with Client(source.endpoints.api_url, token["token"]) as made:
        yield made


@pytest.fixture
async def tui(client):
    """At 80 by 24."""
    async with driving(client) as driver:
        yield driver
