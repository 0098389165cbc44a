from tests.cli.conftest import cli, name
from tests.pipeline.conftest import chained, db, device, dsn, rig, source

__all__ = ["chained", "cli", "db", "device", "dsn", "name", "rig", "source"]
