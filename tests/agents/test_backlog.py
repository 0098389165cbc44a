"""The backlog agent on a real Faust channel and table, with the changelog caught before Kafka."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tidegate.agents.app import create_app
from tidegate.agents.backlog import BacklogAgent
from tidegate.agents.runtime.driver import App
from tidegate.holds.rules.backlog import Backlog
from tidegate.lineages.rules.state import Hold
from tidegate.settings import Settings
from tidegate.sources.rules import Caps


def entry(lineage_id, staged, *holds, partition=1):
    return Backlog(
        lineage_id=lineage_id,
        partition=partition,
        source="plant",
        staged_rows=staged,
        staged_bytes=staged,
        holds=holds,
        caps=Caps(100, 100, 80),
    )


class Worker:
    def __init__(self):
        self.app, self.resumes = (
            create_app(Settings.model_construct(kafka_bootstrap="unused:1"), 4),
            [],
        )
        self.backlog = BacklogAgent(self.app, 4, self.resumes.append)

    async def settle(self):
        for _ in range(50):
            await asyncio.sleep(0)

    async def report(self, *entries):
        await self.backlog.report(list(entries))
        await self.settle()

    async def flush(self):
        """The changelog records of one flush, as partition, key and staged rows."""
        await self.settle()
        await self.backlog._flush_cache()
        await self.settle()
        pending = self.app.producer.buffer.pending
        sent = [pending.get_nowait().message for _ in range(pending.qsize())]
        return sorted(
            (m.partition, int(m.key), m.value and json.loads(m.value)["staged_rows"]) for m in sent
        )


@asynccontextmanager
async def running():
    worker = Worker()
    worker.app.finalize()
    worker.app.flow_control.resume()
    agent = worker.app.agents["backlog"]
    await agent.start()
    await worker.settle()
    try:
        yield worker
    finally:
        await agent.stop()


@pytest.fixture(autouse=True)
def two_of_four_partitions(monkeypatch):
    monkeypatch.setattr(App, "ingress_partitions", [1, 2])


def test_a_resume_starts_when_an_entry_falls_below_its_threshold_and_before_any_write():
    async def main():
        async with running() as worker:
            for staged in (101, 80, 79, 40, 0, 0):
                await worker.report(entry(7, staged, Hold.VOLUME), entry(8, staged, Hold.OPERATOR))
            assert worker.resumes == [entry(7, 79, Hold.VOLUME), entry(7, 0, Hold.VOLUME)]

    asyncio.run(main())


def test_changes_are_logged_once_to_their_own_partition_and_a_hundred_at_a_time():
    async def main():
        async with running() as worker:
            for staged in (1, 2, 3):
                await worker.report(*(entry(n, staged, partition=n + 4) for n in (1, 2, 3)))
            assert await worker.flush() == [(1, 1, 3), (2, 2, 3)]
            await worker.report(entry(1, 3, partition=5), entry(2, 0, partition=6), entry(9, 0))
            assert await worker.flush() == [(2, 2, None)]
            await worker.report(*(entry(n, 1) for n in range(100, 250)))
            assert [len(await worker.flush()) for _ in range(3)] == [100, 50, 0]

    asyncio.run(main())


def test_a_sweep_corrects_the_table_but_undoes_no_later_commit():
    async def main():
        async with running() as worker:
            await worker.report(entry(1, 5), entry(2, 5), entry(3, 5))
            await worker.flush()
            worker.backlog.begin_correction()
            await worker.report(entry(3, 0), entry(4, 9))
            await worker.backlog.correct([entry(1, 6), entry(3, 5)])
            assert await worker.flush() == [(1, 1, 6), (1, 2, None), (1, 3, None), (1, 4, 9)]

    asyncio.run(main())
