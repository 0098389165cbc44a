"""Routes for sources and their policies."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from tidegate.api.auth import Manager, Reader, SourceManager
from tidegate.api.context import App, Db
from tidegate.api.fields import Body, Name
from tidegate.api.paging import Page, Paging
from tidegate.retention.service import RetentionPreview, settle_retentions
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy
from tidegate.sources.service import Provisioning
from tidegate.sources.store import Source, SourceView, view_sources
from tidegate.sources.views import PolicyPatch

router = APIRouter(prefix="/sources", tags=["sources"])

Deleted = Annotated[bool, Query(description="Include those that are deleted and not purged")]
DryRun = Annotated[bool, Query(description="Only say what the change would do")]
Purge = Annotated[bool, Query(description="Also remove the mirror rows, and free the name")]


def _readable(source: Name, caller: Reader, connection: Db) -> Source:
    caller.require(source)
    return sources.get_source(connection, source)


async def _provisioning(caller: SourceManager, connection: Db, context: App) -> Provisioning:
    return Provisioning(context.settings, context.broker, connection, caller.name)


ReadableSource = Annotated[Source, Depends(_readable)]
"""The source in the path, if the caller may read it."""
SourceProvisioning = Annotated[Provisioning, Depends(_provisioning)]
"""Changes the source in the path, if the caller may."""


class NewSource(Body):
    name: Name
    policy: PolicyPatch = PolicyPatch()


class SourcePatch(Body):
    enabled: bool


class ChangedPolicy(Policy):
    retentions: list[RetentionPreview] = Field(
        default=[], exclude_if=lambda value: not value, description="Those that the patch changes"
    )


@router.post("", status_code=201)
def create_source(body: NewSource, caller: Manager, connection: Db, context: App) -> SourceView:
    """Make a source. It takes messages by the time this answers."""
    caller.require(None)
    policy = body.policy.applied_to(Policy(), context.settings.max_payload_bytes)
    provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
    provisioning.create_source(body.name, policy)
    return view_sources(connection, body.name, deleted=True)[0]


@router.get("")
def list_sources(
    caller: Reader, connection: Db, paging: Paging, deleted: Deleted = False
) -> Page[SourceView]:
    found = view_sources(
        connection, caller.narrow(None), deleted=deleted, after=paging.after, limit=paging.fetch
    )
    return paging.page(found, lambda source: source.id)


@router.get("/{source}")
def get_source(found: ReadableSource, connection: Db) -> SourceView:
    return view_sources(connection, found.name, deleted=True)[0]


@router.patch("/{source}")
def change_source(source: Name, body: SourcePatch, provisioning: SourceProvisioning) -> SourceView:
    """Enable or disable a source.

    While it is disabled no connector takes from its queue, which fills up to its cap.
    """
    provisioning.set_enabled(source, body.enabled)
    return view_sources(provisioning.connection, source, deleted=True)[0]


@router.delete("/{source}", status_code=204)
def delete_source(source: Name, provisioning: SourceProvisioning, purge: Purge = False) -> None:
    """Remove a source's accounts, tokens, queue and staged rows. Its mirror stays until purged."""
    provisioning.delete_source(source, purge=purge)


@router.get("/{source}/policy")
def get_policy(found: ReadableSource) -> Policy:
    return found.policy


@router.patch("/{source}/policy")
def change_policy(
    source: Name, body: PolicyPatch, provisioning: SourceProvisioning, dry_run: DryRun = False
) -> ChangedPolicy:
    """Change some fields. The answer says what each new retention removes."""
    limit, connection = provisioning.settings.max_payload_bytes, provisioning.connection
    found = sources.get_source(connection, source)
    policy, previews = settle_retentions(connection, found, body.applied_to(found.policy, limit))
    if not dry_run:
        policy = provisioning.change_policy(source, lambda now: body.applied_to(now, limit))
    return ChangedPolicy(**dict(policy), retentions=previews)
