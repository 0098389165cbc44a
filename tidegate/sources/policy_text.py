"""A policy's fields as people type them: `50MB`, `1,000`, `true`, `default`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from tidegate.durations import parse_duration
from tidegate.errors import Invalid

FieldValue: TypeAlias = bool | float | str | list[str] | list[list[str]] | None

_WORDS = {"true": True, "false": False, "default": None}
_SIZES = {
    f"{prefix}{kind}": base**power
    for power, prefix in enumerate("kMGT", 1)
    for kind, base in (("B", 1000), ("iB", 1024))
}
_UNITS = {"": 1, "b": 1} | {unit.lower(): size for unit, size in _SIZES.items()}
_NUMBER = re.compile(
    r"((?:[0-9]{1,20}|[1-9][0-9]{0,2}(?:[,_][0-9]{3}){1,6})(?:\.[0-9]+)?) ?([a-z]*)"
)


def parse_fields(texts: Mapping[str, str]) -> dict[str, Any]:
    """Turn texts by field into a patch. The API checks the fields and their ranges."""
    patch: dict[str, Any] = {}
    for name, text in texts.items():
        outer, _, inner = name.partition(".")
        value = text if name == "retention.column" and text != "default" else _value(name, text)
        patch[outer] = {**(patch.get(outer) or {}), inner: value} if inner else value
    if (patch.get("retention") or {}).items() >= {"column": None, "days": None}.items():
        patch["retention"] = None
    return patch


def format_value(name: str, value: FieldValue) -> str:
    """Write a value so that `parse_fields` reads it back exactly. None is empty."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        fitting = [unit for unit, size in _SIZES.items() if "bytes" in name and not value % size]
        if unit := max(fitting, key=_SIZES.__getitem__, default=None):
            return f"{value // _SIZES[unit]:,} {unit.replace('kiB', 'KiB')}"
        return f"{value:,}"
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}".removesuffix(".0")
    if isinstance(value, list):
        return ", ".join(each if isinstance(each, str) else "+".join(each) for each in value)
    return value or ""


def _value(name: str, text: str) -> FieldValue:
    if name == "auto_approve_tables" and text != "default":
        return _names(text, ",")
    if name == "together" and text != "default":
        groups = [_names(group, "+") for group in _names(text, ",")]
        if any(len(set(group)) < 2 for group in groups):
            raise Invalid(f"together cannot be {text!r}: give groups such as orders+lines,a+b")
        return groups
    if (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    if name == "retention":
        raise Invalid("give retention.column=COLUMN and retention.days=DAYS, or retention=default")
    if name == "notify_after":
        raise Invalid("give notify_after.CAUSE=TIME, as in notify_after.offline=15m")
    if name.startswith("notify_after."):
        delay = re.sub("(?<=[0-9]) (?=[a-z])", "", word)
        if delay != "never" and parse_duration(delay) is None:
            raise Invalid(f"{name} cannot be {text!r}: give a time such as 15m or 2h, or never")
        return delay
    if name in ("history", "retention.reading"):
        return word
    parts, is_size = _NUMBER.fullmatch(word), "bytes" in name
    if not parts or parts[2] not in _UNITS or (parts[2] and not is_size):
        expected = "a size such as 50MB or 1GiB" if is_size else "a number, true, false"
        raise Invalid(f"{name} cannot be {text!r}: give {expected}, or default")
    number = Decimal(parts[1].replace(",", "")) * _UNITS[parts[2]]
    if "." not in parts[1] or parts[2]:
        return int(number)
    if not name.endswith("per_second"):  # In some locales, 100.000 means a hundred thousand.
        raise Invalid(f"{name} cannot be {text!r}: give a whole number, with no point")
    return float(number)


def _names(text: str, separator: str) -> list[str]:
    return [each.strip() for each in text.split(separator) if each.strip()]
