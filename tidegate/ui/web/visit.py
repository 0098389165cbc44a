"""One request for a page, its form, and the ways to answer it.

Whatever a template prints is escaped, and made inert.
"""

import hmac
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Annotated
from urllib.parse import parse_qsl, quote, unquote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tidegate.api.auth import Caller, Reader
from tidegate.errors import Invalid
from tidegate.terminal import command_line, counted, inert, size
from tidegate.ui import wording

_VALUE_LENGTH = 300
# All but tabs, and the spaces and joiners that ordinary text has in many languages.
_SUSPECT = re.compile(r"[^\t\xa0\u2000-\u200a\u200c\u200d\u202f\u205f\u3000]+")
_json = partial(json.dumps, ensure_ascii=False)


def _inert(text: str) -> str:
    """Spell out control codes and direction overrides, which escaping for HTML leaves active."""
    return text if text.isprintable() else _SUSPECT.sub(lambda run: inert(run[0]), text)


def _printed(value: object) -> object:
    if value is None:
        return ""
    return _inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "NULL" if value is None else _json(value)
    return text if len(text) <= _VALUE_LENGTH else f"{text[: _VALUE_LENGTH - 1]}…"


def _ago(moment: datetime | None) -> Markup:
    if moment is None:
        return Markup("never")
    time = '<time datetime="{0}" title="{0}">{1}</time>'
    return Markup(time).format(_clock(moment), wording.ago(moment))


def _with_commands(text: str) -> Markup:
    """Set the commands that advice quotes as code."""
    return Markup(re.sub(r"`(tidegate[^`]*)`", r"<code>\1</code>", escape(_inert(text))))


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%SZ}"


def _address(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}".rstrip("?")


TEMPLATES = Environment(
    loader=PackageLoader("tidegate.ui.web"),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"address": _address, "counted": counted, "wording": wording}
TEMPLATES.filters |= {
    "ago": _ago,
    "cell": _cell,
    "clock": _clock,
    "command": command_line,
    "json": _json,
    "lines": lambda text: escape("\n".join(map(_inert, re.split("\r?\n", text)))),
    "number": "{:,}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "size": size,
    "with_commands": _with_commands,
    "words": lambda name: name.replace("_", " "),
}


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
