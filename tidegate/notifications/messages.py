"""The bodies and the signature of a webhook's requests."""

import base64
import hmac
from collections.abc import Iterable
from datetime import datetime, timedelta
from html import escape

from msgspec import Struct

from tidegate.answers import Json
from tidegate.notifications.rules import Alert, News
from tidegate.terminal import command_line, counted, inert, some_of

SECRET_PREFIX = "whsec_"
TEST = "test"
_NAMED = 10
# Alertmanager ends an alert by itself unless it is repeated. An outage must not look like an end.
_ALERT_LIFE = timedelta(days=1)


class Change(Struct, frozen=True):
    device: str | None
    since: datetime


class Message(Struct, frozen=True, kw_only=True):
    """A notification as it is stored, and as the format `json` sends it. Slack shows its `text`."""

    format_version: int = 1
    text: str
    source: str
    cause: str
    at: datetime
    began: list[Change] = []
    ended: list[Change] = []
    open: int = 0


def message_of(source: str, news: News, now: datetime, summary: str | None) -> Message:
    """Word the news. `summary` is what `why` says of the first alert that began."""
    lines = []
    if news.began:
        lines.append(f"{source}: {news.cause} began{_where(news.began)}.")
        if summary:
            lines.append(f"{news.began[0].device or source}: {inert(summary)}.")
    if news.ended:
        lines.append(f"{source}: {news.cause} ended{_where(news.ended)}.")
    if news.open > len(news.began):
        lines.append(f"It goes on for {counted(news.open, 'device')} in all.")
    if news.began:
        only = news.began[0].device if news.open == 1 else ""
        lines.append(f"See: {command_line(['tidegate', 'why', f'{source}/{only}'.rstrip('/')])}")
    began, ended = ([Change(a.device or None, a.since) for a in each] for each in news[1:3])
    return Message(
        text=escape("\n".join(lines), quote=False),  # Slack reads <…> as a link or a mention.
        source=source,
        cause=news.cause,
        at=now,
        began=began,
        ended=ended,
        open=news.open,
    )


def trial_message(source: str, now: datetime) -> Message:
    return Message(
        text=f"{source}: this is a test of its webhook.", source=source, cause=TEST, at=now
    )


def _where(alerts: list[Alert]) -> str:
    names = [each.device for each in alerts if each.device]
    if len(names) > 1:
        return f" on {counted(len(names), 'device')}: {some_of(names, _NAMED)}"
    return f" on {names[0]}" if names else ""


def as_alerts(message: Message, now: datetime) -> list[Json]:
    """Put a notification as Alertmanager's API takes it, with an alert for each device."""
    source, cause = message.source, message.cause
    if cause == TEST:
        return [_alert(source, TEST, None, now, now + timedelta(minutes=1))]
    began = [_alert(source, cause, c.device, c.since, now + _ALERT_LIFE) for c in message.began]
    return began + [_alert(source, cause, c.device, c.since, message.at) for c in message.ended]


def repeated_alerts(source: str, alerts: Iterable[Alert], now: datetime) -> list[Json]:
    """Return the alerts that Alertmanager should have, which it forgets when it restarts."""
    return [_alert(source, a.cause, a.device, a.since, now + _ALERT_LIFE) for a in alerts]


def _alert(source: str, cause: str, device: str | None, since: datetime, end: datetime) -> Json:
    labels = {"alertname": f"Tidegate{cause.title().replace('_', '')}", "source": source}
    subject = f"{source}/{device}" if device else source
    return {
        "labels": labels | {"cause": cause} | ({"device": device} if device else {}),
        "annotations": {"summary": f"{subject}: {cause}", "description": f"tidegate why {subject}"},
        "startsAt": since,
        "endsAt": end,
    }


def signed_headers(secret: str, message_id: str, body: bytes, now: datetime) -> dict[str, str]:
    """Return the three headers of the Standard Webhooks specification."""
    key, timestamp = base64.b64decode(secret.removeprefix(SECRET_PREFIX)), int(now.timestamp())
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
