"""Structured logs: one JSON object a line, on standard error.

Give context as `extra={"source": …, "device": …, "table": …}`. JSON escapes control characters,
so text from a device cannot act on a terminal or forge a line.
"""

import json
import logging
from datetime import UTC, datetime

_CONTEXT = ("source", "device", "table")
# These say a great deal at INFO, and httpx would print URLs.
_QUIET = ("aiokafka", "faust", "httpx", "mode", "uvicorn.access")


class JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: getattr(record, name) for name in _CONTEXT if hasattr(record, name)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logs(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(role))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.INFO if level == "DEBUG" else logging.WARNING)
