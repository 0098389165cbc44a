"""When a device is announced to have gone offline, and to have come back."""

from datetime import datetime, timedelta
from typing import TypeAlias

from msgspec import Struct

from tidegate.lineages.rules.state import stable_id
from tidegate.schemas.events import DeviceCameOnline, DeviceWentOffline

# Both are in multiples of the device's limit of silence.
FLAPPING_WITHIN, STEADY_FOR = 10, 2

PresenceEvent: TypeAlias = DeviceWentOffline | DeviceCameOnline


class Presence(Struct, kw_only=True):
    """A device's last contact, and what was last announced of it. The rule changes it in place."""

    device_id: int
    source: str
    device: str
    last_seen_at: datetime
    offline_after_seconds: float

    offline: bool = False
    changed_at: datetime | None = None
    flapping: bool = False
    """Whether it went offline soon after it had come back."""
    heard_since: datetime | None = None
    """While it is announced as offline, since when it has been heard without a break."""


def announce(
    presence: Presence, now: datetime, listening_since: datetime | None
) -> PresenceEvent | None:
    """Return the event that is due, if any.

    Silence counts only while the source's messages could reach the cloud, so an outage of the
    pipeline announces nothing. A flapping device is back only once it has stayed for a while.
    """
    limit, changed_at = timedelta(seconds=presence.offline_after_seconds), presence.changed_at
    is_silent = now - presence.last_seen_at > limit
    if not presence.offline:
        if not (is_silent and listening_since and now - listening_since > limit):
            return None
        presence.flapping = bool(changed_at and now - changed_at < FLAPPING_WITHIN * limit)
        return _change(presence, DeviceWentOffline, now)
    # A longer limit in the policy does not bring a device back.
    if is_silent or (changed_at and presence.last_seen_at <= changed_at):
        presence.heard_since = None
        return None
    presence.heard_since = presence.heard_since or now
    if presence.flapping and now - presence.heard_since < STEADY_FOR * limit:
        return None
    return _change(presence, DeviceCameOnline, now)


def _change(presence: Presence, kind: type[PresenceEvent], now: datetime) -> PresenceEvent:
    presence.offline, presence.changed_at, presence.heard_since = not presence.offline, now, None
    return kind(
        event_id=stable_id(presence.source, presence.device, kind.TYPE, now.isoformat()),
        occurred_at=now,
        source=presence.source,
        source_table="",
        device=presence.device,
        last_seen_at=presence.last_seen_at,
        flapping=presence.flapping,
    )
