"""The command's side, against a stand-in for the API that has its rows in a list."""

import json
import os
import random
import stat
from bisect import bisect_right
from datetime import UTC, datetime
from itertools import count

import msgspec
import pytest

from tests.export.files import everything_in, manifest, read
from tidegate.answers import ApiError
from tidegate.errors import Conflict
from tidegate.export import parquet
from tidegate.export.download import download
from tidegate.export.folder import folder_name, open_folder
from tidegate.export.models import Column, End, Failure, Relation, Rows, Snapshot, Waiting
from tidegate.export.rules import Held, digest_of


class Api:
    """Each table is a list of rows, and a row is a position and a number."""

    def __init__(self, **tables):
        self.tables, self.edit = tables, lambda lines: lines

    def export(self, root, table=None):
        report = download(self._stream, root, "shop", table, lambda *_: None)
        return {each.name: each for each in report.relations}

    def expected(self):
        return {name: sorted(n for _, n in rows) for name, rows in self.tables.items()}

    def _stream(self, body):
        return map(msgspec.json.encode, self.edit(list(self._lines(body))))

    def _lines(self, body):
        held = {e["name"]: Held.parse(e["layout"], e["parts"]).digests for e in body["held"]}
        yield Snapshot(datetime.now(UTC), None, [], list(held.keys() - self.tables))
        for name in [body["table"]] if body["table"] else self.tables:
            digests = held.get(name, {})
            starts = [-1, *sorted(digests)]
            parts = {start: [] for start in starts}
            for at, n in sorted(self.tables[name]):
                row = (at, random.Random(f"{at} {n}").getrandbits(64) - 2**63, n)
                parts[starts[bisect_right(starts, at) - 1]].append(row)
            now = {s: digest_of(len(rows), sum(r[1] for r in rows)) for s, rows in parts.items()}
            kept = [start for start in digests if digests[start] == now[start]]
            sent = [row for start in starts if start not in kept for row in parts[start]]
            yield Relation(
                name, [Column("n", "int64")], "", kept, len(self.tables[name]), len(sent)
            )
            for first in range(0, len(sent), 7):
                yield Waiting()
                yield Rows("".join("{},{},{}\n".format(*row) for row in sent[first : first + 7]))
        yield End()


def found(root):
    folders = (each for each in (root / "shop").iterdir() if each.is_dir())
    return {each.name: sorted(row["n"] for row in read(each)) for each in folders}


def numbered(first, last):
    return [(n, n) for n in range(first, last + 1)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parquet, "PART_ROWS", 5)


@pytest.mark.parametrize("seed", range(5))
def test_any_changes_are_followed_and_a_second_run_writes_nothing(tmp_path, seed):
    chance, numbers, api = random.Random(seed), count(), Api(t=[])
    for _ in range(15):
        low, share = chance.randrange(60), chance.choice([0, 0.2, 1])
        gone = range(low, low + chance.choice([3, 20, 60]))
        rows = [row for row in api.tables["t"] if row[0] not in gone or chance.random() >= share]
        rows += [(chance.choice(gone), next(numbers)) for _ in range(chance.choice([0, 2, 30]))]
        api.tables["t"] = rows
        api.export(tmp_path)
        assert found(tmp_path) == api.expected()
        assert api.export(tmp_path)["t"].written_files == 0


def test_only_the_parts_that_changed_are_written(tmp_path):
    api = Api(t=numbered(1, 48))
    assert api.export(tmp_path)["t"].files == 10
    api.tables["t"] = numbered(1, 11) + numbered(13, 49)
    written = api.export(tmp_path)["t"]
    assert (written.written_rows, written.written_files, written.files) == (8, 2, 10)


def test_a_kill_at_any_step_leaves_one_whole_run_and_the_next_run_recovers(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(real):
        def step(*arguments, **options):
            if next(steps) >= last_step:  # Nor does a killed process clean up.
                raise Killed
            return real(*arguments, **options)

        return step

    seen = []
    for last_step in count():
        root, steps = tmp_path / str(last_step), count()
        api = Api(a=numbered(1, 9), b=numbered(1, 2), dropped=[])
        api.export(root)
        old, api.tables = api.expected(), {"a": numbered(1, 8), "b": [], "new": numbered(1, 1)}
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "link", "unlink", "mkdir", "rmdir", "fsync"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                api.export(root)
                break
            except Killed:
                pass
        left = found(root) if (root / "shop").exists() else None
        seen.append([old, None, api.expected()].index(left))
        api.export(root)
        assert found(root) == api.expected()
        assert [each.name for each in (root / ".tidegate/shop").iterdir()] == ["lock"]
    assert seen == sorted(seen) and seen.count(1) == 1 and {0, 2} < set(seen)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda lines: lines[:-1], "not whole"),
        (lambda lines: lines[:3] + lines[4:], "not whole"),
        (lambda lines: [*lines[:4], Failure(503, "Postgres is busy")], "Postgres is busy"),
        (lambda lines: [*lines[:4], {"kind": "other"}], "cannot read"),
    ],
)
def test_a_broken_stream_changes_nothing(tmp_path, edit, said):
    api = Api(t=numbered(1, 3))
    api.export(tmp_path)
    before, api.tables["t"], api.edit = everything_in(tmp_path), numbered(1, 20), edit
    with pytest.raises(ApiError, match=said):
        api.export(tmp_path)
    assert everything_in(tmp_path) == before


def test_files_that_are_missing_or_damaged_are_written_again(tmp_path):
    api = Api(t=numbered(1, 20))
    api.export(tmp_path)
    first, _, third, _ = sorted((tmp_path / "shop/t").iterdir())
    first.unlink()
    third.write_bytes(third.read_bytes().replace(b"PAR1", b"PAR2"))
    assert api.export(tmp_path)["t"].written_rows == 15, "the second file goes with the third"
    assert found(tmp_path) == api.expected()


def test_one_table_leaves_the_others_as_they_were(tmp_path):
    api = Api(a=numbered(1, 1), b=numbered(1, 1))
    api.export(tmp_path)
    api.tables = {"a": numbered(1, 2), "b": numbered(1, 2)}
    api.export(tmp_path, "b")
    assert found(tmp_path) == {"a": [1], "b": [1, 2]}
    a, b = manifest(tmp_path, "shop")["relations"]
    assert a["exported_at"] != b["exported_at"]


def test_a_file_system_without_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    api = Api(t=numbered(1, 9))
    api.export(tmp_path)
    assert api.export(tmp_path)["t"].written_files == 0
    assert found(tmp_path) == api.expected()


def test_a_folder_keeps_its_permissions(tmp_path):
    api, folders = Api(t=numbered(1, 1)), [tmp_path / "shop", tmp_path / "shop/t"]
    api.export(tmp_path)
    for each in folders:
        each.chmod(0o710)
    api.export(tmp_path)
    assert [stat.S_IMODE(each.stat().st_mode) for each in folders] == [0o710] * 2


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("notes.txt", "mine", "notes.txt is not of this export"),
        ("t/mine.parquet", "mine", "mine.parquet is not of this export"),
        ("export.json", json.dumps({"format_version": 2}), "format 2"),
        ("export.json", "{", "is damaged"),
    ],
)
def test_a_folder_that_is_not_as_an_export_left_it_is_refused(tmp_path, name, text, said):
    api = Api(t=numbered(1, 1))
    api.export(tmp_path)
    (tmp_path / "shop" / name).write_text(text)
    before = everything_in(tmp_path)
    with pytest.raises(Conflict, match=said):
        api.export(tmp_path)
    assert everything_in(tmp_path) == before


def test_two_runs_do_not_share_a_folder(tmp_path):
    with open_folder(tmp_path, "shop"), pytest.raises(Conflict, match="another export"):
        Api().export(tmp_path)


def test_a_name_means_nothing_to_a_path_or_a_glob():
    names = {"..": "%2E%2E", "a/b": "a%2Fb", "x=*": "x%3D%2A", "%2E": "%252E", "größe": "größe"}
    assert {name: folder_name(name) for name in names} == names
