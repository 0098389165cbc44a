"""What real ORMs wrote in `make check-orms`, sent to tables that were approved empty."""

import sqlite3
from contextlib import closing

from tests.cli.conftest import cli
from tests.device.conftest import gateway
from tests.orms.sales import ORMS, RECORDED, check_mirror

__all__ = ["cli", "gateway"]


def statements(orm):
    """Return the CREATE and the INSERTs, for a table that has the ORM's name."""
    create, _, inserts = (RECORDED / f"{orm}.sql").read_text("utf-8").partition(";\n")
    return create.replace("sale", orm, 1), inserts.replace('INTO "sale"', f"INTO {orm}")


def test_each_orms_rows_get_the_right_types_and_no_null(gateway, cli):
    source = gateway.source
    with closing(sqlite3.connect(gateway.app.path, timeout=30)) as database:
        for orm in ORMS:
            database.execute(statements(orm)[0])
        cli.run("reviews open", source.name, gateway.app.path)
        cli.run("reviews approve --all --source", source.name)
        gateway.start()
        database.executescript("".join(statements(orm)[1] for orm in ORMS))
    source.wait("device-1")
    for orm in ORMS:
        check_mirror(source, gateway.db, orm, orm)
        assert gateway.is_equal(orm), orm
