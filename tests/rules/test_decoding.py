"""Whatever the bytes, decoding gives a message or a refusal."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rules.bad_messages import BAD_MESSAGES, ROWS, SAMPLES, batch, nested, samples
from tidegate.schemas.batch import Batch
from tidegate.schemas.decode import decode
from tidegate.schemas.rejections import Refused

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def outcome(channel, payload):
    try:
        return decode(channel, payload)
    except Refused as refused:
        return refused


@pytest.mark.parametrize(
    ("channel", "payload", "code", "word"), BAD_MESSAGES, ids=range(len(BAD_MESSAGES))
)
def test_a_refusal_has_its_code_and_names_its_cause(channel, payload, code, word):
    refused = outcome(channel, payload)
    assert (refused.code, word in refused.detail) == (code, True), refused


def test_the_limits_themselves_are_allowed():
    assert len(decode(ROWS, batch(count=4096)).rows) == 4096
    assert decode(ROWS, batch(nested(28))).rows[0].row["v"] == "[" * 28 + "]" * 28
    assert decode(ROWS, batch("[{" * 50 + '\\"', extra=1)).rows[0].row["v"] == "[{" * 50 + '\\"'


@given(st.sampled_from([(ROWS, batch()), (SAMPLES, samples())]), st.data())
def test_any_value_in_any_field_is_taken_or_refused(valid, data):
    channel, message = valid[0], json.loads(valid[1])
    part = data.draw(st.sampled_from([message, message["rows"][0]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    assert isinstance(outcome(channel, json.dumps(message).encode()), Batch | Refused)


@given(st.integers(0, 600), st.integers(0, 5), st.binary(max_size=5))
def test_damaged_bytes_are_taken_or_refused(at, length, put):
    payload = batch("text", count=2)
    assert isinstance(outcome(ROWS, payload[:at] + put + payload[at + length :]), Batch | Refused)


@pytest.mark.parametrize(
    ("after", "item", "code"),
    [
        (b'"rows": [', b"{},", "batch_too_many_rows"),
        (b'"v": ', b"[", "invalid_json"),
        (b'"columns": [', b'{"name":""},', "invalid_payload"),
        (b'"row": {', b'"%d":0,', "invalid_payload"),
        (b'"pk": {', b'"%d":0,', "invalid_payload"),
    ],
)
def test_input_far_past_a_limit_is_refused_without_building_it(after, item, code):
    count = 1_200_000 // len(item)
    filler = b"".join(item % n for n in range(count // 2)) if b"%" in item else item * count
    payload = batch("marker").replace(after, after + filler)
    outcome(ROWS, batch(count=4097))  # The first refusal of its kind builds a type.
    tracemalloc.start()
    try:
        assert outcome(ROWS, payload).code == code
        assert tracemalloc.get_traced_memory()[1] < 20 * len(payload)
    finally:
        tracemalloc.stop()
