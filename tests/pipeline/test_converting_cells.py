"""A retype converts a page of cells at once. Postgres must get what it would cell by cell."""

from itertools import permutations

from tidegate.mirror.rules.cells import Cell, convert_cell
from tidegate.mirror.rules.exact import exact_json, to_column, with_type
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn
from tidegate.mirror.schema.conversion import convert_cells
from tidegate.mirror.tables import array_literal

PAGES = [
    [None],
    [0, 1, None],
    [-(2**63), 2**63 - 1, 2**53 + 1],
    [5.0, -0.0, 1e-7, 0.1 + 0.2, None],
    [1.5, 1e22],
    ["12", "007", "1.50"],
    ["2026-01-02 03:04:05", None, "1969-12-31 23:59:59"],
    ["2026-01-02 03:04:05", "2026-01-02T03:04:05.1234567", "soon"],
    ["2026-01-02"],
    ["03:04:05"],
    ["0198c0de-0000-7000-8000-00000000abcd"],
    ['{"a":1}', '["\\"","two\\nlines"]'],
    ["null", "NULL", "", "two\nlines", 'a "quote" and a \\'],
]


def test_a_page_is_converted_as_each_of_its_cells_would_be(db):
    def stored(texts, kind):
        query = f"SELECT t::{kind}::text FROM unnest(%s::text[]) AS t".encode()
        return [text for (text,) in db.execute(query, [array_literal(texts)])]

    for was, kind in permutations(ColumnType, 2):
        old = MappedColumn("v", "v", was, "NUMERIC")
        new = with_type(old, MappedColumn("v", "v", kind))
        for values in PAGES:
            texts, fit = zip(*(to_column(each, old) for each in values), strict=True)
            exact = [None if f else exact_json({"v": v}) for v, f in zip(values, fit, strict=True)]
            fields = [stored(texts, was), exact, [None] * len(values)]
            singly = [convert_cell(each, old, new, has_residue=True) for each in map(Cell, *fields)]

            together, *rest = convert_cells(fields, old, new, has_residue=True)

            case = (was, kind, values)
            assert stored(together, kind) == stored([each.text for each in singly], kind), case
            assert list(zip(*rest, strict=True)) == [each[1:] for each in singly], case
