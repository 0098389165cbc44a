"""A table of readings with `keep_history`, in a `Rig`."""

from datetime import UTC, datetime, timedelta

from tidegate.ingest.transaction import ingest
from tidegate.mirror.rules.mapping import Choices
from tidegate.retention.maintenance import MirrorMaintenance
from tidegate.reviews import service as decisions
from tidegate.reviews import store as reviews
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy
from tidegate.testing.script import TableScript


def ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%d %H:%M:%S}"


def readings(**ages):
    """Rows by id, each with a time so many days ago."""
    return [{"id": name, "at": ago(days), "v": 1} for name, days in ages.items()]


def set_policy(rig, **fields):
    sources.set_policy(rig.db, rig.source, Policy(materialization_failure_limit=1, **fields))


def maintain(rig):
    """Run a pass to its end, and return how many steps it took."""
    maintenance, steps = MirrorMaintenance(min_rest_seconds=60), 1
    while maintenance.step(rig.db):
        steps += 1
    return steps


class Kept:
    """One device's table `r`."""

    def __init__(self, rig, device="d", keep_history=True):
        self.rig, self.device, self.keep_history = rig, device, keep_history
        self.script, self.table = TableScript("r", chained=True), f"{rig.name}.r"

    def send(self, rows=(), declared="DATETIME", **fields):
        fields |= {"keep_history": self.keep_history, "declared_types": {"at": declared}}
        ingest(
            self.rig.db, [self.rig.record(self.script.batch(rows, **fields), device=self.device)]
        )

    def approve(self, **choices):
        """Approve the newest schema, or amend it."""
        (last,) = self.rig.column("SELECT max(id) FROM tidegate.schema_reviews")
        review = reviews.get_review(self.rig.db, last)
        decisions.approve(self.rig.db, review, Choices(**choices), None, "test")
        self.rig.sweep()
        self.rig.replay()
        assert self.rig.errors() == []

    def snapshot(self, rows, database="same"):
        follows = {self.script.epoch: database}
        self.script.new_epoch()
        self.send(rows, follows=follows, snapshot_complete=True)

    def retain(self, days, column="at", **fields):
        retention = {"column": column, "days": days, **fields}
        set_policy(self.rig, tables={"r": {"retention": retention}})

    def ids(self):
        return sorted(self.rig.ids("r"))

    def homes(self):
        """Each row's partition, by the end of its name."""
        query = f"SELECT id, split_part(tableoid::regclass::text, '__', 2) FROM {self.table}"
        return dict(self.rig.db.execute(query).fetchall())
