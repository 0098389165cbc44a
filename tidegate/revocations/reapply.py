"""Makes a change again that Postgres has lost, in the caller's transaction.

Nothing here touches the broker. It did its part before the change first committed, and an account
that it has under the same name now is a newer one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.db.notifications import Signal, notify
from tidegate.erasure import erased_columns
from tidegate.erasure import service as erasure
from tidegate.erasure.rows import service as row_erasure
from tidegate.erasure.rows import store as erased_rows
from tidegate.erasure.rows.rules import ErasedValue
from tidegate.errors import Conflict, NotFound, Unavailable
from tidegate.fleet import store as devices
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.jobs.runner import finish_now
from tidegate.lineages import service as lineage_actions
from tidegate.lineages import store as lineages
from tidegate.lineages.removal import remove_device_rows, remove_lineages
from tidegate.lineages.store import LineageFilter
from tidegate.notifications import store as webhooks
from tidegate.publications.built_in import publish_settings
from tidegate.revocations import store as record
from tidegate.revocations.rules import Entry
from tidegate.sources import store as sources
from tidegate.sources.agent_policy import AgentPolicy
from tidegate.sources.purge import begin_purge, running_purge

_SQL = load_queries(__name__)

Facts = dict[str, Any]


def apply_again(connection: Connection, entry: Entry) -> None:
    """Make the entry's change, as far as the database has what it names.

    Raises `Unavailable` if Postgres refuses, as when a restored view reads a purged mirror.
    """
    if (step := STEPS.get(entry.action)) is None:
        raise Unavailable(f"a later release has recorded {entry.action}: upgrade Tidegate")
    try:
        with suppress(NotFound):
            step(connection, entry, entry.source or "", entry.facts or {})
    except Conflict as error:
        raise Unavailable(
            f"{entry.action} of {entry.subject} in {entry.source} must be applied again after the"
            f" restore, but {error}. Remove that obstacle in Postgres"
        ) from None
    record.audit_again(connection, entry)


def _revoke_tokens(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    connection.execute(_SQL["revoke_tokens"], facts | {"at": entry.at})


def _set_device(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    """Give the device the state that it had. The broker's repair finds its account again."""
    source_id = sources.get_source(connection, source).id
    values = facts | {"source_id": source_id}
    connection.execute(_SQL["add_device"], values)
    connection.execute(_SQL["forget_old_account"], values)
    ((device_id,),) = connection.execute(_SQL["set_device"], values)
    connection.execute(_SQL["set_rotation"], {"device_id": device_id, "facts": as_json(facts)})
    _set_labels(connection, entry, source, facts)
    if facts["deleted_at"]:
        remove_lineages(connection, source_id, device_id)
    notify(connection, Signal.SOURCES, source)


def _set_labels(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    """An earlier release's entry has no labels."""
    if "labels" in facts:
        found = sources.get_source(connection, source)
        device = devices.get_device(connection, found, facts["device"], deleted=True)
        devices.set_labels(connection, device, facts["labels"])


def _enrol_device(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    connection.execute(_SQL["count_uses"], facts)
    _set_device(connection, entry, source, facts)


def _purge_device(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    found = sources.get_source(connection, source)
    device = devices.get_device(connection, found, facts["device"], deleted=True)
    remove_lineages(connection, found.id, device.id)
    remove_device_rows(connection, found, device.name, entry.actor)
    devices.purge_device(connection, device)
    finish_now(connection, found.id)


def _delete_lineage(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    found = lineages.all_lineages(
        connection, LineageFilter(source, facts["device"], facts["table"])
    )
    with unit_of_work(connection, source) as work:
        for lineage in work.lock([each.id for each in found]):
            lineage_actions.remove(work, lineage, entry.actor)
    finish_now(connection, work.source.id)


def _delete_source(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    found = sources.get_source(connection, source)
    finish_now(connection, found.id)
    sources.mark_source_deleted(connection, found)
    remove_lineages(connection, found.id)


def _purge_source(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    erased_columns.forget_source(connection, source)
    found = sources.get_source(connection, source, deleted=True)
    remove_lineages(connection, found.id)
    if not running_purge(connection, found):
        begin_purge(connection, found, entry.actor)
    finish_now(connection, found.id)


def _erase_column(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    table, names = facts["table"], facts["columns"]
    erased_columns.add(connection, source, table, names, entry.actor, entry.at)
    _finish_jobs(connection, entry, source, facts)
    erasure.erase_again(connection, source, table, names, entry.actor)


def _readmit_column(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    erased_columns.remove(connection, source, facts["table"], facts["columns"])
    _finish_jobs(connection, entry, source, facts)


def _erase_rows(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    value = convert(facts["erased"], ErasedValue)
    value = replace(value, id=erased_rows.add_value(connection, source, value))
    _finish_jobs(connection, entry, source, facts)
    row_erasure.erase_again(connection, source, value, entry.actor)


def _readmit_rows(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    with suppress(NotFound):
        _finish_jobs(connection, entry, source, facts)
    erased_rows.remove_value(connection, source, convert(facts["erased"], ErasedValue))


def _set_webhook(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    source_id = sources.get_source(connection, source).id
    if facts["webhook"]:
        webhooks.put(connection, source_id, entry.actor, **facts["webhook"])
    else:
        webhooks.delete(connection, source_id)


def _set_agents(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    """Set the agents as they were, or they would send again what was excluded."""
    found = sources.get_source(connection, source)
    agent = AgentPolicy.model_validate(facts["agent"]) if facts["agent"] else None
    sources.set_policy(connection, found, found.policy.model_copy(update={"agent": agent}))
    publish_settings(connection, found.id, agent)


def _finish_jobs(connection: Connection, entry: Entry, source: str, facts: Facts) -> None:
    """Finish the jobs that the backup caught half done, before anybody sees their rows."""
    finish_now(connection, sources.get_source(connection, source, deleted=True).id)


STEPS: dict[str, Callable[[Connection, Entry, str, Facts], None]] = {
    **{action: _set_device for action, facts in record.FACTS.items() if facts == "device_facts"},
    "token.revoke": _revoke_tokens,
    "enrolment_token.revoke": _revoke_tokens,
    "device.enrol": _enrol_device,
    "device.label": _set_labels,
    "device.purge": _purge_device,
    "lineage.delete": _delete_lineage,
    "source.delete": _delete_source,
    "source.purge": _purge_source,
    "column.erase": _erase_column,
    "column.readmit": _readmit_column,
    "rows.erase": _erase_rows,
    "rows.readmit": _readmit_rows,
    "webhook.set": _set_webhook,
    "webhook.delete": _set_webhook,
    "settings.change": _set_agents,
    "job.finish": _finish_jobs,
}
