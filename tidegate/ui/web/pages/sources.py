"""The list of sources, and a source's policy as a form."""

from typing import NamedTuple, get_args

from fastapi import APIRouter, Response
from pydantic import ValidationError

from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import App, Db
from tidegate.api.fields import Text
from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.schemas.readings import Reading
from tidegate.sources.policy_text import format_value, parse_fields
from tidegate.sources.rules import NOTIFY_AFTER, History, Policy, TablePolicy
from tidegate.sources.service import ChangedPolicy, Provisioning, patch_policy
from tidegate.sources.store import Source, view_sources
from tidegate.sources.views import NewSource, PolicyPatch, SourceProvisioning, WatchedSource
from tidegate.terminal import counted
from tidegate.ui.web.forms import Form, WrongFields, blame, faults_of
from tidegate.ui.web.tables import known_tables, unknown_table
from tidegate.ui.web.visit import SignedIn
from tidegate.ui.wording import Said

router = APIRouter(prefix="/sources")

_GROUPS = {
    "Backlog": {
        "max_pending_rows_per_lineage": "A table is paused when it has more rows staged",
        "max_pending_bytes_per_lineage": "Or when it has more bytes staged",
        "resume_threshold_percent": "It resumes below this percentage of both",
        "max_pending_bytes_per_source": "The cap on all the source's staged bytes",
        "materialization_failure_limit": "Consecutive failed writes that trip a breaker",
    },
    "Intake": {
        "incoming_queue_bytes": "What may wait at the broker",
        "in_flight_bytes": "What may wait in Kafka, and the largest message",
        "messages_per_second": "The rate at which the queue is read. Empty for no limit",
    },
    "Transactions": {
        "together": "Groups of tables that no hold may split, such as orders+lines, a+b",
    },
    "Reviews": {
        "allow_additive_continue": "Approve compatible schemas automatically",
        "auto_approve_tables": "Patterns of tables that need no review, with commas between",
    },
    "Devices": {
        "offline_after_seconds": "How long a device may be silent",
        "rotate_after_days": "The age at which a password is changed. Empty for never",
        "identity_alone_seconds": "How long a clone must be alone before it resumes",
    },
    "Notifications": {
        "notify_after.offline": "How long a device is offline before the webhook is told, or never",
        "notify_after.in_review": "How long a review waits",
        "notify_after.incomplete": "How far completeness is behind",
    },
    "History": {
        "history": "Keep displaced rows only, deleted ones too, or all versions",
        "history_retention_days": "How long those versions are kept",
        "retention.column": "The time column by which mirrored rows expire",
        "retention.days": "Older rows are removed from the mirror",
        "retention.reading": "What the column's values count. It is found if they allow only one",
    },
    "Row events": {
        "row_events": "Publish each change to a row on Kafka",
        "row_events_backfill": "On turning that on, first publish the mirrored rows",
        "row_outbox_bytes": "What may wait for Kafka, for each table",
    },
}
_CHOICES = {"history": get_args(History), "retention.reading": tuple(map(str, Reading))}


class _Field(NamedTuple):
    name: str
    help: str
    stored: str
    """As text. It is empty where the fallback applies."""
    fallback: str
    choices: tuple[str, ...]

    @property
    def label(self) -> str:
        return _label(self.name)


@router.get("")
def list_sources(visit: SignedIn, caller: Watcher, connection: Db) -> Response:
    found = view_sources(connection, caller.narrow(None))
    return visit.render("sources", sources=found)


@router.post("")
def add_source(
    visit: SignedIn, caller: Manager, connection: Db, context: App, form: Form
) -> Response:
    caller.require(None)
    body = form.body(NewSource)
    policy = body.policy.applied_to(Policy(), context.settings.max_payload_bytes)
    provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
    with blame("name"):
        provisioning.create_source(body.name, policy)
    return visit.done(f"Created the source {body.name}.", to=f"/devices/new?source={body.name}")


@router.get("/{source}")
def show_policy(
    visit: SignedIn, found: WatchedSource, connection: Db, table: Text | None = None
) -> Response:
    known = known_tables(connection, found.name)
    return visit.render(
        "policy",
        source=found,
        table=table,
        groups=policy_fields(found.policy, table),
        known=known,
        unknown=None if table is None else unknown_table(table, known),
    )


@router.post("/{source}")
def change_policy(
    visit: SignedIn,
    found: WatchedSource,
    provisioning: SourceProvisioning,
    form: Form,
    table: Text | None = None,
) -> Response:
    """Send only the fields that were edited, so that somebody else's changes stay."""
    with provisioning.locked_source(found.name) as source:
        groups = policy_fields(source.policy, table).values()
        if not (edited := form.edited({f.name: f.stored for each in groups for f in each})):
            return visit.done(Said("Nothing was changed."))
        patch = _patch(provisioning, source, table, edited)
        changed = patch_policy(provisioning, source.name, patch.applied_to, dry_run=True)
        unknown = _unknown_tables(provisioning.connection, source, table, changed)
        if changed.expires_sooner_than(source.policy):
            lines = [*_destroyed(source.policy, changed, table), *unknown]
            form.confirm(lines, "Destroy those rows", about=edited)
        elif unknown:
            form.confirm(unknown, "Save it all the same", about=edited)
        patch_policy(provisioning, source.name, patch.applied_to)
    return visit.done(f"Saved {', '.join(map(_label, edited)).lower()}.")


def _patch(
    provisioning: Provisioning, source: Source, table: str | None, edited: dict[str, str]
) -> PolicyPatch:
    """Read the edited fields, and refuse them with the faults of all."""

    def read(names: list[str]) -> PolicyPatch:
        fields = parse_fields({name: edited[name].strip() or "default" for name in names})
        return PolicyPatch.model_validate(fields if table is None else {"tables": {table: fields}})

    faults: dict[str, str] = {}
    for name in edited:
        try:
            alone = read([name])
            if name in ("incoming_queue_bytes", "in_flight_bytes"):
                limit = provisioning.settings.max_payload_bytes
                provisioning.check_policy(alone.applied_to(source.policy, limit))
        except (Invalid, ValidationError) as error:
            faults[name] = next(iter(faults_of(error).values()), str(error)).replace(name, "this")
    if faults:
        raise WrongFields(faults)
    return read(list(edited))


def _unknown_tables(
    connection: Connection, source: Source, table: str | None, new: Policy
) -> list[str]:
    """Say which tables the change names that no device has sent."""
    named = {name for group in new.together for name in group}
    named -= {name for group in source.policy.together for name in group}
    named |= {table} if table is not None and table in new.tables else set()
    known = known_tables(connection, source.name)
    return [said for name in sorted(named) if (said := unknown_table(name, known))]


def _destroyed(old: Policy, new: ChangedPolicy, table: str | None) -> list[str]:
    lines = ["This change destroys rows, which cannot be undone:"]
    lines += [each.summary for each in new.retentions]
    was, days = (each.recording(table or "").history_retention_days for each in (old, new))
    if days < was:
        lines.append(f"Versions in the history that are over {counted(days, 'day')} old go.")
    return lines


def _label(name: str) -> str:
    return name.replace(".", " ").replace("_", " ").capitalize()


def policy_fields(policy: Policy, table: str | None) -> dict[str, list[_Field]]:
    """List the fields of the source, or of one table, by group."""
    own = policy if table is None else policy.tables.get(table, TablePolicy())
    values, fallbacks = own.model_dump(), (Policy() if table is None else policy).model_dump()
    if table is None:
        for cause in (name.partition(".")[2] for name in _GROUPS["Notifications"]):
            values[f"notify_after.{cause}"] = policy.notify_after.get(cause)
            fallbacks[f"notify_after.{cause}"] = NOTIFY_AFTER[cause]
    else:
        retention = dict.fromkeys(("column", "days", "reading")) | (values["retention"] or {})
        values |= {f"retention.{name}": value for name, value in retention.items()}

    def field(name: str, text: str) -> _Field:
        choices = ("true", "false") if isinstance(fallbacks.get(name), bool) else ()
        shown = format_value(name, values[name]), format_value(name, fallbacks.get(name))
        return _Field(name, text, *shown, _CHOICES.get(name, choices))

    groups = {
        title: [field(name, text) for name, text in helps.items() if name in values]
        for title, helps in _GROUPS.items()
    }
    return {title: fields for title, fields in groups.items() if fields}
