"""Changes to sources and devices, made in Postgres and at the broker together.

Each runs in a transaction that commits only once the broker has done its part, so a request that
fails can simply be made again. `repair` fixes whatever a crash in between leaves behind.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pydantic import Field

from tidegate.access.audit import record_action
from tidegate.connectors.mqtt.sessions import end_session
from tidegate.connectors.rabbitmq import definitions
from tidegate.connectors.rabbitmq.hazards import describe_hazards, find_hazards
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.connectors.rabbitmq.repair import create_queue
from tidegate.db.connections import Connection
from tidegate.enrolment import refusals
from tidegate.errors import Conflict, Invalid, NotFound, Unavailable
from tidegate.fleet import store as devices
from tidegate.fleet.access_changes import announce
from tidegate.fleet.store import Device
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import CHANGE_THE_MIRROR
from tidegate.jobs.runner import Waiter, finish
from tidegate.lineages.removal import remove_device_rows, remove_lineages
from tidegate.publications.built_in import publish_settings
from tidegate.publications.service import delete_publications
from tidegate.retention.service import RetentionPreview, settle_retentions
from tidegate.revocations import store as record
from tidegate.row_events.service import follow_policy
from tidegate.settings import Settings
from tidegate.sources import store as sources
from tidegate.sources.agent_policy import has_exclusions
from tidegate.sources.purge import begin_purge, running_purge
from tidegate.sources.rules import Policy
from tidegate.sources.store import Source

log = logging.getLogger(__name__)

_BOUNDS = ("incoming_queue_bytes", "in_flight_bytes")
_SMALLEST_BATCH_BYTES = 256


@dataclass(frozen=True)
class Provisioning:
    """Changes sources and devices for one caller, and audits each change under `actor`."""

    settings: Settings
    broker: RabbitMQ | None
    connection: Connection
    actor: str

    def create_source(self, name: str, policy: Policy) -> None:
        """Create a source and its queue. The broker then queues for it, even with no connector.

        Raises `Conflict` if the broker's settings would make the queue lose messages.
        """
        self.check_policy(policy)
        with self.connection.transaction():
            sources.lock_source(self.connection, name)
            source = sources.create_source(self.connection, name, policy)
            self.audit("source.create", name, name, policy=policy.model_dump(exclude_defaults=True))
            sources.create_views(self.connection, source)
            if policy.agent:
                publish_settings(self.connection, source.id, policy.agent)
            self._cap_queue(source)
            create_queue(self.settings, self.broker, source)
            self._refuse_unsafe_queue(source)

    def change_policy(self, name: str, change: Callable[[Policy], Policy]) -> Policy:
        """Apply `change` to the source's policy under its lock, and return the new policy."""
        with self.locked_source(name) as source:
            policy, _ = settle_retentions(self.connection, source, change(source.policy))
            old, new = ({"agent": None} | each.model_dump() for each in (source.policy, policy))
            if changes := {k: {"from": old[k], "to": new[k]} for k in new if old[k] != new[k]}:
                if changes.keys() & _BOUNDS:
                    self.check_policy(policy)
                follow_policy(self.connection, source, policy)
                sources.set_policy(self.connection, source, policy)
                self.audit("policy.change", name, name, **changes)
                if "agent" in changes:
                    publish_settings(self.connection, source.id, policy.agent)
                    if has_exclusions(source.policy.agent) or has_exclusions(policy.agent):
                        record.add(self.connection, self.actor, "settings.change", name, name, {})
                if "incoming_queue_bytes" in changes:
                    self._cap_queue(replace(source, policy=policy))
        return policy

    def set_enabled(self, name: str, enabled: bool) -> None:
        with self.locked_source(name) as source:
            if source.enabled != enabled:
                sources.set_enabled(self.connection, source, enabled)
                self.audit("source.enable" if enabled else "source.disable", name, name)

    def delete_source(self, name: str, *, purge: bool, wait: Waiter = finish) -> None:
        """Delete a source with its accounts, queue and lineages. `purge` removes its mirrors too.

        It commits twice, so a repeated call continues with a source already marked as deleted.
        """
        with self.locked_source(name, deleted=True) as source:
            if not source.deleted_at:
                if not purge:
                    self._refuse_during_jobs(source)
                self.remove_accounts(definitions.username_prefix(name))
                delete_publications(self.connection, source)
                sources.mark_source_deleted(self.connection, source)
                self.audit("source.delete", name, name)
        # Only now, or the source's connector would connect again and make a new queue.
        end_session(self.settings, source)
        with self.locked_source(name, deleted=True) as source:
            if self.broker:
                self.broker.uncap_queue(source)
            remove_lineages(self.connection, source.id)
            job_id = running_purge(self.connection, source) if purge else None
            if purge and not job_id:
                job_id = begin_purge(self.connection, source, self.actor)
                self.audit("source.purge", name, name)
        if job_id:
            with suppress(NotFound):  # It has ended, and gone with the source.
                wait(self.connection, job_id)

    def create_device(self, source_name: str, name: str) -> tuple[Device, str]:
        """Create a device and its broker account. Return the device and its password."""
        with self.locked_source(source_name) as source:
            account, password = definitions.new_account(source.name, name)
            devices.create_device(self.connection, source, account)
            self.audit("device.create", source.name, name)
            if self.broker:
                self.broker.put_account(account)
            return devices.get_device(self.connection, source, name), password

    def rotate_device(self, source_name: str, name: str) -> tuple[Device, str]:
        """Give the device a new password, and close what was opened with the old one."""
        broker = self.require_managed_broker()
        with self.locked_source(source_name) as source:
            device = devices.get_device(self.connection, source, name)
            # The broker may also have an account of an import that a restore has forgotten.
            self.remove_accounts(definitions.username_prefix(source.name, name), device.username)
            account, password = definitions.new_account(source.name, name, device.username)
            broker.put_account(account)
            broker.disconnect_user(account.username, "the password has changed")
            devices.set_account(self.connection, device, account)
            self.audit("device.rotate", source.name, name)
            announce(self.connection, source.name, name, "rotated")
            refusals.forget(self.connection, source, name)
            if device.last_seen_at or device.enrolment == "enrolled":
                refusals.note(self.connection, source, name, "issued")
            return devices.get_device(self.connection, source, name), password

    def revoke_device(self, source_name: str, name: str) -> Device:
        """Delete the device's broker accounts, and keep the device and its data."""
        broker = self.require_managed_broker()
        with self.locked_source(source_name) as source:
            device = devices.get_device(self.connection, source, name)
            usernames = broker.usernames(definitions.username_prefix(source.name, name))
            if not (
                usernames or device.username or device.awaits_enrolment or device.needs_rotation
            ):
                raise Conflict(f"{name} uses an account that Tidegate did not make")
            broker.delete_accounts(usernames)
            if not device.revoked_at:
                devices.mark_revoked(self.connection, device)
                self.audit("device.revoke", source.name, name)
            return devices.get_device(self.connection, source, name)

    def delete_device(
        self, source_name: str, name: str, *, purge: bool, wait: Waiter = finish
    ) -> None:
        """Delete a device with its accounts and lineages. `purge` removes its mirrored rows too."""
        with self.locked_source(source_name) as source:
            device = devices.get_device(self.connection, source, name, deleted=purge)
            self.remove_accounts(definitions.username_prefix(source.name, name))
            remove_lineages(self.connection, source.id, device.id)
            job_id = purge and remove_device_rows(self.connection, source, name, self.actor)
            (devices.purge_device if purge else devices.mark_device_deleted)(
                self.connection, device
            )
            self.audit("device.purge" if purge else "device.delete", source.name, name)
        if job_id:
            wait(self.connection, job_id)

    def _refuse_during_jobs(self, source: Source) -> None:
        """Raise `Conflict` if the mirror that is kept would stay half erased or half changed."""
        for job in jobs.running(self.connection, source.id):
            if job.kind in CHANGE_THE_MIRROR:
                raise Conflict(f"job {job.id} is {job.purpose}: try again when it has ended")

    @contextmanager
    def locked_source(self, name: str, *, deleted: bool = False) -> Iterator[Source]:
        """Run a transaction that holds the lock on the source and its devices."""
        with self.connection.transaction():
            sources.lock_source(self.connection, name)
            yield sources.get_source(self.connection, name, deleted=deleted)

    def audit(self, action: str, source: str, subject: str, **detail: object) -> None:
        record_action(self.connection, self.actor, action, source, subject, detail)

    def check_policy(self, policy: Policy) -> None:
        for bound in _BOUNDS:
            if getattr(policy, bound) < _SMALLEST_BATCH_BYTES:
                raise Invalid(f"no batch fits in {bound}: give at least {_SMALLEST_BATCH_BYTES}")
        if policy.in_flight_bytes > (limit := self.settings.max_payload_bytes):
            raise Invalid(
                f"in_flight_bytes cannot exceed TIDEGATE_MAX_PAYLOAD_BYTES, which is {limit}"
            )

    def _cap_queue(self, source: Source) -> None:
        if self.broker:
            self.broker.cap_queue(source)

    def _refuse_unsafe_queue(self, source: Source) -> None:
        """Remove a new source's queue and raise `Conflict`, unless the queue is capped and safe."""
        if not self.broker:
            return
        if queue := self.broker.queue(definitions.session_queue(source.client_id)):
            reason = describe_hazards(find_hazards(queue))
        else:
            reason = (
                f"Its queue is not in the virtual host {self.broker.vhost!r}. Set"
                " TIDEGATE_BROKER_VHOST to the one that RabbitMQ's `mqtt.vhost` names."
            )
        if reason:
            end_session(self.settings, source)
            self.broker.uncap_queue(source)
            raise Conflict(f"the broker cannot keep this source's messages safely. {reason}")

    def require_managed_broker(self) -> RabbitMQ:
        if self.broker is None:
            raise Conflict("Tidegate does not manage this broker's accounts: change them there")
        return self.broker

    def remove_accounts(self, prefix: str, but: str | None = None) -> list[str]:
        """Delete the broker's accounts and queues whose names have this prefix. Return the first.

        A prefix also finds those made after the dump that Postgres was restored from. The
        account `but` stays, with its queues.
        """
        if not self.broker:
            return []
        usernames = [each for each in self.broker.usernames(prefix) if each != but]
        self.broker.delete_accounts(usernames)
        starts = usernames if but else [prefix]
        names = [*starts, *(f"mqtt-subscription-{each}" for each in starts)]
        for queue in list(self.broker.queues(names)) if names else ():
            # An exclusive queue cannot be deleted from here, and goes with its connection.
            with suppress(Unavailable):
                self.broker.delete_queue(queue["name"])
        return usernames


class ChangedPolicy(Policy):
    retentions: list[RetentionPreview] = Field(
        default=[], exclude_if=lambda value: not value, description="Those that the patch changes"
    )


def patch_policy(
    provisioning: Provisioning,
    source: str,
    patch: Callable[[Policy, int], Policy],
    *,
    dry_run: bool = False,
) -> ChangedPolicy:
    """Change a policy, and say what each new retention removes.

    `patch` takes the current policy and the largest payload that the deployment allows.
    """
    limit, connection = provisioning.settings.max_payload_bytes, provisioning.connection
    found = sources.get_source(connection, source)
    policy, previews = settle_retentions(connection, found, patch(found.policy, limit))
    if not dry_run:
        policy = provisioning.change_policy(source, lambda now: patch(now, limit))
    return ChangedPolicy(**dict(policy), retentions=previews)
