"""Lengths of time as people type them: `30s`, `15m`, `12h`, `7d`."""

import re
from datetime import timedelta

DURATION_PATTERN = "[0-9]{1,5}[smhd]"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def parse_duration(text: str) -> timedelta | None:
    """Return the length of time, or None if the text is none."""
    if not re.fullmatch(DURATION_PATTERN, text):
        return None
    return timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
