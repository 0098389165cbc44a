"""The shortcuts for nested values agree with building them."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rules.bad_messages import ROWS, batch
from tidegate.schemas.decode import decode
from tidegate.schemas.envelope import check_depth
from tidegate.schemas.rejections import Refused

TEXT = st.text('[]{}"\\10é e', max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([1e22, 0.5]) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=3),
)


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(st.lists(VALUES))
def test_the_depth_is_exact(value):
    text = json.dumps(value).encode()
    check_depth(text, depth(value))
    with pytest.raises(Refused):
        check_depth(text, depth(value) - 1)


@given(st.lists(VALUES), st.booleans())
def test_a_nested_value_becomes_compact_json_with_sorted_keys(value, escaped):
    sent = json.dumps(value, ensure_ascii=escaped, indent=1).encode()
    (row,) = decode(ROWS, batch("@").replace(b'"@"', sent)).rows
    assert row.row["v"] == msgspec.json.encode(value, order="sorted").decode()


@pytest.mark.parametrize("before", range(16_360, 16_390))
def test_the_depth_is_exact_across_slices(before):
    text = b"[" + b"[]," * before + b"[" * 31 + b"]" * 32
    check_depth(text, 32)
    with pytest.raises(Refused):
        check_depth(text, 31)
