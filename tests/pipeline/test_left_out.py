"""A column that was left out stays out under another name, and no approval overwrites a value."""

import pytest

from tests.pipeline.kept import set_policy
from tidegate.erasure.service import erase_column
from tidegate.errors import Invalid
from tidegate.ingest.transaction import ingest
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.lineages.views import _staged_rows
from tidegate.mirror.rules.mapping import Choices, ColumnChoice
from tidegate.reviews import service as decisions
from tidegate.reviews import store as reviews
from tidegate.reviews.views import detail_review
from tidegate.testing.script import TableScript

SECRET = "555-0100"
FIRST = {"id": 1, "name": "Ann", "phone": SECRET, "notes": "none"}
IGNORE, MIRROR = ColumnChoice(ignore=True), ColumnChoice(ignore=False)


def send(rig, row, table="c", device="d", **fields):
    """Send a row in a new epoch, with its own columns as the schema. Returns the newest review."""
    script = TableScript(table)
    ingest(rig.db, [rig.record(script.batch([row], **fields), device=device)])
    return reviews.get_review(rig.db, *rig.column("SELECT max(id) FROM tidegate.schema_reviews"))


def approve(rig, review, table=None, **columns):
    done = decisions.approve_with_warnings(rig.db, review, Choices(table, columns), None, "test")
    rig.sweep()
    rig.replay()
    assert rig.errors() == []
    return done


def named(**names):
    return {source: ColumnChoice(name=name) for source, name in names.items()}


def everything(rig):
    """Return all that the source's tables hold, as text."""
    tables = rig.column(f"SELECT tablename FROM pg_tables WHERE schemaname = '{rig.name}'")
    return str([rig.column(f'SELECT x::text FROM {rig.name}."{each}" x') for each in tables])


def select(rig, columns, table="c"):
    return rig.db.execute(f"SELECT {columns} FROM {rig.name}.{table} ORDER BY id").fetchall()


@pytest.mark.parametrize(
    ("table", "row", "left_out"),
    [
        ("c", {"id": 1, "name": "Ann", "phone_number": SECRET, "notes": "none"}, ["phone_number"]),
        ("c", {"id": 1, "Name": "Ann", "PHONE": SECRET, "notes": "none"}, ["PHONE"]),
        ("c", {"id": 1, "notes": "none", "name": "Ann", "mobile": SECRET}, ["mobile"]),
        ("c", {"id": 1, "a": SECRET, "b": "Ann", "notes": "none", "c": 1}, ["a", "b", "c"]),
        ("c", {"id": 1, "name": "Ann", "notes": SECRET, "remark": "none"}, ["notes", "remark"]),
        ("c", {**FIRST, "phone_new": SECRET, "email": "a@b"}, ["phone", "phone_new"]),
        ("clients", FIRST, ["phone"]),
        ("clients", {"id": 1, "name": "Ann", "mobile": SECRET, "notes": "none"}, ["mobile"]),
        ("C", {"id": 1, "x": SECRET}, ["x"]),
        ("products", {"id": 1, "name": "Tea", "sku": "t1", "price": 2.5}, []),
    ],
)
def test_a_left_out_column_stays_out_under_another_name(rig, table, row, left_out):
    set_policy(rig, history="all")
    approve(rig, send(rig, FIRST), phone=IGNORE)
    review = send(rig, row, table, "other")
    assert SECRET not in repr(detail_review(rig.db, review, None))
    done = approve(rig, review, **({"Name": MIRROR} if "Name" in row else {}))
    assert list(done.review.mapping.ignored) == left_out
    assert SECRET not in everything(rig)
    assert all(repr(name) in str(done.warnings) for name in set(left_out) - {"phone"})


@pytest.mark.parametrize("was_approved", [True, False])
def test_an_erased_column_stays_out_until_it_is_chosen(rig, was_approved):
    first = send(rig, FIRST, device="first")
    if was_approved:
        approve(rig, first)
    erase_column(rig.db, rig.name, "c", "phone", "test", dry_run=False)
    renamed = {"id": 1, "name": "Ann", "mobile": SECRET, "notes": "none"}
    approve(rig, send(rig, renamed))
    assert SECRET not in everything(rig)
    later = approve(rig, send(rig, renamed | {"email": "a@b"})).review
    assert later.mapping.ignored == ("mobile",)
    assert approve(rig, later, mobile=MIRROR).review.mapping.ignored == ()


@pytest.mark.parametrize("table", ["log_a", "log_b"])
def test_the_policy_exposes_no_renamed_column(rig, table):
    approve(rig, send(rig, {"id": 1}, "log_a", "old"))
    approve(rig, send(rig, {"id": 1, "phone": SECRET}, "log_a", "gone"), phone=IGNORE)
    set_policy(rig, allow_additive_continue=True, auto_approve_tables=["log_*"])
    review = send(rig, {"id": 1, "mobile": SECRET}, table, "old")
    assert review.status == ("queued" if table == "log_a" else "approved")
    assert SECRET not in everything(rig)


def test_a_wide_pattern_leaves_out_nothing_of_an_unrelated_table(rig):
    approve(rig, send(rig, FIRST), phone=IGNORE)
    set_policy(rig, auto_approve_tables=["*"])
    for table, row in {"orders": {"total": 2.5, "paid": 1}, "tags": {"tag": "a"}}.items():
        review = send(rig, {"id": 1} | row, table)
        assert (review.status, review.mapping and review.mapping.ignored) == ("approved", ())


def test_a_row_that_lacks_a_left_out_column_keeps_no_unlisted_one(rig):
    approve(rig, send(rig, FIRST, schema_hash="h"), phone=IGNORE)
    script = TableScript("c")
    batch = script.batch([{"id": 2, "name": "Bo", "mobile": SECRET, "notes": ""}], schema_hash="h")
    del batch["schema_columns"]
    ingest(rig.db, [rig.record(batch)])
    assert select(rig, "id, _exact") == [(1, None), (2, None)]


def test_staged_rows_are_listed_without_a_left_out_column(rig):
    review = send(rig, FIRST)
    decisions.approve(rig.db, review, Choices(columns={"phone": IGNORE}), None, "test")
    (lineage,) = all_lineages(rig.db, LineageFilter(source_table="c"))
    (staged,) = _staged_rows(rig.db, lineage, 0)
    assert staged.row == {"id": 1, "name": "Ann", "notes": "none"}


def test_a_column_that_only_moved_to_the_place_of_a_dropped_one_is_still_mirrored(rig):
    approve(rig, send(rig, FIRST), phone=IGNORE)
    done = approve(rig, send(rig, {"id": 1, "name": "Ann", "notes": "none", "email": "a@b"}))
    assert done.review.mapping.ignored == ("email",)


def test_leaving_out_says_where_the_values_remain(rig):
    review = send(rig, FIRST)
    preview = detail_review(rig.db, review, Choices(columns={"id": IGNORE}))
    assert "_key" in preview.warnings[0]
    assert approve(rig, review, id=IGNORE).warnings == preview.warnings
    assert "columns erase" in approve(rig, review, phone=IGNORE).warnings[-1]


@pytest.mark.parametrize(
    "columns",
    [
        named(name="comment"),
        named(name="remark"),
        named(name="notes", notes="name"),
        named(name="notes"),
        named(name="notes") | {"notes": IGNORE},
    ],
)
@pytest.mark.parametrize("is_amendment", [True, False])
def test_a_name_that_holds_other_values_is_refused(rig, columns, is_amendment):
    set_policy(rig, history="all")
    review = approve(rig, send(rig, FIRST)).review
    rig.db.execute(f"ALTER TABLE {rig.name}.c ADD comment text DEFAULT 'mine'")
    rig.db.execute(f"ALTER TABLE {rig.name}.c__history ADD remark text DEFAULT 'mine'")
    before = everything(rig)
    if not is_amendment:
        review = send(rig, FIRST | {"more": 1})
    with pytest.raises(Invalid, match="would overwrite"):
        approve(rig, review, **columns)
    assert everything(rig) == before


def test_a_new_column_avoids_a_users_column_in_the_history(rig):
    set_policy(rig, history="all")
    approve(rig, send(rig, FIRST))
    rig.db.execute(f"ALTER TABLE {rig.name}.c__history ADD remark text DEFAULT 'mine'")
    approve(rig, send(rig, FIRST | {"remark": "sent"}))
    assert set(select(rig, "remark", "c__history")) == {("mine",)}


def test_names_are_swapped_by_way_of_a_free_one(rig):
    review = approve(rig, send(rig, FIRST)).review
    for step in (named(name="free"), named(notes="name"), named(name="notes")):
        approve(rig, review, **step)
    assert select(rig, "name, notes") == [("none", "Ann")]


def test_moving_one_column_keeps_the_values_of_one_that_is_left_out(rig):
    approve(rig, send(rig, FIRST))
    review = approve(rig, send(rig, FIRST | {"more": 1})).review
    rig.db.execute(f"ALTER TABLE {rig.name}.c ADD who text")
    preview = detail_review(rig.db, review, Choices(columns=named(name="who")))
    assert (preview.ddl, "from 'name' to 'who'" in preview.notes[0]) == ([], True)
    approve(rig, review, notes=IGNORE, **named(name="who"))
    assert select(rig, "name, who, notes") == [(None, "Ann", "none")]


def test_a_users_table_under_a_former_mirrors_name_is_left_alone(rig):
    set_policy(rig, history="all")
    review = approve(rig, send(rig, FIRST)).review
    for table in ("c__history", "c"):
        rig.db.execute(f"DROP TABLE {rig.name}.{table}")
        rig.db.execute(f"CREATE TABLE {rig.name}.{table} AS SELECT 7::bigint id, 'mine' AS name")
        if table == "c":
            with pytest.raises(Invalid, match="is taken"):
                approve(rig, review, "c")
            approve(rig, review)
        send(rig, FIRST | {"name": "Bo"})
        assert (select(rig, "*", table), rig.errors()) == ([(7, "mine")], [])
