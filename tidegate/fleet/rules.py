"""The rules of devices' labels, and of when a device is announced offline or back."""

import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TypeAlias

from msgspec import Struct

from tidegate.errors import Invalid
from tidegate.lineages.rules.state import stable_id
from tidegate.schemas.events import DeviceCameOnline, DeviceWentOffline

Labels: TypeAlias = dict[str, str]
LabelChanges: TypeAlias = dict[str, str | None]
"""Labels to set, with None for each one to remove."""

MAX_LABELS = 50
MAX_KEY_LENGTH = 63
MAX_VALUE_LENGTH = 256

# Both are in multiples of the device's limit of silence.
FLAPPING_WITHIN, STEADY_FOR = 10, 2

PresenceEvent: TypeAlias = DeviceWentOffline | DeviceCameOnline


def label_key(text: str) -> str:
    """Return a key as it is stored, in lower case. Raises `Invalid` if it cannot be one."""
    key = " ".join(_normalized(text.lower()).split())
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise Invalid(f"a label's key has 1 to {MAX_KEY_LENGTH} characters, not {text[:80]!r}")
    if "=" in key or not key.isprintable():
        raise Invalid(f"the label key {key!r} has a = or a control character")
    if key == "name" or key.startswith("_"):
        raise Invalid(f"the label key {key!r} is reserved: `name`, and all that start with _")
    return key


def label_value(text: str) -> str:
    """Return a value as it is stored. Raises `Invalid` if it cannot be one."""
    value = _normalized(text).replace("\r\n", "\n")
    if len(value) > MAX_VALUE_LENGTH:
        raise Invalid(f"a label's value has at most {MAX_VALUE_LENGTH} characters: {value[:40]!r}…")
    if "\0" in value:
        raise Invalid(f"the label value {value!r} has a NUL character")
    return value


def label_changes(wanted: Mapping[str, str | None]) -> LabelChanges:
    """Check labels to set or remove. An empty value removes one too."""
    changes = {label_key(key): label_value(value or "") or None for key, value in wanted.items()}
    if len(changes) < len(wanted):
        raise Invalid("two label keys differ only in case or spaces")
    return changes


def changed_labels(labels: Labels, changes: LabelChanges) -> Labels:
    merged = {key: value for key, value in (labels | changes).items() if value is not None}
    if len(merged) > MAX_LABELS:
        raise Invalid(f"a device has at most {MAX_LABELS} labels, and this makes {len(merged)}")
    return merged


def parse_selector(texts: Iterable[str]) -> Labels:
    """Parse KEY=VALUE texts. A device is selected if it has all of these labels."""
    selector: Labels = {}
    try:
        for text in texts:
            written_key, _, written_value = text.partition("=")
            if not (value := label_value(written_value)):
                raise Invalid(f"{text[:80]!r} is not KEY=VALUE")
            if selector.setdefault(key := label_key(written_key), value) != value:
                raise Invalid(f"no device has two values for the label {key!r}")
    except Invalid as error:
        error.field = "label"
        raise
    return selector


def _normalized(text: str) -> str:
    # macOS writes an accent apart from its letter, and a keyboard does not.
    return unicodedata.normalize("NFC", text).strip()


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
