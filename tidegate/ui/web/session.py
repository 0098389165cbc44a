"""Signing in and out. The cookie names a session, whose API token is checked at each request."""

import hmac
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from tidegate.access import console_sessions, people
from tidegate.access.store import authenticate, revoke_token
from tidegate.api.auth import OPEN, Caller, Watcher
from tidegate.api.context import Db
from tidegate.ui.web.visit import (
    SESSION_COOKIE,
    Form,
    SignedIn,
    Visit,
    csrf_token,
    own_page,
    set_cookie,
)

router = APIRouter()


def signed_in_caller(request: Request, form: Form, connection: Db) -> Caller:
    """Stand in for the API's bearer token. Every page needs it, so every change is checked here."""
    secret = request.cookies.get(SESSION_COOKIE)
    if not (secret and (token := console_sessions.token_of(connection, secret))):
        raise HTTPException(401)
    request.state.caller = caller = Caller(token)
    if request.method == "POST":
        _refuse_other_sites(request)
        if not hmac.compare_digest(form.get("csrf", "").encode(), csrf_token(request).encode()):
            raise HTTPException(403, "this form is from another session: load its page again")
    return caller


def to_sign_in(request: Request) -> Response:
    query = request.scope["query_string"].decode()
    wanted = request.scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
    kept = {"next": wanted} if request.method == "GET" and wanted != "/" else {}
    kept |= {"ended": "1"} if SESSION_COOKIE in request.cookies else {}
    response = RedirectResponse(f"/sign-in?{urlencode(kept)}".rstrip("?"), 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def sign_in_page(
    request: Request, error: str | None, status: int = 200, next: str = "/"
) -> Response:
    issuer = request.app.state.context.settings.oidc_issuer
    provider = issuer and urlsplit(issuer).hostname
    return Visit(request).render(
        "sign_in", status=status, next=next, error=error, provider=provider
    )


def enter(request: Request, secret: str, next: str | None) -> Response:
    """Give the browser its new session, and lead on to the page that it wanted."""
    response = RedirectResponse(own_page(next) or "/", 303)
    set_cookie(request, response, SESSION_COOKIE, secret)
    return response


@router.get("/sign-in", dependencies=[OPEN])
def show_sign_in(request: Request, form: Form) -> Response:
    ended = "Your session has ended: its token was revoked or has expired, or Postgres restarted."
    return sign_in_page(request, ended if "ended" in form else None, next=form.get("next", "/"))


@router.post("/sign-in", dependencies=[OPEN])
def sign_in(request: Request, form: Form, connection: Db) -> Response:
    _refuse_other_sites(request)
    if not (token := authenticate(connection, form.get("token", "").strip())):
        error = "That token is unknown, expired or revoked."
        return sign_in_page(request, error, 403, form.get("next", "/"))
    return enter(request, console_sessions.begin(connection, token), form.get("next"))


@router.get("/account")
def show_account(visit: SignedIn, _: Watcher) -> Response:
    return visit.render("account")


@router.post("/account")
def switch_grant(caller: Watcher, form: Form, connection: Db) -> Response:
    people.switch(connection, caller.token, form.get("grant", ""))
    return RedirectResponse(own_page(form.get("next")) or "/", 303)


@router.post("/sign-out")
def sign_out(request: Request, caller: Watcher, connection: Db) -> Response:
    """End the session. A link's token ends with it, since the link may be in a history or a log."""
    with connection.transaction():
        if console_sessions.end(connection, request.cookies[SESSION_COOKIE]):
            revoke_token(connection, caller.token, caller.name)
        elif caller.token.grants:
            people.sign_out(connection, caller.token)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _refuse_other_sites(request: Request) -> None:
    # A browser sends the first only over HTTPS or to loopback, and the second with every POST.
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    is_own = origin is None or origin.partition("://")[2] == request.headers.get("Host")
    if not (site == "same-origin" if site else is_own):
        raise HTTPException(403, "this form was sent from another site")
