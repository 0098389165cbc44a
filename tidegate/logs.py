"""Structured logs: one JSON object a line, on standard error.

Give context as `extra={"source": …, "device": …, "table": …}`. JSON escapes control characters,
so text from a device cannot act on a terminal or forge a line.
"""

import faulthandler
import json
import logging
import sys
import threading
from datetime import UTC, datetime

_CONTEXT = ("source", "device", "table")
# These say a great deal at INFO, and httpx would print URLs. The driver's lines are Faust's.
_QUIET = ("aiokafka", "faust", "httpx", "mode", "tidegate.agents.runtime.driver", "uvicorn.access")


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
        return json.dumps(line, default=str)


def configure_logs(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(role))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.INFO if level == "DEBUG" else logging.WARNING)
    logging.getLogger("kafka").addFilter(is_worth_logging)
    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, traceback: _log_uncaught(error)
    threading.excepthook = lambda crash: _log_uncaught(crash.exc_value)
    # Not JSON, but a crash inside a C library would otherwise leave nothing at all.
    faulthandler.enable(file=2)


def is_worth_logging(line: logging.LogRecord) -> bool:
    """Return False for the lines of librdkafka that nobody can act on.

    It calls `enable.gapless.guarantee` experimental. It also calls it fatal when a connector
    discards its producer on purpose, which leaves the unconfirmed messages with the broker.
    """
    return not any(text in line.getMessage() for text in ("is experimental", "Purged in flight"))


def _log_uncaught(error: BaseException | None) -> None:
    thread = threading.current_thread().name
    logging.getLogger("tidegate").critical("unexpected error in %s", thread, exc_info=error)
