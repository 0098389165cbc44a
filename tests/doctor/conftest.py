import os
from functools import partial

import pytest

from tests.doctor.kafka_rig import KafkaRig, TokenEndpoint
from tidegate.local.waiting import wait_until
from tidegate.settings import PREFIX, load_settings


@pytest.fixture(scope="package")
def foreign_servers(tmp_path_factory):
    """These tests delete and spoil the topics, so they have servers of their own."""
    with TokenEndpoint() as tokens, KafkaRig(tmp_path_factory.mktemp("foreign"), tokens) as rig:
        with rig.roles:
            doctor = rig.run("first-doctor", "doctor")
            rig.first_visit = doctor.status(), doctor.log.text(), rig.topic_names()
        # This makes Kafka create its topic of offsets, so that no test depends on who was first.
        describe = partial(rig.admin.describe_consumer_groups, ["any"], request_timeout=60)
        wait_until(lambda: not describe()["any"].exception(), "Kafka has no coordinator", step=0.2)
        yield rig


@pytest.fixture
def rig(foreign_servers):
    """Those servers, with no topics and no roles."""
    foreign_servers.delete()
    with foreign_servers.roles:
        yield foreign_servers


@pytest.fixture
def settings_from(monkeypatch):
    def load(variables):
        with monkeypatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(PREFIX)]:
                patch.delenv(name)
            for name, value in variables.items():
                patch.setenv(name, value)
            return load_settings()

    return load
