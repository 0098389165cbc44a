"""Signing in by OpenID Connect. Authlib carries out the authorization code flow, with PKCE."""

import base64
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from tidegate.access import people
from tidegate.access.rules import Person, claim, parse_grants, person_of
from tidegate.api.auth import OPEN
from tidegate.api.context import App
from tidegate.errors import Denied
from tidegate.settings import Settings
from tidegate.ui.web.session import enter, sign_in_page
from tidegate.ui.web.visit import own_page, set_cookie

log = logging.getLogger(__name__)

router = APIRouter(prefix="/sign-in", dependencies=[OPEN])

_ATTEMPT_COOKIE = "tidegate_sign_in"
_ATTEMPT_SECONDS = 900
_LONGEST_ADDRESS = 2000


class _Attempt(msgspec.Struct):
    """What the browser keeps while it is at the provider, so that any API process can go on."""

    state: str
    nonce: str
    code_verifier: str
    next: str


@router.get("/provider")
async def go_to_provider(request: Request, context: App, next: str = "/") -> Response:
    provider = _provider(request, context.settings)
    try:
        with _explaining():
            made = await provider.create_authorization_url(_callback(request, context.settings))
    except Denied as error:
        return sign_in_page(request, str(error), 502)
    wanted = own_page(next if len(next) <= _LONGEST_ADDRESS else None) or "/"
    attempt = _Attempt(made["state"], made["nonce"], made["code_verifier"], wanted)
    response = RedirectResponse(made["url"], 303, {"Cache-Control": "no-store"})
    text = base64.urlsafe_b64encode(msgspec.json.encode(attempt)).decode().rstrip("=")
    set_cookie(request, response, _ATTEMPT_COOKIE, text, _ATTEMPT_SECONDS)
    return response


@router.get("/callback")
async def come_back(request: Request, context: App) -> Response:
    settings = context.settings
    rights = {group: parse_grants(given) for group, given in (settings.oidc_groups or {}).items()}
    try:
        attempt = _attempt(request)
        person = await _identify(request, settings, attempt)
        async with context.connection() as connection:
            secret = await run_sync(people.sign_in, connection, person, rights)
    except Denied as error:
        return sign_in_page(request, str(error), 403)
    response = enter(request, secret, attempt.next)
    response.delete_cookie(_ATTEMPT_COOKIE)
    return response


def _attempt(request: Request) -> _Attempt:
    with suppress(ValueError, msgspec.DecodeError):
        text = base64.urlsafe_b64decode(request.cookies.get(_ATTEMPT_COOKIE, "") + "==")
        attempt = msgspec.json.decode(text, type=_Attempt)
        if attempt.nonce and attempt.state == request.query_params.get("state"):
            return attempt
    raise Denied("this sign-in was not begun in this browser, or it took too long. Try again")


async def _identify(request: Request, settings: Settings, attempt: _Attempt) -> Person:
    provider, query = _provider(request, settings), request.query_params
    if "code" not in query:
        reason = query.get("error_description") or query.get("error") or "it sent no code"
        raise Denied(f"the provider did not sign you in: {reason[:300]}")
    with _explaining():
        token = await provider.fetch_access_token(
            _callback(request, settings), code=query["code"], code_verifier=attempt.code_verifier
        )
        audience = {"aud": {"essential": True, "value": settings.oidc_client_id}}
        if not (claims := await provider.parse_id_token(token, attempt.nonce, audience)):
            raise Denied("the provider sent no ID token")
        # Some providers put only the subject in the ID token.
        is_whole = "name" in claims and claim(claims, settings.oidc_groups_claim) is not None
        if not is_whole and "userinfo_endpoint" in provider.server_metadata:
            token["userinfo"] = claims  # Authlib compares the two subjects.
            claims = await provider.userinfo(token=token) | claims
    return person_of(claims, settings.oidc_groups_claim)


def _callback(request: Request, settings: Settings) -> str:
    return settings.oidc_redirect_url or str(request.url_for("come_back"))


def _provider(request: Request, settings: Settings) -> Any:
    """Return Authlib's client, which keeps the provider's addresses and keys."""
    if not settings.oidc_issuer:
        raise HTTPException(404, "sign-in by OpenID Connect is not set up")
    if not hasattr(request.app.state, "provider"):
        from authlib.integrations.starlette_client import OAuth  # Late, since it is large.

        secret = settings.oidc_client_secret
        request.app.state.provider = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=secret and secret.get_secret_value(),
            server_metadata_url=(
                f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration"
            ),
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "timeout": 10,
            },
        )
    return request.app.state.provider


@contextmanager
def _explaining() -> Iterator[None]:
    """Turn whatever goes wrong with the provider into a refusal that names the cause."""
    try:
        yield
    except Denied:
        raise
    except Exception as error:  # Authlib passes on those of HTTP, JSON and JOSE as they are.
        cause = str(error).partition("\n")[0][:300] or type(error).__name__
        log.warning("a sign-in by OpenID Connect failed: %s", cause)
        raise Denied(f"signing in with the provider failed: {cause}") from None
