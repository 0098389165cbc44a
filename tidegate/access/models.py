"""API tokens and the audit log, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Json, Model


class Token(Model):
    id: int
    name: str
    scope: str
    source: str | None
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    parent_id: int | None


class IssuedToken(Token):
    token: str


class AuditEntry(Model):
    at: datetime
    actor: str
    action: str
    source: str | None
    subject: str
    detail: Json
