"""One request for a page, and the ways to answer it."""

import hmac
import re
import secrets
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from starlette.datastructures import QueryParams

from tidegate.access.models import Scope
from tidegate.access.rules import without_values
from tidegate.api.auth import Caller, Known
from tidegate.ui.web import lists
from tidegate.ui.web.forms import Form, Outcome, digest
from tidegate.ui.web.templating import TEMPLATES
from tidegate.ui.wording import Said

__all__ = ["SESSION_COOKIE", "Form", "SignedIn", "Visit", "csrf_token", "own_page", "set_cookie"]

SESSION_COOKIE = "tidegate_session"

TEMPLATES.globals |= {"digest": digest, "lists": lists}


@dataclass
class Visit:
    """Templates have it as `visit`."""

    request: Request
    shown: set[str] = field(default_factory=set)
    """The filters and the wrong fields that the template has shown so far."""

    @property
    def caller(self) -> Caller | None:
        return getattr(self.request.state, "caller", None)

    def may(self, scope: Scope) -> bool:
        return self.caller is not None and self.caller.may(scope)

    @property
    def may_manage(self) -> bool:
        return self.may("manage")

    @property
    def csrf(self) -> str:
        return csrf_token(self.request)

    @cached_property
    def nonce(self) -> str:
        """Tells this page's forms from the same forms on another visit."""
        return secrets.token_hex(16)

    @property
    def outcome(self) -> Outcome:
        """Of the form that led here. It is empty if none did."""
        return getattr(self.request.state, "outcome", None) or Outcome()

    @property
    def outcome_at(self) -> datetime | None:
        return getattr(self.request.state, "outcome_at", None)

    @property
    def query(self) -> QueryParams:
        """The address's parameters, with those that are wrong."""
        return getattr(self.request.state, "query", self.request.query_params)

    @property
    def wrong_filters(self) -> dict[str, str]:
        """What is wrong with each parameter that the page had to do without."""
        return getattr(self.request.state, "wrong_filters", {})

    @property
    def filters(self) -> list[tuple[str, str]]:
        """The parameters that narrow this page's list."""
        return lists.filters_of(self.request, self.query)

    def link(self, **changes: object) -> str:
        """Return this page's address with these parameters changed, at its first page of rows."""
        return self._address(dict.fromkeys(lists.PLACE) | changes)

    def filtered(self, path: str) -> str:
        """Return the address of another page, with this one's filters."""
        return f"{path}?{urlencode(self.filters)}".rstrip("?")

    def without(self, name: str, value: str) -> str:
        return self.link(**{name: [each for each in self.query.getlist(name) if each != value]})

    @property
    def here(self) -> str:
        return self._address({})

    def onward(self, address: str) -> str:
        """Return the address of a page whose action should lead back to this one."""
        return f"{address}{'&' if '?' in address else '?'}{urlencode({'back': self.here})}"

    def back(self, otherwise: str) -> str:
        """Return the page that the operator came from with `onward`."""
        return own_page(self.query.get("back")) or otherwise

    def render(self, template: str, /, *, status: int = 200, **context: object) -> Response:
        if self.wrong_filters and "X-Live-Update" not in self.request.headers:
            status = max(status, 422)
        return html_page(self._html(template, context), status)

    def done(self, *notices: str | Said, to: str = "", state: object = None) -> Response:
        """End an action, and go on to a page that says what was done. By default it is the form's.

        If that page sets `state` to something else, it says that the notice has been overtaken.
        """
        said = [each if isinstance(each, Said) else Said(each, "good") for each in notices]
        address = to or self.request.state.form_page
        left = None if state is None else digest(state)
        return self._end(Outcome(address=address, notices=said, state=left))

    def result(
        self, template: str, /, *, file: tuple[str, str] | None = None, **context: object
    ) -> Response:
        """End an action with a page of its own, which only this session can open, for an hour.

        The template has `result_id`. A `file` is a name and a text, at `/results/ID/file`.
        """
        context["result_id"] = self.request.state.result_id
        return self._end(Outcome(page=self._html(template, context), file=file))

    def keep(self, file: tuple[str, str], *, under: str) -> Response:
        """End a step that changes nothing, and go on to `under/ID`, which can `recall` the file."""
        return self._end(Outcome(address=f"{under}/{self.request.state.result_id}", file=file))

    def _end(self, outcome: Outcome) -> Response:
        self.request.state.outcome = outcome
        return see_outcome(self.request.state.result_id, outcome)

    def _html(self, template: str, context: dict[str, object]) -> str:
        page = TEMPLATES.get_template(f"{template}.html")
        if self.caller and not self.may("read") and template != "error":
            context = without_values(context)
        return page.render(visit=self, query=self.query, **context)

    def _address(self, changes: dict[str, object]) -> str:
        if self.request.method == "POST":
            return f"/results/{self.request.state.result_id}"
        changes = {"result": None} | changes
        kept = [pair for pair in self.query.multi_items() if pair[0] not in changes]
        given = [(name, value) for name, value in changes.items() if value not in (None, "")]
        path = quote(self.request.scope["path"])
        return f"{path}?{urlencode([*kept, *given], doseq=True)}".rstrip("?")


async def _signed_in(request: Request, _: Known) -> Visit:
    return Visit(request)


SignedIn = Annotated[Visit, Depends(_signed_in)]
"""It states no permission. A page also takes a `Watcher`, a `Manager` or the like."""


def html_page(html: str, status: int = 200) -> Response:
    return HTMLResponse(html, status, {"Cache-Control": "no-store"})


def see_outcome(id: str, outcome: Outcome) -> Response:
    """Redirect to the address of a form's outcome."""
    path, _, fragment = outcome.address.partition("#")
    noticed = f"{path}{'&' if '?' in path else '?'}result={id}#{fragment}".rstrip("#")
    return Response(None, 303, {"Location": noticed if path else f"/results/{id}"})


def own_page(address: str | None) -> str | None:
    """Return an address from a request, unless it could lead to another site."""
    return address if address and re.fullmatch(r"/(?![/\\])[!-~]*", address) else None


def csrf_token(request: Request) -> str:
    """Derive what each form must send back. Only a page of this session can know it."""
    return hmac.new(request.cookies.get(SESSION_COOKIE, "").encode(), b"csrf", "sha256").hexdigest()


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    # Lax, so that a link in an alert opens signed in. No GET changes anything.
    is_secure = request.url.scheme == "https"
    response.set_cookie(name, value, seconds, httponly=True, samesite="lax", secure=is_secure)
