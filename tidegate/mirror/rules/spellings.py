"""How devices write times and other values as text, so that a typed column can give them back."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
from enum import StrEnum
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, Literal, NoReturn, TypeAlias

import msgspec
from msgspec import Struct

from tidegate.schemas.readings import read_time

Trim: TypeAlias = Literal["", "zeros", "fraction", "seconds"]

_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](?:\.([0-9]{1,9}))?)?"
# Rails writes a time of day on this date.
RAILS_DAY = "2000-01-01 "
_match_clock = re.compile(f"(?:{RAILS_DAY})?{_CLOCK}").fullmatch
_match_parts = re.compile(f"(?:.{{10}}([ T]))?{_CLOCK}(.*?)(?: m=.*)?").fullmatch
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_EXAMPLE = datetime(2000, 1, 2)

_MAX_JSON_DEPTH = 100
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_JSON_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([][{}])', re.DOTALL)
# Other keys may be data, such as an address, which must not be copied into a mapping.
_match_field_name = re.compile("[A-Za-z_][A-Za-z0-9_]{0,39}").fullmatch
MAX_ORDERED_KEYS = 64


class Style(StrEnum):
    """A way to write a value as text. A column with none has its type's plain way."""

    T_F = "t_f"
    TRUE_FALSE = "true_false"
    TRUE_FALSE_TITLE = "true_false_title"
    UUID_UPPER = "uuid_upper"
    UUID_HEX = "uuid_hex"
    UUID_HEX_UPPER = "uuid_hex_upper"
    DECIMAL_TEXT = "decimal_text"
    RAILS_TIME = "rails_time"
    JSON_ASCII = "json_ascii"
    JSON_PYTHON = "json_python"
    JSON_SPACED = "json_spaced"


class Spelling(Struct, frozen=True):
    """One way to write a time. With no separator, it is a date alone."""

    separator: str = " "
    fraction_digits: int = 0
    zone: str = ""
    """All that follows the time. Postgres keeps no offset, so only this one can be given back."""
    trim: Trim = ""
    """What is left out: a fraction's last `zeros`, or a `fraction` or `seconds` of zero."""

    def spell(self, moment: datetime) -> str:
        """Format a UTC time in this spelling. Raises `OverflowError` at the calendar's ends."""
        if not self.separator:
            return moment.date().isoformat()
        return self.spell_with(moment.replace(tzinfo=None), "", "", "")

    def spell_with(self, moment: datetime, finer: str, zone: str, suffix: str) -> str:
        """Like `spell`, with any digits below a microsecond, any other zone, and text after it."""
        local = moment + _offset(zone := zone or self.zone)
        if finer:
            return f"{local.isoformat(self.separator or ' ', 'microseconds')}{finer}{zone}{suffix}"
        return f"{local.date()}{self.separator}{self.spell_clock(local.time())}{zone}{suffix}"

    def spell_clock(self, clock: time) -> str:
        """Format a time of day."""
        text = f"{clock.isoformat('microseconds')}000"
        if self.trim == "zeros":
            return text.rstrip("0").rstrip(".")
        if self.trim == "seconds" and not clock.second:
            return text[:5]
        if not self.fraction_digits or (self.trim and not clock.microsecond):
            return text[:8]
        return text[: 9 + self.fraction_digits]

    def fits(self, texts: Sequence[str]) -> bool:
        """Whether `spell` would give back every one of these. It makes no Python call for each."""
        lines = "\n".join([*texts, ""]).encode(errors="replace")
        if self.trim or self.fraction_digits > 6:
            if not _lines_pattern(self).fullmatch(lines) or lines.count(b"\n") != len(texts):
                return False
        elif lines.translate(_DIGITS_AS_ZEROS) != _outline(self) * len(texts):
            return False
        # The outline lets through other offsets, and hour 24, which Python 3.14 reads.
        if self.separator and (
            f"{self.separator}24".encode() in lines
            or lines.count(f"{self.zone}\n".encode()) != len(texts)
        ):
            return False
        # An offset can take a time out of the calendar.
        if _offset(self.zone) and not (read_time(min(texts)) and read_time(max(texts))):
            return False
        try:
            return all(map(datetime.fromisoformat, self._without_odd_zone(texts)))
        except ValueError:  # The 30th of February, say.
            return False

    def cells(self, texts: Sequence[str]) -> Sequence[str] | None:
        """Return the times in UTC, as Postgres can read them. None unless all fit."""
        if not self.fits(texts):
            return None
        if not (offset := _offset(self.zone)):
            return self._without_odd_zone(texts)
        times = map(datetime.fromisoformat, self._without_odd_zone(texts))
        return [(each - offset).isoformat() for each in times]

    def fits_clocks(self, texts: Sequence[str]) -> bool:
        """Whether `spell_clock` would give back every one of these."""
        return self.fits([f"2000-01-01{self.separator}{text}{self.zone}" for text in texts])

    def _without_odd_zone(self, texts: Sequence[str]) -> Sequence[str]:
        if self.zone in ("", "Z", "+00:00"):
            return texts
        end = -len(self.zone)
        return [text[:end] for text in texts]


DATE_ONLY = Spelling(separator="")


def usual_spelling(texts: Iterable[str]) -> Spelling:
    """Return the spelling that gives back most of these times, or times of day."""
    parts = [
        found.groups("") if (found := _match_parts(text)) else None
        for text in texts
        if read_time(text) or _match_clock(text)
    ]
    frames = Counter(each and (each[0] or " ", each[3]) for each in parts)
    if not (frame := frames.most_common(1)[0][0] if frames else (" ", "")):
        return DATE_ONLY
    separator, zone = frame
    clocks = [(each[1], each[2]) for each in parts if each and (each[0] or " ", each[3]) == frame]
    lengths = Counter(len(fraction) for _, fraction in clocks)
    digits = [count for count, _ in lengths.most_common()] or [0]
    # Of equally good ones the first wins. Go trims zeros, and few others write 1, 2 or 9 digits.
    trimmed: list[tuple[int, Trim]] = [(6, "zeros")]
    fixed: list[tuple[int, Trim]] = [(count, "") for count in digits]
    is_trimmed = zone.count(" ") == 2 or digits[0] not in (0, 3, 6)
    ways = trimmed + fixed if is_trimmed else fixed + trimmed
    ways += [(count, "fraction") for count in digits if count]
    ways.append((0, "seconds"))
    count, trim = max(ways, key=lambda way: sum(_has_clock(way, *each) for each in clocks))
    return Spelling(separator, count, zone, trim)


def _has_clock(way: tuple[int, Trim], seconds: str, fraction: str) -> bool:
    digits, trim = way
    if trim == "seconds":
        return not fraction and seconds != ":00"
    if trim == "zeros":
        return bool(seconds) and not fraction.endswith("0")
    if trim == "fraction" and not fraction.strip("0"):
        return bool(seconds) and not fraction
    return bool(seconds) and len(fraction) == digits


def read_clock(text: str) -> time | None:
    """Return the time of day in a device's text, to the microsecond."""
    return time.fromisoformat(text.removeprefix(RAILS_DAY)) if _match_clock(text) else None


@lru_cache(maxsize=256)
def _offset(zone: str) -> timedelta:
    return _EXAMPLE - (read_time(f"{_EXAMPLE}{zone}") or _EXAMPLE)


@lru_cache(maxsize=256)
def _outline(spelling: Spelling) -> bytes:
    """Return the shape of a time in this spelling, with every digit as zero."""
    return f"{spelling.spell(_EXAMPLE)}\n".encode().translate(_DIGITS_AS_ZEROS)


@lru_cache(maxsize=256)
def _lines_pattern(spelling: Spelling) -> re.Pattern[bytes]:
    """Return what `_outline` cannot say: the shape of lines whose length varies, or has padding."""
    digits = spelling.fraction_digits
    fraction = rf"\.\d{{{min(digits, 6)}}}{'0' * (digits - 6)}"
    seconds = {
        "": rf":\d\d{fraction}",
        "zeros": r":\d\d(?:\.\d{1,6}(?<!0))?",
        "fraction": rf":\d\d(?:(?!\.0{{{digits}}}){fraction})?",
        "seconds": r"(?::(?!00)\d\d)?",
    }[spelling.trim]
    clock = rf"{spelling.separator}\d\d:\d\d{seconds}{re.escape(spelling.zone)}"
    return re.compile(rf"(?:\d{{4}}-\d\d-\d\d{clock}\n)*+".encode())


class Json(Struct, frozen=True):
    """A document that `jsonb` can hold."""

    document: Any
    keeps_numbers: bool
    """Whether `jsonb` gives back each number as the same integer or real."""


def read_json(text: str, key_order: tuple[str, ...] | None = None) -> Json | None:
    """Parse JSON, with its keys in this order. None if `jsonb` would refuse it, or drop a value."""
    odd_numbers: list[str] = []

    def real(token: str) -> float:
        if len(token) > 1000 or abs(int(token.lower().partition("e")[2] or 0)) > 1000:
            _refuse(token)
        if abs(number := float(token)) >= 1e15 or (not number and token[0] == "-"):
            odd_numbers.append(token)
        return number

    def pairs(found: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(found)) < len(found):
            _refuse("a key twice")
        if key_order is None or (names := tuple(fields)) == key_order:
            return fields
        return {name: fields[name] for name in sorted(names, key=_ranker(key_order))}

    if "\\u0000" in text or _is_too_deep(text):
        return None
    try:
        document = json.loads(
            text, object_pairs_hook=pairs, parse_float=real, parse_constant=_refuse
        )
        if "\\u" in text:  # This raises for half of a surrogate pair.
            json.dumps(document, ensure_ascii=False).encode()
    except ValueError:
        return None
    return Json(document, not odd_numbers)


def json_fits(texts: Sequence[str], key_order: tuple[str, ...], style: Style | None) -> bool:
    """Whether `jsonb` would give back every one of these. They are parsed as one array."""
    whole = f"[{_json_encoder(style).item_separator.join(texts)}]"
    if not (parsed := read_json(whole, key_order)) or not parsed.keeps_numbers:
        return False
    if spell_json(parsed.document, style) != whole:
        return False
    # Two halves of a document would also make an array.
    return list(map(len, _split_array(whole))) == list(map(len, map(str.encode, texts)))


def spell_json(document: Any, style: Style | None) -> str:
    return _json_encoder(style).encode(document)


def usual_key_order(documents: Iterable[Any]) -> tuple[str, ...]:
    """Return the documents' field names, in the order in which they first appear."""
    names: dict[str, None] = {}

    def visit(node: Any) -> None:
        if isinstance(node, dict):
            names.update(dict.fromkeys(filter(_match_field_name, node)))
            node = list(node.values())
        for child in node if isinstance(node, list) else ():
            visit(child)

    visit(list(documents))
    return tuple(names)[:MAX_ORDERED_KEYS]


def _refuse(what: str) -> NoReturn:
    raise ValueError(what)


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= _MAX_JSON_DEPTH:
        return False
    steps = (1 if each in "[{" else -1 for each in _JSON_STRING_OR_BRACKET.findall(text) if each)
    return max(accumulate(steps), default=0) > _MAX_JSON_DEPTH


@lru_cache(maxsize=256)
def _ranker(key_order: tuple[str, ...]) -> Callable[[str], tuple[int, str]]:
    ranks = {name: rank for rank, name in enumerate(key_order)}
    return lambda name: (ranks.get(name, len(ranks)), name)


@cache
def _json_encoder(style: Style | None) -> json.JSONEncoder:
    is_spaced = style in (Style.JSON_PYTHON, Style.JSON_SPACED)
    return json.JSONEncoder(
        separators=(", ", ": ") if is_spaced else (",", ":"),
        ensure_ascii=style in (Style.JSON_PYTHON, Style.JSON_ASCII),
    )
