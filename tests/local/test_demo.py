"""`tidegate demo`, on the shared stack. `.ci/run` also runs it on a stack of its own."""

import re
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest
from typer.testing import CliRunner

from tidegate.local.demo.story import Story
from tidegate.local.process import TIDEGATE
from tidegate.ui.cli.main import app

AWKWARD = """
PRAGMA journal_mode = WAL;
CREATE TABLE "[red]a ""b\x1b[2J" (k TEXT PRIMARY KEY, at DATETIME, n INTEGER, price NUMERIC(6, 2));
WITH RECURSIVE each (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM each WHERE i < 60)
INSERT INTO "[red]a ""b\x1b[2J"
SELECT 'key ' || i, datetime(i * 1e7, 'unixepoch'), iif(i % 7, i, 'seven'), i / 4.0 FROM each;
CREATE TABLE keyless (value, twice AS (value * 2));
INSERT INTO keyless VALUES (1), (1), (1.0), (x'00'), (9e999), (CAST(x'ff00' AS TEXT)), (NULL);
CREATE TABLE empty (id INTEGER PRIMARY KEY);
CREATE TRIGGER guard BEFORE DELETE ON keyless BEGIN SELECT raise(ABORT, 'never'); END;
"""


def demo(*arguments):
    command = [*TIDEGATE, "demo", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=280)


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_the_made_up_fleet_pauses_resumes_and_ends_equal(stack):
    result = demo("--data-dir", stack.data_dir)
    assert result.returncode == 0, result.stdout + result.stderr
    story = [
        *["PAUSED readings on pump-[123]"] * 3,
        "Meanwhile alarms kept syncing, to 300 rows",
        r"pump-1 is holding back [23],\d{3} rows of readings",
        "RESUMED readings on pump-1, pump-2, pump-3",
        "PRUNED 9,000 rows of readings: the mirror has 9,000,"
        " and readings__all still has all 18,000",
        "PUBLISHED 500 prices from Postgres, and changed one: every device has them",
        "all 9 tables and 9,912 rows are equal",
    ]
    assert re.search(".*".join(story), result.stdout, re.DOTALL), result.stdout


def test_an_awkward_database_ends_equal_and_is_left_untouched(stack, tmp_path):
    path = database(tmp_path / "it's 100%?.db", AWKWARD)
    before = path.read_bytes()
    result = demo(path, "--data-dir", stack.data_dir)
    assert result.returncode == 0, result.stdout + result.stderr
    assert 'PAUSED [red]a "b\\x1b[2J on device-1' in result.stdout
    assert "\x1b" not in result.stdout
    assert "all 3 tables and 37 rows are equal" in result.stdout
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_any_difference_fails_the_demo_and_is_shown(stack, tmp_path, monkeypatch):
    damage = {
        "changed": "UPDATE {} SET value = value + 1e-15",
        "lost": "DELETE FROM {}",
        "retyped": """UPDATE {} SET _exact = '{{"value": 1}}'""",
        "sound": "SELECT FROM {}",
    }
    script = "".join(
        f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, value REAL);"
        f"INSERT INTO {name} VALUES (1, 1.0);"
        for name in damage
    )
    judge = Story.judge

    def judge_after_damage(story):
        with psycopg.connect(stack.endpoints.postgres_dsn) as connection:
            for table, statement in damage.items():
                connection.execute(statement.format(f"{story.source}.{table}"))
        return judge(story)

    monkeypatch.setattr(Story, "judge", judge_after_damage)
    path = database(tmp_path / "app.db", script)
    result = CliRunner().invoke(app, ["demo", str(path), f"--data-dir={stack.data_dir}"])
    assert result.exit_code == 1
    assert "FAILED: 3 of 4 tables differ" in result.output
    assert "lost on device-1 differs. Rows: 1 only in SQLite, 0 only in the mirror" in result.output
    assert "only in the mirror: {'id': 1, 'value': 1.000000000000001}" in result.output
    assert "only in the mirror: {'id': 1, 'value': 1}" in result.output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file or directory"),
        (b"id,name\n" * 100, "file is not a database"),
        (b"", "has no table to mirror"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line_before_anything_starts(tmp_path, content, cause):
    path = tmp_path / "app.db"
    if content is not None:
        path.write_bytes(content)
    result = CliRunner().invoke(app, ["demo", str(path)])
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert str(path) in line
    assert line.endswith(cause)
