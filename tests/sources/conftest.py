from contextlib import closing

import pytest

from tests.sources.clients import Clients


@pytest.fixture(scope="package")
def api(stack):
    with stack.endpoints.api_client() as client:
        yield client


@pytest.fixture
def new(stack):
    with closing(Clients(stack.endpoints)) as clients:
        yield clients
