"""A fleet that keeps running, with a few things wrong, for `tidegate demo --keep`."""

import math
import random
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from tidegate.db.connections import connect
from tidegate.local.demo.api import Operator
from tidegate.local.demo.application import Application
from tidegate.local.demo.databases import make_up
from tidegate.local.demo.device import Device
from tidegate.local.endpoints import Endpoints
from tidegate.local.waiting import wait_until

_SITES = {"north": 3, "harbour": 3, "hills": 2}
_POLICY = {
    "offline_after_seconds": 20,
    "tables": {"readings": {"max_pending_rows_per_lineage": 2000}},
}
_STEP_SECONDS = 0.5


def keep_running(endpoints: Endpoints, folder: Path, on_ready: Callable[[], None]) -> None:
    """Run eight pumps until interrupted. Four get into trouble, and a ninth never starts."""
    folder.mkdir()
    with ExitStack() as stack:
        operator = Operator(stack.enter_context(endpoints.api_client()), "waterworks")
        operator.change_policy(_POLICY)
        pumps: list[Device] = []
        for site, number in ((s, n) for s, size in _SITES.items() for n in range(1, size + 1)):
            make_up(path := folder / f"{site}-{number}.db", seed=len(pumps), readings=200)
            application = stack.enter_context(closing(Application(path)))
            account = operator.add_device(path.stem, site=site, model=f"P{4 + number % 2}00")
            pumps.append(Device(application, account, endpoints.mqtt_url, "--status-interval=5"))
            stack.callback(pumps[-1].stop)
        operator.add_device("hills-3", site="hills", model="P500")
        wait_until(lambda: len(operator.lineages()) == 3 * len(pumps), "the pumps do not sync")
        for review in operator.reviews():
            operator.approve(review)
        wait_until(lambda: not any(e.staged_rows for e in operator.lineages()), "rows stay staged")
        _make_trouble(endpoints, operator, pumps)
        on_ready()
        chance = random.Random(0)
        steps = count()
        while True:
            tide = 8 + 5 * math.sin(next(steps) / 60)
            for pump in pumps:
                _write(pump, chance, rows=round(tide + chance.uniform(-3, 3)))
            time.sleep(_STEP_SECONDS)


def _make_trouble(endpoints: Endpoints, operator: Operator, pumps: list[Device]) -> None:
    """One migrates a table, one sends what the mirror refuses, one is paused, and one stops."""
    migrating, refused, paused, stopping = pumps[1], pumps[3], pumps[5], pumps[6]
    with connect(endpoints.postgres_dsn, "demo") as postgres:
        postgres.execute(
            f"""ALTER TABLE {operator.source}.alarms ADD CONSTRAINT has_text CHECK (message <> '');
                CREATE VIEW {operator.source}.mean_pressure AS
                SELECT _device, avg(bar) FROM {operator.source}.readings GROUP BY 1""".encode()
        )
    migrating.application.connection.executescript("ALTER TABLE readings RENAME bar TO pressure")
    refused.application.connection.executescript("INSERT INTO alarms VALUES (NULL, datetime(), '')")
    lineages = {(each.device, each.source_table): each for each in operator.lineages()}
    operator.pause(lineages[paused.name, "settings"], "commissioning")
    stopping.stop()


def _write(pump: Device, chance: random.Random, rows: int) -> None:
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
    readings = [(now, round(chance.gauss(4, 0.3), 2), chance.randbytes(8)) for _ in range(rows)]
    with pump.application.connection as database:
        database.executemany("INSERT INTO readings VALUES (NULL, ?, ?, 1, ?)", readings)
        if chance.random() < 0.02:
            database.execute("INSERT INTO alarms VALUES (NULL, ?, 'pressure low')", [now])
