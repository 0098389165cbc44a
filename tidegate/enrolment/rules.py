"""Which unit may have the account of which name.

A unit makes a random key before it asks, and sends it with each attempt. Its account is derived
from that key, so an attempt whose answer was lost can be repeated, and no other unit can repeat it.
"""

import hashlib
import hmac
from datetime import datetime
from typing import Literal, NamedTuple

from tidegate.enrolment.models import Enrolment, EnrolmentToken
from tidegate.errors import Conflict, Denied
from tidegate.terminal import counted

RefusalKind = Literal["enrolment", "password", "issued"]
"""Its enrolment was refused; the broker refuses its password; or an operator issued another."""


class RefusedUnit(NamedTuple):
    """A unit that is kept out, and the name under which it wants in."""

    name: str
    kind: RefusalKind
    reason: str | None
    first_at: datetime
    last_at: datetime


class NameState(NamedTuple):
    """What is known of a name that a device has already."""

    enrolment: Enrolment | None
    key_hash: bytes | None
    was_seen: bool
    is_retired: bool
    """Revoked or deleted."""
    has_password: bool = False


def is_repeat(
    token: EnrolmentToken, name: str, known: NameState | None, key: str, now: datetime
) -> bool:
    """Return whether this unit has enrolled before. Raises `Denied` or `Conflict` to refuse it."""
    if token.revoked_at:
        raise Denied("the enrolment token is revoked")
    if known and known.is_retired:
        raise Conflict(f"the device {name} is revoked or deleted")
    if known and known.key_hash == key_hash(key):
        if known.enrolment == "enrolled":
            return True
        raise Conflict(
            f"this unit has been replaced, and may not be {name} any more."
            " If it is its own replacement, delete its credentials file"
        )
    if now >= token.expires_at:
        raise Denied("the enrolment token has expired")
    if token.uses >= token.max_uses:
        raise Denied(
            f"the enrolment token is used up: it was for {counted(token.max_uses, 'device')}"
        )
    if known is None and token.imported_only:
        raise Denied(f"the enrolment token is only for imported names, and {name} is not one")
    if known and not _is_open(known):
        was_issued = known.has_password and known.enrolment != "enrolled"
        why = ": it was issued a password, which a unit may have" if was_issued else ""
        raise Conflict(
            f"the name {name} is taken{why}. If this unit replaces that device, run"
            f" `tidegate devices replace {token.source}/{name}`"
        )
    return False


def key_hash(key: str) -> bytes:
    """Hash a key twice. HMAC hashes a long key once, so that digest would derive the password."""
    return hashlib.sha256(hashlib.sha256(key.encode()).digest()).digest()


def derived_secret(key: str, purpose: str) -> str:
    """Derive 48 hex digits, which nobody can tell from the key's hash."""
    return hmac.new(key.encode(), purpose.encode(), "sha256").hexdigest()[:48]


def _is_open(known: NameState) -> bool:
    is_unused = known.enrolment == "imported" and not (known.was_seen or known.has_password)
    return is_unused or known.enrolment == "replaced"
