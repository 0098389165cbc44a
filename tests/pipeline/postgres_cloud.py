"""The cloud's own transactions on Postgres, behind a device's `Rig`. No broker is in between."""

import itertools

from tests.device.rig import Rig
from tests.pipeline.rig import EVERYTHING
from tidegate.holds.resume import recheck_holds
from tidegate.ingest.replay import REPLAY_LANES, replay
from tidegate.ingest.transaction import ingest
from tidegate.lineages import service
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.outbox.store import decode_messages
from tidegate.schemas.ingress import Uplink
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy

_offsets = itertools.count()


def new_source(db, name="shop", **policy):
    db.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE; TRUNCATE tidegate.sources CASCADE")
    policy = Policy(auto_approve_tables=["*"], allow_additive_continue=True, **policy)
    return sources.create_source(db, name, policy)


class PostgresCloud:
    def __init__(self, db, device="till", source="shop"):
        self.db, self.device, self.source = db, device, source

    @property
    def lineages(self):
        found = all_lineages(self.db, LineageFilter(self.source, self.device))
        return {each.source_table: each for each in found}

    def receive(self, channel, payload):
        place = (0, next(_offsets), 0)
        ingest(self.db, [Uplink(self.source, self.device, channel, payload, len(payload), *place)])
        sent = self.db.execute("DELETE FROM tidegate.outbox RETURNING id, topic, parcel").fetchall()
        return [
            (each.channel, each.payload)
            for _, topic, body in sorted(sent)
            if topic == "edge.downlink.v1"
            for each in decode_messages(body).downlinks
        ]

    def replay(self):
        recheck_holds(self.db, EVERYTHING)
        while any(isinstance(replay(self.db, EVERYTHING, n), tuple) for n in range(REPLAY_LANES)):
            pass

    def ask_for_snapshot(self, table):
        service.snapshot(self.db, self.lineages[table], "test")


class PostgresRig(Rig):
    """Its agent hears of a pause or a resume in the answer to its next status."""

    def __init__(self, folder, db, device="till"):
        folder.mkdir(exist_ok=True)
        super().__init__(folder)
        self.cloud = PostgresCloud(db, device)

    def pause(self, table):
        if not (lineage := self.cloud.lineages[table]).holds:
            service.pause(self.cloud.db, lineage, "test", None)
            self.set_online(self.online)

    def resume(self, table):
        service.resume(self.cloud.db, self.cloud.lineages[table], "test")
        self.set_online(self.online)

    def query(self, sql):
        return self.cloud.db.execute(sql.encode()).fetchall()
