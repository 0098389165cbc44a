"""Applies a merge patch to the agent settings of a policy."""

import re
from typing import Any

from pydantic import BaseModel, ValidationError

from tidegate.errors import Invalid
from tidegate.fleet.rules import MAX_LABELS, parse_selector
from tidegate.sources.agent_policy import AgentPolicy
from tidegate.topics.mqtt import NAME_PATTERN

# They go into one record of Kafka's, so that they outlast a restore of Postgres.
_MAX_BYTES = 500_000


def patched(policy: AgentPolicy | None, patch: AgentPolicy) -> AgentPolicy | None:
    """Return the settings with the patch merged in, or None if none is left. Raises `Invalid`."""
    changes = _given(patch)
    if labels := changes.get("labels"):
        changes["labels"] = {_selector(text): own for text, own in labels.items()}
        if len(changes["labels"]) < len(labels):
            raise Invalid("two of agent.labels differ only in case or spaces")
    for name in changes.get("devices") or ():
        if not re.fullmatch(NAME_PATTERN, name):
            raise Invalid(f"{name!r} in agent.devices is not a device's name")
    if not (merged := _merge(_given(policy) if policy else {}, changes)):
        return None
    try:
        result = AgentPolicy.model_validate(merged)
    except ValidationError as error:  # Each was in order, so together they have too many entries.
        fault = error.errors()[0]
        raise Invalid(f"agent.{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    if len(result.by_label()) > MAX_LABELS:
        raise Invalid(f"agent.labels has more than {MAX_LABELS} different keys")
    if len(result.model_dump_json().encode()) > _MAX_BYTES:
        raise Invalid(f"agent has more than {_MAX_BYTES:,} bytes as JSON: set devices by label")
    return result


def _selector(text: str) -> str:
    ((key, value),) = parse_selector([text]).items()
    return f"{key}={value}"


def _given(value: Any) -> Any:
    """Return what was set in a model, with its nulls."""
    if isinstance(value, BaseModel):
        value = {name: getattr(value, name) for name in value.model_fields_set}
    return {name: _given(own) for name, own in value.items()} if isinstance(value, dict) else value


def _merge(target: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    merged = target | {
        name: _merge(target.get(name) or {}, value) if isinstance(value, dict) else value
        for name, value in patch.items()
    }
    return {name: value for name, value in merged.items() if value not in (None, {}, [])}
