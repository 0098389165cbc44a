"""A schema that is approved from a sample file is the one that the agent then sends."""

import sqlite3
from contextlib import closing

import pytest

from tests.cli.terminal import Terminal

SCHEMA = """
    CREATE TABLE "Bestellungen ü" (
        id INTEGER PRIMARY KEY, at DATETIME NOT NULL, phone TEXT, total REAL, raw,
        digits GENERATED ALWAYS AS (length(phone)));
    INSERT INTO "Bestellungen ü" VALUES (1, '2026-01-02T03:04:05Z', '555', 2.0, x'00');
    CREATE TABLE empty (a, b TEXT);
    CREATE TABLE secrets (key TEXT);
"""
CONFIG = """exclude_tables = ["secrets"]
[tables."Bestellungen ü"]
exclude_columns = ["phone"]
"""


def test_a_rollout_finds_its_schemas_approved(gateway, tmp_path):
    source, sample, config = gateway.source, tmp_path / "sample ?#.db", tmp_path / "agent.toml"
    cli = Terminal(source.endpoints.api_url, source.endpoints.api_token)
    config.write_text(CONFIG, encoding="utf-8")
    with closing(sqlite3.connect(sample)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {SCHEMA}")
    before = sample.read_bytes()
    opened = cli.json("reviews open --config", config, source.name, sample)
    assert list(opened[0]["sample_rows"][0]) == ["id", "at", "total", "raw"]
    assert (sample.read_bytes(), list(tmp_path.glob("sample*-*"))) == (before, [])
    cli.run("reviews approve --all --source", source.name)

    gateway.app.run(f"{SCHEMA} INSERT INTO empty VALUES (1, 'b')")
    gateway.start(f"--config={config}")
    for table in ("Bestellungen ü", "empty"):
        source.lineage(table, status="active", staged_rows=0, server_watermark=1)
    assert [each["id"] for each in source.items("/schema-reviews")] == [e["id"] for e in opened]
    assert source.mirror("Bestellungen ü")[0]["_exact"] is None


@pytest.mark.parametrize(
    ("content", "flags", "said"),
    [
        (b"id,v\n1,a\n" * 100, [], "as a SQLite database"),
        (b"", [], "has no table"),
        (None, ["--exclude-column=secrets.kee"], "secrets would not sync"),
    ],
)
def test_a_sample_that_cannot_be_used_is_refused_with_the_cause(tmp_path, content, flags, said):
    sample = tmp_path / "sample.db"
    if content is None:
        with closing(sqlite3.connect(sample)) as db:
            db.executescript(SCHEMA)
    else:
        sample.write_bytes(content)
    result = Terminal(None, None).run("reviews open plant", sample, *flags, status=None)
    assert result.exit_code in (1, 2) and said in result.output
