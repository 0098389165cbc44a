"""These tests kill and empty servers, and need Kafka with no worker, so they have their own."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.connector.rig import Deployment, Ingress, settings_for
from tests.deploy.roles import Process, program
from tests.sources.clients import Clients
from tidegate.local.control import LocalStack
from tidegate.local.process import TIDEGATE


@pytest.fixture(scope="package")
def own_servers():
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-tests-") as folder,
        LocalStack(Path(folder), servers_only=True) as servers,
    ):
        command = program([*TIDEGATE, "migrate"], settings_for(servers))
        with Process(servers.data_dir, "migrate", command) as migration:
            migration.output()
        yield servers


@pytest.fixture(scope="module")
def deployment(own_servers):
    with ExitStack() as exits:
        yield Deployment(own_servers, exits)


@pytest.fixture
def new(deployment):
    with closing(Clients(deployment.endpoints)) as clients:
        yield clients


@pytest.fixture
def ingress(deployment):
    with closing(Ingress(deployment.endpoints)) as reader:
        yield reader
