"""Looks at what `why` says of a source, and queues a notification for what has changed."""

from datetime import datetime

from tidegate.db.connections import Connection
from tidegate.diagnosis.gather import gather_source_facts
from tidegate.diagnosis.models import Cause
from tidegate.diagnosis.rules.facts import Presence
from tidegate.diagnosis.service import find_example, find_for_source
from tidegate.fleet.health import DeviceFilter, causes_by_device
from tidegate.fleet.store import find_by_names
from tidegate.notifications import store
from tidegate.notifications.messages import message_of
from tidegate.notifications.rules import Alert, Key, News, advance
from tidegate.sources.store import Source


def watch_source(connection: Connection, source: Source, presence: Presence) -> None:
    facts = gather_source_facts(connection, source, presence)
    # The webhook's own failure could be told only once it is over.
    findings = [
        each
        for each in find_for_source(connection, source, facts, {})
        if each.problem and each.cause is not Cause.WEBHOOK_FAILING
    ]
    summaries = {each.cause.value: each.summary for each in reversed(findings)}
    seen: dict[Key, datetime | None] = {
        (each.cause.value, ""): each.since if each.cause is Cause.INCOMPLETE else None
        for each in findings
    }
    for device, causes in causes_by_device(connection, DeviceFilter(source.name)).items():
        seen |= {(cause.value, device): None for cause in causes if cause is not Cause.OFFLINE}
    for device, since in store.offline_devices(connection, source.id).items():
        seen[Cause.OFFLINE.value, device] = since

    def decide() -> tuple[list[Alert], list[Alert], list[News]]:
        before, last_told = (
            store.alerts(connection, source.id),
            store.last_told(connection, source.id),
        )
        return before, *advance(before, seen, facts.now, source.policy.notify_delay, last_told)

    # A device's diagnosis takes a snapshot of its own, so it cannot be part of the transaction.
    firsts = [news.began[0] for news in decide()[2] if news.began]
    said = {(each.cause, each.device): _summary(connection, source, each) for each in firsts}
    with connection.transaction():
        if not store.lock(connection, source.id, facts.now):
            return
        before, after, all_news = decide()
        store.replace_alerts(connection, source.id, before, after)
        for news in all_news:
            key = (news.cause, news.began[0].device) if news.began else None
            summary = key and (said.get(key) or summaries.get(news.cause))
            store.add(connection, source.id, message_of(source.name, news, facts.now, summary))


def _summary(connection: Connection, source: Source, alert: Alert) -> str | None:
    """Return the first line of what `why` says of it. The details may quote a row."""
    for device in find_by_names(connection, source, [alert.device]):
        table, _, finding = find_example(connection, source, device, Cause(alert.cause))
        return f"{table}: {finding.summary}" if table else finding.summary
    return None
