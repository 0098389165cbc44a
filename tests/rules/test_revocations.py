"""Which entries of the record apply after a restore, and to which messages."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from tidegate.revocations.reapply import STEPS
from tidegate.revocations.rules import Entry, Fence, Run, cause_of_setback, is_overtaken
from tidegate.revocations.store import FACTS
from tidegate.schemas.ingress import Uplink

NOW = datetime(2026, 1, 1, tzinfo=UTC)
D1, D2 = {"device": "d1"}, {"device": "d2"}
PHONE, NOTE = ({"table": "t", "columns": [name]} for name in ("phone", "note"))


def entry(position, action, facts, source="shop"):
    return Entry(uuid4(), position, NOW, "ann#1", action, source, "", facts)


def test_every_action_that_lasts_can_be_applied_again():
    assert STEPS.keys() == FACTS.keys()


@pytest.mark.parametrize(
    ("lost", "later", "overtaken"),
    [
        (("device.purge", D1), ("device.create", D1), True),
        (("device.revoke", D1), ("device.rotate", D1), True),
        (("device.rotate", D1), ("device.revoke", D1), True),
        (("device.create", D1), ("device.purge", D1), True),
        (("lineage.delete", D1), ("device.enrol", D1), True),
        (("source.purge", {}), ("source.create", None), True),
        (("column.erase", PHONE), ("column.readmit", PHONE), True),
        (("column.readmit", PHONE), ("column.erase", PHONE), True),
        (("device.revoke", D1), ("device.rotate", D2), False),
        (("device.label", D1), ("device.label", D1), True),
        (("device.label", D1), ("device.label", D2), False),
        (("device.revoke", D1), ("device.label", None), False),
        (("device.revoke", D1), ("device.label", D1), False),
        (("lineage.delete", D1), ("device.rotate", D1), False),
        (("column.erase", PHONE), ("column.readmit", NOTE), False),
        (("column.erase", PHONE), ("device.create", D1), False),
        (("token.revoke", {"tokens": []}), ("source.create", None), False),
    ],
)
def test_a_lost_entry_yields_only_to_a_later_change_of_the_same_thing(lost, later, overtaken):
    assert is_overtaken(entry(5, *lost), [entry(6, *later)]) is overtaken
    assert not is_overtaken(entry(5, *lost), [entry(4, *later), entry(6, *later, source="other")])


def test_a_fence_keeps_out_only_what_came_before_it():
    fence = Fence("lineage.delete", {2: (10, 5000)}, "d1", "t")

    def removes(device="d1", table="t", partition=2, offset=9, appended_at=5000):
        return fence.removes(
            Uplink("shop", device, "", b"", 0, partition, offset, appended_at), table
        )

    assert removes()
    assert not any([removes("d2"), removes(table="u"), removes(table=None), removes(partition=1)])
    assert not removes(offset=10)
    assert not removes(offset=0, appended_at=5001), "Kafka was replaced"
    assert not removes(offset=0, appended_at=0), "a dead letter that is tried again"


@pytest.mark.parametrize(
    ("checked", "lacks_entries", "cause"),
    [
        (Run(NOW, "a", "1"), False, None),
        (Run(None, None, None), False, None),
        (Run(NOW, "a", "1"), True, "restore"),
        (Run(NOW, "b", "1"), False, "restore"),
        (Run(NOW, "a", "0"), False, "failover"),
    ],
)
def test_a_plain_restart_is_no_setback(checked, lacks_entries, cause):
    assert cause_of_setback(checked, Run(NOW, "a", "1"), lacks_entries=lacks_entries) == cause
