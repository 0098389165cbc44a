"""Lays the cloud's settings over the device's own. No I/O.

The cloud can name only `CLOUD_SETTINGS`. So it has no say in paths, addresses or trust, and none
in what is included or received.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tidegate.wire.releases import MIN_CHUNK_BYTES
from tidegate.wire.settings import DEFAULTS, TABLE_PACING, Settings, merge, with_tables

from .config import CLOUD_SETTINGS, CLOUD_TABLE_SETTINGS, Config
from .selection import Rules, TableRule

TRIAL_SECONDS = 120.0
"""New settings are undone unless the cloud answers within this time."""

# The least that a status and its answer take of the link.
_STATUS_BYTES = 60
_MONTH_SECONDS = 30 * 86_400
_MAX_NAME_LENGTH = 512


def sift(sent: Settings) -> tuple[Settings, list[str]]:
    """Return the settings that this agent takes from the cloud, and the names of any others."""
    refused: list[str] = []

    def taken(values: Mapping[str, Any], kinds: Mapping[str, Any]) -> Settings:
        valid = {n: value for n, value in values.items() if n in kinds and kinds[n][1](value)}
        refused.extend(sorted(values.keys() - valid.keys()))
        return valid

    settings = taken({n: value for n, value in sent.items() if n != "tables"}, CLOUD_SETTINGS)
    tables = {n: taken(own, CLOUD_TABLE_SETTINGS) for n, own in sent.get("tables", {}).items()}
    return with_tables(settings, tables), refused


def configured(own: Config, settings: Settings) -> Config:
    """Return the device's own configuration with these settings in force."""
    values = {name: settings[name] for name in DEFAULTS if name in settings}
    return replace(own, rules=with_cloud(own.rules, settings), **values)


def with_cloud(own: Rules, settings: Settings) -> Rules:
    """Return the device's own rules with those of these settings added."""
    tables, excluded = settings.get("tables", {}), settings.get("exclude_tables", ())
    if not (tables or excluded):
        return own
    # Of two patterns, the longer has the last word.
    added = [
        TableRule(name, **tables[name], is_from_cloud=True)
        for name in sorted(tables, key=lambda name: (len(name), name))
    ]
    return replace(
        own,
        exclude_tables=[*own.exclude_tables, *excluded],
        tables=[*own.tables, *added],
        without_cloud=own,
    )


def cuts_off(config: Config) -> str | None:
    """Say why a device with this configuration could send no rows, if that is plain."""
    idle_rate, rate = _STATUS_BYTES / config.status_interval, config.max_bytes_per_second
    if config.monthly_bytes and config.monthly_bytes < idle_rate * _MONTH_SECONDS:
        return (
            f"monthly_bytes ({config.monthly_bytes}) does not even pay for a status every"
            f" {config.status_interval:g} s"
        )
    if rate and rate < idle_rate + MIN_CHUNK_BYTES / TRIAL_SECONDS:
        return f"max_bytes_per_second ({rate}) leaves no room for rows"
    return None


def describe(own: Config, settings: Settings) -> Settings:
    """Return what is in force and not a default. The device's own exclusions stay on it."""
    layers: list[Settings] = [{name: getattr(own, name) for name in DEFAULTS}]
    for rule in own.rules.tables:
        name = rule.pattern
        pacing = {field: value for field in TABLE_PACING if (value := getattr(rule, field))}
        is_secret = "*" not in name and own.rules.excludes_table(name)
        if pacing and not is_secret and name.isprintable() and len(name) <= _MAX_NAME_LENGTH:
            layers.append({"tables": {name: pacing}})
    merged = merge([*layers, settings])
    return {name: value for name, value in merged.items() if value != DEFAULTS.get(name)}
