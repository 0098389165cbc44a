"""How complete each source is, and each of a source's devices."""

from fastapi import APIRouter, Response

from tidegate.api.auth import Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Selector
from tidegate.api.paging import Paging
from tidegate.completeness import store
from tidegate.completeness.listing import furthest_behind
from tidegate.completeness.store import Selection
from tidegate.fleet.rules import parse_selector
from tidegate.sources.store import view_sources
from tidegate.sources.views import WatchedSource
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/completeness")


@router.get("")
def list_sources(visit: SignedIn, caller: Watcher, connection: Db, paging: Paging) -> Response:
    page = paging.cut(view_sources(connection, caller.narrow(None)))
    tallies = [store.tally(connection, Selection(each.id, {})) for each in page.items]
    return visit.render("completeness", page=page, tallies=tallies)


@router.get("/{source}")
def list_devices(
    visit: SignedIn, found: WatchedSource, connection: Db, paging: Paging, label: Selector = None
) -> Response:
    chosen = Selection(found.id, parse_selector(label or ()))
    listed = furthest_behind(connection, chosen, paging.after, paging.fetch)
    page, tally = paging.cut(listed, skipped=paging.after), store.tally(connection, chosen)
    return visit.render("source_completeness", source=found.name, page=page, tally=tally)
