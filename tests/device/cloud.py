"""A cloud in memory, made of the real decoder and the real rules, for tests that move the clock."""

import itertools
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from tidegate.holds.rules.identity import Identity
from tidegate.holds.rules.receipts import Claim, answer_status, apply_status, table_receipt
from tidegate.ingest.rules import accept, admit
from tidegate.lineages.rules import generations
from tidegate.lineages.rules.changes import cut_segment
from tidegate.lineages.rules.gaps import note_new_epoch, record_missed_rows, record_set_back
from tidegate.lineages.rules.record import OPEN, Life, Walk, may_return
from tidegate.lineages.rules.state import Decisions, Hold, HoldNote, Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.compact import (
    answer_payload,
    decode_status_delta,
    encode_receipt,
    inflate,
    is_status_delta,
)
from tidegate.schemas.decode import decode
from tidegate.schemas.decode_compact import decode_batch, split_batches
from tidegate.schemas.downlink import Control, Receipt, Rejected
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import Ack, Status
from tidegate.schemas.values import Tagged
from tidegate.sources.rules import Policy
from tidegate.topics.mqtt import Down
from tidegate.wire.compact import FORGET_ALL, Marker

_new_rows = itertools.count(1)


class Held(NamedTuple):
    epoch_rank: int
    commit_seq: int
    values: dict
    generation: int = 1
    life: Life | None = None


class Cloud:
    def __init__(self):
        self.lineages = {}
        self.outranked = defaultdict(set)
        self.mirror = defaultdict(dict)
        # By table, the rows that have ended and left the mirror.
        self.ended, self.timelines = defaultdict(list), []
        # By table, as SQLite would give them: the displaced rows, and all that were written.
        self.history, self.reached = defaultdict(list), defaultdict(list)
        # By table, each row that was accepted and not scanned: its op, key and values.
        self.changes = defaultdict(list)
        # By table, the columns of its schema if that extends an earlier one. Older rows lack some.
        self.added_columns = defaultdict(dict)
        self.max_payload_bytes = 10_000_000
        self.full_tables = set()
        self.acknowledged = []
        self.replies = {}
        self.offers_compact, self.headings = True, {}
        self.policy, self.identity, self.status = Policy(), Identity(), None
        self.clock = datetime(2026, 1, 1, tzinfo=UTC)

    def receive(self, channel, payload):
        """Returns the messages for the device. A malformed one raises: the agent sends none."""
        assert len(payload) <= self.max_payload_bytes
        if Marker.BATCHES.begins(payload):
            return self._receive_compact(payload)
        if Marker.DEFLATED.begins(payload):
            payload = inflate(payload)
        if is_status_delta(payload):
            try:
                return [self._answer(decode_status_delta(payload).apply_to(self.status))]
            except Refused as refused:
                assert refused.code is Code.UNKNOWN_REFERENCE
                return [(Down.RECEIPT, FORGET_ALL)]
        match message := decode(channel, payload):
            case Batch():
                return [self._receipt([self._ingest(message)])]
            case Status():
                return [self._answer(message)]
            case Ack():
                self.acknowledged.append(message.control_id)
            case _:
                self.replies[message.request_id] = payload
        return []

    def control(self, table, *, paused):
        lineage = self.lineages[table]
        lineage.holds = {Hold.OPERATOR: HoldNote(self.clock, "testing")} if paused else {}
        control = Control(
            control_id=str(uuid.uuid4()),
            control_kind="pause_lineage" if paused else "resume_lineage",
            source_table=table,
            server_watermark=lineage.server_watermark,
            reason="testing" if paused else None,
            journal_epoch=lineage.journal_epoch,
            state_version=self._decisions().next_version(lineage),
        )
        return Down.CONTROL, msgspec.json.encode(control)

    def rows(self, table):
        """As SQLite would give them."""
        empty = self.added_columns[table]
        return [empty | _plain_row(held.values) for held in list(self.mirror[table].values())]

    def record(self, table):
        """Every row that the table ever had."""
        return [*self.mirror[table].values(), *self.ended[table]]

    def ask_for_snapshot(self, table):
        self.lineages[table].snapshot_requested = True

    def _receive_compact(self, payload):
        batches, budget = split_batches(payload, self.max_payload_bytes)
        claims, known = [], dict(self.headings.values())
        for packed in batches:
            if heading := packed.own_heading or known.get(packed.handle):
                batch = decode_batch(packed, heading, budget)
                claims.append(replace(self._ingest(batch), handle=packed.handle))
                self.headings[batch.source_table] = packed.handle, heading
        forget = [(Down.RECEIPT, FORGET_ALL)] * (len(claims) < len(batches))
        return ([self._receipt(claims)] if claims else []) + forget

    def _ingest(self, batch):
        table = batch.source_table
        claim = Claim(table, batch.journal_epoch, batch.last_commit_seq)
        lineage = self.lineages.setdefault(
            table,
            Lineage(id=1, source_id=1, device_id=1, source="s", device="d", source_table=table),
        )
        try:
            if table in self.full_tables:
                raise Refused(Code.LINEAGE_OVER_CAPACITY, "it is full")
            admission = admit(lineage, batch, self.outranked[table], recall=None)
        except Refused as refused:
            if refused.code not in (Code.SEQUENCE_GAP, Code.STALE_EPOCH):
                claim.rejected = Rejected(batch.batch_id, refused.code, refused.detail)
            return claim
        if admission is None:
            return claim
        generations.note_boundary(
            lineage, batch, self.timelines, self._decisions(), is_migrated=False
        )
        note_new_epoch(lineage, batch, self._decisions())
        lineage.last_batch_at = self.clock
        if outranked := accept(lineage, batch):
            self.outranked[table].add(outranked)
        self._write(cut_segment(lineage, batch, 1, lineage.epoch_rank, admission, b""))
        return claim

    def _write(self, segment):
        table, batch, rank = segment.lineage.source_table, segment.batch, segment.epoch_rank
        names = dict.fromkeys(column.name for column in batch.columns.items)
        if batch.extends or not batch.prev_commit_seq:
            self.added_columns[table] = names if batch.extends else {}
        mirror, keys = self.mirror[table], set(segment.keys)
        for key in keys & mirror.keys():
            if not mirror[key].life:  # A test has put it there.
                life = Life(key=key, row=0, birth=None, stretches=[(0, OPEN)], created_at=None)
                mirror[key] = mirror[key]._replace(life=life)
        retired = [held for key, held in mirror.items() if "}@" in key] * batch.keep_history
        stored = [mirror[key] for key in keys & mirror.keys()] + retired
        stored += self.ended[table] * may_return([segment], generations.era_of(segment))
        held = {each.life: each for each in stored if each.life.key in keys}
        walk = Walk([segment], held, _new_rows, self.clock)
        walk.follow({})
        self._store(segment, walk, held)
        if walk.missed_rows:
            record_missed_rows(segment.lineage, walk.missed_rows, self._decisions())
        if walk.has_set_back:
            record_set_back(segment.lineage, self._decisions())
        if batch.snapshot_complete and rank > 1:
            self._end_older(segment, walk.era)
        generations.drop_passed_boundaries(segment)
        segment.lineage.mirrored_seq = batch.last_commit_seq

    def _store(self, segment, walk, held):
        table, batch, rank = segment.lineage.source_table, segment.batch, segment.epoch_rank
        mirror, rows = self.mirror[table], list(segment.rows)
        present = {life.key for life in held if life.key in mirror}
        for key, row in zip(segment.keys, rows, strict=True):
            if batch.every_change and not batch.scanned:
                op = "update" if row.row and key in present else row.op  # As a row event has it.
                self.changes[table].append((op, key, row.row and _plain_row(row.row)))
            (present.add if row.row else present.discard)(key)
            if row.row is not None:
                self.reached[table].append(_plain_row(row.row))
        self.ended[table] = [each for each in self.ended[table] if each.life not in walk.touched]
        for life in walk.touched.keys() & held.keys():
            for key in (life.key, f"{life.key}@{life.row}"):
                if key in mirror and mirror[key].life is life:
                    del mirror[key]
        for life in sorted(walk.touched, key=lambda each: not each.ended_by):
            new = old = held.get(life)
            if life.sent:
                row, life.sent = rows[life.sent[1]], None
                new = Held(rank, row.commit_seq, row.row, life.generation, life)
            stays = batch.keep_history or not life.ended_by
            is_changed = old and not generations.is_unchanged(old.values, new.values)
            if old and old.epoch_rank < walk.era.protected_below and (is_changed or not stays):
                self.history[table].append(_plain_row(old.values))
            if not stays:
                self.ended[table].append(new)
                continue
            if other := mirror.get(life.key):
                mirror[f"{life.key}@{other.life.row}"] = other
            mirror[life.key] = new

    def _end_older(self, segment, era):
        table, breaks = segment.lineage.source_table, generations.breaks_before(segment, self.clock)
        for key, held in list(self.mirror[table].items()):
            if found := [each for each in breaks if held.epoch_rank < each.below_rank]:
                if held.life and not held.life.ended_by:
                    held.life.end(found[0].tick, found[0].ended_by, self.clock)
                if not segment.batch.keep_history:
                    del self.mirror[table][key]
                    self.ended[table] += [held] if held.life else []
                    if held.epoch_rank < era.protected_below:
                        self.history[table].append(_plain_row(held.values))

    def _answer(self, status):
        def outranked(lineage, _):
            return self.outranked[lineage.source_table] if lineage else ()

        policy = self.policy.model_copy(update={"in_flight_bytes": self.max_payload_bytes})
        given = self.lineages, outranked, policy, self._decisions()
        self.status, applied = status, apply_status(status, self.identity, *given)
        answer = answer_status(applied, *given)
        answer.compact_version *= self.offers_compact
        return Down.RECEIPT, answer_payload(answer, status)

    def _receipt(self, claims):
        out = self._decisions()
        tables = [
            table_receipt(self.lineages.get(c.source_table), c, self.outranked[c.source_table], out)
            for c in claims
        ]
        receipt = Receipt(
            format_version=1,
            max_payload_bytes=self.max_payload_bytes,
            tables=tables,
        )
        compact = encode_receipt(receipt, [claim.handle for claim in claims])
        return Down.RECEIPT, compact or msgspec.json.encode(receipt)

    def _decisions(self):
        self.clock += timedelta(milliseconds=1)
        return Decisions(self.clock)


def _plain_row(values):
    return {name: _plain(value) for name, value in values.items()}


def _plain(value):
    if not isinstance(value, Tagged):
        return value
    if value.text is not UNSET:
        return value.text.decode(errors="surrogateescape")
    return float(value.real) if value.blob is UNSET else value.blob
