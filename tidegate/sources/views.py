"""Request bodies and access checks for sources, which routes and pages share.

A change to a policy is a JSON merge patch (RFC 7396).
"""

from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import Field

from tidegate.api.auth import Reader, SourceManager, Watcher
from tidegate.api.context import App, Db
from tidegate.api.fields import Body, Name, Text
from tidegate.diagnosis.models import Cause
from tidegate.errors import Invalid
from tidegate.schemas.readings import Reading
from tidegate.sources import store as sources
from tidegate.sources.agent_patch import patched
from tidegate.sources.agent_policy import AgentPolicy
from tidegate.sources.rules import Count, Days, Delay, History, Percent, Policy
from tidegate.sources.service import Provisioning
from tidegate.sources.store import Source

Deleted = Annotated[bool, Query(description="Include those that are deleted and not purged")]
DryRun = Annotated[bool, Query(description="Only say what the change would do")]
Purge = Annotated[bool, Query(description="Also remove the mirror rows, and free the name")]


_Group = Annotated[list[Text], Field(min_length=2, max_length=100)]


class RetentionPatch(Body):
    column: Annotated[Text, Field(min_length=1, max_length=512)] | None = None
    days: Days | None = None
    reading: Annotated[Reading, Field(strict=False)] | None = None


class _SharedPatch(Body):
    """The fields that a source has, and a table can override."""

    max_pending_rows_per_lineage: Count | None = None
    max_pending_bytes_per_lineage: Count | None = None
    resume_threshold_percent: Percent | None = None
    history: History | None = None
    history_retention_days: Days | None = None
    row_events: bool | None = None
    row_events_backfill: bool | None = None


class TablePolicyPatch(_SharedPatch):
    retention: RetentionPatch | None = None


class PolicyPatch(_SharedPatch):
    """A change to a policy. What is left out stays.

    Null restores the default, or drops a table's overrides.
    """

    max_pending_bytes_per_source: Count | None = None
    materialization_failure_limit: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    allow_additive_continue: bool | None = None
    auto_approve_tables: Annotated[list[Text], Field(max_length=100)] | None = None
    together: Annotated[list[_Group], Field(max_length=100)] | None = None
    incoming_queue_bytes: Count | None = None
    in_flight_bytes: Count | None = None
    row_outbox_bytes: Count | None = None
    messages_per_second: Annotated[float, Field(gt=0, le=1e9)] | None = None
    identity_alone_seconds: Annotated[int, Field(ge=1, le=86_400)] | None = None
    rotate_after_days: Days | None = None
    offline_after_seconds: Annotated[int, Field(ge=1, le=366 * 86_400)] | None = None
    notify_after: dict[Annotated[Cause, Field(strict=False)], Delay | None] | None = None
    tables: Annotated[dict[Text, TablePolicyPatch | None], Field(max_length=1000)] | None = None
    agent: AgentPolicy | None = None

    def applied_to(self, policy: Policy, max_payload_bytes: int) -> Policy:
        """Return `policy` with this patch merged in.

        Unless the patch sets `in_flight_bytes`, that is lowered to `max_payload_bytes`.
        """
        present = policy.model_dump(exclude_none=True)
        for name, patch in (self.tables or {}).items():
            old, new = policy.retention(name), patch and patch.retention
            if old and new and new.column not in (None, old.column):
                present["tables"][name]["retention"].pop(
                    "reading", None
                )  # It was the old column's.
        merged = _merge(present, self.model_dump(exclude_unset=True, exclude={"agent"}))
        if "agent" in self.model_fields_set:
            merged["agent"] = self.agent and patched(policy.agent, self.agent)
        merged["tables"] = {name: own for name, own in merged.get("tables", {}).items() if own}
        for name, own in merged["tables"].items():
            if "retention" in own and not own["retention"].keys() >= {"column", "days"}:
                raise Invalid(f"the retention of {name!r} needs both a column and days")
        if self.in_flight_bytes is None:
            wanted = merged.get("in_flight_bytes", Policy().in_flight_bytes)
            merged["in_flight_bytes"] = min(wanted, max_payload_bytes)
        return Policy(**merged)


def _merge(target: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    merged = target | {
        key: _merge(target.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in patch.items()
    }
    return {key: value for key, value in merged.items() if value is not None}


def _watched(source: Name, caller: Watcher, connection: Db) -> Source:
    caller.require(source)
    return sources.get_source(connection, source)


def _readable(source: Name, caller: Reader, connection: Db) -> Source:
    return _watched(source, caller, connection)


async def _provisioning(caller: SourceManager, connection: Db, context: App) -> Provisioning:
    return Provisioning(context.settings, context.broker, connection, caller.name)


WatchedSource = Annotated[Source, Depends(_watched)]
"""The source in the path, if the token covers it."""
ReadableSource = Annotated[Source, Depends(_readable)]
"""The source in the path, if the caller may read its rows."""
SourceProvisioning = Annotated[Provisioning, Depends(_provisioning)]
"""Changes the source in the path, if the caller may."""


class NewSource(Body):
    name: Name
    policy: PolicyPatch = PolicyPatch()


class SourcePatch(Body):
    enabled: bool
