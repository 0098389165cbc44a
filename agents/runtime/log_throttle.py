"""Keeps aiokafka from filling the log. It reports every retry: some 50 a second in an outage."""

import logging

_QUIET_SECONDS = 30


class _Throttle(logging.Filter):
    """Passes at most one warning every 30 s from each line of the libraries' source."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if (
            not record.name.startswith(("aiokafka", "mode.timers"))
            or record.levelno < logging.WARNING
        ):
            return True
        place = (record.pathname, record.lineno)
        if abs(record.created - self._logged_at.get(place, 0)) < _QUIET_SECONDS:
            return False
        self._logged_at[place] = record.created
        return True


def throttle_library_logs() -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_Throttle())
