"""Calls the pipeline's transactions directly, for tests of what would disturb other sources."""

import itertools
import json
import secrets

from tests.pipeline.helpers import rows
from tidegate.holds.resume import recheck_holds
from tidegate.ingest.replay import REPLAY_LANES, replay
from tidegate.ingest.transaction import ingest
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.lineages.store import Share
from tidegate.mirror.rules.mapping import Choices
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import apply_approval
from tidegate.schemas.ingress import Uplink
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy
from tidegate.testing.script import TableScript
from tidegate.topics.mqtt import Up

EVERYTHING = Share(partitions=[0], of=1)


class Rig:
    """A source whose table `t` is approved and mirrored."""

    def __init__(self, db):
        self.db, self.name, self._offsets = db, f"s{secrets.token_hex(4)}", itertools.count()
        self.source = sources.create_source(db, self.name, Policy(materialization_failure_limit=1))
        self.t = TableScript("t")
        ingest(db, [self.record(self.t.batch(rows(0, 0)))])
        self.approve("t")
        self.replay()

    def record(self, message, channel=Up.ROWS, device="d"):
        payload = message if isinstance(message, bytes) else json.dumps(message).encode()
        return Uplink(self.name, device, channel, payload, len(payload), 0, next(self._offsets), 0)

    def approve(self, table):
        (review,) = reviews.of_table(self.db, self.source.id, table, "queued")
        with unit_of_work(self.db, self.name) as work:
            apply_approval(work, review, plan_approval(self.db, review, Choices(), []), "test")
        self.sweep()

    def sweep(self):
        recheck_holds(self.db, EVERYTHING)

    def replay(self):
        return [replay(self.db, EVERYTHING, lane) for lane in range(REPLAY_LANES)]

    def column(self, query):
        return [value for (value,) in self.db.execute(query)]

    def ids(self, table="t"):
        return self.column(f"SELECT id FROM {self.name}.{table} ORDER BY id")

    def codes(self):
        return self.column("SELECT code FROM tidegate.dead_letters ORDER BY id")

    def errors(self):
        return self.column(
            "SELECT materialization_last_error FROM tidegate.edge_table_lineages"
            " WHERE materialization_last_error IS NOT NULL"
        )
