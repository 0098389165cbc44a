"""A cloud and a device in memory. Every decision of the cloud's is made by the product's rules."""

import json
from datetime import UTC, datetime, timedelta

from tidegate.holds.rules import breaker, holds
from tidegate.holds.rules.receipts import Claim, table_receipt
from tidegate.ingest import rules as sequencing
from tidegate.jobs.rules import covers, stops_writes
from tidegate.lineages.rules import generations
from tidegate.lineages.rules.changes import cut_segment, net_change, span_of
from tidegate.lineages.rules.state import Decisions, Lineage
from tidegate.schemas.decode_batch import decode_rows
from tidegate.schemas.rejections import Refused
from tidegate.sources.rules import Policy
from tidegate.testing.script import TableScript


class Cloud:
    def __init__(self):
        self.lineage = Lineage(
            id=1, source_id=1, device_id=1, source="s", device="d", source_table="t"
        )
        self.policy = Policy(max_pending_rows_per_lineage=4, materialization_failure_limit=2)
        self.out = Decisions(datetime(2026, 1, 1, tzinfo=UTC))
        self.approved, self.outranked, self.ledger, self.tombstones = set(), set(), [], {}
        self.staged, self.mirror, self.fault = [], {}, None
        self.other_bytes, self.history, self.reached = 0, [], []
        self.timelines, self.jobs = [], []

    @property
    def source_bytes(self):
        return self.lineage.staged_bytes + self.other_bytes

    def tick(self, seconds):
        """The clock may also go back."""
        events, self.out = self.out.events, Decisions(self.out.now + timedelta(seconds=seconds))
        self.out.events = events

    def receive(self, payload):
        """Says what became of the message."""
        lineage, batch = self.lineage, decode_rows(payload)
        try:
            admission = sequencing.admit(lineage, batch, self.outranked, self._recall)
            if admission is None:
                return "duplicate"
            holds.check_ceiling(lineage, self.policy)
        except Refused as refused:
            return refused.code
        generations.note_boundary(lineage, batch, self.timelines, self.out, is_migrated=False)
        self.outranked |= {sequencing.accept(lineage, batch)} - {None}
        if not batch.chained:
            self.ledger.append((lineage.epoch_rank, sequencing.dedup_entry(batch)))
        review = int(batch.schema_hash)
        segment = cut_segment(lineage, batch, review, lineage.epoch_rank, admission, payload)
        if review not in self.approved:
            holds.await_review(lineage, review, self.out)
        if not (self.staged or lineage.mirror_stopped) and self._write([segment]):
            return "mirrored"
        self.staged.append(segment)
        total = self.source_bytes + len(payload)
        holds.stage(lineage, len(segment.rows), len(payload), self.policy, total, self.out)
        return "staged"

    def replay(self, count):
        if (
            self.staged
            and not self.lineage.mirror_stopped
            and self._write(run := self.staged[:count])
        ):
            del self.staged[:count]
            rows, size = sum(len(s.rows) for s in run), sum(len(s.payload) for s in run)
            holds.unstage(self.lineage, len(run), rows, size, self.out)

    def sweep(self):
        holds.reconsider(self.lineage, self.policy, self.source_bytes, self.approved, self.out)

    def receipt(self, script):
        return table_receipt(
            self.lineage, Claim("t", script.epoch, script.seq), self.outranked, self.out
        )

    def _recall(self, lineage, batch):
        return [entry for rank, entry in self.ledger if rank == lineage.epoch_rank]

    def _write(self, run):
        assert all(segment.review_id in self.approved for segment in run)
        if any(stops_writes(job) and covers(job, "t", "d") for job in self.jobs):
            self.lineage.mirror_wait_reason = None
            return False
        if self.fault == "locked":
            breaker.write_delayed(self.lineage, "locked", self.out)
        elif self.fault == "broken":
            breaker.write_failed(self.lineage, span_of(run), "broken", self.policy, self.out)
        else:
            for piece in generations.split_by_era(run):
                self._apply(piece)
            for segment in run:
                generations.drop_passed_boundaries(segment)
            breaker.write_succeeded(self.lineage, span_of(run), self.out)
        return self.fault is None

    def _apply(self, run):
        """What the mirror's statements do."""
        late = {key for segment in run if segment.admission.late for key in segment.keys}
        change = net_change(run, {key: at for key, at in self.tombstones.items() if key in late})
        protected_below = generations.era_of(run[0]).protected_below

        def displace(key, sent=None):
            (rank, _), held = self.mirror.pop(key)
            if rank < protected_below and not (sent and generations.is_unchanged(held, sent)):
                self.history.append(held)

        for key, version in change.deletes.items():
            self.tombstones[key] = max(version, self.tombstones.get(key, version))
            if key in self.mirror and self.mirror[key][0] <= version:
                displace(key)
        upserted = [key for each in change.upserts for key in each.keys]
        assert len(upserted) == len(set(upserted))
        for each in change.upserts:
            for key, row in zip(each.keys, each.rows, strict=True):
                version = (each.segment.epoch_rank, row.commit_seq)
                if key in self.mirror and self.mirror[key][0] <= version:
                    displace(key, row.row)
                if key not in self.mirror:
                    self.mirror[key] = (version, row.row)
                    self.reached.append(row.row)
        for key in [k for k, held in self.mirror.items() if held[0][0] < change.complete_rank]:
            displace(key)


class Device:
    """It keeps every batch of its epoch, so that it can send any of them again."""

    def __init__(self, chained):
        self.script = TableScript("t", chained=chained)
        self.script.columns = {"id": "INTEGER", "v": "INTEGER"}
        self.table, self.batches, self.schema, self.writes = {}, [], 1, 0
        self.paused, self.state_version = False, 0
        # The rows that the application deleted or changed, and how this epoch follows earlier ones.
        self.released, self.follows = [], {}

    def write(self, upserts, deletes):
        self.writes += 1
        rows = [{"id": key, "v": self.writes} for key in upserts]
        self.released += [self.table[key] for key in (*upserts, *deletes) if key in self.table]
        self.released += [row for row in rows if row["id"] in deletes]
        self.table |= {row["id"]: row for row in rows}
        self.table = {key: row for key, row in self.table.items() if key not in deletes}
        return self._batch(rows, deletes=[{"id": key} for key in deletes])

    def snapshot(self, database="same"):
        """`database` is None for a device that cannot tell whether it is the same."""
        earlier = dict(list(self.follows.items())[-15:]) | {self.script.epoch: "same"}
        self.follows = earlier if database == "same" else dict.fromkeys(earlier, database)
        self.follows = self.follows if database else {}
        self.script.new_epoch()
        self.batches = []
        return [
            *(self._batch([row]) for row in self.table.values()),
            self._batch([], snapshot_complete=True),
        ]

    def obey(self, paused, state_version):
        if state_version > self.state_version:
            self.paused, self.state_version = paused, state_version

    def _batch(self, rows, **fields):
        fields["follows"] = self.follows
        self.batches.append(
            json.dumps(self.script.batch(rows, schema_hash=str(self.schema), **fields)).encode()
        )
        return self.batches[-1]
