"""API tokens and the audit log."""

from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from tidegate.answers import Model

Scope = Literal["monitor", "read", "operate", "manage"]
"""From the least rights to the most."""


class Token(Model):
    id: int
    name: str
    scope: Scope
    source: str | None
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None = field(default=None, kw_only=True)
    parent_id: int | None = field(default=None, kw_only=True)
    """The token that made it."""


class IssuedToken(Token):
    token: str


class AuditEntry(Model):
    id: int
    at: datetime
    actor: str
    action: str
    source: str | None
    subject: str
    detail: dict[str, Any]
