"""Routes for the pauses and resumes sent to devices."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from tidegate.answers import Page
from tidegate.api.auth import Operator, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Name
from tidegate.api.paging import Paging
from tidegate.holds import store as controls
from tidegate.holds.models import SentControl
from tidegate.lineages import service as lineage_actions
from tidegate.lineages import store as lineages
from tidegate.lineages.models import Affected
from tidegate.lineages.store import LineageFilter

router = APIRouter(prefix="/controls", tags=["controls"])


class Resync(Body):
    source: Name | None = None
    device: Name | None = None


@router.get("")
def list_controls(
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    device: Name | None = None,
    lineage_id: Id | None = None,
    open: Annotated[bool | None, Query(description="Not acknowledged or superseded")] = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Page[SentControl]:
    found = controls.list_controls(
        connection,
        source=caller.narrow(source),
        device=device,
        lineage_id=lineage_id,
        is_open=open,
        after=paging.after,
        limit=paging.fetch,
        newest_first=order == "newest",
    )
    return paging.page(found, lambda control: control.id)


@router.post("/resync")
def resync_controls(caller: Operator, connection: Db, body: Resync | None = None) -> Affected:
    """Send every lineage's present state to its device. Run it after restoring Postgres."""
    body = body or Resync()
    found = lineages.all_lineages(
        connection, LineageFilter(caller.narrow(body.source), body.device)
    )
    return Affected(lineages=lineage_actions.resync(connection, found, caller.name))
