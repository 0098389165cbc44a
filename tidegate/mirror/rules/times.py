"""Dates and times that SQLite holds as text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache

from msgspec import Struct

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_ANY = re.compile(rf"{_DATE}(?:([ T]){_TIME}(?:\.([0-9]+))?(Z|[+-][0-9]{{2}}:[0-9]{{2}})?)?")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")


class Spelling(Struct, frozen=True):
    """One way to write a time. With no separator, it is a date alone."""

    separator: str = " "
    fraction_digits: int = 0
    zone: str = ""
    """Nothing, or a way to say UTC. Postgres keeps no offset, so no other could be given back."""

    def spell(self, time: datetime) -> str:
        """Format a UTC time in this spelling."""
        if not self.separator:
            return time.date().isoformat()
        text = time.replace(tzinfo=None).isoformat(self.separator, "microseconds")
        return text[: 20 + self.fraction_digits if self.fraction_digits else 19] + self.zone

    def fits(self, texts: Sequence[str]) -> bool:
        """Whether `spell` would give back every one of these."""
        lines = "\n".join([*texts, ""]).encode(errors="replace")
        if lines.translate(_DIGITS_AS_ZEROS) != _outline(self) * len(texts):
            return False
        # The outline lets through other offsets, and hour 24, which Python 3.14 reads.
        if self.separator and (
            f"{self.separator}24".encode() in lines
            or lines.count(f"{self.zone}\n".encode()) != len(texts)
        ):
            return False
        try:
            return all(map(datetime.fromisoformat, texts))
        except ValueError:  # The 30th of February, say.
            return False


DATE_ONLY = Spelling(separator="")


def parse_time(text: str) -> datetime | None:
    """Parse an ISO 8601 time into UTC with no zone attached. None if it is not one."""
    try:
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


def usual_spelling(texts: Iterable[str]) -> tuple[Spelling, int]:
    """The spelling of most of these, and how many of them are times at all."""
    counts: Counter[Spelling] = Counter()
    for text in texts:
        if (found := _ANY.fullmatch(text)) and parse_time(text):
            separator, fraction, zone = found.groups("")
            zone = zone if zone in ("", "Z") else "+00:00"
            counts[Spelling(separator, min(len(fraction), 6), zone)] += 1
    return (counts.most_common(1)[0][0] if counts else Spelling()), counts.total()


@cache
def _outline(spelling: Spelling) -> bytes:
    """Return the shape of a time in this spelling, with every digit as zero."""
    return f"{spelling.spell(datetime(2000, 1, 1))}\n".encode().translate(_DIGITS_AS_ZEROS)
