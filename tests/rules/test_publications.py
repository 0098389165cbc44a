"""The rules of a rollout, and of what a device fetches."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert

from tidegate.errors import Conflict, Invalid, NotFound
from tidegate.publications import rules
from tidegate.publications.rules import Definition, Release, Shape
from tidegate.schemas.uplink import Holding
from tidegate.wire.releases import Answer, inflate_chunk

PLAIN, FILTERED = (
    Shape(name, [("k", "integer")], [0], by) for name, by in (("a", None), ("b", "site"))
)
TABLE = {"from": "shop.t", "to": "t", "key": ["k"]}


def release(number, version=None, canaries=None, state="active"):
    return Release(
        number=number,
        id=f"{number:012}",
        version=version or number,
        shapes=[PLAIN, FILTERED],
        row_counts={},
        canaries=canaries,
        state=state,
        created_by="test",
        created_at=datetime(2030, 1, 1, tzinfo=UTC),
    )


def plan(holding, *releases):
    return rules.plan_download(holding, f"{releases[0].id}north", {r.id: r for r in releases})


@given(st.integers(1, 300), st.floats(0.01, 100), st.floats(0.01, 100))
def test_a_larger_share_of_canaries_includes_a_smaller(count, one, other):
    devices = {number: f"till-{number}" for number in range(count)}
    few, many = (set(rules.choose_canaries("p", devices, each)) for each in sorted((one, other)))
    assert few and few <= many
    assert len(many) - 1 < count * max(one, other) / 100 <= len(many)


@pytest.mark.parametrize(
    ("before", "failed", "devices", "after"),
    [
        (release(1), 1, 1, "active"),
        (release(1), 2, 8, "halted"),
        (release(1), 2, 9, "active"),
        (release(1, canaries=[7]), 1, 1, "halted"),
        (release(1, state="forced"), 9, 9, "forced"),
        (release(1, state="halted"), 1, 9, "halted"),
        (release(1, state="halted"), 0, 9, "active"),
    ],
)
def test_a_release_halts_at_a_share_of_failures(before, failed, devices, after):
    assert rules.next_state(before, 25, failed, devices) == after


def test_a_rollback_passes_over_what_was_bad_or_never_reached_everybody():
    bad = [release(5, 2), release(4, state="withdrawn"), release(3, state="halted"), release(2)]
    assert rules.rollback_target([*bad, release(1)], None).number == 1
    with pytest.raises(Conflict):
        rules.rollback_target(bad, None)
    with pytest.raises(NotFound):
        rules.rollback_target(bad, 1)


def test_a_download_is_finished_unless_it_must_not_be():
    holding = Holding("p", f"{1:012}north", f"{2:012}north", (1, 2, 3))
    assert plan(holding, release(3), release(2), release(1)).after == (1, 2, 3)
    for others in (
        [release(2, state="withdrawn"), release(1)],
        [release(2, state="halted"), release(1)],
        [release(2, canaries=[7]), release(1)],
        [release(2)],
        [release(1)],
    ):
        anew = plan(holding, release(3), *others)
        assert (anew.base, anew.target.number, anew.after) == (None, 3, None)


def test_a_new_label_fetches_only_the_filtered_tables_whole():
    download = plan(Holding("p", f"{1:012}south"), release(2), release(1))
    assert (download.is_whole(PLAIN), download.is_whole(FILTERED)) == (False, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"from": "t"}, "SCHEMA.TABLE"),
        ({"to": "sqlite_master"}, "cannot name"),
        ({"to": "_Tidegate_received"}, "cannot name"),
        ({"to": "Cards"}, "the publication other already writes"),
        ({"key": ["k", "k"]}, "twice"),
        ({"filter": {"column": "c"}}, "needs a `label`"),
        ({"filter": {"column": "c", "label": "l", "device": True}}, "needs a `label`"),
    ],
)
def test_a_wrong_definition_is_refused_with_its_cause(change, words):
    with pytest.raises(Invalid, match=words):
        rules.check_definition(
            convert({"tables": [TABLE | change]}, Definition), {"cards": "other"}
        )


@given(st.none() | st.text(min_size=1), st.booleans(), st.lists(st.text()), st.binary(min_size=1))
def test_an_answer_reads_back_and_a_damaged_chunk_is_refused(request_id, more, gone, chunk):
    answer = Answer(request_id, more, tuple(gone), chunk)
    assert Answer.decode(answer.encode()) == answer
    with pytest.raises(ValueError, match="chunk"):
        inflate_chunk(chunk)
