"""The part of a source's policy that sets its devices' agents."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")

MAX_LABEL_ENTRIES, MAX_DEVICE_ENTRIES, MAX_TABLE_ENTRIES = 200, 1000, 100

# What is not set is left out, so that the same classes serve as the policy and as a patch to it.
Unset = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
Pattern = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00]*$")]
Patterns = Annotated[list[Pattern], Field(max_length=200)]
FlushSeconds = Annotated[float, Field(ge=0.05, le=86_400)]
Bytes = Annotated[int, Field(ge=1, le=2**53)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class TableSettings(_Part):
    priority: Unset[Literal["urgent", "normal", "low"]] = None
    flush_interval: Unset[FlushSeconds] = None
    every_change: Unset[bool] = None
    exclude_columns: Unset[Patterns] = None


class AgentSettings(_Part):
    """Each has the meaning that it has in the agent's own file."""

    flush_interval: Unset[FlushSeconds] = None
    status_interval: Unset[Annotated[float, Field(ge=1, le=86_400)]] = None
    rescan_interval: Unset[Annotated[float, Field(ge=1, le=366 * 86_400)]] = None
    monthly_bytes: Unset[Bytes] = None
    max_bytes_per_second: Unset[Bytes] = None
    exclude_tables: Unset[Patterns] = None
    tables: Unset[
        Annotated[dict[Pattern, TableSettings | None], Field(max_length=MAX_TABLE_ENTRIES)]
    ] = None

    def layer(self) -> dict[str, Any]:
        return self.model_dump(include=set(AgentSettings.model_fields))


class AgentPolicy(AgentSettings):
    """The settings of all devices, then those by label as KEY=VALUE, then those by name."""

    labels: Unset[
        Annotated[dict[Pattern, AgentSettings | None], Field(max_length=MAX_LABEL_ENTRIES)]
    ] = None
    devices: Unset[
        Annotated[dict[Pattern, AgentSettings | None], Field(max_length=MAX_DEVICE_ENTRIES)]
    ] = None
    release: Unset[Literal["auto", "manual"]] = None
    halt_percent: Unset[Annotated[int, Field(ge=1, le=100)]] = None

    def by_label(self) -> dict[str, dict[str, AgentSettings]]:
        """Return the labels' settings by key and value. A later key has the last word."""
        found: dict[str, dict[str, AgentSettings]] = {}
        for selector, own in (self.labels or {}).items():
            key, _, value = selector.partition("=")
            found.setdefault(key, {})[value] = own or AgentSettings()
        return dict(sorted(found.items()))

    def layers_for(self, device: str, labels: Mapping[str, str]) -> list[dict[str, Any]]:
        found = [by_value.get(labels.get(key, "")) for key, by_value in self.by_label().items()]
        return [each.layer() for each in (self, *found, (self.devices or {}).get(device)) if each]


def has_exclusions(policy: AgentPolicy | None) -> bool:
    if policy is None:
        return False
    layers = [policy, *(policy.labels or {}).values(), *(policy.devices or {}).values()]
    return any(
        each.exclude_tables or any(t and t.exclude_columns for t in (each.tables or {}).values())
        for each in layers
        if each
    )
