"""The list of publications, and one with its rollout: releasing, promoting and rolling back."""

from collections import Counter
from typing import Literal

from fastapi import APIRouter, Response

from tidegate.api.auth import Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Id, Name
from tidegate.api.paging import Paging
from tidegate.db.connections import Connection
from tidegate.errors import Conflict
from tidegate.fleet.rules import parse_selector
from tidegate.publications import service, store
from tidegate.publications.models import PublicationView, ReleaseView, State
from tidegate.publications.rules import Publication
from tidegate.publications.views import NewRelease, Publisher
from tidegate.sources.store import get_source, view_sources
from tidegate.sources.views import WatchedSource
from tidegate.ui import progress
from tidegate.ui.web.forms import Form, blame
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/publications")

Step = Literal["release", "promote", "rollback"]


@router.get("")
def list_publications(
    visit: SignedIn, caller: Watcher, connection: Db, paging: Paging, source: Name | None = None
) -> Response:
    wanted = caller.narrow(source)
    found = store.list_publications(
        connection, get_source(connection, wanted).id if wanted else None
    )
    page = paging.cut(found)
    return visit.render(
        "publications",
        page=page,
        publications=[service.view(connection, each) for each in page.items],
        sources=view_sources(connection, caller.narrow(None)),
    )


@router.get("/{source}/{name}")
def show_publication(
    visit: SignedIn,
    found: WatchedSource,
    name: Name,
    connection: Db,
    paging: Paging,
    state: State | None = None,
) -> Response:
    publication = store.get(connection, found.id, name)
    listed = store.deliveries(
        connection, publication, {}, state=state, after=paging.after, limit=paging.fetch
    )
    ids = {each.device: number for number, each in listed.items()}
    shown = service.view(connection, publication)
    return visit.render(
        "publication",
        publication=shown,
        canaries=_canary_states(connection, publication),
        page=paging.page(list(listed.values()), lambda each: ids[each.device]),
    )


@router.get("/{source}/{name}/{step}")
def ask_to_confirm(
    visit: SignedIn, publishing: Publisher, name: Name, step: Step, to: Id | None = None
) -> Response:
    connection = publishing.connection
    publication = store.get(connection, publishing.source.id, name)
    shown = service.view(connection, publication)
    return visit.render(
        "publication_step",
        publication=shown,
        step=step,
        canaries=_canary_states(connection, publication),
        release=_subject(shown, step, to),
        seen=_at_stake(shown),
    )


@router.post("/{source}/{name}/{step}")
def take_step(
    visit: SignedIn, publishing: Publisher, name: Name, step: Step, form: Form, to: Id | None = None
) -> Response:
    connection, source = publishing.connection, publishing.source
    with connection.transaction():
        before = service.view(connection, store.get(connection, source.id, name, lock=True))
        form.expect(_at_stake(before))
        release = _subject(before, step, to)
        if release is None:
            with blame("labels"):
                labels = parse_selector(filter(str.strip, form.get("labels", "").split(",")))
            publishing.release(name, labels, form.body(NewRelease, labels=[]).percent)
        elif step == "promote":
            publishing.promote(name, force="force" in form)
        else:
            publishing.roll_back(name, release.number)
        after = service.view(connection, store.get(connection, source.id, name))
    said = progress.stepped(step, release, before, after)
    return visit.done(said, to=f"/publications/{source.name}/{name}")


def _subject(publication: PublicationView, step: Step, to: int | None) -> ReleaseView | None:
    """Return the release that a step concerns. A new release concerns none."""
    if step == "promote" and not progress.promotable(publication):
        raise Conflict(f"{publication.name} has no canary, and no halted release")
    if step != "rollback":
        return progress.promotable(publication) if step == "promote" else None
    for each in progress.rollback_targets(publication):
        if to in (None, each.number):
            return each
    raise Conflict("there is no such earlier release to go back to")


def _at_stake(publication: PublicationView) -> object:
    latest = [(each.number, each.state, each.canaries) for each in publication.releases[:1]]
    return [publication.created_at, latest, publication.waiting == "removal"]


def _canary_states(connection: Connection, publication: Publication) -> dict[str, int] | None:
    """Count the canaries by where they stand with the latest release, if it is only for them."""
    latest = next(iter(store.releases_of(connection, publication.id)), None)
    if latest is None or latest.canaries is None:
        return None
    found = store.deliveries(connection, publication, {})
    # Once it is halted, a canary that had not fetched it is `applied` with the release before.
    own = (found[number] for number in latest.canaries if number in found)
    return Counter(e.state if e.wanted_release == latest.number else "pending" for e in own)
