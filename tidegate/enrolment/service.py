"""Gives a unit the account of a name, and frees a name for the unit that replaces it."""

import hmac
from contextlib import suppress

from tidegate.connectors.rabbitmq import definitions
from tidegate.enrolment import refusals
from tidegate.enrolment import store as enrolment_tokens
from tidegate.enrolment.models import EnrolmentToken
from tidegate.enrolment.rules import NameState, derived_secret, is_repeat, key_hash
from tidegate.errors import Conflict, NotFound
from tidegate.fleet import store as devices
from tidegate.fleet.store import Account, Device
from tidegate.sources.service import Provisioning
from tidegate.sources.store import get_source
from tidegate.topics.mqtt import is_name


def enrol(
    provisioning: Provisioning, token: EnrolmentToken, name: str, key: str
) -> tuple[Account, str]:
    """Return the unit's account and its password. Raises `Denied` or `Conflict` to refuse it."""
    connection, broker = provisioning.connection, provisioning.require_managed_broker()
    prefix = definitions.username_prefix(token.source, name)
    account, password = definitions.new_account(
        token.source,
        name,
        prefix + derived_secret(key, f"username {prefix}")[:24],
        derived_secret(key, f"password {prefix}"),
    )
    with provisioning.locked_source(token.source, deleted=True) as source:
        token = enrolment_tokens.get(connection, token.id)  # Its uses count only under the lock.
        device = next(iter(devices.find_by_names(connection, source, [name])), None)
        ((now,),) = connection.execute("SELECT clock_timestamp()")
        again = is_repeat(token, name, _state_of(device) if device else None, key, now)
        # Also for a repeat, since the hash has a new salt, and must equal the broker's.
        devices.save_enrolled(connection, source, account, key_hash(key))
        refusals.forget(connection, source, name)
        if not again:
            enrolment_tokens.count_use(connection, token)
        provisioning.audit("device.enrol_again" if again else "device.enrol", source.name, name)
        broker.put_account(account)
    return account, password


def note_refusal(
    provisioning: Provisioning, source_name: str, name: str, reason: str, *, only_known: bool
) -> None:
    """Keep a refused enrolment for `why`. With `only_known`, it adds no name to those kept."""
    connection = provisioning.connection
    with suppress(NotFound), provisioning.locked_source(source_name) as source:
        is_known = refusals.standing(connection, source, name) or devices.find_by_names(
            connection, source, [name]
        )
        if is_known or not only_known:
            refusals.note(connection, source, name, "enrolment", reason)


def enrolled_device(provisioning: Provisioning, username: str) -> Device | None:
    """Return the enrolled device whose account has this username, which only its unit knows."""
    connection = provisioning.connection
    match username.split("."):
        case ["tg", source, name, _] if is_name(source) and is_name(name):
            with suppress(NotFound):
                device = devices.get_device(connection, get_source(connection, source), name)
                is_own = hmac.compare_digest((device.username or "").encode(), username.encode())
                if is_own and device.enrolment == "enrolled" and not device.revoked_at:
                    return device
    return None


def note_lockout(provisioning: Provisioning, device: Device) -> None:
    """Keep a unit's word that its password is refused, unless the account is in use.

    Then the word is from an old copy of the unit, and the device itself is well.
    """
    if device.username and not provisioning.require_managed_broker().is_connected(device.username):
        with provisioning.locked_source(device.source) as source:
            if refusals.note(provisioning.connection, source, device.name, "password"):
                provisioning.audit("device.locked_out", source.name, device.name)


def replace_device(provisioning: Provisioning, source_name: str, name: str) -> Device:
    """Shut the device's unit out, and let the next one enrol under its name. Its rows stay."""
    connection = provisioning.connection
    provisioning.require_managed_broker()
    with provisioning.locked_source(source_name) as source:
        device = devices.get_device(connection, source, name)
        removed = provisioning.remove_accounts(definitions.username_prefix(source.name, name))
        if not (removed or device.username or device.enrolment or device.revoked_at):
            raise Conflict(f"{name} uses an account that Tidegate did not make, and cannot remove")
        devices.mark_replaced(connection, device)
        refusals.forget(connection, source, name)
        provisioning.audit("device.replace", source.name, name)
        return devices.get_device(connection, source, name)


def _state_of(device: Device) -> NameState:
    return NameState(
        device.enrolment,
        device.enrolment_key_hash,
        was_seen=device.last_seen_at is not None,
        is_retired=bool(device.revoked_at or device.deleted_at),
        has_password=device.username is not None,
    )
