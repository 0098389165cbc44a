"""One request for a page, the form that came with it, and the ways to answer it."""

import hmac
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl, quote, unquote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from tidegate.api.auth import Caller, Reader
from tidegate.errors import Invalid
from tidegate.ui.web.templating import TEMPLATES

SESSION_COOKIE = "tidegate_session"
_NOTICE_COOKIE = "tidegate_notice"

_MAX_FIELDS = 10_000


@dataclass(frozen=True)
class Visit:
    """Templates have it as `visit`."""

    request: Request

    @property
    def caller(self) -> Caller | None:
        return getattr(self.request.state, "caller", None)

    @property
    def may_manage(self) -> bool:
        return self.caller is not None and self.caller.token.scope == "manage"

    @property
    def csrf(self) -> str:
        return csrf_token(self.request)

    def link(self, **changes: object) -> str:
        """Return this page's address with these parameters changed, at its first page of rows."""
        changes = {"cursor": None} | changes
        kept = [pair for pair in self.request.query_params.multi_items() if pair[0] not in changes]
        kept += [(name, str(value)) for name, value in changes.items() if value is not None]
        return f"{quote(self.request.scope['path'])}?{urlencode(kept)}".rstrip("?")

    def render(self, template: str, /, *, status: int = 200, **context: object) -> Response:
        is_update = "X-Live-Update" in self.request.headers
        notice = "" if is_update else unquote(self.request.cookies.get(_NOTICE_COOKIE, ""))
        page = TEMPLATES.get_template(f"{template}.html")
        html = page.render(visit=self, query=self.request.query_params, notice=notice, **context)
        response = HTMLResponse(html, status, {"Cache-Control": "no-store"})
        if notice:
            response.delete_cookie(_NOTICE_COOKIE)
        return response

    def redirect(self, address: str, notice: str) -> Response:
        """Go on to a page, which says once what has been done."""
        response = RedirectResponse(address, 303)
        set_cookie(self.request, response, _NOTICE_COOKIE, quote(notice[:300]), seconds=30)
        return response


async def _signed_in(request: Request, _: Reader) -> Visit:
    return Visit(request)


SignedIn = Annotated[Visit, Depends(_signed_in)]


def csrf_token(request: Request) -> str:
    """Derive what each form must send back. Only a page of this session can know it."""
    return hmac.new(request.cookies.get(SESSION_COOKIE, "").encode(), b"csrf", "sha256").hexdigest()


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    # Lax, so that a link in an alert opens signed in. No GET changes anything.
    is_secure = request.url.scheme == "https"
    response.set_cookie(name, value, seconds, httponly=True, samesite="lax", secure=is_secure)


async def _read_form(request: Request) -> dict[str, str]:
    if request.method != "POST":
        return dict(request.query_params)
    try:
        return dict(parse_qsl((await request.body()).decode(), max_num_fields=_MAX_FIELDS))
    except ValueError as error:
        raise Invalid(f"the form cannot be read: {error}") from None


Form = Annotated[dict[str, str], Depends(_read_form)]
"""The fields that are not empty: from the body of a POST, or else from the address."""
