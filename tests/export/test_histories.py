"""After every kind of change the files equal Postgres. `make check-dbt` runs random histories."""

from tests.export.files import everything_in, export_and_compare
from tests.export.history import RELATIONS, STEPS, Shop
from tidegate.export import parquet


def test_the_files_follow_every_kind_of_change(cli, source, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PART_ROWS", 4)
    root = tmp_path / "out"
    with Shop(source, tmp_path, seed=1) as shop:
        shop.open()
        export_and_compare(cli, source, root, RELATIONS)
        for step in STEPS:
            before, erased = everything_in(root), set(shop.erased)
            shop.take(step)
            written = export_and_compare(cli, source, root, RELATIONS)["orders__all"]
            after = everything_in(root)
            assert all(value in before for value in shop.erased - erased), step
            assert not any(value in after for value in shop.erased), step
            if step == "sell":
                assert 0 < written["written_rows"] < written["rows"]
    assert len(shop.erased) == 3
