"""Signing in and out. The cookie names a session, whose API token is checked at each request."""

import hmac
import re
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from tidegate.access import console_sessions
from tidegate.access.store import authenticate, revoke_token
from tidegate.api.auth import Caller, Reader
from tidegate.api.context import Db
from tidegate.ui.web.visit import SESSION_COOKIE, Form, Visit, csrf_token, set_cookie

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


@router.get("/sign-in")
def show_sign_in(request: Request, form: Form) -> Response:
    ended = "Your session has ended: its token was revoked or has expired, or Postgres restarted."
    return Visit(request).render("sign_in", form=form, error=ended if "ended" in form else None)


@router.post("/sign-in")
def sign_in(request: Request, form: Form, connection: Db) -> Response:
    _refuse_other_sites(request)
    if not (token := authenticate(connection, form.get("token", "").strip())):
        error = "That token is unknown, expired or revoked."
        return Visit(request).render("sign_in", status=403, form=form, error=error)
    is_own_page = re.fullmatch(r"/(?![/\\])[!-~]*", wanted := form.get("next", "/"))
    response = RedirectResponse(wanted if is_own_page else "/", 303)
    set_cookie(request, response, SESSION_COOKIE, console_sessions.begin(connection, token))
    return response


@router.post("/sign-out")
def sign_out(request: Request, caller: Reader, connection: Db) -> Response:
    """End the session. A link's token ends with it, since the link may be in a history or a log."""
    with connection.transaction():
        if console_sessions.end(connection, request.cookies[SESSION_COOKIE]):
            revoke_token(connection, caller.token, caller.name)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _refuse_other_sites(request: Request) -> None:
    # A browser sends the first only over HTTPS or to loopback, and the second with every POST.
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    is_own = origin is None or origin.partition("://")[2] == request.headers.get("Host")
    if not (site == "same-origin" if site else is_own):
        raise HTTPException(403, "this form was sent from another site")
