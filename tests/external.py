"""A deployment that the tests did not start, such as the one in compose/."""

import os

import pytest

from tidegate.local import Endpoints, StackError
from tidegate.local.control import RunningStack

VARIABLES = {
    field: f"TIDEGATE_{field.upper()}"
    for field in (
        "api_url",
        "api_token",
        "mqtt_url",
        "amqp_url",
        "broker_admin_url",
        "kafka_bootstrap",
        "postgres_dsn",
        "postgres_admin_dsn",
    )
}


class ExternalStack(RunningStack):
    """Its processes and logs are out of reach, so a test that needs them is skipped."""

    def __init__(self):
        if missing := [name for name in VARIABLES.values() if not os.environ.get(name)]:
            raise StackError(f"TIDEGATE_TEST_EXTERNAL also needs {', '.join(missing)}")
        values = {field: os.environ[name] for field, name in VARIABLES.items()}
        self._endpoints = Endpoints(**values, monitor_urls={"api": values["api_url"]})

    @property
    def endpoints(self):
        return self._endpoints

    @property
    def data_dir(self):
        pytest.skip("needs the data folder of a local stack")

    def pid(self, part):
        pytest.skip(f"needs control of the {part} process")

    def log_tails(self, *parts, lines=0):
        return "The deployment keeps its own logs."
