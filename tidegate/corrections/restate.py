"""The last chore of an amendment: it tells consumers of the rows that the amendment has changed.

New rows are staged until the job ends, so no event comes between a row's old and new form.
"""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from tidegate.corrections.corrector import Corrector
from tidegate.db.connections import Connection
from tidegate.jobs.steps import Step
from tidegate.lineages.rules.versions import Reason
from tidegate.mirror.history.table import history_tables
from tidegate.mirror.pages import Walk, by_index
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.schema.plan import Plan
from tidegate.reviews import store as reviews
from tidegate.reviews.store import Review
from tidegate.row_events import store as row_topics
from tidegate.row_events.publisher import ensure_row_topic
from tidegate.row_events.rules.fields import Published
from tidegate.sources.store import Source, get_source


class Restate(Struct, tag_field="chore", tag="restate"):
    walk: Walk
    changed: list[int]
    """The reviews whose rows have other values in the mirror now."""
    reshaped: list[int]
    """Those whose rows only fill other fields of an event."""
    was: Published
    unwritten: dict[int, Mapping]
    """See `Corrector`."""

    def advance(self, step: Step) -> bool:
        """Restate the next page, and return False if there is none."""
        connection, table = step.connection, self.walk.table
        corrector = amending(step, self.was, self.unwritten)
        step.wait_for_lane(*corrector.lane)
        with by_index(connection):
            if not (page := self.walk.next_page(connection, step.scope.source)):
                return False
            rows = f"{page.where} AND _schema = ANY ($1::bigint[])"
            if self.changed:
                corrector.update(table, rows, [self.changed])
            if self.reshaped:
                corrector.republish(table, rows, [self.reshaped])
        step.rows += page.rows
        return True


def amending(
    step: Step, was: Published | None, unwritten: dict[int, Mapping] | None = None
) -> Corrector:
    """Return the `Corrector` for a step of an amendment's job."""
    assert step.scope.source_table
    source = get_source(step.connection, step.scope.source, deleted=True)
    table = step.scope.source_table
    return Corrector(step.connection, source, table, Reason.AMENDMENT, was, unwritten)


def published_form(connection: Connection, source: Source, source_table: str) -> Published:
    """Return how a table's rows are published now. Without row events, that is in no field."""
    approved = reviews.of_table(connection, source.id, source_table, "approved")
    publishes = approved and source.policy.recording(source_table).row_events
    fields = ensure_row_topic(connection, approved).fields if publishes else ()
    return Published({each.id: each.mapping for each in approved if each.mapping}, len(fields))


def restatements(
    connection: Connection,
    source: Source,
    before: Review,
    plan: Plan,
    was: Published,
    *,
    keeps_values: bool,
) -> list[Restate]:
    """Return what consumers need after an approval. `was` is the `published_form` before it.

    With `keeps_values`, the plan's conversions have changed only the columns' types.
    """
    table, where = plan.mapping.table, (connection, source, before.source_table)
    if not was.mappings:
        return []
    # No value has changed, but a copy has to fill the new name or type.
    if plan.renamed or plan.repairs or keeps_values:
        Corrector(*where, Reason.AMENDMENT).note(table)
    changed = {n for each in plan.conversions for n in each.mapped if not keeps_values}
    if plan.moves_values and before.mapping and before.mapping.table == table:
        changed.add(before.id)
    now = published_form(*where)
    reshaped = _reshaped(connection, before, was, now) - changed
    unwritten = {}
    if before.mapping:
        held = plan.after_ddl(before.id, before.mapping).columns
        if left := tuple(each for each in held if each.source in plan.mapping.ignored):
            unwritten[before.id] = replace(plan.mapping, columns=plan.mapping.columns + left)
    walks = [Walk(name) for name in sorted({now.mappings[n].table for n in changed | reshaped})]
    if changed:
        walks += [Walk(name, True) for name in history_tables(connection, source.name, [table])]
    return [Restate(each, sorted(changed), sorted(reshaped), was, unwritten) for each in walks]


def _reshaped(connection: Connection, review: Review, was: Published, now: Published) -> set[int]:
    """Return the reviews whose rows fill the fields of an event differently now."""
    topic = row_topics.find(connection, review.source, review.source_table)
    if not (topic and was.field_count):
        return set()

    def filled(form: Published, review_id: int) -> Collection[object]:
        columns = form.filling(topic.fields, form.mappings[review_id])
        return [each and (each.source, each.type, each.form) for each in columns]

    return {each for each in was.mappings if filled(was, each) != filled(now, each)}
