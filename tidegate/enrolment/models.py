"""Enrolment tokens, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Model


class EnrolmentToken(Model):
    id: int
    name: str
    source: str
    imported_only: bool
    max_uses: int
    uses: int
    expires_at: datetime
    revoked_at: datetime | None
    parent_id: int | None


class IssuedEnrolmentToken(EnrolmentToken):
    token: str
