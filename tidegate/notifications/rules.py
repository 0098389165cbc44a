"""Decides which causes are told, and when. Nothing is told twice, and no short trouble at all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

# Each of these three is shorter for a cause whose own delay is shorter.
_WATCH = timedelta(minutes=1)
"""How long a cause must be seen, even if it began long before."""
_CLEAR = timedelta(minutes=1)
"""How long it must stay away to have ended."""
_GROUP = timedelta(minutes=5)
"""The least time between two notifications of one cause. What comes meanwhile goes in one."""

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2, 300

Key: TypeAlias = tuple[str, str]
"""A cause and a device. The device is empty for a cause of the whole source."""


class Alert(Struct, frozen=True):
    """One cause on one device, from when it is first seen until its end is told."""

    cause: str
    device: str
    since: datetime
    noticed_at: datetime
    gone_at: datetime | None = None
    is_told: bool = False


class News(NamedTuple):
    """What one notification tells."""

    cause: str
    began: list[Alert]
    ended: list[Alert]
    open: int
    """How many alerts of the cause are told and have not ended, after this."""


def advance(
    alerts: Iterable[Alert],
    seen: Mapping[Key, datetime | None],
    now: datetime,
    delay_of: Callable[[str], timedelta | None],
    last_told: Mapping[str, datetime],
) -> tuple[list[Alert], list[News]]:
    """Return the alerts after one look at a source, and what must be told of them.

    `seen` has each present cause, with when it began if that is known. A delay of None is `never`.
    """
    by_cause = defaultdict[str, list[Alert]](list)
    for alert in _observe(alerts, seen, now):
        by_cause[alert.cause].append(alert)
    kept, news = [], []
    for cause, group in sorted(by_cause.items()):
        delay = delay_of(cause)
        pace = timedelta() if delay is None else delay
        may_tell = cause not in last_told or now - last_told[cause] >= min(_GROUP, pace)
        began, ended, staying = list[Alert](), list[Alert](), list[Alert]()
        for alert in group:
            if delay is None or (alert.gone_at and now - alert.gone_at >= min(_CLEAR, pace)):
                if alert.is_told:
                    (ended if may_tell else staying).append(alert)
            elif may_tell and _is_due(alert, now, delay):
                began.append(replace(alert, is_told=True))
            else:
                staying.append(alert)
        kept += staying + began
        if began or ended:
            news.append(News(cause, began, ended, len(began) + sum(a.is_told for a in staying)))
    return kept, news


def _observe(
    alerts: Iterable[Alert], seen: Mapping[Key, datetime | None], now: datetime
) -> list[Alert]:
    known = {(each.cause, each.device): each for each in alerts}
    found = [replace(a, gone_at=a.gone_at or now) for key, a in known.items() if key not in seen]
    for key, since in seen.items():
        alert = known.get(key) or Alert(*key, since=now, noticed_at=now)
        since = alert.since if alert.is_told else since or alert.since
        found.append(replace(alert, since=since, gone_at=None))
    return sorted(found, key=lambda alert: alert.device)


def _is_due(alert: Alert, now: datetime, delay: timedelta) -> bool:
    has_lasted = now - alert.since >= delay and now - alert.noticed_at >= min(_WATCH, delay)
    return has_lasted and not (alert.is_told or alert.gone_at)


def retry_seconds(attempts: int) -> float:
    """Return how long to wait after this many failed attempts at one notification."""
    return float(min(_FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 10), _LAST_RETRY_SECONDS))
