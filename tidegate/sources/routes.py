"""Routes for sources and their policies."""

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import App, Db
from tidegate.api.fields import Name
from tidegate.api.paging import Paging
from tidegate.jobs.views import ACCEPTED, Waiting
from tidegate.sources.rules import Policy
from tidegate.sources.service import ChangedPolicy, Provisioning, patch_policy
from tidegate.sources.store import SourceView, view_sources
from tidegate.sources.views import (
    Deleted,
    DryRun,
    NewSource,
    PolicyPatch,
    Purge,
    SourcePatch,
    SourceProvisioning,
    WatchedSource,
)

router = APIRouter(prefix="/sources", tags=["sources"])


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
    caller: Watcher, connection: Db, paging: Paging, deleted: Deleted = False
) -> Page[SourceView]:
    found = view_sources(
        connection, caller.narrow(None), deleted=deleted, after=paging.after, limit=paging.fetch
    )
    return paging.page(found, lambda source: source.id)


@router.get("/{source}")
def get_source(found: WatchedSource, connection: Db) -> SourceView:
    return view_sources(connection, found.name, deleted=True)[0]


@router.patch("/{source}")
def change_source(source: Name, body: SourcePatch, provisioning: SourceProvisioning) -> SourceView:
    """Enable or disable a source.

    While it is disabled no connector takes from its queue, which fills up to its cap.
    """
    provisioning.set_enabled(source, body.enabled)
    return view_sources(provisioning.connection, source, deleted=True)[0]


@router.delete("/{source}", status_code=204, responses=ACCEPTED)
def delete_source(
    source: Name, provisioning: SourceProvisioning, wait: Waiting, purge: Purge = False
) -> None:
    """Remove a source's accounts, tokens, queue and staged rows. Its mirror stays until purged."""
    provisioning.delete_source(source, purge=purge, wait=wait)


@router.get("/{source}/policy")
def get_policy(found: WatchedSource) -> Policy:
    return found.policy


@router.patch("/{source}/policy")
def change_policy(
    source: Name, body: PolicyPatch, provisioning: SourceProvisioning, dry_run: DryRun = False
) -> ChangedPolicy:
    """Change some fields. The answer says what each new retention removes."""
    return patch_policy(provisioning, source, body.applied_to, dry_run=dry_run)
