"""Messages that are refused for what they say, each with its code and a word of its detail."""

import json
from datetime import UTC, datetime

from tidegate.testing.script import TableScript

ROWS, SAMPLES, REQUEST = "sync/rows/batch", "sync/telemetry/batch", "sync/ingest/request"


def batch(value=0, count=1, without=None, **fields):
    made = TableScript("t").batch([{"id": n, "v": value} for n in range(count)]) | fields
    made.pop(without, None)
    return json.dumps(made).encode()


def samples(**fields):
    made = TableScript("s").telemetry({datetime(2026, 1, 1, tzinfo=UTC): {"c": 1}}, **fields)
    return json.dumps(made).encode()


def change(**fields):
    return [{"commit_seq": 1, "op": "insert", "pk": {"id": 1}, "row": {"id": 1}} | fields]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


BAD_MESSAGES = [
    (ROWS, b"", "invalid_json", "truncated"),
    (ROWS, b"{oops", "invalid_json", "byte 1"),
    (ROWS, b"[1]", "invalid_json", "object"),
    (ROWS, batch("marker").replace(b"marker", b"\xff"), "invalid_json", "UTF-8"),
    (ROWS, batch().replace(b'"name": "v"', b'"name": "\xff"'), "invalid_json", "UTF-8"),
    (ROWS, batch(nested(29)), "invalid_json", "32"),
    (ROWS, b'{"a":' * 100_000, "invalid_json", "32"),
    (ROWS, batch(without="source_table"), "invalid_payload", "source_table"),
    (ROWS, batch(rows=change(commit_seq="1")), "invalid_payload", "rows[0].commit_seq"),
    (ROWS, batch(rows=change(op="merge")), "invalid_payload", "rows[0].op"),
    (ROWS, batch(rows=change(row=None)), "invalid_payload", "rows[0].row"),
    (ROWS, batch(rows=change(pk={})), "invalid_payload", "rows[0].pk"),
    (ROWS, batch({"$blob": "not base64"}), "invalid_payload", "rows[0].row.v"),
    (ROWS, batch(last_commit_seq=9), "invalid_payload", "last_commit_seq"),
    (ROWS, batch(source_table="a\0b"), "invalid_payload", "source_table"),
    (ROWS, batch(rows=change(row={f"c{n}": 1 for n in range(2001)})), "invalid_payload", "2000"),
    (ROWS, batch(without="format_version"), "invalid_format_version", "missing"),
    (ROWS, batch(format_version=0), "invalid_format_version", "0"),
    (ROWS, batch(format_version=2), "unsupported_format_version", "2"),
    (ROWS, batch(fleet_id=None), "envelope_unstripped_tenant_fields", "fleet_id"),
    (ROWS, batch(batch_id="6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10"), "invalid_batch_id", "6f1c"),
    (ROWS, batch(count=4097), "batch_too_many_rows", "4096"),
    (ROWS, batch(float("nan")), "invalid_number_encoding", "NaN"),
    (ROWS, batch(float("-inf")), "invalid_number_encoding", "Infinity"),
    (SAMPLES, samples(row_count=2), "row_count_mismatch", "2"),
    (SAMPLES, samples(cursor_end_ts="2027-01-01T00:00:00Z"), "cursor_timestamp_mismatch", "end"),
    (
        SAMPLES,
        samples(rows=[{"ts": "2026-01-01T00:00:00Z", "row_id": 1, "fields": {}}]),
        "invalid_row_id",
        "rows[0]",
    ),
    (SAMPLES, samples(rows=[{"ts": "noon", "fields": {}}]), "invalid_payload", "rows[0].ts"),
    (
        REQUEST,
        b'{"format_version":1,"request_kind":"url_request"}',
        "unsupported_request_kind",
        "url",
    ),
    (REQUEST, b'{"format_version":1,"request_kind":"finalize"}', "unsupported_request_kind", "fin"),
    ("sync/ingest/ack", b'{"format_version":1}', "invalid_payload", "control_id"),
]
