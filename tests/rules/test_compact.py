"""The compact format: what the agent encodes, the cloud decodes to exactly what JSON gives."""

import json
import tracemalloc
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.rules.test_decoding import JSON
from tests.rules.test_values import VALUES
from tidegate.device.link import messages
from tidegate.device.link.codec import CompactCodec
from tidegate.device.link.columns import pack_batches, to_columns
from tidegate.device.link.messages import RECEIPT, ROWS, STATUS, Batch, Message
from tidegate.schemas.compact import decode_status_delta, encode_answer, expanded_size
from tidegate.schemas.decode import decode
from tidegate.schemas.decode_compact import decode_batch, split_batches
from tidegate.schemas.downlink import Receipt, TableReceipt
from tidegate.schemas.rejections import Refused
from tidegate.testing.script import TableScript
from tidegate.wire.compact import Marker, pack_numbers

LIMIT, UUID = 10_000_000, "019b7c0f-0000-7e52-8c44-0a9d3e6f1b02"
NAMES = st.sampled_from(["", "a", "b", "é", "a b", "%s", 'q"', "rows", "\n"])
INT64 = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([-(2**63), 2**63 - 1])
ANY_VALUE = VALUES.map(msgspec.to_builtins) | st.sampled_from([1, 1.0, -0.0, "1"])
COUNTS = st.integers(0, 2**63 - 1) | st.integers(0, 2)


@st.composite
def batches(draw):
    """As the agent makes them: any key, deletes, skipped numbers, and values of every kind."""
    names = draw(st.lists(NAMES, min_size=1, max_size=4, unique=True))
    key = names[: draw(st.integers(0, 2))]
    count, seq = draw(st.integers(0, 6)), draw(st.integers(0, 2**62))
    columns = {}
    for name in names:
        kind = draw(st.sampled_from([INT64, INT64, st.text('a\n"%\0'), ANY_VALUE]))
        values = draw(st.lists(kind, min_size=count, max_size=count))
        columns[name] = sorted(values) if kind is INT64 and draw(st.booleans()) else values
    ops = st.sampled_from(["insert", "update", *["delete"] * draw(st.booleans())])
    previous, rows = seq, []
    for n in range(count):
        seq += draw(st.integers(1, 3))
        op, row = draw(ops), {name: columns[name][n] for name in names}
        pk = {name: 1 if row[name] == 1 else row[name] for name in key}
        if not key or None in pk.values():
            pk["$rowid"] = draw(INT64)
        rows.append({"commit_seq": seq, "op": op, "pk": pk, "row": None if op == "delete" else row})
    described = [{"name": n, "pk_ordinal": key.index(n) + 1 if n in key else 0} for n in names]
    more = {"bookmark": st.just("7:-3"), "follows": st.just({UUID: "same"})}
    more |= {"keep_history": st.just(True), "snapshot_complete": st.just(True)}
    return (
        TableScript("t", chained=True).batch([{"id": 1}])
        | {"schema_columns": {"columns": described}, "prev_commit_seq": previous, "rows": rows}
        | {"batch_id": UUID, "journal_epoch": UUID}
        | {"first_commit_seq": rows[0]["commit_seq"] if rows else seq + 1}
        | {"last_commit_seq": seq + (not rows)}
        | draw(st.fixed_dictionaries({}, optional=more))
        | ({} if rows else {"snapshot_complete": True})
    )


def queued(batch):
    """A JSON batch as the agent has it before it is encoded."""
    fields = {name: value for name, value in batch.items() if name not in ("rows", "source_table")}
    heading = json.dumps({"source_table": batch["source_table"]})
    return Batch(fields, heading, [json.dumps(row).encode() for row in batch["rows"]])


def packed(*sent):
    return pack_batches([to_columns(queued(batch)) for batch in sent], known=())


def unpacked(payload, limit=LIMIT):
    parts, budget = split_batches(payload, limit)
    return [decode_batch(part, part.own_heading or b"{}", budget) for part in parts]


def essence(batch):
    """By `repr`, which tells 1 from 1.0 and 0.0 from -0.0."""
    rows = [replace(row, pk=dict(sorted(row.pk.items()))) for row in batch.rows]
    return repr(replace(batch, batch_id="", rows=rows, compact=None)), batch.rows.keys


def framed(body, size=LIMIT):
    return pack_numbers(Marker.BATCHES, [size]) + zlib.compress(body, 1, wbits=-15)


def body_of(payload):
    start = next(at for at in range(1, 10) if payload[at] < 0x80) + 1
    return json.loads(zlib.decompress(payload[start:], wbits=-15))


def is_sound_or_refused(payload):
    """Whatever is accepted must also be replayable from staging, where it is JSON."""
    try:
        found = unpacked(payload)
    except Refused:
        return True
    return all(essence(decode(ROWS, each.as_json())) == essence(each) for each in found)


@given(st.lists(batches(), min_size=1, max_size=3))
def test_batches_arrive_as_json_would_bring_them_and_are_staged_so(sent):
    arrived = unpacked(packed(*sent))
    expected = [essence(decode(ROWS, json.dumps(batch).encode())) for batch in sent]
    assert list(map(essence, arrived)) == expected
    assert [essence(decode(ROWS, batch.as_json())) for batch in arrived] == expected


def test_the_documented_example_is_valid():
    page = (Path(__file__).parents[2] / "docs/reference/compact.md").read_text(encoding="utf-8")
    (batch,) = unpacked(framed(page.split("```json")[1].split("```")[0].encode()))
    assert [(row.commit_seq, row.op, row.pk, row.row) for row in batch.rows] == [
        (41, "update", {"id": 7}, {"id": 7, "open": 0.25}),
        (42, "insert", {"id": 8}, {"id": 8, "open": None}),
        (44, "delete", {"id": 3}, None),
    ]


def test_many_upserts_are_decoded_straight_into_columns():
    sent = TableScript("t", chained=True).batch({"id": n, "v": n / 7} for n in range(200))
    (batch,) = unpacked(packed(sent))
    assert batch.rows.pks[7] == '{"id":7}' and batch.rows.columns["v"][7] == 1.0


def test_a_batch_with_a_field_that_the_format_has_no_place_for_stays_json():
    sent = TableScript("t", chained=True).batch([{"id": 1}])
    assert to_columns(queued(sent))
    for change in ({"at": 5}, {"row": {"id": 1, "more": 2}}, {"pk": {"other": 1}}):
        assert not to_columns(queued(sent | {"rows": [sent["rows"][0] | change]}))


@given(batches(), st.data())
def test_a_body_with_any_part_replaced_is_sound_or_refused(sent, data):
    holder = body = body_of(packed(sent))
    while True:
        place = data.draw(
            st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
        )
        if (
            type(holder[place]) not in (list, dict)
            or not holder[place]
            or not data.draw(st.integers(0, 3))
        ):
            break
        holder = holder[place]
    holder[place] = data.draw(JSON | INT64 | st.text("iud"))
    assert is_sound_or_refused(framed(json.dumps(body).encode()))


@given(batches(), st.data(), st.binary(max_size=3))
def test_damaged_bytes_are_sound_or_refused(sent, data, noise):
    payload = packed(sent)
    for text, wrap in ((payload, bytes), (json.dumps(body_of(payload)).encode(), framed)):
        at = data.draw(st.integers(1, len(text)))
        assert is_sound_or_refused(wrap(text[:at] + noise + text[at + 1 :]))
    with pytest.raises(Refused, match="invalid_compact"):
        unpacked(payload[: data.draw(st.integers(1, len(payload) - 1))])


HEADING = json.dumps(body_of(packed(TableScript("t", chained=True).batch([{"id": 1}])))[0][0])
MANY = 2_000_000


def one_batch(ops="i", steps="[1]", columns="[[1]]", more="", heading=HEADING):
    return f'[[{heading},0,null,"{ops}",{steps},{columns}{more}]]'.encode()


BOMBS = {
    "declares too much": (lambda: framed(one_batch(), LIMIT + 1), "payload_too_large"),
    "inflates past what it declares": (lambda: framed(bytes(60_000_000)), "payload_too_large"),
    "names that repeat in each row": (
        lambda: framed(
            one_batch(
                "i" * 4000,
                str([1] * 4000),
                str([[1] * 4000]),
                heading=HEADING.replace('"id"', f'"{"n" * 100_000}"'),
            )
        ),
        "payload_too_large",
    ),
    "batches": (lambda: framed(b"[%s[]]" % (b"[]," * MANY)), "more than 100 items"),
    "rows": (lambda: framed(one_batch(ops="i" * MANY)), "batch_too_many_rows"),
    "steps": (lambda: framed(one_batch(steps=str([1] * MANY))), "`steps` has more than"),
    "columns": (lambda: framed(one_batch(columns=str([[]] * MANY))), "`columns` has more than"),
    "values": (lambda: framed(one_batch(columns=str([[0.5] * 10**6]))), "'id' has more than"),
    "keys": (lambda: framed(one_batch(more="," + str([[]] * MANY))), "`keys` has more than"),
    "fields": (lambda: framed(one_batch(more=f',null,{{"rows":{[[]] * MANY}}}')), "bytes long"),
    "nesting": (lambda: framed(one_batch(columns="[" * MANY + "]" * MANY)), "nested too deeply"),
    "sums": (
        lambda: framed(one_batch("ii", "[1,1]", f'[{{"deltas":[{2**63 - 1},1]}}]')),
        "invalid_number_encoding",
    ),
}


@pytest.mark.parametrize(("make", "reason"), BOMBS.values(), ids=BOMBS)
def test_a_message_past_a_limit_is_refused_in_bounded_memory(make, reason):
    payload = make()
    tracemalloc.start()
    try:
        with pytest.raises(Refused, match=reason):
            unpacked(payload)
        assert tracemalloc.get_traced_memory()[1] < 3 * LIMIT
    finally:
        tracemalloc.stop()


def test_bounds_count_a_message_as_about_its_json():
    sent = TableScript("t", chained=True).batch({"id": n, "note": "x" * 99} for n in range(2000))
    payload, size = packed(sent), len(msgspec.json.encode(sent))
    assert len(payload) < size / 100 and 0.8 * size < expanded_size(payload, LIMIT) < 1.2 * size
    assert expanded_size(payload, 5000) == 5000
    assert expanded_size(b'{"a":1}', 5) == 7


TABLES = st.fixed_dictionaries(
    dict.fromkeys(("published_commit_seq", "buffered_rows", "buffered_bytes"), COUNTS)
    | {"capture_error": st.sampled_from([None] * 9 + ["broken"])}
    | {"behind_ms": st.none() | st.integers(0, 2**40)}
)


@given(st.lists(st.lists(TABLES, min_size=3, max_size=3), min_size=2, max_size=4), st.data())
def test_statuses_and_their_answers_arrive_as_json_would_bring_them(reports, data):
    codec, epoch, last = CompactCodec(), UUID, None
    for number, report in enumerate(reports):
        tables = [
            {"source_table": f"t{n}", "journal_epoch": epoch} | t for n, t in enumerate(report)
        ]
        fields = {"request_kind": "status", "request_id": f"r{number}", "uptime_ms": number}
        sent = messages.compose(STATUS, **fields, instance_id="i", through=number, tables=tables)
        ((_, payload),) = codec.encode([sent])
        is_delta = Marker.STATUS_2.begins(payload)
        last = (
            decode_status_delta(payload).apply_to(last)
            if is_delta
            else decode(*sent._replace(payload=payload))
        )
        assert replace(last, request_id=f"r{number}", compact_version=0) == decode(*sent)

        answer = Receipt(format_version=1, max_payload_bytes=LIMIT, tables=[], compact_version=2)
        for table in last.tables:
            answer.tables.append(
                TableReceipt(
                    source_table=table.source_table,
                    journal_epoch=epoch,
                    server_watermark=data.draw(st.just(table.published_commit_seq) | COUNTS),
                    paused=data.draw(st.booleans()),
                    state_version=data.draw(COUNTS),
                    next=data.draw(st.sampled_from(["continue", "resend", "snapshot"])),
                )
            )
        answer.time = data.draw(st.integers(0, min(t.state_version for t in answer.tables) // 1000))
        ((_, arrived),) = codec.decode([Message(RECEIPT, encode_answer(answer, last))])
        expected = replace(answer, request_id=f"r{number}", compact_version=0)
        assert msgspec.json.decode(arrived, type=Receipt) == expected


@given(st.binary(max_size=40), st.sampled_from([b"\xfa", b"\xff", b"\xfc"]))
def test_stray_bytes_are_refused_as_a_status_and_ignored_as_a_receipt(noise, marker):
    with suppress(Refused):
        assert decode_status_delta((b"\xf9", b"\xfe")[len(noise) % 2] + noise).uptime_ms < 2**63
    assert CompactCodec().decode([Message(RECEIPT, marker + noise)]) == []
