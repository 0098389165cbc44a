"""What a device can make Tidegate's own tables hold is bounded."""

from random import Random

from tests.pipeline.helpers import rows
from tidegate.ingest import admission as schema_resolver
from tidegate.ingest.store.dedup_log import MAX_OUTRANKED
from tidegate.ingest.transaction import ingest
from tidegate.lineages import store as lineages
from tidegate.retention.own_tables import delete_expired
from tidegate.reviews import store as reviews
from tidegate.settings import Settings
from tidegate.testing.script import TableScript


def test_only_the_newest_outranked_epochs_are_kept(rig):
    batches = []
    for _ in range(MAX_OUTRANKED + 5):
        rig.t.new_epoch()
        batches.append(rig.t.batch(rows(1, 1)))
    for start in range(0, len(batches), 500):
        ingest(rig.db, [rig.record(batch) for batch in batches[start : start + 500]])
    kept = rig.column("SELECT journal_epoch FROM tidegate.outranked_epochs")
    assert set(kept) == {batch["journal_epoch"] for batch in batches[4:-1]}
    ingest(rig.db, [rig.record(batches[4])])
    assert rig.codes() == ["stale_epoch"]


def test_a_device_opens_only_so_many_reviews_and_uses_up_nobody_elses(rig, monkeypatch):
    def send(table, device="d"):
        ingest(rig.db, [rig.record(TableScript(table).batch(rows(1, 1)), device=device)])
        return len(reviews.of_table(rig.db, rig.source.id, table, "queued"))

    monkeypatch.setattr(schema_resolver, "MAX_OPENED_BY_DEVICE", 2)
    assert [send("a"), send("b"), send("c"), send("d", "other")] == [1, 1, 0, 1]
    rig.approve("a")
    assert (send("c"), rig.codes()) == (1, ["too_many_lineages"])


def test_the_cap_on_dead_letters_keeps_each_devices_newest_in_even_shares(rig):
    random = Random(1)
    for _ in range(30):
        rig.db.execute("DELETE FROM tidegate.dead_letters")
        records = [
            rig.record(b"{%d" % n + b" " * random.choice([0, 0, 700, 5000]), device=f"d{device}")
            for n, device in enumerate(random.choices(range(5), [9, 5, 2, 1, 1], k=25))
        ]
        ingest(rig.db, records)
        query = (
            "SELECT id, device, 500 + length(payload) FROM tidegate.dead_letters ORDER BY id DESC"
        )
        heights, in_turn = {}, []
        for number, device, size in rig.db.execute(query):
            heights[device] = heights.get(device, 0) + size
            in_turn.append((heights[device], -number, size))
        room = most = random.randrange(1, sum(heights.values()) + 3000)
        expected = {-number for _, number, size in sorted(in_turn) if (room := room - size) >= 0}
        delete_expired(rig.db, Settings.model_construct(dead_letter_bytes_per_source=most))
        assert set(rig.column("SELECT id FROM tidegate.dead_letters")) == expected


def test_an_ordinary_batch_saves_only_its_lineages_progress(rig, monkeypatch):
    script, saved, save = TableScript("t", chained=True), [], lineages.save
    ingest(rig.db, [rig.record(script.batch(rows(1, 2)), device="agent")])

    def counting(connection, changed, new, advanced):
        saved.append((len(changed), len(advanced)))
        save(connection, changed, new, advanced)

    monkeypatch.setattr(lineages, "save", counting)
    ingest(rig.db, [rig.record(script.batch(rows(3, 4)), device="agent")])
    assert saved == [(0, 1)]
    (lineage,) = lineages.all_lineages(rig.db, lineages.LineageFilter(device="agent"))
    assert lineage.floor_seq == lineage.server_watermark == script.seq
