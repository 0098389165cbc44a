"""The agent's settings that the cloud can make. They go down as two built-in publications.

`SETTINGS` has a table for each layer: the source's, each label's, and the device's. A device's
share of a table is at most one row, `[0, JSON]`. `LEFT_OUT` has one table whose rows are
`[table, schema_hash, JSON list of columns]`, and again the layers, with only their exclusions.

`SETTINGS` can be staged, halted and rolled back, and `LEFT_OUT` cannot. So a device has every
exclusion of the policy, whichever release of the settings it has.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

SETTINGS, LEFT_OUT = BUILT_IN = "_settings", "_left_out"

DEFAULTS: dict[str, Any] = {
    "flush_interval": 5.0,
    "status_interval": 60.0,
    "rescan_interval": 3600.0,
    "monthly_bytes": None,
    "max_bytes_per_second": None,
}
TABLE_PACING = ("priority", "flush_interval", "every_change")
EXCLUSIONS = ("exclude_tables", "exclude_columns")

Settings = dict[str, Any]


def merge(layers: Iterable[Mapping[str, Any]]) -> Settings:
    """Combine layers. A later value replaces an earlier one, but exclusions add up."""
    merged: Settings = {}
    for layer in layers:
        for name, value in layer.items():
            if name == "tables":
                tables = merged.setdefault(name, {})
                tables |= {n: merge([tables.get(n, {}), own]) for n, own in value.items()}
            elif name in EXCLUSIONS:
                merged[name] = sorted({*merged.get(name, ()), *value})
            else:
                merged[name] = value
    return merged


def part_of(settings: Settings, *, exclusions: bool) -> Settings:
    """Return only the exclusions, or only the rest."""

    def part(values: Settings) -> Settings:
        return {
            n: v for n, v in values.items() if n != "tables" and (n in EXCLUSIONS) == exclusions
        }

    tables = {name: part(own) for name, own in settings.get("tables", {}).items()}
    return with_tables(part(settings), tables)


def with_tables(settings: Settings, tables: Mapping[str, Settings]) -> Settings:
    """Return the settings with those of the tables that have any."""
    named = {name: own for name, own in tables.items() if own}
    return {**settings, "tables": named} if named else settings
