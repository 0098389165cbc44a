"""Reads a row's value as a time, for retention. The cloud uses this module too."""

from __future__ import annotations

import calendar
import re

# In the syntax that Python and Postgres share.
ISO_TIME = (
    "(?!0000)([0-9]{4})-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    "(?:[ T]([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])(?:[.][0-9]{1,9})?)?"
    "(?: ?(?:Z|([+-])(0[0-9]|1[0-5])(?::?([0-5][0-9]))?))?)?"
)
# A number is a Unix time only from 2001 to 2286, so that its size tells its unit, and a count or
# a Julian day is not taken for 1970.
FIRST_SECOND, END_SECOND = 10**9, 10**10
TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)

_match_time = re.compile(ISO_TIME).fullmatch


def ticks_per_second(number: float) -> int | None:
    """Return the unit of a Unix time, or None if the number is no time."""
    for ticks in TICKS_PER_SECOND:
        if FIRST_SECOND * ticks <= number < END_SECOND * ticks:
            return ticks
    return None


def is_before(value: object, cutoff: int) -> bool:
    """Return whether a value is a time before this Unix second. Without a zone it is UTC."""
    if isinstance(value, (int, float)):
        ticks = ticks_per_second(value)
        return ticks is not None and value < cutoff * ticks
    if not (isinstance(value, str) and (found := _match_time(value))):
        return False
    *fields, sign, hours, minutes = found.groups("0")
    offset = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    return calendar.timegm(tuple(map(int, fields))) - offset < cutoff
