"""Agent settings as people type and read them."""

from collections.abc import Mapping
from typing import Any

from tidegate.errors import Invalid
from tidegate.sources.policy_text import format_value, parse_fields
from tidegate.wire.settings import DEFAULTS, EXCLUSIONS, TABLE_PACING

_OF_TABLES = (*TABLE_PACING, "exclude_columns")
_OF_DEVICES = (*DEFAULTS, "exclude_tables")
_OF_ROLLOUT = ("release", "halt_percent")


def parse_settings(
    texts: Mapping[str, str],
    table: str | None = None,
    label: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Turn texts by setting into a patch of the policy. The API checks their ranges."""
    known = _OF_TABLES if table else _OF_DEVICES + _OF_ROLLOUT * (not (label or device))
    patch: dict[str, Any] = {}
    for typed, text in texts.items():
        if (name := typed.replace("-", "_")) not in known:
            if name in _OF_TABLES:
                raise Invalid(f"{name} is set for a table: name one, or * for all")
            whose = "a table" if table else "these devices"
            raise Invalid(f"the cloud can set {', '.join(known)} for {whose}, and not {typed!r}")
        patch[name] = None if text.strip() == "default" else _value(name, text.strip())
    if table:
        patch = {"tables": {table: patch}}
    if label or device:
        patch = {"labels": {label: patch}} if label else {"devices": {device: patch}}
    return {"agent": patch}


def describe_settings(settings: Mapping[str, Any]) -> list[str]:
    """Return each setting as SETTING=VALUE, with its table in front if it has one."""
    return [f"{name}={text}" for name, text in format_settings(settings).items()]


def format_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each setting by its name, which has its table in front if it has one."""
    own = {
        name: format_value(name, value).replace(", ", ",")
        for name, value in settings.items()
        if name != "tables" and value is not None
    }
    return own | {
        f"{table}: {name}": text
        for table, of_table in settings.get("tables", {}).items()
        for name, text in format_settings(of_table).items()
    }


def _value(name: str, text: str) -> object:
    if name in EXCLUSIONS:
        return [each.strip() for each in text.split(",") if each.strip()]
    if name in ("priority", "release"):
        return text.lower()
    if not name.endswith("_interval"):
        return parse_fields({name: text})[name]
    try:
        if abs(seconds := float(text.removesuffix("s"))) < float("inf"):
            return seconds
    except ValueError:
        pass
    raise Invalid(f"{name} cannot be {text!r}: give seconds, or default")
