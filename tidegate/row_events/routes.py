"""Routes for the topics of row events."""

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import SourceManager
from tidegate.api.context import Db
from tidegate.api.fields import Body, Name, Text
from tidegate.row_events import store as row_topics
from tidegate.row_events.models import Backfill, RowTopicState
from tidegate.row_events.service import request_backfill
from tidegate.sources.views import WatchedSource

router = APIRouter(prefix="/sources/{source}/row-topics", tags=["events"])


class TableToBackfill(Body):
    source_table: Text


@router.get("")
def list_row_topics(found: WatchedSource, connection: Db) -> Page[RowTopicState]:
    """List the topic of each table that has, or has had, row events, with what waits for it."""
    return Page(items=row_topics.states(connection, found.name), next=None)


@router.post("/backfill", status_code=202)
def backfill_rows(
    caller: SourceManager, connection: Db, source: Name, body: TableToBackfill
) -> Backfill:
    """Publish all of a table's mirrored rows, as `r`. Its mirror writes wait meanwhile."""
    return Backfill(request_backfill(connection, source, body.source_table, caller.name))
