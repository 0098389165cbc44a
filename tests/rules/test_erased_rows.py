"""Which rows an erased value finds, and what is left of a message without them."""

import json

import pytest

from tidegate.erasure.rows.rules import (
    Change,
    ErasedValue,
    Mark,
    Sieve,
    digest_of,
    is_blank,
    is_to_row,
    with_blanks,
    without_any_match,
)
from tidegate.schemas.decode_batch import decode_rows
from tidegate.schemas.values import Tagged
from tidegate.testing.script import TableScript
from tidegate.wire.stamps import KEY_WAS_FREE, stamp_of_insert

BIRTH, OTHER = stamp_of_insert(5, 100), stamp_of_insert(9, 200)


def sieve(text, device=""):
    return Sieve([ErasedValue("t", device, ("c",), "salt", digest_of(text, "salt"))])


@pytest.mark.parametrize(
    ("typed", "alike", "others"),
    [
        ("42", [42, 42.0, "42"], [420, 42.5, "42 ", None]),
        ("é@x", ["é@x", Tagged(text="é@x".encode())], ["É@x", Tagged(blob="é@x".encode())]),
        ("\\x00ff", [Tagged(blob=b"\0\xff")], [Tagged(blob=b"\xff")]),
        ("", [""], [None, 0]),
    ],
)
def test_a_value_is_found_as_it_is_typed(typed, alike, others):
    assert [v for v in alike + others if sieve(typed).find("till", {"c": v})] == alike
    assert not sieve(typed).find("till", {"d": alike[0]})
    assert not sieve(typed, "another").find("till", {"c": alike[0]})


@pytest.mark.parametrize(
    ("is_present", "change", "is_same"),
    [
        (True, Change("update", (1, 11), 0, False, "db", 0), True),
        (True, Change("update", (1, 9), 0, False, "db", 0), False),
        (False, Change("update", (1, 11), 0, False, "db", 0), False),
        (True, Change("insert", (1, 11), OTHER, False, "db", 0), True),
        (True, Change("insert", (1, 11), OTHER | KEY_WAS_FREE, False, "db", 0), False),
        (True, Change("insert", (2, 1), 0, True, "db", 0), True),
        (True, Change("insert", (2, 1), 0, True, "db", 2), True),
        (True, Change("insert", (2, 1), OTHER, True, "db", 2), False),
        (True, Change("insert", (2, 1), 0, True, "replacement", 2), False),
        (True, Change("insert", (2, 1), 0, True, None, 2), False),
        (False, Change("insert", (2, 1), BIRTH | KEY_WAS_FREE, True, "db", 2), True),
    ],
)
def test_a_mark_covers_one_row_and_not_its_key(is_present, change, is_same):
    mark = Mark("till", 1, "key", 1, 1, 10, BIRTH, "db", is_present)
    assert is_to_row(mark, change) == is_same


def test_a_batch_with_blanks_keeps_its_size_and_its_other_rows():
    batch = TableScript("t").batch([{"id": n, "c": n + 1} for n in range(3)])
    batch["rows"].reverse()
    payload = json.dumps(batch, separators=(",", ":")).encode()
    for cleaned in (with_blanks(payload, [0]), without_any_match(payload, sieve("1"), "till")):
        first, *others = decode_rows(cleaned).rows
        assert (len(cleaned), is_blank(first), first.row) == (len(payload), True, {})
        assert others == list(decode_rows(payload).rows)[1:]
    assert without_any_match(payload[:-2], sieve("1"), "till") is None
    assert without_any_match(payload[:-2], sieve("0"), "till") == payload[:-2]
