"""Whose turn it is in the row relay."""

from tests.pipeline.helpers import rows
from tidegate.ingest.transaction import ingest
from tidegate.row_events import row_outbox
from tidegate.row_events import store as row_topics
from tidegate.testing.script import TableScript


def test_topics_that_keep_failing_take_no_turn_from_a_healthy_one(rig):
    rig.db.execute("""UPDATE tidegate.sources SET policy = policy || '{"row_events": true}'""")
    for table in ("a", "b", "c"):
        ingest(rig.db, [rig.record(TableScript(table).batch(rows(1, 1)))])
        rig.approve(table)
        rig.replay()

    turns = []
    for _ in range(3):
        turns.append(topic := row_outbox.next_topic(rig.db).topic)
        row_topics.record_failure(rig.db, topic, "timed out", 0)

    assert [topic[-1] for topic in turns] == ["a", "b", "c"]
