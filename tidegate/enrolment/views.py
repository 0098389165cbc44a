"""Making and revoking an enrolment token, which routes and pages share."""

from typing import Annotated

from pydantic import Field

from tidegate.access.audit import record_action
from tidegate.api.auth import Caller
from tidegate.api.fields import Body, Lifetime, Name, TokenName
from tidegate.db.connections import Connection
from tidegate.enrolment import store as enrolment_tokens
from tidegate.enrolment.models import EnrolmentToken, IssuedEnrolmentToken
from tidegate.sources.store import get_source


class NewEnrolmentToken(Body):
    name: TokenName
    source: Name
    max_uses: Annotated[int, Field(ge=1, le=10_000_000, description="How many units may enrol")]
    expires_in_seconds: Lifetime = 30 * 86_400
    imported_only: bool = Field(default=False, description="It adds no device of a new name")


def issue_token(
    connection: Connection, caller: Caller, body: NewEnrolmentToken
) -> IssuedEnrolmentToken:
    caller.require(body.source)
    with connection.transaction():
        token, secret = enrolment_tokens.create(
            connection,
            get_source(connection, body.source),
            body.name,
            imported_only=body.imported_only,
            max_uses=body.max_uses,
            seconds=body.expires_in_seconds,
            parent=caller.token,
        )
        detail = {"id": token.id} | body.model_dump(exclude={"name", "source"})
        action = "enrolment_token.create"
        record_action(connection, caller.name, action, token.source, token.name, detail)
    return IssuedEnrolmentToken(**vars(token), token=secret)


def revoke_token(connection: Connection, caller: Caller, id: int) -> EnrolmentToken:
    with connection.transaction():
        token = enrolment_tokens.get(connection, id)
        caller.require(token.source)
        if enrolment_tokens.revoke(connection, token):
            action, detail = "enrolment_token.revoke", {"id": token.id}
            record_action(connection, caller.name, action, token.source, token.name, detail)
    return token
