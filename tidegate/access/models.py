"""API tokens and the audit log."""

from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from tidegate.answers import Model

Scope = Literal["monitor", "read", "operate", "manage"]
"""From the least rights to the most."""


class Grant(Model):
    """A scope, for one source or for all."""

    scope: Scope
    source: str | None

    def __str__(self) -> str:
        return f"{self.scope}:{self.source}" if self.source else self.scope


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
    grants: list[Grant] | None = field(default=None, kw_only=True)
    """What a person's groups allow, if it stands for their sign-in. It uses one at a time."""

    @property
    def actor(self) -> str:
        """For the audit log: its name, and its id, which nobody can choose."""
        return f"{self.name}#{self.id}"

    @property
    def descendants_expire_at(self) -> datetime | None:
        """A person's token only stands for a session, which must not cut short what they make."""
        return None if self.grants else self.expires_at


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
