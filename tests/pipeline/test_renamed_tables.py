"""One mirror and one record, while the fleet has both names of a table."""

from contextlib import ExitStack, closing

import pytest

from tests.pipeline.postgres_cloud import PostgresRig, new_source
from tidegate.db.connections import connect
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.errors import Invalid
from tidegate.mirror.rules.mapping import Choices
from tidegate.reviews import store as reviews
from tidegate.reviews.views import detail_review

SHAPE = "(id INTEGER PRIMARY KEY, cents INT)"
RECORD = "SELECT _device, id, _ended_by, _row FROM shop.payments__all ORDER BY 1, 2, lower(_life)"


@pytest.fixture
def open_till(dsn, tmp_path):
    with connect(dsn, "test") as db, ExitStack() as stack:
        new_source(db)

        def opened(name, table, **settings):
            rig = stack.enter_context(closing(PostgresRig(tmp_path / name, db, name)))
            rig.app.run(f"CREATE TABLE {table}{SHAPE}; INSERT INTO {table}(cents) VALUES (5)")
            rig.start(**settings)
            rig.settle()
            return rig

        yield opened


def test_old_renamed_and_new_tills_share_the_record(open_till):
    old, renamed = open_till("a", "payments"), open_till("b", "payments")
    before = old.query(RECORD)
    renamed.pause("payments")
    renamed.app.run("ALTER TABLE payments RENAME TO tenders; DELETE FROM tenders")
    renamed.app.run("INSERT INTO tenders(cents) VALUES (5)")
    renamed.wait(2)
    renamed.resume("payments")
    renamed.settle()
    open_till("c", "tenders", rules=Rules(tables=[TableRule("tenders", renamed_from="payments")]))

    after = old.query(RECORD)
    ends = [("a", 1, None), ("b", 1, "delete"), ("b", 1, None), ("c", 1, None)]
    assert [row[:3] for row in after] == ends
    assert [row[3] for row in after[:2]] == [row[3] for row in before]
    assert old.query("SELECT count(*), to_regclass('shop.tenders') FROM shop.payments") == [
        (3, None)
    ]


@pytest.mark.parametrize("how", ["renamed elsewhere", "copied", "unrelated"])
def test_without_evidence_nothing_is_merged_and_the_review_names_the_old_table(open_till, how):
    till = open_till("a", "payments")
    db = till.cloud.db
    db.execute("""UPDATE tidegate.sources SET policy = policy || '{"auto_approve_tables": []}'""")
    if how == "renamed elsewhere":
        till.app.run("ALTER TABLE payments RENAME TO tenders")
    elif how == "copied":
        till.app.run(f"CREATE TABLE tenders{SHAPE}; INSERT INTO tenders SELECT * FROM payments")
        till.app.run("DROP TABLE payments")
    till.settle()
    new = open_till("b", "tenders")

    (review,) = reviews.of_table(db, new.cloud.lineages["tenders"].source_id, "tenders", "queued")
    notes = " ".join(detail_review(db, review, None).notes)
    assert ("set renamed_from to 'payments'" in notes) is (how != "unrelated")
    with pytest.raises(Invalid, match="If this is 'payments' renamed, set renamed_from"):
        detail_review(db, review, Choices("payments"))
    assert [row[:3] for row in till.query(RECORD)] == [("a", 1, None)]
    assert new.cloud.lineages["tenders"].staged_rows == 1
