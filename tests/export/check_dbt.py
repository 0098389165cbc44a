"""The example dbt project and the export, through random histories. `make check-dbt` runs this.

The histories restore Postgres, so they have a stack of their own.
"""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.conftest import ROLE_SETTINGS
from tests.export.files import everything_in, export_and_compare
from tests.export.history import RELATIONS, STEPS, Shop
from tests.pipeline.helpers import rows
from tidegate.export import parquet
from tidegate.local.conda import fetch_program
from tidegate.local.control import LocalStack
from tidegate.local.readiness import SERVERS
from tidegate.local.waiting import wait_until

ROOT = Path(__file__).parents[2]
SEEDS = [int(each) for each in os.environ.get("SEEDS", "1 2").split()]

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def stack():
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-dbt-") as folder,
        LocalStack(Path(folder), settings=ROLE_SETTINGS) as started,
    ):
        yield started


class Dbt:
    """Runs a copy of the example as an analyst, who has only the manual's grants."""

    def __init__(self, source, folder):
        self._source, self._folder = source, shutil.copytree(ROOT / "examples/dbt", folder / "dbt")
        self._role, password = f"{source.name}_analyst", secrets.token_hex(8)
        role, name = self._role, source.name
        with psycopg.connect(source.endpoints.postgres_admin_dsn) as admin:
            admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
            admin.execute(f"CREATE SCHEMA {role} AUTHORIZATION {role}")
        with psycopg.connect(source.endpoints.postgres_dsn) as db:
            db.execute(f"GRANT USAGE ON SCHEMA {name} TO {role}")
            db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {name} TO {role}")
        address = conninfo_to_dict(source.endpoints.postgres_dsn)
        self._environment = os.environ | {
            **{"PGHOST": address["host"], "PGPORT": address["port"], "DBT_SCHEMA": role},
            **{"PGDATABASE": address["dbname"], "PGUSER": role, "PGPASSWORD": password},
        }

    def build(self):
        command = [ROOT / ".venv/dbt/bin/dbt", "build", f"--vars=source: {self._source.name}"]
        return subprocess.run(command, cwd=self._folder, env=self._environment).returncode

    def read_through(self):
        with psycopg.connect(self._source.endpoints.postgres_admin_dsn) as db:
            return db.execute(f"SELECT DISTINCT _read_through FROM {self._role}.orders").fetchall()

    def revenue(self):
        with psycopg.connect(self._source.endpoints.postgres_admin_dsn) as db:
            found = db.execute(f"SELECT day, orders, revenue FROM {self._role}.daily_revenue")
            return {day: (orders, revenue) for day, orders, revenue in found}


def revenue_before(shop, end):
    days = defaultdict(lambda: (0, 0))
    for sold_at, total in shop.query("SELECT sold_at, total::text FROM orders__all"):
        if (day := sold_at.date()) < end:
            days[day] = (days[day][0] + 1, days[day][1] + Decimal(total))
    assert days
    return days


def today():
    return datetime.now(UTC).date()


def postgres_program(name, *arguments):
    subprocess.run([fetch_program("postgresql", name), *arguments], check=True)


def restore(stack, dump):
    """Follow docs/how-to/disasters.md, up to the start of the roles."""
    admin = stack.endpoints.postgres_admin_dsn
    with psycopg.connect(admin, dbname="postgres", autocommit=True) as db:
        db.execute("DROP DATABASE tidegate WITH (FORCE)")
        db.execute("CREATE DATABASE tidegate OWNER tidegate")
    postgres_program("pg_restore", "--single-transaction", f"--dbname={admin}", dump)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_and_the_files_equal_postgres(stack, cli, source, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parquet, "PART_ROWS", 4)
    root, dump = tmp_path / "out", tmp_path / "dump"

    def compare():
        export_and_compare(cli, source, root, RELATIONS)
        left = everything_in(root)
        assert [value for value in shop.erased if value in left] == []

    def compare_model():
        assert dbt.build() == 0
        assert dbt.revenue() == revenue_before(shop, today())

    with Shop(source, tmp_path, seed) as shop:
        shop.open()
        dbt, steps = Dbt(source, tmp_path), [*STEPS, *shop.random.choices(STEPS, k=12)]
        shop.random.shuffle(steps)
        dumped_at = shop.random.randrange(5, 15)
        for number, step in enumerate(steps):
            print(number, step)
            if number == dumped_at:
                admin = stack.endpoints.postgres_admin_dsn
                postgres_program("pg_dump", "--format=custom", f"--file={dump}", admin)
            shop.take(step)
            compare()
            if number % 4 == 0:
                compare_model()

        roles = [part for part in stack.parts if part not in SERVERS]
        for role in roles:
            stack.take_down(role, signal.SIGTERM)
        restore(stack, dump)
        for role in roles:
            stack.bring_up(role)
        stack.wait_ready()
        compare()
        shop.take("sell")
        compare()
        compare_model()


def test_a_day_is_there_only_once_it_is_complete(source, db, tmp_path):
    with Shop(source, tmp_path, seed=0) as shop:
        shop.open()
        dbt, late = Dbt(source, tmp_path), shop.tills[0]
        late.agents[-1].kill()
        # As if it had gone offline three days ago.
        db.execute(
            "UPDATE tidegate.edge_table_lineages SET proof = NULL,"
            " complete_through = now() - interval '3 days' WHERE id = %s",
            [source.lineage("orders", late.account["name"])["id"]],
        )
        ((now,),) = db.execute("SELECT now()")
        settled = "SELECT FROM _source WHERE settled_through > %s"
        wait_until(lambda: db.execute(settled, [now]).rowcount, "nothing settles", 60)
        assert dbt.build() == 0
        first = dbt.read_through()
        assert (dbt.build(), dbt.read_through()) == (0, first), "no row is read again"
        complete = revenue_before(shop, today() - timedelta(days=3))
        assert dbt.revenue() == complete != revenue_before(shop, today())

        source.device("unproven").send("other", rows(1, 1))
        source.lineage("other", "unproven")
        assert dbt.build() == 1
        assert dbt.revenue() == complete
