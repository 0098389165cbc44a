"""The real `drizzle-kit push`. `make check-drizzle` installs it and runs this file."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.device.application import query
from tests.device.test_migration_tools import MANUAL, OWN_OBJECTS
from tidegate.device.commands.check import check
from tidegate.device.settings.selection import Rules

MODULES = Path(__file__).parents[3] / ".venv/drizzle/node_modules"
FILTER = re.search(r"```ts\n(.*?)\n```", MANUAL, re.DOTALL)[1]
CONFIG = """
export default { dialect: "sqlite", schema: "schema.ts", dbCredentials: { url: "app.db" }, %s };
"""
SCHEMA = """
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
export const t = sqliteTable("t", { id: integer().primaryKey(), %s });
"""


@pytest.fixture
def push(rig):
    """Pushes a schema. The table is synced with one row, and the agent is stopped."""
    folder = rig.app.path.parent
    (folder / "node_modules").symlink_to(MODULES)

    def push(columns, setting=FILTER):
        (folder / "drizzle.config.ts").write_text(CONFIG % setting)
        (folder / "schema.ts").write_text(SCHEMA % columns)
        subprocess.run([MODULES / ".bin/drizzle-kit", "push", "--force"], cwd=folder, check=True)
        rig.app.disconnect()

    push("v: text()")
    rig.app.run("INSERT INTO t VALUES (1, 'one')")
    rig.sync()
    rig.kill()
    return push


def test_with_the_filter_that_check_prints_the_journal_stays(rig, push):
    assert FILTER in map(str.strip, check(rig.app.path, Rules(), None).notes)
    before = query(rig.app.path, OWN_OBJECTS)
    push("v: text(), added: text()")
    assert query(rig.app.path, OWN_OBJECTS) == before
    rig.app.run("INSERT INTO t VALUES (2, 'two', 'new')")
    rig.sync()


def test_without_it_writes_fail_until_the_agent_has_run(rig, push):
    push("v: text()", setting="")
    assert "no such table" in rig.app.attempt("INSERT INTO t VALUES (2, 'two')")
    rig.sync()
    rig.app.run("SELECT * FROM t; INSERT INTO t VALUES (2, 'two')")
    rig.sync()
