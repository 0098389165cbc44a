"""The route for the audit log."""

from fastapi import APIRouter

from tidegate.access.audit import AuditEntry, list_actions
from tidegate.api.auth import Reader
from tidegate.api.context import Db
from tidegate.api.fields import Name, Text
from tidegate.api.paging import Page, Paging

router = APIRouter(tags=["audit"])


@router.get("/audit")
def list_audit_entries(
    caller: Reader,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    action: Text | None = None,
) -> Page[AuditEntry]:
    """Who changed what, newest first. An actor is a token's name and number."""
    found = list_actions(connection, caller.narrow(source), action, paging.after, paging.fetch)
    return paging.page(found, lambda entry: entry.id)
