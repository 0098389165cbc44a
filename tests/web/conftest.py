from tests.pipeline.conftest import chained, db, device, source

__all__ = ["chained", "db", "device", "source"]
