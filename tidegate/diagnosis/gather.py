"""Gathers the facts for a diagnosis, from one snapshot of the database."""

from datetime import datetime
from typing import Any

from msgspec import Struct, convert, field
from msgspec.structs import replace

from tidegate.completeness.store import lag
from tidegate.db.connections import Connection, load_queries
from tidegate.db.sessions import old_transactions
from tidegate.diagnosis.rules.facts import (
    AwaitedReview,
    Facts,
    Misfits,
    Pipeline,
    Presence,
    PublicationFacts,
    Refusals,
    TableFacts,
)
from tidegate.enrolment import refusals as refused_units
from tidegate.erasure.rows.store import count_present
from tidegate.errors import NotFound
from tidegate.fleet.store import Device, find_by_ids
from tidegate.holds.rules.identity import Identity
from tidegate.jobs import store as jobs
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.mirror.schema.impact import offered_renames
from tidegate.mirror.store import unreadable_rows
from tidegate.notifications import store as webhooks
from tidegate.outbox import store as outbox
from tidegate.publications import store as publications
from tidegate.publications.models import Delivery
from tidegate.retention.service import retention_problems, retention_readings
from tidegate.reviews import misfits, offers
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.store import get_review, with_questions
from tidegate.rotation.store import passwords
from tidegate.row_events import store as row_topics
from tidegate.schemas.uplink import Condition, TableStatus
from tidegate.sources.models import FULL_PERCENT
from tidegate.sources.store import Source, view_sources
from tidegate.wire.requests import LOG

_SQL = load_queries(__name__)


class _LastStatus(Struct):
    reported_at: datetime | None = None
    tables: list[TableStatus] = []
    conditions: list[Condition] = []
    identity: Identity = field(default_factory=Identity)
    lists_every_table: bool = False
    status_interval: float = 60
    answers: list[str] | None = None


def gather_facts(
    connection: Connection, source: Source, device: Device, presence: Presence, table: str | None
) -> Facts:
    """Read all that a diagnosis needs. Raises `NotFound` for a table that the device lacks."""
    names = {"source": source.name, "device": device.name, "table": table}
    values = names | {"source_id": source.id, "device_id": device.id}
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        now: datetime = connection.execute("SELECT clock_timestamp()").fetchall()[0][0]
        # Read again, or its first status could be here without the time at which it was heard.
        device = next(iter(find_by_ids(connection, [device.id])), device)
        pipeline = _pipeline(connection, source, values)
        found = [convert(row, TableFacts) for (row,) in connection.execute(_SQL["tables"], values)]
        failing = retention_problems(connection, source)
        unreadable = unreadable_rows(connection, source.id)
        readings = retention_readings(connection, source)
        erased = count_present(connection, device.id)
        for each in found:
            each.erased_rows = erased.get(each.name, 0)
            each.retention_problem = failing.get(each.name)
            each.reading = readings.get(each.name)
            each.unreadable_rows = unreadable.get(each.name, 0)
            each.reviews = [_with_renames(connection, review) for review in each.reviews]
        topics = {each.source_table: each for each in row_topics.states(connection, source.name)}
        lineages = list(all_lineages(connection, LineageFilter(source.name, device.name)))
        _add_values(connection, device, found, lineages)
        (stored,) = connection.execute(_SQL["status"], values).fetchone() or ({},)
        refused = connection.execute(_SQL["refusals"], values).fetchall()
        password = passwords(connection, [device.id]).get(device.id)
        refused_unit = refused_units.standing(connection, source, device.name)
        running = jobs.running(connection, source.id, [device.name])
        published = _publications(connection, source)
        deliveries = publications.of_devices(connection, [device.id] if published else [])

    tables = {each.name: each for each in found}
    refusals = {name: convert(row, Refusals) for name, row in refused}
    status = convert(stored, _LastStatus)
    others = [each for each in lineages if table not in (None, each.source_table)]
    for lineage in (each for each in lineages if table in (None, each.source_table)):
        tables[lineage.source_table].lineage = lineage
        tables[lineage.source_table].row_topic = topics.get(lineage.source_table)
    _add_reports(tables, status)
    for name in refusals.keys() - {None}:
        tables.setdefault(name, TableFacts(name=name)).refusals = refusals[name]
    if table is not None and table not in tables and device.last_seen_at:
        raise NotFound(f"{source.name}/{device.name} has told of no table {table!r}")
    return Facts(
        now=now,
        source=source.name,
        device=device.name,
        policy=source.policy,
        pipeline=pipeline,
        presence=presence,
        created_at=device.created_at,
        revoked_at=device.revoked_at,
        awaits_enrolment=device.awaits_enrolment,
        needs_rotation=device.needs_rotation,
        is_enrolled=device.enrolment == "enrolled",
        sends_log=LOG in (status.answers or ()),
        password=password,
        refused_unit=refused_unit,
        last_seen_at=device.last_seen_at,
        complete_through=device.complete_through,
        reported_at=status.reported_at,
        status_interval=status.status_interval,
        conditions=[each for each in status.conditions if each.source_table is None],
        duplicate_since=status.identity.duplicate_since,
        refusals=refusals.get(None),
        other_lineages=others,
        jobs=running,
        publications=published,
        deliveries=[Delivery.of(each._asdict()) for each in deliveries],
        labels=dict(device.labels),
        old_transactions=old_transactions(connection, source.name),
        tables=[tables[name] for name in sorted(tables) if table in (None, name)],
    )


def gather_source_facts(connection: Connection, source: Source, presence: Presence) -> Facts:
    """Read the facts that concern all of a source's devices. They name no device."""
    topics = {each.source_table: each for each in row_topics.states(connection, source.name)}
    failing = retention_problems(connection, source)
    return Facts(
        lag=lag(connection, source.id, source.policy.max_lag),
        webhook=webhooks.find(connection, source),
        pipeline=_pipeline(connection, source, {"source": source.name, "source_id": source.id}),
        now=connection.execute("SELECT clock_timestamp()").fetchall()[0][0],
        source=source.name,
        device="",
        policy=source.policy,
        presence=presence,
        created_at=source.created_at,
        jobs=jobs.running(connection, source.id),
        publications=_publications(connection, source),
        old_transactions=old_transactions(connection, source.name),
        tables=[
            TableFacts(name=name, row_topic=topics.get(name), retention_problem=failing.get(name))
            for name in sorted(topics.keys() | failing.keys())
        ],
    )


def _publications(connection: Connection, source: Source) -> list[PublicationFacts]:
    found = []
    for each in publications.list_publications(connection, source.id):
        latest = publications.releases_of(connection, each.id)[:1]
        halted = next((release.number for release in latest if release.state == "halted"), None)
        found.append(PublicationFacts(each.name, each.checked_at, each.error, each.waiting, halted))
    return found


def _with_renames(connection: Connection, awaited: AwaitedReview) -> AwaitedReview:
    return replace(awaited, renames=offered_renames(connection, get_review(connection, awaited.id)))


def _add_values(
    connection: Connection, device: Device, tables: list[TableFacts], lineages: list[Lineage]
) -> None:
    """Add the device's misfits, and what the reviews of its schemas ask and offer."""
    by_name = {each.name: each for each in tables}
    for (review_id, name), rows in misfits.of_device(connection, device.id).items():
        review = get_review(connection, review_id)
        types = {c.source: c.type for c in review.mapping.columns} if review.mapping else {}
        if (table := by_name.get(review.source_table)) and name in types:
            is_accepted = Question(name, "misfits", is_accepted=True) in review.questions
            table.misfits.append(Misfits(review_id, name, types[name], rows, is_accepted))
    latest = {each.known_schemas[-1][1] for each in lineages if each.known_schemas}
    for review in with_questions(connection, latest):
        if table := by_name.get(review.source_table):
            table.review_id, table.questions = review.id, review.questions
    sent = [each.source_table for each in lineages if each.source_table in by_name]
    for name, review_id, offered in (
        offers.of_tables(connection, lineages[0].source_id, sent) if sent else ()
    ):
        by_name[name].offering_review_id, by_name[name].offered = review_id, offered


def _add_reports(tables: dict[str, TableFacts], status: _LastStatus) -> None:
    """Add what the device's last status says of each table."""
    for report in status.tables:
        tables.setdefault(report.source_table, TableFacts(name=report.source_table)).report = report
    for condition in status.conditions:
        if (name := condition.source_table) is not None:
            tables.setdefault(name, TableFacts(name=name)).conditions.append(condition)
    for table in tables.values() if status.lists_every_table else ():
        lineage, reported_at = table.lineage, status.reported_at
        if lineage and lineage.chained and lineage.last_batch_at and reported_at:
            table.is_unlisted = table.report is None and lineage.last_batch_at <= reported_at


def _pipeline(connection: Connection, source: Source, values: dict[str, Any]) -> Pipeline:
    if not (views := view_sources(connection, source.name)):
        raise NotFound(f"the source {source.name} is deleted")
    view = views[0]
    known = {name: value for name, value in vars(view.state).items() if value is not None}
    known |= {"enabled": view.enabled, "has_connector": view.state.connector is not None}
    known["lanes"] = outbox.lanes(connection)
    values = values | {"full_bytes": source.policy.incoming_queue_bytes * FULL_PERCENT / 100}
    return convert(known | connection.execute(_SQL["pipeline"], values).fetchall()[0][0], Pipeline)
