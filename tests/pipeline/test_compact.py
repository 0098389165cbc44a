"""Compact messages in the ingest transaction: references, staging, dead letters and faults."""

import json

import msgspec
import pytest

from tests.pipeline.helpers import rows
from tests.rules.test_compact import body_of, framed, queued
from tidegate.dead_letters import store as dead_letters
from tidegate.dead_letters.service import retry_letter
from tidegate.device.link import messages
from tidegate.device.link.codec import CompactCodec
from tidegate.device.link.messages import RECEIPT, STATUS, Message
from tidegate.erasure.service import erase_column
from tidegate.ingest import unit_of_work
from tidegate.ingest.transaction import ingest
from tidegate.testing.script import TableScript
from tidegate.wire.compact import FORGET_ALL


class Link:
    """The agent's codec, straight in front of the ingest transaction."""

    def __init__(self, rig, downlinks):
        self.rig, self.codec, self._downlinks, self._uptime = rig, CompactCodec(), downlinks, 0
        self.t, self.u = (TableScript(name, chained=True) for name in "tu")
        self.status()

    def encode(self, *batches):
        (message,) = self.codec.encode(list(map(queued, batches)))
        return message

    def deliver(self, *sent):
        """Returns the receipts as the agent sees them."""
        self._downlinks.clear()
        ingest(self.rig.db, [self.rig.record(m.payload, m.channel, "gateway") for m in sent])
        self.answers = [each.payload for each in self._downlinks if each.channel == RECEIPT]
        decoded = self.codec.decode([Message(RECEIPT, payload) for payload in self.answers])
        return [json.loads(message.payload) for message in decoded]

    def send(self, *batches):
        (receipt,) = self.deliver(self.encode(*batches))
        return {table["source_table"]: table for table in receipt["tables"]}

    def encode_status(self):
        self._uptime += 1
        tables = [
            {"source_table": t.name, "journal_epoch": t.epoch, "published_commit_seq": t.seq}
            | {"buffered_rows": self._uptime, "buffered_bytes": 0, "behind_ms": None}
            for t in (self.t, self.u)
        ]
        fields = {"request_kind": "status", "request_id": "r", "uptime_ms": self._uptime}
        fields |= {"instance_id": "i", "status_interval": 900, "conditions": [{"kind": "k"}]}
        return self.codec.encode([messages.compose(STATUS, **fields, through=0, tables=tables)])[0]

    def status(self):
        return self.deliver(self.encode_status())

    def letters(self):
        everything = {"source": None, "device": None, "code": None, "after": 0, "limit": 9}
        found = dead_letters.list_dead_letters(self.rig.db, **everything)
        return [(each, dead_letters.read_payload(self.rig.db, each)[1]) for each in found]


@pytest.fixture
def link(rig, monkeypatch):
    downlinks, flush = [], unit_of_work.UnitOfWork.flush

    def flush_and_listen(work):
        flush(work)
        downlinks[:] = work.downlinks

    monkeypatch.setattr(unit_of_work.UnitOfWork, "flush", flush_and_listen)
    return Link(rig, downlinks)


def test_tables_share_a_message_and_a_receipt_and_are_staged_as_json(rig, link):
    link.send(link.t.batch(rows(1, 1)), link.u.batch(rows(1, 1)))
    staged = link.u.batch(rows(2, 300))
    message = link.encode(link.t.batch(rows(2, 300)), staged)
    assert [type(batch[0]) for batch in body_of(message.payload)] == [int, int]
    (receipt,) = link.deliver(message)
    assert [table["server_watermark"] for table in receipt["tables"]] == [300, 300]
    assert len(link.answers[0]) < 40 and rig.ids() == [*range(301)]

    payloads = rig.column("SELECT payload FROM tidegate.staged_batches ORDER BY id")
    assert json.loads(payloads[1])["rows"] == staged["rows"]
    counted = rig.column("SELECT sum(staged_bytes) FROM tidegate.edge_table_lineages")
    assert counted == [sum(map(len, payloads))]
    rig.approve("u")
    rig.replay()
    assert (rig.ids("u"), rig.codes()) == ([*range(1, 301)], [])
    assert rig.column("SELECT sum(staged_bytes) FROM tidegate.edge_table_lineages") == [0]


def test_a_tiny_status_is_stored_whole_and_a_repeat_of_it_changes_nothing(rig, link):
    link.send(link.t.batch(rows(1, 2)))
    tiny = link.encode_status()
    (answer,) = link.deliver(tiny)
    assert len(tiny.payload) < 25 and len(link.answers[0]) < 25
    assert [(t["server_watermark"], t["next"]) for t in answer["tables"]] == [
        *((2, "continue"), (0, "continue"))
    ]
    link.status()
    assert (link.deliver(tiny), link.answers) == ([], [FORGET_ALL])
    stored = rig.db.execute(
        "SELECT tables -> 0 -> 'buffered_rows', conditions -> 0 ->> 'kind', status_interval,"
        " lists_every_table FROM tidegate.device_statuses"
    )
    assert stored.fetchall() == [(3, "k", 900, True)]
    assert link.encode_status().payload.startswith(b"{")


def test_a_heading_that_the_cloud_lacks_is_asked_for_and_sent_again(rig, link):
    link.send(link.t.batch(rows(1, 1)))
    rig.db.execute("DELETE FROM tidegate.compact_headings")
    batch = link.t.batch(rows(2, 2))
    assert (link.deliver(link.encode(batch)), link.answers) == ([], [FORGET_ALL])
    assert link.send(batch)["t"]["server_watermark"] == 2
    assert (rig.ids(), rig.codes()) == ([0, 1, 2], ["unknown_reference"])


def test_a_handle_finds_a_heading_of_its_own_transaction_as_after_a_failover(rig, link):
    with rig.db.transaction(force_rollback=True):
        link.deliver(with_heading := link.encode(link.t.batch(rows(1, 1))))
    with_handle = link.encode(link.t.batch(rows(2, 2)))
    assert len(with_handle.payload) < len(with_heading.payload) / 2
    link.deliver(with_heading, with_handle)
    assert (rig.ids(), rig.codes()) == ([0, 1, 2], [])


def test_one_device_cannot_name_another_s_heading(rig, link):
    link.send(link.t.batch(rows(1, 1)))
    ingest(rig.db, [rig.record(link.encode(link.t.batch(rows(2, 2))).payload, device="other")])
    assert (rig.ids(), rig.codes()) == ([0, 1], ["unknown_reference"])


def test_a_batch_that_fails_the_transaction_is_kept_as_json_and_spares_the_others(rig, link):
    link.send(link.t.batch(rows(1, 1)), link.u.batch(rows(1, 1)))
    rig.approve("u")
    rig.replay()
    rename = "UPDATE tidegate.schema_reviews SET mapping = replace(mapping::text, %s, %s)::jsonb"
    rig.db.execute(f"{rename} WHERE source_table = 'u'", ["bigint", "damaged"])
    failing = link.u.batch(rows(2, 2))
    told = link.send(failing, link.t.batch(rows(2, 2)))
    assert (told["u"]["rejected"]["code"], told["t"]["server_watermark"]) == ("internal_error", 2)
    ((letter, payload),) = link.letters()
    assert (letter.source_table, json.loads(payload)["rows"]) == ("u", failing["rows"])
    rig.db.execute(rename, ["damaged", "bigint"])
    assert retry_letter(rig.db, letter, "test")
    assert (rig.ids(), rig.ids("u")) == ([0, 1, 2], [1, 2])


def test_a_malformed_batch_is_kept_as_text_and_erased_like_any_other(rig, link):
    message = link.encode(link.u.batch(rows(1, 1)), link.t.batch([{"id": 1, "v": "secret"}]))
    body = body_of(message.payload)
    body[1][5][0] = [1, 2]
    (receipt,) = link.deliver(message._replace(payload=framed(msgspec.json.encode(body))))
    taken, refused = receipt["tables"]
    assert (taken["server_watermark"], refused["rejected"]["code"]) == (1, "invalid_compact")
    link.deliver(message._replace(payload=message.payload[:-1]))
    link.deliver(message._replace(payload=framed(b"[]", 10_000_001)))
    assert rig.codes() == ["invalid_compact", "invalid_compact", "payload_too_large"]
    assert json.loads(link.letters()[0][1]) == [*body[1], None, {}]
    erase_column(rig.db, rig.name, "t", "v", "test", dry_run=False)
    assert [payload for _, payload in link.letters()] == [None] * 3
