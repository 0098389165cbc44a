"""Puts a source's completeness, jobs and publications in a known state, for the screens' tests."""

from contextlib import contextmanager

from tests.pipeline.helpers import drained, rows, start_syncing
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.lineages.removal import Removal


def complete_through(source, db, lags):
    """Add devices that are complete through so long ago. With None, one cannot prove it."""
    for place, (name, lag) in enumerate(lags.items()):
        device = source.device(name)
        device.send("t", rows(0, 0))
        if not place:
            source.approve("t")
        db.execute(
            "UPDATE tidegate.edge_table_lineages SET complete_through = now() - %s::interval"
            " WHERE id = %s",
            [lag, drained(source, device)["id"]],
        )


def removal(source, db, mirrors):
    """Leave the removal of device-1's rows from these mirrors to a worker, and return the job."""
    scope = Scope(source.call("GET", f"/sources/{source.name}")["id"], source.name, "t", "device-1")
    return jobs.create(db, scope, Removal(mirrors), "ada#1")


@contextmanager
def stuck_job(source, device, db):
    """Have a removal of three rows fail, with `not today`, until the block ends."""
    start_syncing(source, device, first=rows(1, 3))
    db.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE 'not today'; END $$;"
        " CREATE TRIGGER refuse BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    try:
        yield removal(source, db, {"t": ["t"]})
    finally:
        db.execute("DROP FUNCTION refuse CASCADE")


@contextmanager
def publish(source, db, **options):
    """Publish `prices`, with one row."""
    db.execute("CREATE TABLE prices AS SELECT 1 AS sku, 100 AS cents")
    tables = [{"from": f"{source.name}.prices", "key": ["sku"]}]
    path = f"/sources/{source.name}/publications"
    source.call("POST", path, {"name": "prices", "tables": tables, **options})
    try:
        yield f"{path}/prices"
    finally:
        db.execute("DROP TABLE prices")
