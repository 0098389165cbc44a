"""Real agents that can be cloned, behind a broker that lets one connection have each name."""

import random
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.device.cloud import Cloud
from tests.device.rig import Rig
from tidegate.device.agent import Agent
from tidegate.device.link.connection import FAILURES_AS_DUPLICATE

START = datetime(2026, 1, 1, tzinfo=UTC)


class Unit(Rig):
    """One gateway. It reconnects as the agent does: later each time, until a connection lasts."""

    def __init__(self, folder, name):
        folder.mkdir()
        super().__init__(folder)
        self.name, self.names, self.online = name, {name}, False
        self.failures, self.connect_at, self.connected_at = 0, 0.0, 0.0

    def start(self):
        self.kill()
        self.agent = Agent(self.config, root=f"s/{self.name}")
        self.failures, self.connect_at = 0, 0.0
        self.set_online(False)

    def disconnect(self, now, rng):
        self.failures = 0 if now - self.connected_at > 5 else self.failures
        self.failures = FAILURES_AS_DUPLICATE if self.agent.is_duplicate else self.failures
        self.connect_at = now + rng.uniform(0.2, 1) * min(2**self.failures, 60)
        self.failures += 1
        self.set_online(False)


class Fleet:
    def __init__(self, folder, seed):
        self.folder, self.rng, self.now = folder, random.Random(seed), 1000.0
        self.units = [Unit(folder / "0", "first")]
        # For each name: its cloud, and what waits in its session at the broker.
        self.clouds, self.sessions = defaultdict(Cloud), defaultdict(list)
        self.loss = 0.0

    @property
    def clock(self):
        return START + timedelta(seconds=self.now)

    def close(self):
        for unit in self.units:
            unit.close()

    def clone(self, unit, name):
        """Copy a unit's database and state file as they are now, and start the copy."""
        twin = Unit(self.folder / str(len(self.units)), name)
        twin.config = replace(unit.config, db=twin.config.db, state=twin.config.state)
        for file in ("db", "state"):
            with (
                closing(sqlite3.connect(getattr(unit.config, file))) as original,
                closing(sqlite3.connect(getattr(twin.config, file))) as copy,
            ):
                original.backup(copy)
        self.units.append(twin)
        twin.start()
        return twin

    def rename(self, unit, name):
        unit.name = name
        unit.names.add(name)
        unit.start()

    def run(self, seconds, until=lambda: False):
        """Let time pass, and return whether `until` came true."""
        end = self.now + seconds
        while self.now < end and not until():
            running = [unit for unit in self.units if unit.agent]
            for unit in running:
                self._connect(unit)
                if self.now >= unit.agent.wake_at or self._has_mail(unit):
                    self._step(unit)
            is_busy = any(unit.agent.has_work or self._has_mail(unit) for unit in running)
            self.now += 0.05 if is_busy else 0.5
        return until()

    def is_held(self, name):
        return self.clouds[name].identity.duplicate_since is not None

    def _has_mail(self, unit):
        return unit.online and self.sessions[unit.name]

    def _connect(self, unit):
        if not unit.online and self.now >= unit.connect_at:
            for other in self.units:
                if other.agent and other.online and other.name == unit.name:
                    other.disconnect(self.now, self.rng)
            unit.connected_at = self.now
            unit.set_online(True)
            self._step(unit)

    def _step(self, unit):
        cloud = unit.cloud = self.clouds[unit.name]
        cloud.clock = max(cloud.clock, self.clock)
        unit.now, unit.inbox = self.now, self.sessions[unit.name]
        unit.uplink = unit.downlink = lambda message: [message] * (self.rng.random() >= self.loss)
        unit.step()
        self.sessions[unit.name] = unit.inbox
