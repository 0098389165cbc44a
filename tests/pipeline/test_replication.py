"""What a failover and logical replication need of Tidegate's tables."""

import psycopg
import pytest
from confluent_kafka import Producer

from tests.pipeline.helpers import rows, start_syncing
from tests.pipeline.test_generations import drained, snapshot
from tidegate.ingest.store import checkpoints
from tidegate.ingest.store.checkpoints import Checkpoints
from tidegate.local.waiting import wait_until
from tidegate.topics.kafka import INGRESS


def refusing_deletes(db, schemas):
    """Try every table of these schemas. Returns whether each refuses, by name."""
    published = """
        SELECT format('%%I.%%I', schemaname, tablename) FROM pg_publication_tables
        WHERE pubname = 'everything' AND schemaname = ANY (%s)"""
    refuses = {}
    for (table,) in db.execute(published, [schemas]).fetchall():
        try:
            with db.transaction():
                db.execute(f"DELETE FROM {table} WHERE false")
            refuses[table] = False
        except psycopg.errors.ObjectNotInPrerequisiteState:
            refuses[table] = True
    return refuses


def test_every_table_mirror_and_history_table_has_a_replica_identity(stack, source, chained):
    """If this fails for a new table, give it a primary key or REPLICA IDENTITY FULL."""
    if not stack.endpoints.postgres_admin_dsn:
        pytest.skip("only a superuser can publish all tables")
    start_syncing(source, chained, first=rows(1, 2))
    snapshot(chained, rows(1, 1))
    drained(source, chained)
    with (
        psycopg.connect(stack.endpoints.postgres_admin_dsn, autocommit=True) as db,
        db.transaction(force_rollback=True),
    ):
        db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        db.execute("CREATE TABLE tidegate.keyless (id integer UNIQUE)")
        refuses = refusing_deletes(db, ["tidegate", source.name])

    assert {"tidegate.batch_ledger", f"{source.name}.t", f"{source.name}.t__history"} < {*refuses}
    assert [table for table in refuses if refuses[table]] == ["tidegate.keyless"]


def test_a_checkpoint_passes_records_that_move_no_position(stack, db):
    """Otherwise each rebalance would read the topic again from there."""
    delivered = []
    producer = Producer({"bootstrap.servers": stack.endpoints.kafka_bootstrap})
    producer.produce(
        INGRESS.name, b"{}", b"purged/d", partition=0, on_delivery=lambda _, m: delivered.append(m)
    )
    producer.flush(60)
    passed = "SELECT FROM tidegate.ingress_checkpoints WHERE partition = 0 AND next_offset > %s"
    wait_until(lambda: db.execute(passed, [delivered[0].offset()]).rowcount, "it stays behind")


def test_a_checkpoint_counts_only_in_its_own_topic_and_incarnation(rig):
    db = rig.db
    with db.transaction(force_rollback=True):
        incarnation = checkpoints.read_incarnation(db)
        assert checkpoints.save(db, incarnation, "first", {999: 7}, {})
        assert not checkpoints.save(db, "an earlier one", "first", {999: 9}, {})
        assert checkpoints.read(db, "first").offsets[999] == 7
        assert checkpoints.read(db, "second").offsets[999] == 0


@pytest.mark.parametrize(
    ("offsets", "committed", "start"),
    [({0: 40}, 90, 40), ({0: 40}, 10, 10), ({0: 0}, 90, 0), ({1: 40}, 90, 90)],
    ids=["Postgres went back", "an operator rewound Kafka", "another topic", "after an upgrade"],
)
def test_where_reading_starts(offsets, committed, start):
    assert Checkpoints("any", offsets).start_offset(0, committed) == start
