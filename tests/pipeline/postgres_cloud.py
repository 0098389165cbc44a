"""The cloud's own transactions on Postgres, behind a device's `Rig`. No broker is in between."""

import itertools

from tests.device.rig import Rig
from tests.pipeline.rig import EVERYTHING
from tidegate.holds.resume import recheck_holds
from tidegate.ingest.replay import REPLAY_LANES, Stalled, replay
from tidegate.ingest.transaction import ingest
from tidegate.ingest.unit_of_work import Outcome
from tidegate.lineages import service
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.outbox.store import decode_messages
from tidegate.schemas.ingress import Uplink
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy

_offsets = itertools.count()
_DUE_NOW = "UPDATE tidegate.edge_table_lineages SET replay_at = now() WHERE staged_batches > 0"


def new_source(db, name="shop", **policy):
    db.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE; TRUNCATE tidegate.sources CASCADE")
    policy = Policy(auto_approve_tables=["*"], allow_additive_continue=True, **policy)
    sources.create_views(db, source := sources.create_source(db, name, policy))
    return source


class PostgresCloud:
    def __init__(self, db, device="till", source="shop"):
        self.db, self.device, self.source = db, device, source
        self.after_commit = lambda: None
        # While it lags, messages wait as they would in Kafka, and then share one transaction.
        self.is_lagging, self.waiting = False, []

    @property
    def lineages(self):
        found = all_lineages(self.db, LineageFilter(self.source, self.device))
        return {each.source_table: each for each in found}

    def receive(self, channel, payload):
        place = (0, next(_offsets), 0)
        self.waiting.append(
            Uplink(self.source, self.device, channel, payload, len(payload), *place)
        )
        return [] if self.is_lagging else self.catch_up()

    def catch_up(self):
        waiting, self.waiting = self.waiting, []
        if waiting:
            ingest(self.db, waiting)
        self.after_commit()
        lineages = self.lineages.values()
        if any(each.staged_batches and not each.materialization_last_error for each in lineages):
            self.replay()
        return self.downlinks()

    def downlinks(self):
        sent = self.db.execute("DELETE FROM tidegate.outbox RETURNING id, topic, parcel").fetchall()
        return [
            (each.channel, each.payload)
            for _, topic, body in sorted(sent)
            if topic == "edge.downlink.v1"
            for each in decode_messages(body).downlinks
        ]

    def replay(self):
        """Replay all that can go, without waiting for any lineage's next turn."""
        self.db.execute(_DUE_NOW)
        for _ in range(1000):
            recheck_holds(self.db, EVERYTHING)
            outcomes = []
            for lane in range(REPLAY_LANES):
                outcomes.append(outcome := replay(self.db, EVERYTHING, lane))
                assert not isinstance(outcome, Stalled), outcome
                self.after_commit()
            if not any(isinstance(each, Outcome) for each in outcomes):
                return
        raise AssertionError("replay never rests")

    def ask_for_snapshot(self, table):
        service.snapshot(self.db, self.lineages[table], "test")


class PostgresRig(Rig):
    """Its agent hears of a pause or a resume in the answer to its next status."""

    def __init__(self, folder, db, device="till", lags=None):
        """`lags` is asked after each step whether the cloud is still behind."""
        folder.mkdir(exist_ok=True)
        super().__init__(folder)
        self.cloud, self._lags = PostgresCloud(db, device), lags
        self.cloud.is_lagging = lags is not None

    def step(self, seconds=0.0):
        super().step(seconds)
        if self._lags and self.cloud.waiting and not self._lags():
            for answer in self.cloud.catch_up():
                self.tell(answer)

    def pause(self, table):
        if not (lineage := self.cloud.lineages[table]).holds:
            service.pause(self.cloud.db, lineage, "test", None)
            self.set_online(self.online)

    def resume(self, table):
        service.resume(self.cloud.db, self.cloud.lineages[table], "test")
        self.set_online(self.online)

    def query(self, sql):
        return self.cloud.db.execute(sql.encode()).fetchall()
