"""A real subscriber of logical replication follows history tables and partitions."""

from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.sql import Literal

from tests.consumers.following import documented
from tests.pipeline.conftest import empty_database
from tests.pipeline.kept import ago
from tidegate.local.waiting import wait_until

PAGE = "how-to/logical-replica.md"


class Replica:
    """Another database of the same server, which subscribes to one source."""

    def __init__(self, source, exits, *, via_root):
        self.source, self.name, dsn = source, source.name, source.endpoints.postgres_admin_dsn
        self.primary = exits.enter_context(psycopg.connect(dsn, autocommit=True))
        made = psycopg.conninfo.conninfo_to_dict(
            exits.enter_context(empty_database(source.endpoints))
        )
        self.db = psycopg.connect(make_conninfo(dsn, dbname=made["dbname"]), autocommit=True)
        exits.enter_context(self.db)
        publish = documented(PAGE, "sql", "CREATE PUBLICATION", source).replace("shop", self.name)
        self.primary.execute(publish.replace("true", str(via_root)))
        exits.callback(self.primary.execute, f"DROP PUBLICATION {self.name}")
        # On one server, the subscription would wait for itself to make the slot.
        self.primary.execute(
            "SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self.name]
        )
        self.db.execute(
            f"CREATE SCHEMA {self.name}; CREATE SUBSCRIPTION {self.name} CONNECTION"
            f" {Literal(dsn).as_string()} PUBLICATION {self.name} WITH (create_slot = false)"
        )
        exits.callback(self.db.execute, f"DROP SUBSCRIPTION {self.name}")

    def approve(self, review_id, **choices):
        """Do as the manual says: the review's DDL, the approval, and then a refresh."""
        path = f"/schema-reviews/{review_id}"
        for statement in self.source.call("POST", f"{path}/preview", choices)["ddl"]:
            self.db.execute(statement.encode())
        self.source.call("POST", f"{path}/approve", choices)
        self.refresh()

    def refresh(self):
        self.db.execute(documented(PAGE, "sql", "REFRESH", self.source).replace("shop", self.name))

    def catch_up(self, table, count):
        query = f"SELECT to_jsonb(t) FROM {self.name}.{table} t ORDER BY _key, _seq"

        def both():
            return [each.execute(query).fetchall() for each in (self.primary, self.db)]

        def is_equal():
            first, second = both()
            return first == second and len(first) == count

        wait_until(is_equal, lambda: f"the primary and the replica have {both()}", 60, 0.2)


@pytest.fixture
def exits(source):
    with ExitStack() as made:
        yield made


def send_readings(source, device, **ages):
    rows = [{"id": name, "at": ago(days)} for name, days in ages.items()]
    device.send("r", rows, keep_history=True, declared_types={"at": "DATETIME"})
    device.status()


def partitions(db):
    return db.execute("SELECT FROM pg_inherits WHERE inhparent = 'r'::regclass").rowcount


def test_a_reviews_ddl_prepares_the_replica_for_the_history_table(source, exits):
    replica, device = Replica(source, exits, via_root=True), source.device()
    device.send("t", [{"id": n, "v": n, "_op": "a clash"} for n in range(4)])
    replica.approve(source.review("t")["id"])
    device.send("t", deletes=[{"id": 0}])
    replica.catch_up("t__history", 1)

    device.table("t").columns["more"] = "TEXT"
    device.send("t", [{"id": 1, "v": 1, "_op": "", "more": "x"}], deletes=[{"id": 1}])
    replica.approve(review := source.review("t")["id"])
    replica.catch_up("t__history", 2)
    replica.approve(review, columns={"more": {"name": "extra"}})
    device.send("t", deletes=[{"id": 2}])
    replica.catch_up("t__history", 3)
    replica.catch_up("t", 1)


def test_new_and_expired_partitions_reach_the_replica(source, db, exits):
    replica, device = Replica(source, exits, via_root=True), source.device()
    send_readings(source, device, fresh=0)
    replica.approve(source.review("r")["id"], partition={"column": "at"})
    first = partitions(db)
    send_readings(source, device, old=100, older=200)
    wait_until(lambda: partitions(db) == first + 2, "no partitions are made")
    replica.catch_up("r", 3)

    source.set_policy(tables={"r": {"retention": {"column": "at", "days": 30}}})
    wait_until(lambda: partitions(db) == first, "the partitions stay")
    replica.catch_up("r", 1)


def test_no_partition_is_made_that_would_stall_the_replica(source, db, exits):
    def said():
        (table,) = source.call("GET", f"/sources/{source.name}/devices/device-1/why")["tables"]
        return " ".join(line for each in table["findings"] for line in each["details"])

    replica, device = Replica(source, exits, via_root=False), source.device()
    send_readings(source, device, fresh=0)
    replica.approve(source.review("r")["id"], partition={"column": "at"})
    first = partitions(db)
    send_readings(source, device, old=100)
    fix = f"ALTER PUBLICATION {source.name} SET (publish_via_partition_root = true)"
    wait_until(lambda: fix in said(), said)
    send_readings(source, device, older=101)
    replica.catch_up("r", 3)
    assert partitions(db) == first

    replica.primary.execute(fix)
    replica.db.execute(
        f"ALTER SUBSCRIPTION {source.name} REFRESH PUBLICATION WITH (copy_data = false)"
    )
    wait_until(lambda: partitions(db) > first, "no partition is made")
    send_readings(source, device, oldest=102)
    replica.catch_up("r", 4)
