"""Reading a mirror a column at a time, and merging digests in bulk, change no result."""

import random
from contextlib import closing
from itertools import product

import pytest

from tidegate.mirror.rules.cells import from_cells, plain_rows
from tidegate.mirror.rules.exact import STYLES, bulk_values, from_column
from tidegate.mirror.rules.mapping import TIME_TYPES, ColumnType, MappedColumn, Mapping
from tidegate.mirror.rules.spellings import DATE_ONLY, Spelling
from tidegate.wire import digests
from tidegate.wire.digests import DigestTree, row_digests

NUMBERS = ["0", "-12", "1.5", "-0", "1e+300", "1.7e308", "NaN", "Infinity", "-Infinity"]
TIMES = [
    f"{day}{clock}{zone}"
    for day in ("2026-02-28", "0001-01-01", "10000-01-01")
    for clock in (" 00:00:00", " 23:59:07", " 10:00:00.5", " 10:00:00.123", " 10:00:00.000001")
    for zone in ("", "+00", "+01", "+05:30", "+00 BC")
] + ["2026-02-28", "2026-02-30", "2026-02 -28", "infinity"]
SPELLINGS = [
    None,
    DATE_ONLY,
    *(
        Spelling(separator, digits, zone, trim)
        for separator, zone in product(" T", ("", "Z", "+02:00"))
        for digits, trim in ((0, ""), (3, ""), (6, "zeros"), (6, "fraction"), (0, "seconds"))
    ),
]


def assert_read_alike(column, pool):
    rng = random.Random(0)
    mixed = [rng.choices([*pool, None], k=3) for _ in range(20)]
    for texts in ([], [None], *([text, None, text] for text in pool), *mixed):
        expected = [from_column(text, column) for text in texts]
        assert repr(list(bulk_values(texts, column))) == repr(expected), column


@pytest.mark.parametrize("kind", sorted(TIME_TYPES))
def test_times_are_read_alike_in_every_spelling(kind):
    for spelling in SPELLINGS:
        assert_read_alike(MappedColumn("c", "c", kind, spelling=spelling), TIMES)


@pytest.mark.parametrize("kind", [ColumnType.TEXT, ColumnType.BIGINT, ColumnType.DOUBLE])
def test_numbers_and_texts_are_read_alike(kind):
    others = [] if kind is ColumnType.DOUBLE else ["", "a", " 1", "1_0", "1-"]
    for style, as_text in product((None, *STYLES.get(kind, ())), (False, True)):
        column = MappedColumn("c", "c", kind, style=style, numbers_as_text=as_text)
        assert_read_alike(column, NUMBERS + others)


def test_rows_are_rebuilt_alike_when_a_column_is_renamed_or_gone():
    columns = [MappedColumn(name.upper(), name, ColumnType.BIGINT) for name in ("b", "gone", "a")]
    mapping, cells = Mapping("t", tuple(columns)), [["1", "2"], [None, "4"]]
    expected = [from_cells(dict(zip("ab", row, strict=True)), None, mapping) for row in cells]
    assert plain_rows("ab", cells, mapping) == expected
    assert plain_rows("ab", cells, Mapping("t", ())) == [{}, {}]


@pytest.mark.parametrize("merged_rows", [1, 7, 1000])
def test_a_tree_keeps_the_first_digest_of_each_key(monkeypatch, merged_rows):
    monkeypatch.setattr(digests, "_MERGED_ROWS", merged_rows)
    rng, expected = random.Random(0), {}
    with closing(DigestTree()) as tree:
        for _ in range(6):
            keys = [str(rng.randrange(100)) for _ in range(rng.randrange(40))]
            tree.add(keys, found := row_digests(keys, [[rng.random() for _ in keys]]))
            added = [(key, digest.hex()) for key, digest in zip(keys, found, strict=True)]
            expected = dict(reversed(added)) | expected
        assert dict(tree.rows("")) == expected
        assert tree.size == len(expected)
