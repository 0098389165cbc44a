"""Describes all that whichever `tidegate` is importable offers to programs.

`record.py` runs this with a release's own interpreter, so it imports nothing else from `tests`.
"""

import hashlib
import json
import sys
import tomllib
import typing
from importlib import import_module
from unittest.mock import Mock

from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase

from tidegate.api.app import create_app
from tidegate.device import cli as device_cli
from tidegate.device.settings import config as device_config
from tidegate.metrics.gauges import SourceGauges
from tidegate.settings import PREFIX, Settings
from tidegate.testing import plugin
from tidegate.topics import kafka, mqtt
from tidegate.ui.cli.main import app

from .describe_commands import describe_argparse, describe_typer
from .describe_python import PACKAGE, describe_surface, describe_value, source_files
from .describe_routes import describe_routes

FORMAT_VERSION = 1


def describe_offer(surface):
    """Every section of a snapshot, as plain JSON values."""
    modules = [import_module(name) for name in source_files() if not name.endswith("__main__")]
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    offer = {
        "python": describe_surface(surface),
        "pytest": {"plugins": project["entry-points"]["pytest11"], **_plugin()},
        "settings": _settings(),
        "other_variables": _variables(modules),
        "scripts": sorted(project["scripts"]),
        "tidegate": describe_typer(app),
        "tidegate-device": describe_argparse(device_cli._parser()),
        "device_config": {
            "keys": sorted(device_config.SETTINGS),
            "table_keys": sorted(device_config._TABLE_SETTINGS),
        },
        "routes": describe_routes(create_app(Settings.model_construct()).openapi()),
        "kafka_topics": {topic.name: describe_value(topic) for topic in kafka.ALL},
        "mqtt_topics": {
            side.__name__: [mqtt.device_topic("SOURCE", "DEVICE", channel) for channel in side]
            for side in (mqtt.Up, mqtt.Down)
        },
        "metrics": _metrics(),
        "migrations": _hashes("db/migrations"),
        "avro_schemas": _hashes("schemas/avro"),
    }
    return json.loads(json.dumps(offer))


def _plugin():
    parser = Mock()
    plugin.pytest_addoption(parser)
    calls = [call for call in parser.mock_calls if call[0].endswith("addoption")]
    return {
        "options": [flag for call in calls for flag in call.args],
        "fixtures": {
            marker.name or name: marker.scope
            for name, value in vars(plugin).items()
            if (marker := getattr(value, "_fixture_function_marker", None))
        },
    }


def _settings():
    described = {}
    for name, field in Settings.model_fields.items():
        facts = {"required": True} if field.is_required() else {"default": field.default}
        if typing.get_origin(field.annotation) is typing.Literal:
            facts["choices"] = typing.get_args(field.annotation)
        described[PREFIX + name.upper()] = facts
    return described


def _variables(modules):
    constants = (item for module in modules for item in vars(module).items())
    return sorted({v for name, v in constants if name.endswith("_VARIABLE") and isinstance(v, str)})


def _metrics():
    """Each metric's type and labels. The modules that register them must have been imported."""
    described = {family.name: {"type": family.type} for family in SourceGauges([]).collect()}
    for metric in REGISTRY._collector_to_names:
        if isinstance(metric, MetricWrapperBase) and metric._name.startswith("tidegate_"):
            described[metric._name] = {"type": metric._type, "labels": metric._labelnames}
    return dict(sorted(described.items()))


def _hashes(folder):
    files = sorted((PACKAGE / folder).iterdir())
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


if __name__ == "__main__":
    offer = describe_offer(json.load(sys.stdin))
    json.dump({"format_version": FORMAT_VERSION, "offer": offer}, sys.stdout)
