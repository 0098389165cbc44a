"""Real ORMs write to a table that was approved empty. `make check-orms` runs this file.

It installs them under `.venv/orms`, except Debian's ruby-activerecord and ruby-sqlite3. With
RECORD_ORMS=1 it saves what they wrote, for `test_recorded.py`.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from tests.cli.conftest import cli
from tests.device.conftest import gateway
from tests.orms.sales import ORMS, PROGRAMS, RECORDED, check_mirror

__all__ = ["cli", "gateway"]

FOLDER = Path(__file__).parents[2] / ".venv/orms"
QUICK_BUILD = dict.fromkeys(("CFLAGS", "CXXFLAGS", "CGO_CFLAGS"), "-O0")


def run(*command, **environment):
    subprocess.run(command, cwd=FOLDER, check=True, env=os.environ | environment)


@cache
def install(language):
    shutil.copytree(PROGRAMS, FOLDER, dirs_exist_ok=True)
    if language == "python":
        run(sys.executable, "-m", "venv", "python")
        run("python/bin/pip", "install", "--quiet", "-r", "requirements.txt")
    elif language == "node":
        run("npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
        for name in ("sqlite3", "better-sqlite3"):
            if not list((FOLDER / "node_modules" / name).glob("build/Release/*sqlite3.node")):
                run("npm", "rebuild", name, npm_config_build_from_source="true", **QUICK_BUILD)
        # Naming any program as the engine keeps Prisma from downloading one that it does not use.
        unused = {"PRISMA_SCHEMA_ENGINE_BINARY": shutil.which("true"), "CHECKPOINT_DISABLE": "1"}
        run("node_modules/.bin/prisma", "generate", **unused)
    elif language == "go":
        run("go", "build", "-mod=mod", "-o", "with_go", "with_go.go", **QUICK_BUILD)


def program(orm):
    language, *command = {
        "sequelize": ("node", "node", "with_sequelize.js"),
        "typeorm": ("node", "node", "with_typeorm.js"),
        "prisma": ("node", "node", "with_prisma.js"),
        "rails": ("ruby", "ruby", "with_rails.rb"),
        "gorm": ("go", "./with_go", "gorm"),
        "go_sql": ("go", "./with_go", "sql"),
    }.get(orm, ("python", "python/bin/python", "with_python.py", orm))
    install(language)
    return command


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("orm", ORMS)
def test_an_orm_writes_to_a_table_that_was_approved_empty(gateway, cli, orm):
    source, file, command = gateway.source, gateway.app.path, program(orm)
    run(*command, file, "create")
    cli.run("reviews open", source.name, file)
    cli.run("reviews approve --all --source", source.name)
    gateway.start()
    source.wait("device-1")
    run(*command, file, "write")
    source.wait("device-1")
    if os.environ.get("RECORD_ORMS"):
        record(file, RECORDED / f"{orm}.sql")
    check_mirror(source, gateway.db, orm, "sale")
    verified = gateway.verify("sale")
    assert (verified["equal"], verified["device_rows"], verified["misfits"]) == (True, 3, {})


def record(file, to):
    with closing(sqlite3.connect(file)) as database:
        lines = [line for line in database.iterdump() if "_tidegate" not in line]
    own = [each for each in lines if each.startswith(("CREATE TABLE", 'INSERT INTO "sale"'))]
    to.write_text("\n".join(own) + "\n", "utf-8")
