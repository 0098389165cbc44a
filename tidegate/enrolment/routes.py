"""Routes for enrolment tokens, and the one at which a unit gets its account with such a token."""

import math
from typing import Annotated, NoReturn

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Field

from tidegate.access.audit import record_action
from tidegate.answers import Page
from tidegate.api.auth import OPEN, Manager, Watcher
from tidegate.api.context import App, Db
from tidegate.api.fields import Body, Id, Name
from tidegate.api.paging import Paging
from tidegate.enrolment import store as enrolment_tokens
from tidegate.enrolment.models import Credentials, EnrolmentToken, IssuedEnrolmentToken
from tidegate.enrolment.service import enrol, enrolled_device, note_lockout, note_refusal
from tidegate.enrolment.views import NewEnrolmentToken, issue_token, revoke_token
from tidegate.errors import Conflict, Denied
from tidegate.sources.service import Provisioning

router = APIRouter(prefix="/enrolment-tokens", tags=["enrolment"])
open_router = APIRouter(tags=["enrolment"], dependencies=[OPEN])

_bearer = HTTPBearer(auto_error=False, scheme_name="Enrolment", description="An enrolment token")
_username = HTTPBearer(
    auto_error=False, scheme_name="Unit", description="A unit's private username"
)


class Application(Body):
    name: Name
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{32,128}$")] = Field(
        description="Random, secret, and the same in each of this unit's attempts"
    )


@router.post("", status_code=201)
def create_enrolment_token(
    body: NewEnrolmentToken, caller: Manager, connection: Db
) -> IssuedEnrolmentToken:
    """Make a token with which units get accounts of their own. Only this answer has its secret."""
    return issue_token(connection, caller, body)


@router.get("")
def list_enrolment_tokens(
    caller: Watcher, connection: Db, paging: Paging, source: Name | None = None
) -> Page[EnrolmentToken]:
    found = enrolment_tokens.list_page(
        connection, caller.narrow(source), paging.after, paging.fetch
    )
    return paging.page(found, lambda token: token.id)


@router.delete("/{id}", status_code=204)
def revoke_enrolment_token(id: Id, caller: Manager, connection: Db) -> None:
    """Revoke a token. The devices that enrolled with it keep their accounts."""
    revoke_token(connection, caller, id)


def _presented_token(
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
    request: Request,
    connection: Db,
    context: App,
) -> EnrolmentToken:
    challenge = {"WWW-Authenticate": "Bearer"}
    if credentials is None:
        raise HTTPException(401, "an enrolment token is needed", challenge)
    if token := enrolment_tokens.authenticate(connection, credentials.credentials):
        if wait := context.enrolment_attempts.take(token.id):
            _ask_to_wait(wait, "this token has had too many attempts")
        return token
    _limit_refusals(
        context.enrolment_refusals.take(None), reason := "the enrolment token is unknown"
    )
    record_action(connection, "unknown", "device.enrol_refused", None, "", _detail(request, reason))
    raise HTTPException(401, reason, challenge)


@open_router.post("/enrol")
def enrol_device(
    token: Annotated[EnrolmentToken, Depends(_presented_token)],
    body: Application,
    request: Request,
    response: Response,
    connection: Db,
    context: App,
) -> Credentials:
    """Give a unit the account of a name. With the same key it gives the same answer again."""
    actor = f"enrolment:{token.name}#{token.id}"
    provisioning = Provisioning(context.settings, context.broker, connection, actor)
    try:
        account, password = enrol(provisioning, token, body.name, body.key)
    except (Conflict, Denied) as error:
        wait = context.enrolment_refusals.take(token.id)
        note_refusal(provisioning, token.source, body.name, str(error), only_known=wait > 0)
        _limit_refusals(wait, str(error))
        detail = _detail(request, str(error))
        provisioning.audit("device.enrol_refused", token.source, body.name, **detail)
        raise
    response.headers["Cache-Control"] = "no-store"
    root = f"{account.source}/{account.device}"
    return Credentials(root_topic=root, username=account.username, password=password)


@open_router.put("/enrol", status_code=204)
def report_lockout(
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_username)],
    connection: Db,
    context: App,
) -> None:
    """Take an enrolled unit's word that the broker refuses its password, for `why` to show."""
    provisioning = Provisioning(context.settings, context.broker, connection, "unit")
    device = enrolled_device(provisioning, credentials.credentials) if credentials else None
    if device is None:
        raise HTTPException(
            401, "no enrolled unit has this username", {"WWW-Authenticate": "Bearer"}
        )
    if wait := context.enrolment_attempts.take(("device", device.id)):
        _ask_to_wait(wait, "this unit has reported too often")
    note_lockout(provisioning, device)


def _limit_refusals(wait: float, reason: str) -> None:
    """Answer 429 past the limit of refusals, which also bounds what they add to the audit log."""
    if wait:
        _ask_to_wait(wait, f"too many attempts were refused, this one because {reason}")


def _ask_to_wait(seconds: float, reason: str) -> NoReturn:
    raise HTTPException(429, reason, {"Retry-After": str(math.ceil(seconds))})


def _detail(request: Request, reason: str) -> dict[str, object]:
    return {"reason": reason, "address": request.client and request.client.host}
