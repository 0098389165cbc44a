"""Enrolment tokens, and the account that a unit gets."""

from dataclasses import field
from datetime import datetime
from typing import Literal

from tidegate.answers import Model

Enrolment = Literal["imported", "replaced", "enrolled"]


class EnrolmentToken(Model):
    id: int
    name: str
    source: str
    imported_only: bool
    max_uses: int
    uses: int
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None
    parent_id: int | None = field(default=None, kw_only=True)
    """The API token that made it."""


class IssuedEnrolmentToken(EnrolmentToken):
    token: str


class Credentials(Model):
    root_topic: str
    username: str
    password: str
