"""Reads stored times, to say which values a retention expires."""

from __future__ import annotations

import calendar
import re
from typing import NamedTuple

# Both are in the syntax that Python and Postgres share. After the offset, Go's `Time.String` writes
# the zone's name, and perhaps its monotonic clock.
GO_SUFFIX = " (?:[A-Za-z]{2,6}|[+-][0-9]{2,4})(?: m=[+-][0-9.]{1,30})?"
ISO_TIME = (
    "(?!0000)([0-9]{4})-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    "(?:[ T]([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])(?:[.][0-9]{1,9})?)?"
    f"(?: ?(?:Z|([+-])(0[0-9]|1[0-5])(?::?([0-5][0-9])(?:{GO_SUFFIX})?)?))?)?"
)

match_time = re.compile(ISO_TIME).fullmatch


class Span(NamedTuple):
    """The numbers from `start` up to `end`, or the ISO 8601 texts between those Unix seconds."""

    is_text: bool
    start: float
    end: float

    def holds(self, value: object) -> bool:
        """Return whether a value is in the span. A text without a zone is UTC."""
        if not self.is_text:
            return isinstance(value, (int, float)) and self.start <= value < self.end
        if not (isinstance(value, str) and (found := match_time(value))):
            return False
        *fields, sign, hours, minutes = found.groups("0")
        offset = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
        return self.start <= calendar.timegm(tuple(map(int, fields))) - offset < self.end
