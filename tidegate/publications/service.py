"""What an operator can do with a publication."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from msgspec import to_builtins

from tidegate.access.audit import record_action
from tidegate.db.connections import Connection, transaction
from tidegate.errors import Conflict, Invalid, NotFound
from tidegate.fleet.rules import Labels
from tidegate.fleet.store import get_device
from tidegate.outbox import store as outbox
from tidegate.publications import reading, rules, store
from tidegate.publications.erasure import erase_past
from tidegate.publications.exchange import ask_holders
from tidegate.publications.models import (
    Delivery,
    DeviceSettings,
    Progress,
    PublicationView,
    ReleaseView,
)
from tidegate.publications.publisher import ask_to_read
from tidegate.publications.rollout import rolling_out
from tidegate.publications.rules import Definition, Publication
from tidegate.sources.agent_policy import AgentPolicy
from tidegate.sources.store import Source, lock_source
from tidegate.wire.releases import MAX_TABLES
from tidegate.wire.settings import BUILT_IN, DEFAULTS, LEFT_OUT, merge

_NAMED_LAGGARDS = 20


@dataclass(frozen=True)
class Publishing:
    """Changes one source's publications for one caller, and audits each change under `actor`."""

    connection: Connection
    source: Source
    actor: str
    is_for_all_sources: bool = False
    """Whether the caller may let a publication read other schemas than the source's."""

    def create(self, name: str, definition: Definition) -> None:
        """Create a publication and read its tables. Under `auto` that is its first release."""
        rules.check_name(name)
        with self.connection.transaction():
            store.create(self.connection, self.source.id, name, definition)
            self._define(name, definition, "publication.create")
        self._watch(name)

    def change(self, name: str, definition: Definition) -> None:
        before = store.get(self.connection, self.source.id, name)
        with self.connection.transaction():
            self._define(name, definition, "publication.change")
        self._watch(name)
        reading.unwatch(self.connection, before.relations)

    def check(self, name: str, definition: Definition) -> reading.Tables:
        """Raise `Invalid` for what can be seen without reading a row. It needs a transaction."""
        rules.check_name(name)
        present = store.list_publications(self.connection, self.source.id)
        taken = {
            table.to.lower(): each.name
            for each in present
            if each.name != name
            for table in each.definition.tables
        }
        if len(taken) + len(definition.tables) > MAX_TABLES:
            raise Invalid(f"a source publishes at most {MAX_TABLES} tables")
        rules.check_definition(definition, taken)
        # What was allowed for some tables does not carry over to others.
        same = [e for e in present if e.name == name and e.definition.tables == definition.tables]
        allowed: Collection[str] = [self.source.name, *(same[0].schemas if same else ())]
        return reading.describe_tables(
            self.connection, definition, None if self.is_for_all_sources else allowed
        )

    def release(self, name: str, labels: Labels, percent: float | None) -> None:
        """Release the tables as they are now: to all, or to the devices chosen as canaries."""
        _refuse(name, [LEFT_OUT])
        with rolling_out(self.connection, self.source.id, name) as rollout:
            rollout.read()
            publication, latest, canaries = rollout.publication, rollout.latest, None
            if latest and latest.is_for_all and latest.version == publication.version:
                if labels or percent:
                    raise Conflict(f"release {latest.number} has every change, and is for all")
                return
            if labels or percent:
                canaries = self._choose_canaries(publication, labels, percent or 100)
            number = rollout.release(publication, self.actor, canaries).number
            self._audit("publication.release", name, release=number, labels=labels, percent=percent)

    def promote(self, name: str, *, force: bool) -> None:
        """Give the latest release to all devices. A halted one needs `force`."""
        with rolling_out(self.connection, self.source.id, name) as rollout:
            rollout.judge_failures()
            if (latest := rollout.latest) is None or latest.is_for_all:
                raise Conflict(f"{name} has no canary, and no halted release")
            if latest.state == "halted" and not force:
                raise Conflict(
                    f"release {latest.number} is halted, since devices cannot write it."
                    " Roll it back, or promote it with force"
                )
            rollout.promote(latest)
            self._audit("publication.promote", name, release=latest.number, force=force)
            rollout.release_or_wait()

    def roll_back(self, name: str, number: int | None) -> None:
        """Release an earlier release's content again, by default the one before the latest."""
        _refuse(name, [LEFT_OUT])
        with rolling_out(self.connection, self.source.id, name) as rollout:
            target = rules.rollback_target(rollout.releases, number)
            rollout.try_read()  # Or an earlier change, read late, would undo this.
            for each in rollout.releases:
                if each.number > target.number:
                    rollout.set_state(each, "withdrawn")
            made = rollout.release(target, self.actor)
            self._audit("publication.rollback", name, release=made.number, to=target.number)

    def forget(self, name: str, tables: Collection[str]) -> None:
        """Give every release these tables, or all, as they are now. Their other rows are gone."""
        _refuse(name, BUILT_IN)
        with rolling_out(self.connection, self.source.id, name) as rollout:
            has_changed, known = rollout.read(), rollout.publication.origins
            if unknown := set(tables) - known.keys():
                raise Invalid(f"{name} has never written a table {min(unknown)!r} on devices")
            erase_past(rollout, tables or list(known), has_changed=has_changed)
            self._audit("publication.forget", name, tables=sorted(tables or known))

    def delete(self, name: str) -> None:
        """Delete a publication and its releases. Devices keep the tables as they are."""
        _refuse(name, BUILT_IN)
        with transaction(self.connection):
            publication = store.get(self.connection, self.source.id, name, lock=True)
            store.delete(self.connection, publication)
            outbox.post(self.connection, downlinks=ask_holders(self.connection, publication))
            self._audit("publication.delete", name)
        reading.unwatch(self.connection, publication.relations)

    def _define(self, name: str, definition: Definition, action: str) -> None:
        lock_source(self.connection, self.source.name)
        with rolling_out(self.connection, self.source.id, name) as rollout:
            tables, publication = self.check(name, definition), rollout.publication
            publication.definition = definition
            publication.schemas = sorted({self.source.name, *tables.schemas})
            if rollout.read(tables) or publication.waiting != "rollback":
                rollout.release_or_wait()
            self._audit(action, name, schemas=publication.schemas, **to_builtins(definition))

    def _watch(self, name: str) -> None:
        publication = store.get(self.connection, self.source.id, name)
        reading.watch(self.connection, publication.relations)
        ask_to_read(self.connection, publication)

    def _choose_canaries(
        self, publication: Publication, labels: Labels, percent: float
    ) -> list[int]:
        found = store.deliveries(self.connection, publication, labels)
        if not (
            able := {number: each.device for number, each in found.items() if each.can_receive}
        ):
            raise Conflict("no device that can receive it" + " has those labels" * bool(labels))
        return rules.choose_canaries(publication.name, able, percent)

    def _audit(self, action: str, name: str, **detail: object) -> None:
        record_action(self.connection, self.actor, action, self.source.name, name, detail)


def delete_publications(connection: Connection, source: Source) -> None:
    """Delete the publications of a source that is being deleted, with their rows and triggers."""
    for publication in store.list_publications(connection, source.id):
        store.delete(connection, publication)
        reading.unwatch(connection, publication.relations)


def view(connection: Connection, publication: Publication) -> PublicationView:
    releases = store.releases_of(connection, publication.id)[: rules.KEPT_RELEASES]
    return PublicationView(
        source=publication.source,
        name=publication.name,
        release=publication.definition.release,
        halt_percent=publication.definition.halt_percent,
        tables=to_builtins(publication.definition.tables),
        created_at=publication.created_at,
        checked_at=publication.checked_at,
        error=publication.error,
        waiting=publication.waiting,
        releases=[
            ReleaseView(
                number=each.number,
                state=each.state,
                canaries=None if each.canaries is None else len(each.canaries),
                rows=each.row_counts,
                created_by=each.created_by,
                created_at=each.created_at,
            )
            for each in releases
        ],
        devices=store.count_states(connection, publication),
    )


def progress(
    connection: Connection,
    source: Source,
    name: str,
    labels: Labels,
    *,
    device: str | None,
    release: int | None,
    through: datetime | None,
) -> Progress:
    """Say whether the devices have applied a release, or a later one.

    With none given, it is the latest once the tables are read through a time, by default now.
    """
    device = device and get_device(connection, source, device).name
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        ((now,),) = connection.execute("SELECT clock_timestamp()")
        through, publication = through or now, store.get(connection, source.id, name)
        releases = store.releases_of(connection, publication.id)
        is_read = bool(publication.checked_at and publication.checked_at >= through)
        if release is None and not is_read:
            ask_to_read(connection, publication)
        elif release is None and releases and publication.waiting not in ("canary", "removal"):
            release = releases[0].number
        elif release and release > (releases[0].number if releases else 0):
            raise NotFound(f"{name} has no release {release}")
        canaries = next((each.canaries for each in releases if each.number == release), None)
        asked = [
            each
            for number, each in store.deliveries(
                connection, publication, labels, device=device
            ).items()
            if (canaries is None or number in canaries) and _is_seen(each)
        ]
        behind = [each for each in asked if release and not _has_applied(each, release)]
        return Progress(
            publication=view(connection, publication),
            through=through,
            release=release,
            devices=len(asked),
            behind=len(behind),
            laggards=behind[:_NAMED_LAGGARDS],
            is_complete=bool(release and asked and not behind),
        )


def device_settings(
    connection: Connection,
    source: Source,
    labels: Labels,
    *,
    device: str | None = None,
    after: int = 0,
    limit: int | None = None,
) -> dict[int, DeviceSettings]:
    """Return the settings of the devices that have these labels, or of one, by the device's id."""
    device = device and get_device(connection, source, device).name
    policy = source.policy.agent or AgentPolicy()
    return {
        row.id: DeviceSettings.of(
            row._asdict()
            | {"wanted": merge(policy.layers_for(row.device, row.labels))}
            | {"in_force": None if row.settings is None else DEFAULTS | row.settings}
        )
        for row in store.settings_of(connection, source.id, labels, device, after, limit)
    }


def _refuse(name: str, built_in: Collection[str]) -> None:
    if name in built_in:
        what = "reviews and policy" if name == LEFT_OUT else "policy"
        raise Conflict(f"{name} is Tidegate's own, and follows the source's {what}: change that")


def _is_seen(delivery: Delivery) -> bool:
    return delivery.can_receive or delivery.state == "failed"


def _has_applied(delivery: Delivery, release: int) -> bool:
    """One that has the wanted release's number may still lack the rows of a new label."""
    is_current = delivery.state == "applied" or delivery.wanted_release != delivery.applied_release
    return is_current and (delivery.applied_release or 0) >= release
