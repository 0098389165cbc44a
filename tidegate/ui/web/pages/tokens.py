"""API tokens and enrolment tokens: listing, making and revoking them."""

from collections.abc import Sequence
from typing import Literal, TypeVar, get_args

from fastapi import APIRouter, Response

from tidegate.access import store as tokens
from tidegate.access.models import Scope, Token
from tidegate.access.views import NewToken, issue_token, revocable_token
from tidegate.answers import Page
from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Id, Name
from tidegate.api.paging import PageRequest, Paging
from tidegate.db import clock
from tidegate.enrolment import store as enrolment_tokens
from tidegate.enrolment import views as enrolment
from tidegate.enrolment.models import EnrolmentToken
from tidegate.errors import Conflict
from tidegate.sources.store import view_sources
from tidegate.terminal import counted
from tidegate.ui.web.forms import Form
from tidegate.ui.web.visit import SignedIn

router = APIRouter()

T = TypeVar("T", Token, EnrolmentToken)
State = Literal["valid", "all"]

_ALL = 2**53
_LIFETIMES = [(days * 86_400, counted(days, "day")) for days in (1, 7, 30, 90, 365, 1825)]


@router.get("/tokens")
def list_tokens(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    state: State = "valid",
) -> Response:
    page, total = _page(
        tokens.list_tokens(connection, caller.narrow(source), 0, _ALL), paging, state
    )
    return visit.render(
        "tokens",
        page=page,
        total=total,
        shown=state,
        state_of=_state,
        sources=view_sources(connection, caller.narrow(None)),
        scopes=get_args(Scope),
        lifetimes=_LIFETIMES,
    )


@router.post("/tokens")
def create_token(visit: SignedIn, caller: Manager, connection: Db, form: Form) -> Response:
    issued = issue_token(connection, caller, form.body(NewToken))
    return visit.result("token_made", token=issued, listed_at="/tokens")


@router.get("/tokens/{id}/revoke")
def ask_to_revoke(visit: SignedIn, caller: Manager, id: Id, connection: Db) -> Response:
    token = revocable_token(connection, caller, id)
    if token.revoked_at:
        raise Conflict(f"token {id} is revoked")
    return visit.render("token_revoke", token=token, made=tokens.descendants(connection, token))


@router.post("/tokens/{id}/revoke")
def revoke_token(visit: SignedIn, caller: Manager, id: Id, connection: Db, form: Form) -> Response:
    with connection.transaction():
        token, keep = revocable_token(connection, caller, id), "keep" in form
        tokens.hold_parent(connection, caller.token)  # No token is made or revoked meanwhile.
        form.expect(made := tokens.descendants(connection, token))
        tokens.revoke_token(connection, token, caller.name, keep_descendants=keep)
    more = f", and {len(made):,} made with it" if made and not keep else ""
    return visit.done(f"Revoked the token {token.name}{more}.", to=visit.back("/tokens"))


@router.get("/enrolment-tokens")
def list_enrolment_tokens(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    state: State = "valid",
) -> Response:
    found = enrolment_tokens.list_page(connection, caller.narrow(source), 0, _ALL)
    page, total = _page(found, paging, state)
    return visit.render(
        "enrolment_tokens",
        page=page,
        total=total,
        shown=state,
        state_of=_state,
        sources=view_sources(connection, caller.narrow(None)),
        lifetimes=_LIFETIMES,
    )


@router.post("/enrolment-tokens")
def create_enrolment_token(
    visit: SignedIn, caller: Manager, connection: Db, form: Form
) -> Response:
    caller.require(form.get("source", ""))
    issued = enrolment.issue_token(connection, caller, form.body(enrolment.NewEnrolmentToken))
    return visit.result("token_made", token=issued, listed_at="/enrolment-tokens")


@router.post("/enrolment-tokens/{id}/revoke")
def revoke_enrolment_token(visit: SignedIn, caller: Manager, id: Id, connection: Db) -> Response:
    token = enrolment.revoke_token(connection, caller, id)
    return visit.done(f"Revoked the enrolment token {token.name}.")


def _state(token: Token | EnrolmentToken) -> str:
    if token.revoked_at:
        return "revoked"
    return "expired" if token.expires_at and token.expires_at <= clock.now() else "valid"


def _page(found: Sequence[T], paging: PageRequest, state: State) -> tuple[Page[T], int]:
    """Return a page with the newest first, and how many there are."""
    wanted = [each for each in reversed(found) if state in ("all", _state(each))]
    later = [each for each in wanted if each.id < (paging.after or _ALL)]
    return paging.page(later, lambda token: token.id), len(wanted)
