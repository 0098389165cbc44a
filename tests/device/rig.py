"""The real agent between a real application and the cloud in memory, on a clock that tests move."""

import dataclasses
import json

from tests.device.application import Application, bag, contents, query, table_names
from tests.device.cloud import Cloud
from tidegate.device.agent import Agent
from tidegate.device.commands.status import status
from tidegate.device.link.codec import new_codec
from tidegate.device.link.messages import ROWS, Message
from tidegate.device.link.pacing import Link
from tidegate.device.settings.config import Config
from tidegate.device.sqlite.journal import made_for

ROOM = 2 * 2**20


class Rig:
    def __init__(self, folder, journal_mode="wal", encoding="UTF-8"):
        self.app = Application(folder / "app.db", journal_mode, encoding=encoding)
        self.config = Config(self.app.path, folder / "agent.state")
        self.cloud, self.agent, self.now = Cloud(), None, 1000.0
        self.online, self.link = True, Link(ROOM)
        # How far the wall clock is ahead of `now`.
        self.wall_offset = 1_800_000_000
        # What the agent has published, and what waits for it at the broker.
        self.sent, self.inbox = [], []
        # What `sent` became on the wire.
        self.wire, self.codec = [], None
        # Each turns one message into those that arrive.
        self.uplink = self.downlink = lambda message: [message]

    def close(self):
        self.kill()
        self.app.stop()

    def start(self, **settings):
        self.kill()
        self.config = dataclasses.replace(self.config, **settings)
        self.agent = Agent(self.config, wall_clock=lambda: self.now + self.wall_offset)
        self.set_online(self.online)

    def kill(self):
        """Closing saves nothing, so this is what a kill between two steps leaves."""
        if self.agent:
            self.agent.close()
        self.agent = None

    def set_online(self, online):
        self.online, self.codec = online, new_codec(self.config.wire_format, self.link.max_payload)
        if self.agent:
            self.agent.set_online(online)

    def step(self, seconds=0.0):
        self.now += seconds
        inbox = []
        if self.online:
            inbox, self.inbox = self.inbox, []
        outbox = self.agent.step(self.now, self.codec.decode(inbox), self.link)
        self._check_resting()
        wire = self.codec.encode(outbox)
        self.agent.note_published(wire)
        self.agent.note_traffic(sum(len(message.payload) for message in inbox + wire))
        assert self.online or not outbox
        self.sent += [Message(each.channel, each.payload) for each in outbox]
        assert all(each.size == len(each.payload) for each in outbox if each.channel == ROWS)
        for message in wire:
            self.wire.append(message)
            for arrived in self.uplink(message):
                for answer in self.cloud.receive(*arrived):
                    self.tell(answer)

    def _check_resting(self):
        """No step may change a table without waking it."""
        for lineage in self.agent._tables.lineages.values():
            if lineage.is_resting:
                assert lineage.is_idle, lineage.name
                assert lineage._fields() == lineage._saved, lineage.name

    def tell(self, message):
        self.inbox += self.downlink(Message(*message))

    def pause(self, table):
        self.tell(self.cloud.control(table, paused=True))

    def resume(self, table):
        self.tell(self.cloud.control(table, paused=False))

    def wait(self, seconds):
        end = self.now + seconds
        self.until(lambda: self.now >= end)
        self.until(lambda: not self.agent.has_work and not (self.online and self.inbox))

    def until(self, condition):
        """Step as the agent's loop would. Time passes only while it has nothing to do."""
        if self.agent is None:
            self.start()
        for _ in range(3000):
            if condition():
                return
            is_busy = self.agent.has_work or (self.online and self.inbox)
            self.step(0.001 if is_busy else 1)
        raise AssertionError(f"it never came to that: {status(self.config.state)}")

    def settle(self):
        self.wait(1.5)
        self.until(lambda: self.agent.is_settled and not self.inbox)

    def sync(self):
        """Let the agent finish, and assert that the mirror then equals the database."""
        self.settle()
        for table in table_names(self.app.path):
            assert self.mirrored(self.synced_as(table)) == contents(self.app.path, table), table

    def synced_as(self, table):
        """The name that a table's triggers were made for, which a rename leaves as it was."""
        triggers = query(self.app.path, "SELECT * FROM sqlite_master WHERE type = 'trigger'")
        names = (made_for(each["sql"]) for each in triggers if each["tbl_name"] == table)
        return next(filter(None, names), table)

    def mirrored(self, table):
        return bag(self.cloud.rows(table))

    def batches(self, table=None):
        found = [json.loads(payload) for channel, payload in self.sent if channel == ROWS]
        return [batch for batch in found if table in (None, batch["source_table"])]

    def changes(self, table=None):
        return [(row["op"], row["pk"]) for batch in self.batches(table) for row in batch["rows"]]

    def epochs(self, table):
        """How many the cloud has accepted. Each but the first is a snapshot sent again."""
        return self.cloud.lineages[table].epoch_rank

    def status(self, table):
        return next(each for each in status(self.config.state).tables if each.table == table)
