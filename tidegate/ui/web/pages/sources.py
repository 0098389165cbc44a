"""The list of sources, and a source's policy as a form."""

from typing import NamedTuple

from fastapi import APIRouter, Response
from pydantic import ValidationError

from tidegate.api.auth import Manager, Reader
from tidegate.api.context import App, Db
from tidegate.api.fields import Text
from tidegate.errors import Conflict, Invalid
from tidegate.schemas.readings import Reading
from tidegate.sources.policy_text import format_value, parse_fields
from tidegate.sources.rules import Policy, TablePolicy
from tidegate.sources.service import Provisioning, patch_policy
from tidegate.sources.store import Source, view_sources
from tidegate.sources.views import NewSource, PolicyPatch, ReadableSource, SourceProvisioning
from tidegate.ui.web.visit import Form, SignedIn, Visit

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
        "identity_alone_seconds": "How long a clone must be alone before it resumes",
    },
    "History": {
        "history": "Keep only what a new generation displaces, or every version",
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
_CHOICES = {"history": ("displaced", "all"), "retention.reading": tuple(map(str, Reading))}


class _Field(NamedTuple):
    name: str
    help: str
    stored: str
    """As text. It is empty where the fallback applies."""
    fallback: str
    choices: tuple[str, ...]


@router.get("")
def list_sources(visit: SignedIn, caller: Reader, connection: Db) -> Response:
    found = view_sources(connection, caller.narrow(None))
    return visit.render("sources", sources=found, form={}, error=None)


@router.post("")
def add_source(
    visit: SignedIn, caller: Manager, connection: Db, context: App, form: Form
) -> Response:
    try:
        body = NewSource(name=form.get("name", "").strip())
        caller.require(None)
        policy = body.policy.applied_to(Policy(), context.settings.max_payload_bytes)
        provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
        provisioning.create_source(body.name, policy)
    except (ValidationError, Conflict, Invalid) as error:
        rule = "a name has 1 to 63 letters, digits, - and _"
        said = rule if isinstance(error, ValidationError) else str(error)
        found = view_sources(connection, caller.narrow(None))
        return visit.render("sources", status=422, sources=found, form=form, error=said)
    return visit.redirect(f"/devices/new?source={body.name}", f"Created the source {body.name}.")


@router.get("/{source}")
def show_policy(visit: SignedIn, found: ReadableSource, table: Text | None = None) -> Response:
    return _render(visit, found, table)


@router.post("/{source}")
def change_policy(
    visit: SignedIn,
    found: ReadableSource,
    provisioning: SourceProvisioning,
    form: Form,
    table: Text | None = None,
) -> Response:
    """Send only the fields that were edited, so that somebody else's changes stay."""
    names = [
        field.name for fields in policy_fields(found.policy, table).values() for field in fields
    ]
    edited = {n: form.get(n, "") for n in names if form.get(n, "") != form.get(f"was-{n}", "")}
    if not edited:
        return visit.redirect(visit.link(), "Nothing was changed.")
    try:
        fields = parse_fields({name: text.strip() or "default" for name, text in edited.items()})
        patch = PolicyPatch.model_validate(fields if table is None else {"tables": {table: fields}})
        if "destroy" not in form:
            changed = patch_policy(provisioning, found.name, patch.applied_to, dry_run=True)
            if changed.expires_sooner_than(found.policy):
                return _render(visit, found, table, form, destroys=changed)
        patch_policy(provisioning, found.name, patch.applied_to)
    except ValidationError as error:
        faults = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return _render(visit, found, table, form, error=faults)
    except (Conflict, Invalid) as error:
        return _render(visit, found, table, form, error=str(error))
    return visit.redirect(visit.link(), f"Saved {', '.join(edited)}.")


def _render(
    visit: Visit,
    source: Source,
    table: str | None,
    form: Form | None = None,
    error: str | None = None,
    destroys: Policy | None = None,
) -> Response:
    return visit.render(
        "policy",
        status=422 if error else 200,
        source=source,
        table=table,
        groups=policy_fields(source.policy, table),
        form=form,
        error=error,
        destroys=destroys,
    )


def policy_fields(policy: Policy, table: str | None) -> dict[str, list[_Field]]:
    """List the fields of the source, or of one table, by group."""
    own = policy if table is None else policy.tables.get(table, TablePolicy())
    values, fallbacks = own.model_dump(), (Policy() if table is None else policy).model_dump()
    if table is not None:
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
