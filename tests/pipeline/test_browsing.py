"""The record, read a page at a time."""

import pytest

from tests.pipeline.helpers import rows
from tidegate.errors import Invalid
from tidegate.ingest.transaction import ingest
from tidegate.mirror.history.browse import Wanted, mirror_tables, record_rows
from tidegate.testing.script import TableScript

DEVICES = [f"{letter}{n}" for n in range(7) for letter in "aB"]


@pytest.fixture
def read(rig):
    """Each device has rows 1 and 2 of `t`, and has deleted row 3. The rig's `d` has row 0."""
    for name in DEVICES:
        script = TableScript("t")
        batches = [script.batch(rows(1, 3)), script.batch(deletes=[{"id": 3}])]
        for batch in batches:
            ingest(rig.db, [rig.record(batch, device=name)])
    (table,) = mirror_tables(rig.db, rig.name)

    def every_page(limit, **wanted):
        found = []
        while page := record_rows(rig.db, table, Wanted(**wanted), found and found[-1][:2], limit):
            assert len(page) <= limit
            found += page
        return [(each.device, int(each.values["id"]), each.ended_by) for each in found]

    return every_page


def test_pages_of_any_size_have_each_row_once(read):
    ever = [(d, n, "delete" if n == 3 else None) for d in sorted(DEVICES) for n in (3, 2, 1)]
    for limit in (1, 4, 100):
        assert read(limit) == [*ever, ("d", 0, None)]
        assert read(limit, which="deleted") == ever[::3]
    assert read(1, device="a2", which="present") == [("a2", 2, None), ("a2", 1, None)]
    assert read(5, column="v", value="v2") == ever[1::3]
    assert read(5, column="v", value="' OR true --") == []
    with pytest.raises(Invalid, match="no column"):
        read(5, column='v" IS NOT NULL --', value="")
