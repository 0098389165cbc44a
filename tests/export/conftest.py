from tests.cli.conftest import chained, cli, db, device, source

__all__ = ["chained", "cli", "db", "device", "source"]
