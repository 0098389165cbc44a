import pytest

from tests.cli.terminal import Terminal
from tests.pipeline.conftest import chained, db, device, source

__all__ = ["chained", "db", "device", "source"]


@pytest.fixture
def cli(stack):
    return Terminal(stack.endpoints.api_url, stack.endpoints.api_token)


@pytest.fixture
def name(source):
    """SOURCE/DEVICE of the fixtures `device` and `chained`."""
    return f"{source.name}/device-1"
