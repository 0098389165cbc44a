"""The search of the audit log, which its route and its page share."""

from typing import Annotated

from fastapi import Depends

from tidegate.access.audit import list_actions
from tidegate.access.models import AuditEntry
from tidegate.answers import Page
from tidegate.api.auth import Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Name, Text
from tidegate.api.paging import Paging


def _search(
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    action: Text | None = None,
) -> Page[AuditEntry]:
    found = list_actions(connection, caller.narrow(source), action, paging.after, paging.fetch)
    return paging.page(found, lambda entry: entry.id)


FoundAuditEntries = Annotated[Page[AuditEntry], Depends(_search)]
"""The page that the query asks for, of what the caller may read."""
