"""The routes that say through when a source, a label or a device is complete."""

from datetime import UTC
from typing import Annotated

from fastapi import APIRouter, Query

from tidegate.api.context import Db
from tidegate.api.fields import Moment, Name, Selector
from tidegate.completeness import service
from tidegate.completeness.models import Completeness
from tidegate.fleet.rules import parse_selector
from tidegate.sources.views import WatchedSource

router = APIRouter(tags=["sources"])

_THROUGH = "Now by default. A time without an offset is UTC"
_ASK = "Ask the connected devices that are behind to send what they have. Call again for the result"


@router.get("/sources/{source}/completeness")
def get_completeness(
    found: WatchedSource,
    connection: Db,
    device: Name | None = None,
    label: Selector = None,
    through: Annotated[Moment | None, Query(description=_THROUGH)] = None,
    ask: Annotated[bool, Query(description=_ASK)] = False,
) -> Completeness:
    """Through when the mirrors have all that the devices committed, and which are behind a time."""
    chosen = service.select(connection, found, parse_selector(label or ()), device)
    through = through and through.replace(tzinfo=through.tzinfo or UTC)
    answer = service.completeness(connection, chosen, through)
    if ask and answer.behind:
        service.ask_devices(connection, found, chosen, answer.through)
    return answer
