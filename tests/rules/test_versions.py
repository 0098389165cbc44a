"""Each version of a row comes out of a mirror write, however its batches are grouped."""

import random

import pytest

from tidegate.ingest.rules import Admission
from tidegate.lineages.rules.changes import cut_segment, net_change
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Image, changes_of
from tidegate.schemas.batch import Batch
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row

LINEAGE = Lineage(id=1, source_id=1, device_id=1, source="s", device="d", source_table="t")


def segment(rank, *changes, complete=False):
    """`changes` are (commit_seq, op, id, value)."""
    rows = [
        Row(seq, op, {"id": key}, None if op == "delete" else {"id": key, "v": value})
        for seq, op, key, value in changes
    ]
    batch = Batch(
        kind="rows",
        batch_id=f"{rank}/{changes[0][0]}",
        source_table="t",
        schema_hash="h",
        first_commit_seq=changes[0][0],
        last_commit_seq=changes[-1][0],
        rows=ColumnarRows.of(rows),
        journal_epoch=f"epoch-{rank}",
        snapshot_complete=complete,
    )
    return cut_segment(LINEAGE, batch, 1, rank, Admission(), b"")


def told(run, held=(), tombstones=()):
    """The changes as (op, key, value before, value after)."""
    changes = changes_of(run, dict(held), dict(tombstones), lambda a, b: a.row.row == b.row.row)
    return [
        (op, key, before and before.row.row["v"], row.row and row.row["v"])
        for each in changes
        for op, key, before, row in zip(each.ops, each.keys, each.before, each.rows, strict=True)
    ]


def test_no_version_is_merged_away():
    run = [
        segment(1, (1, "insert", 7, "a"), (2, "update", 7, "a"), (3, "delete", 7, None)),
        segment(1, (4, "delete", 7, None), (5, "insert", 7, "b"), (6, "insert", 7, "c")),
        segment(2, (1, "insert", 7, "c"), (2, "insert", 8, "x")),
        segment(3, (1, "insert", 8, "y"), complete=True),
    ]
    assert [(op, key[6], *values) for op, key, *values in told(run)] == [
        ("c", "7", None, "a"),
        ("u", "7", "a", "a"),
        ("d", "7", "a", None),
        ("c", "7", None, "b"),
        ("u", "7", "b", "c"),
        ("c", "8", None, "x"),
        ("r", "8", "x", "y"),
        ("d", "7", "c", None),
    ]


def random_segments(chance):
    """Some epochs of changes to a few keys. Within an epoch, batches may be out of order."""
    for rank in range(1, chance.randint(2, 4)):
        seq, made = 0, []
        for _ in range(chance.randint(1, 5)):
            changes = []
            for _ in range(chance.randint(1, 4)):
                seq += 1
                op = chance.choice(["insert", "insert", "update", "delete"])
                changes.append((seq, op, chance.randrange(5), chance.choice("abc")))
            made.append(segment(rank, *changes, complete=chance.random() < 0.2))
        if chance.random() < 0.4:
            chance.shuffle(made)
        yield from made


def write_net(mirror, tombstones, run):
    """Do to `mirror` what the mirror's statements do."""
    change = net_change(run, tombstones)
    for key, version in change.deletes.items():
        tombstones[key] = max(version, tombstones.get(key, version))
        if key in mirror and mirror[key].version <= version:
            del mirror[key]
    for upserts in change.upserts:
        for key, row in zip(upserts.keys, upserts.rows, strict=True):
            image = Image(1, upserts.segment.epoch_rank, 1, row)
            if key not in mirror or mirror[key].version <= image.version:
                mirror[key] = image
    for key in [key for key, image in mirror.items() if image.epoch_rank < change.complete_rank]:
        del mirror[key]


@pytest.mark.parametrize("seed", range(4))
def test_the_changes_lead_to_what_the_net_write_leaves(seed):
    chance = random.Random(seed)
    for _ in range(250):
        segments = list(random_segments(chance))
        mirror, tombstones, replayed, everything = {}, {}, {}, []
        left = segments
        while left:
            size = chance.randint(1, 6)
            run, left = left[:size], left[size:]
            for op, key, before, after in (changes := told(run, mirror, tombstones)):
                assert replayed.pop(key, None) == before
                assert (op == "d") == (after is None)
                replayed |= {key: after} if after else {}
            everything += changes
            write_net(mirror, tombstones, run)
            assert replayed == {key: image.row.row["v"] for key, image in mirror.items()}

        def by_key(changes):
            return sorted(changes, key=lambda change: change[1])

        assert by_key(everything) == by_key(told(segments))
