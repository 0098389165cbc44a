import pytest

from tidegate.testing.source import ScratchSource


@pytest.fixture(scope="module")
def source(stack):
    with ScratchSource(stack.endpoints) as made:
        yield made
