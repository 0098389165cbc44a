"""What a change to a policy's agent settings does to its exclusions. Both are given as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

_Agent = Mapping[str, Any] | None


def excluded_by(layer: Mapping[str, Any]) -> Iterator[str]:
    """Name what the settings of one source, label or device keep back."""
    for table in layer.get("exclude_tables") or ():
        yield f"the table {table}"
    for table, own in (layer.get("tables") or {}).items():
        for column in own.get("exclude_columns") or ():
            yield f"{table}.{column}"


def excluded_only_by(agent: _Agent, other: _Agent) -> list[str]:
    """Name what `agent` keeps back, and `other` does not for the same devices."""
    others = _exclusions(other)
    return sorted(
        what + where
        for what, where in _exclusions(agent)
        if others.isdisjoint([(what, where), (what, "")])
    )


def _exclusions(agent: _Agent) -> set[tuple[str, str]]:
    agent = agent or {}
    parts = [*(agent.get("labels") or {}).items(), *(agent.get("devices") or {}).items()]
    layers = [("", agent), *((f" on {name}", layer) for name, layer in parts)]
    return {(what, where) for where, layer in layers for what in excluded_by(layer)}
