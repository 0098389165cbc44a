"""Does each form's action once, however often it is sent, and keeps what came of it.

Every POST ends in a redirect to its outcome. A form that is refused goes back to its own page,
which shows the input again. No page has to do anything for this.
"""

import secrets
from collections.abc import Iterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Path, Request, Response

from tidegate.access.console_results import Results
from tidegate.api.auth import Known, Watcher
from tidegate.api.context import Db
from tidegate.api.problems import explain_error
from tidegate.errors import NotFound
from tidegate.ui.web.forms import Fields, Form, Outcome, Unconfirmed, digest, faults_of
from tidegate.ui.web.visit import SESSION_COOKIE, SignedIn, html_page, own_page, see_outcome
from tidegate.ui.wording import Said

router = APIRouter(prefix="/results")

ResultId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
_GONE = "this result is not kept: one lasts an hour, in the session that asked for it"


class Answered(Exception):
    """Ends a request with this response."""

    def __init__(self, response: Response) -> None:
        self.response = response


async def _results(request: Request, _: Known, connection: Db) -> Results:
    return Results(connection, request.cookies[SESSION_COOKIE])


OwnResults = Annotated[Results, Depends(_results)]


def once(request: Request, caller: Known, form: Form, results: OwnResults) -> Iterator[None]:
    """Run around every page. It comes before the page's own dependencies."""
    if request.method != "POST":
        _load_outcome(request, results, form.get("result", ""))
        yield
        return
    # With the fields in it, a form that is changed after going Back counts as another.
    form.setdefault("_once", secrets.token_hex(16))
    id = request.state.result_id = digest([request.url.path, request.url.query, dict(form)])
    request.state.form_page = own_page(form.get("_page")) or "/"
    if (mark := results.claim(id)) is None:
        raise Answered(see_outcome(id, Outcome()))
    try:
        yield
    except Exception as error:
        has_acted = results.has_acted(caller.name, mark)
        outcome, status = _refusal(request, form, error, has_acted)
        results.finish(id, msgspec.json.encode(outcome), may_repeat=not has_acted)
        if status in (401, 403):
            raise
        raise Answered(see_outcome(id, outcome)) from None
    results.finish(id, msgspec.json.encode(request.state.outcome), may_repeat=False)


def recall(results: Results, id: str) -> Outcome:
    """Return the outcome of an earlier form, such as a preview."""
    if not ((stored := results.read(id)) and stored.outcome):
        raise NotFound(_GONE)
    return msgspec.json.decode(stored.outcome, type=Outcome)


@router.get("/{id}")
def show_result(visit: SignedIn, _: Watcher, id: ResultId, results: OwnResults) -> Response:
    if (stored := results.read(id)) and stored.state != "ended":
        response = visit.render("waiting", stored=stored)
        if stored.state == "running":
            response.headers["Refresh"] = "1"
        return response
    if visit.outcome.sent:  # A form on the stored page was refused, and that page cannot say so.
        return visit.render("error", code=409, detail=None)
    outcome = recall(results, id)
    return html_page(outcome.page) if outcome.page else see_outcome(id, outcome)


@router.get("/{id}/file")
def download_file(_: Watcher, id: ResultId, results: OwnResults) -> Response:
    if not (file := recall(results, id).file):
        raise NotFound("this result has no file")
    name, text = file
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(text, headers=headers, media_type="text/plain")


def _load_outcome(request: Request, results: Results, id: str) -> None:
    if id.isalnum() and (stored := results.read(id)) and stored.outcome:
        request.state.outcome = msgspec.json.decode(stored.outcome, type=Outcome)
        request.state.outcome_at = stored.at


def _refusal(
    request: Request, form: Fields, error: Exception, has_acted: bool
) -> tuple[Outcome, int]:
    """Describe a form that failed. Only the audit log shows whether it had changed something."""
    faults = faults_of(error)
    status, detail = (422, "") if faults else explain_error(request, error)
    if has_acted:
        text = f"It was begun, as the audit log shows, but not finished: {detail or error}"
    elif isinstance(error, Unconfirmed):
        text = "Nothing was changed yet. To go on, tick the box and send it again"
    elif faults:
        text = "Nothing was changed. Correct what is marked"
    else:
        text = f"{'That failed' if status >= 500 else 'Nothing was changed'}: {detail}"
    outcome = Outcome(
        address=request.state.form_page,
        notices=[Said(f"{text.removesuffix('.')}.", "bad")],
        sent={name: value for name, value in form.items() if name != "csrf"},
        faults=faults,
        question=error.question if isinstance(error, Unconfirmed) else None,
    )
    return outcome, status
