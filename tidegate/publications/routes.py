"""Routes for publications."""

from datetime import UTC
from typing import Annotated

from fastapi import APIRouter, Query

from tidegate.answers import Page
from tidegate.api.context import Db
from tidegate.api.fields import Id, Moment, Name, Selector
from tidegate.api.paging import Paging
from tidegate.fleet.rules import parse_selector
from tidegate.publications import service, store
from tidegate.publications.models import Delivery, DeviceSettings, Progress, PublicationView, State
from tidegate.publications.service import Publishing
from tidegate.publications.views import (
    Forgetting,
    NewPublication,
    NewRelease,
    Promotion,
    Publisher,
    Rollback,
)
from tidegate.sources.views import WatchedSource

router = APIRouter(prefix="/sources/{source}", tags=["publications"])

_THROUGH = "Now by default. A time without an offset is UTC"


@router.post("/publications", status_code=201)
def create_publication(publishing: Publisher, body: NewPublication) -> PublicationView:
    """Publish tables or views to the source's devices. Under `auto`, this is the first release."""
    publishing.create(body.name, body.definition())
    return _view(publishing, body.name)


@router.get("/publications")
def list_publications(found: WatchedSource, connection: Db) -> Page[PublicationView]:
    listed = store.list_publications(connection, found.id)
    return Page([service.view(connection, each) for each in listed], None)


@router.get("/publications/{name}")
def get_publication(found: WatchedSource, name: Name, connection: Db) -> PublicationView:
    return service.view(connection, store.get(connection, found.id, name))


@router.delete("/publications/{name}", status_code=204)
def delete_publication(publishing: Publisher, name: Name) -> None:
    """Delete it with its releases. Devices keep their tables as they are."""
    publishing.delete(name)


@router.get("/publications/{name}/devices")
def list_deliveries(
    found: WatchedSource,
    name: Name,
    connection: Db,
    paging: Paging,
    state: State | None = None,
    label: Selector = None,
) -> Page[Delivery]:
    """Say where each device stands with the publication."""
    publication, labels = store.get(connection, found.id, name), parse_selector(label or ())
    listed = store.deliveries(
        connection, publication, labels, state=state, after=paging.after, limit=paging.fetch
    )
    ids = {each.device: number for number, each in listed.items()}
    return paging.page(list(listed.values()), lambda each: ids[each.device])


@router.get("/publications/{name}/progress")
def get_progress(
    found: WatchedSource,
    name: Name,
    connection: Db,
    device: Name | None = None,
    label: Selector = None,
    release: Annotated[Id | None, Query(description="By default, the latest at `through`")] = None,
    through: Annotated[Moment | None, Query(description=_THROUGH)] = None,
) -> Progress:
    """Say whether the devices have applied a release. Ask again with the answer's own values."""
    through = through and through.replace(tzinfo=through.tzinfo or UTC)
    labels = parse_selector(label or ())
    return service.progress(
        connection, found, name, labels, device=device, release=release, through=through
    )


@router.post("/publications/{name}/release")
def release_publication(
    publishing: Publisher, name: Name, body: NewRelease | None = None
) -> PublicationView:
    """Release the tables as they are now, to all devices or to canaries."""
    body = body or NewRelease()
    publishing.release(name, parse_selector(body.labels), body.percent)
    return _view(publishing, name)


@router.post("/publications/{name}/promote")
def promote_release(
    publishing: Publisher, name: Name, body: Promotion | None = None
) -> PublicationView:
    """Give the canaries' release to all devices."""
    publishing.promote(name, force=bool(body and body.force))
    return _view(publishing, name)


@router.post("/publications/{name}/rollback")
def roll_back_release(
    publishing: Publisher, name: Name, body: Rollback | None = None
) -> PublicationView:
    """Make a new release for all devices, with an earlier one's content."""
    publishing.roll_back(name, body.to if body else None)
    return _view(publishing, name)


@router.post("/publications/{name}/forget")
def forget_rows(
    publishing: Publisher, name: Name, body: Forgetting | None = None
) -> PublicationView:
    """Give every release the tables as they are now, so that no earlier row can be sent again."""
    publishing.forget(name, body.tables if body else [])
    return _view(publishing, name)


@router.get("/settings")
def list_settings(
    found: WatchedSource,
    connection: Db,
    paging: Paging,
    device: Name | None = None,
    label: Selector = None,
) -> Page[DeviceSettings]:
    """Give each device's settings: what the policy's `agent` wants, and what is in force."""
    labels = parse_selector(label or ())
    listed = service.device_settings(
        connection, found, labels, device=device, after=paging.after, limit=paging.fetch
    )
    ids = {each.device: number for number, each in listed.items()}
    return paging.page(list(listed.values()), lambda each: ids[each.device])


def _view(publishing: Publishing, name: str) -> PublicationView:
    connection = publishing.connection
    return service.view(connection, store.get(connection, publishing.source.id, name))
