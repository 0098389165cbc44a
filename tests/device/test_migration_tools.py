"""Real migration tools, run on a database that the agent captures, as the manual says to."""

import re
import subprocess
import sys
from pathlib import Path

import alembic as alembic_package
import pytest
import sqlalchemy

from tests.device.application import contents, query
from tests.device.test_conditions import reported
from tidegate.device.commands.check import check
from tidegate.device.settings import selection
from tidegate.device.settings.selection import Rules

MANUAL = (Path(__file__).parents[2] / "docs/how-to/migration-tools.md").read_text()
OWN_OBJECTS = "SELECT sql FROM sqlite_master WHERE name GLOB '_tidegate_*' ORDER BY name"

ALEMBIC_ENV = """
import sqlalchemy as sa
from alembic import context
target_metadata = sa.MetaData()
sa.Table("t", target_metadata, sa.Column("id", sa.Integer, primary_key=True), {columns})
with sa.create_engine("sqlite:///app.db").begin() as connection:
    {configure}
    context.run_migrations()
"""
ALEMBIC = """
from alembic import command, config
settings = config.Config()
settings.set_main_option("script_location", "alembic")
command.revision(settings, autogenerate=True)
command.upgrade(settings, "head")
"""
DJANGO = """
import django
from django.conf import settings
from django.core.management import call_command
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "app.db"}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["shop"])
django.setup()
call_command("makemigrations", "shop")
call_command("migrate")
from shop.models import Sale
Sale.objects.create(day="2026-01-02")
"""
DJANGO_MODELS = """
from django.db import models
from django.db.models.functions import ExtractYear
class Sale(models.Model):
    day = models.DateField()
    year = models.GeneratedField(
        expression=ExtractYear("day"), output_field=models.IntegerField(), db_persist=False
    )
"""


def run_python(rig, program):
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=rig.app.path.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture
def alembic(rig):
    """Migrates `t` to the given text columns, with the manual's filter or with none."""
    folder = rig.app.path.with_name("alembic")
    (folder / "versions").mkdir(parents=True)
    template = Path(alembic_package.__file__).with_name("templates") / "generic/script.py.mako"
    (folder / template.name).write_text(template.read_text())

    def migrate(*names, is_filtered=True):
        lines = re.search(r"```python\n(.*?)\n```", MANUAL, re.DOTALL)[1].splitlines()
        configure = "".join(line for line in lines if is_filtered or "include_name" not in line)
        configure = configure.replace("connection=", "render_as_batch=True, connection=")
        columns = ", ".join(f"sa.Column('{name}', sa.Text)" for name in names)
        (folder / "env.py").write_text(ALEMBIC_ENV.format(columns=columns, configure=configure))
        run_python(rig, ALEMBIC)

    migrate("a")
    rig.app.run("INSERT INTO t VALUES (1, 'one')")
    rig.settle()
    return migrate


def write_and_compare(rig):
    rig.app.run("SELECT * FROM t; INSERT INTO t(b) VALUES ('new')")
    rig.settle()
    assert set(rig.cloud.lineages) == {"t"}
    assert rig.mirrored("t") == contents(rig.app.path, "t")


def test_alembic_with_the_filter_that_check_prints_leaves_the_journals(rig, alembic):
    (printed,) = [n for n in check(rig.app.path, Rules(), None).notes if "include_name" in n]
    assert printed.strip() in MANUAL
    before = query(rig.app.path, OWN_OBJECTS)
    alembic("a", "b")
    assert query(rig.app.path, OWN_OBJECTS) == before
    write_and_compare(rig)
    alembic("b")  # A batch migration, which rebuilds the table.
    write_and_compare(rig)


def test_alembic_without_the_filter_completes_and_the_agent_repairs_its_journal(rig, alembic):
    alembic("a", "b", is_filtered=False)
    rig.settle()
    write_and_compare(rig)


def test_sqlalchemy_creates_elsewhere_what_it_reflected(rig):
    rig.app.run("CREATE TABLE t(a TEXT, b INT, PRIMARY KEY (a, b))")
    rig.sync()
    metadata, copy = sqlalchemy.MetaData(), rig.app.path.with_name("copy.db")
    for action, path in ((metadata.reflect, rig.app.path), (metadata.create_all, copy)):
        action(sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool))
    assert len(query(copy, OWN_OBJECTS)) == 1


def test_django_migrates_and_its_own_function_costs_one_column(rig):
    models = rig.app.path.with_name("shop") / "models.py"
    models.parent.mkdir()
    models.with_name("__init__.py").touch()
    for fields in ("", "    total = models.IntegerField(default=7)\n"):  # It rebuilds the table.
        models.write_text(DJANGO_MODELS + fields)
        run_python(rig, DJANGO)
        rig.settle()
    assert rig.cloud.rows("shop_sale") == [
        {"id": n, "day": "2026-01-02", "total": 7} for n in (1, 2)
    ]
    assert reported(rig) == {
        ("column_withheld", "shop_sale", "year"),
        ("table_unsupported", "django_migrations", None),
    }


def test_a_tools_table_is_synced_only_if_it_is_asked_for_or_already_was(rig, monkeypatch):
    rig.app.run("CREATE TABLE alembic_version(version_num)")
    with monkeypatch.context() as earlier_agent:
        earlier_agent.setattr(selection, "tool_of", lambda table: None)
        rig.settle()
    rig.app.run("CREATE TABLE django_migrations(name); INSERT INTO alembic_version VALUES ('a')")
    for _ in range(2):
        rig.start()
        rig.settle()
    assert set(rig.cloud.lineages) == {"alembic_version"}
    assert rig.cloud.rows("alembic_version") == [{"version_num": "a"}]
    assert [each.syncs for each in check(rig.app.path, Rules(), None).tables] == [True, False]
    rig.start(rules=Rules(["*", "django_migrations"]))
    rig.sync()
