"""The state of a device's password, and the reading of its offer of a new one."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tidegate.schemas.envelope import UNREADABLE, without_bom
from tidegate.wire.requests import MAX_LINE_LENGTH, PASSWORD_HASH_PATTERN

POLICY_ACTOR = "policy"


class Password(Struct, frozen=True):
    """The password of an account in force. `requested_at` is set while a rotation is pending."""

    set_at: datetime
    can_rotate: bool
    requested_at: datetime | None = None
    requested_by: str | None = None
    obstacle: Literal["unable", "failed", "unanswered"] | None = None
    """What keeps a pending rotation from ending, or an old password from being rotated."""
    error: str | None = None


class Offer(Struct):
    """A device's answer to a request to rotate. It has one of the two fields."""

    password_hash: Annotated[str, Meta(pattern=PASSWORD_HASH_PATTERN, max_length=48)] | None = None
    error: str | None = None


def read_offer(payload: bytes, present_hash: str) -> Offer:
    """Read an answer. One that cannot give the device a new password becomes an error."""
    try:
        offer = msgspec.json.decode(without_bom(payload), type=Offer)
    except UNREADABLE as error:
        return Offer(error=f"its answer cannot be read: {error}")
    if offer.error or offer.password_hash in (None, present_hash):
        return Offer(error=(offer.error or "its answer has no new password")[:MAX_LINE_LENGTH])
    return Offer(offer.password_hash)


def why_unable(*, is_enrolled: bool, has_account: bool) -> str:
    """Say why a device cannot change its own password."""
    if not has_account:
        return "it has no account that Tidegate manages"
    if not is_enrolled:
        return "it has not enrolled, so its password is one of its settings"
    return "its agent has not said that it can: upgrade the agent"
