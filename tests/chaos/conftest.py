import shutil
import tempfile
from pathlib import Path

import pytest

from tests.chaos.fleet import Fleet
from tests.chaos.rig import Rig


@pytest.fixture(scope="package")
def rig():
    """These tests wreck their servers, so they have their own."""
    data_dir = Path(tempfile.mkdtemp(prefix="tidegate-chaos-"))
    with Rig(data_dir) as started:
        yield started
    shutil.rmtree(data_dir)


@pytest.fixture
def fleet(rig):
    with Fleet(rig, seed=0) as writing:
        yield writing
        writing.purge()
