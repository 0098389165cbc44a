"""Says why a device is behind, and lists a source's problems by cause, the worst first."""

from tidegate.completeness.store import Selection, tally
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection
from tidegate.diagnosis.gather import gather_facts, gather_source_facts
from tidegate.diagnosis.models import Cause, Diagnosis, Finding, FleetProblem, SourceDiagnosis
from tidegate.diagnosis.rules.access import nameless_findings, pending_findings
from tidegate.diagnosis.rules.diagnose import (
    LOOK_AT_AGENT,
    NEVER_SEEN,
    OFFLINE,
    all_dead_letters,
    diagnose,
)
from tidegate.diagnosis.rules.facts import Facts, Presence, tidegate
from tidegate.diagnosis.rules.pipeline import pipeline_findings
from tidegate.diagnosis.rules.source import source_findings
from tidegate.enrolment import refusals
from tidegate.errors import NotFound, Unavailable
from tidegate.fleet.health import Census, DeviceFilter, take_census
from tidegate.fleet.models import selector_of
from tidegate.fleet.rules import Labels
from tidegate.fleet.store import Device, find_by_names, get_device
from tidegate.rotation.store import count_pending
from tidegate.sources.store import Source


def diagnose_source(
    connection: Connection,
    source: Source,
    presence: Presence,
    labels: Labels,
    census: Census | None = None,
) -> SourceDiagnosis:
    """Diagnose the devices that have these labels. Pass their `census` if it is at hand."""
    census = census or take_census(connection, DeviceFilter(source.name, labels))[source.id]
    facts = gather_source_facts(connection, source, presence)
    findings = find_for_source(connection, source, facts, labels)
    selector = selector_of(labels)
    is_heard = not any(each.problem for each in pipeline_findings(facts))
    problems = []
    for group in census.groups:
        for device in find_by_names(connection, source, group.names[:1]):
            table, lineage_id, finding = find_example(
                connection, source, device, group.cause, is_heard=is_heard
            )
            listing = tidegate("devices list", source.name, cause=group.cause, label=selector)
            problems.append(
                FleetProblem(
                    group.cause, group.devices, group.names, table, lineage_id, finding, listing
                )
            )
    healthy = not (problems or any(each.problem for each in findings))
    proved = tally(connection, Selection(source.id, labels))
    told = (findings, problems, proved.complete_through, proved.unproven)
    return SourceDiagnosis(source.name, facts.now, healthy, census.health, *told)


def find_for_source(
    connection: Connection, source: Source, facts: Facts, labels: Labels
) -> list[Finding]:
    """Return the findings that concern no single device."""
    findings = list(source_findings(facts))
    if not labels:
        findings += nameless_findings(source.name, refusals.without_device(connection, source))
    pending = count_pending(connection, source, labels)
    return [*findings, *pending_findings(source.name, selector_of(labels), *pending)]


def find_example(
    connection: Connection, source: Source, device: Device, cause: Cause, *, is_heard: bool = True
) -> tuple[str | None, int | None, Finding]:
    """Return the device's finding for this cause, with its table and lineage if it has those."""
    why = tidegate("why", f"{source.name}/{device.name}")
    if cause in (Cause.OFFLINE, Cause.NEVER_SEEN):
        summary = OFFLINE if cause is Cause.OFFLINE else NEVER_SEEN
        advice = (
            LOOK_AT_AGENT if is_heard else "Fix the source's problem first: it may be only that."
        )
        since = device.last_seen_at or device.created_at
        return None, None, Finding(cause, summary, since, advice=advice, command=why)
    told = diagnose(gather_facts(connection, source, device, "unknown", None))
    places: list[tuple[str | None, int | None, list[Finding]]] = [(None, None, told.findings)]
    places += [(table.source_table, table.lineage_id, table.findings) for table in told.tables]
    found = [
        (table, lineage_id, finding)
        for table, lineage_id, findings in places
        for finding in findings
        if finding.cause is cause and finding.problem
    ]
    if cause is Cause.DEAD_LETTERS and len(found) > 1:
        return None, None, all_dead_letters([finding for _, _, finding in found])
    if found:
        return found[0]
    return None, None, Finding(cause, "It has just changed on this device", command=why)


def diagnose_device(
    connection: Connection,
    source: Source,
    name: str,
    broker: RabbitMQ | None,
    source_table: str | None = None,
) -> Diagnosis:
    """Say why a device's tables, or one of them, are behind."""
    try:
        device = get_device(connection, source, name)
    except NotFound as error:
        if (refused := refusals.standing(connection, source, name)) is None:
            raise
        raise NotFound(f"{error}. A unit cannot enrol under that name: {refused.reason}") from None
    return diagnose(
        gather_facts(connection, source, device, _presence(broker, device), source_table)
    )


def probe_broker(broker: RabbitMQ | None) -> Presence:
    try:
        if broker:
            broker.entry("whoami")
    except Unavailable:
        return "broker_down"
    return "unknown"


def _presence(broker: RabbitMQ | None, device: Device) -> Presence:
    if broker is None or device.username is None:
        return "unknown"
    try:
        return "connected" if broker.is_connected(device.username) else "disconnected"
    except Unavailable:
        return "broker_down"
