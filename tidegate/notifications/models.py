"""A source's webhook, the alerts that it knows of, and the notifications that it was sent."""

from datetime import datetime
from typing import Literal

from tidegate.answers import Model, about

Format = Literal["json", "alertmanager"]
State = Literal["waiting", "delivered", "given_up"]


class Notification(Model):
    """One message: the devices on which one cause has begun or ended."""

    id: int
    cause: str = about("A cause of `why`, or `test`")
    text: str
    created_at: datetime
    state: State
    attempts: int
    error: str | None = about("Why the last attempt failed")


class OpenAlert(Model):
    """A cause that has been told and has not ended."""

    cause: str
    devices: int = about("0 if it concerns the whole source")
    since: datetime


class WebhookView(Model):
    source: str
    host: str = about("The rest of the address may be a secret, and is never shown")
    format: Format
    created_by: str
    created_at: datetime
    error: str | None = about("Why the last delivery failed, unless one has succeeded since")
    failing_since: datetime | None
    waiting: int = about("How many notifications are not delivered yet")
    alerts: list[OpenAlert]
    secret: str | None = about("What signs each request. Only setting it gives this", default=None)
