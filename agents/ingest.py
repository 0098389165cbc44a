"""The ingest agent and its lanes, from Kafka into Postgres; and replay, from staging on."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache

from faust import StreamT

from tidegate.agents.runtime.backoff import RETRY_SECONDS
from tidegate.agents.runtime.driver import App, Fetch, WholeFetches
from tidegate.agents.runtime.inbox import Inbox, Turn
from tidegate.agents.runtime.service import POLL_SECONDS, OnCommit, PostgresService
from tidegate.db.connections import Connection
from tidegate.errors import Unavailable
from tidegate.ingest.replay import Stalled, replay
from tidegate.ingest.store.checkpoints import read_incarnation
from tidegate.ingest.transaction import ingest
from tidegate.ingest.unit_of_work import Outcome
from tidegate.settings import Settings
from tidegate.topics.kafka import INGRESS

# While one waits for Postgres, the other decodes.
LANES = 2
_RETRY_POLL_SECONDS = 0.05

# One query for each connection, since none outlives its server.
_incarnation_of = lru_cache(maxsize=2 * LANES)(read_incarnation)


def add_ingest_agent(app: App, lanes: Sequence[PostgresService]) -> None:
    """Register the agent that puts each fetch into the inbox and wakes the lanes."""
    topic = app.topic(INGRESS.name, schema=WholeFetches(key_serializer="raw"), acks=False)

    @app.agent(topic, name="ingest")
    async def fill_inbox(fetches: StreamT[Fetch]) -> None:
        async for fetch in fetches:
            for uplink in fetch.claim():
                app.inbox.add(uplink)
            for lane in lanes:
                lane.wake.set()


class IngestLane(PostgresService):
    """Commits the inbox's records to Postgres."""

    def __init__(self, app: App, settings: Settings, on_commit: OnCommit) -> None:
        super().__init__("ingest", settings)
        self._inbox, self._on_commit = app.inbox, on_commit
        self.backoff = app.inbox.backoff

    async def step(self) -> float | None:
        return await ingest_a_turn(self._inbox, self, self._on_commit)


async def ingest_a_turn(inbox: Inbox, lane: PostgresService, report: OnCommit) -> float | None:
    """Commit one source's next records. Return the seconds until the next turn, if one is due."""
    await asyncio.sleep(0)  # The rest of the fetch may be on its way through the stream.
    if (turn := inbox.take()) is None:
        return None if inbox.empty else _RETRY_POLL_SECONDS
    try:
        outcomes = await lane.call(_ingest_turn, turn)
    except Exception as error:
        inbox.give_back(turn, error)
        await asyncio.sleep(_RETRY_POLL_SECONDS)  # In an outage, every source fails at once.
        return 0
    except BaseException:
        inbox.give_back(turn)
        raise
    inbox.done(turn)
    for outcome in outcomes:
        await report(outcome)
    return 0


def _ingest_turn(connection: Connection, turn: Turn) -> list[Outcome]:
    """Ingest a turn, unless the database may have lost the records before it.

    The source's position would move past those, and they would be skipped when they come again.
    """
    if turn.incarnation not in (None, _incarnation_of(connection)):
        connection.close()  # It may be the connection that is outdated, and not the turn.
        raise Unavailable(
            "Postgres was restarted or replaced, and its checkpoints are not read yet"
        )
    return ingest(connection, turn.uplinks)


class ReplayLane(PostgresService):
    """Replays one transaction after another. Each lane has lineages of its own."""

    def __init__(self, app: App, settings: Settings, lane: int, on_commit: OnCommit) -> None:
        super().__init__("replay", settings)
        self._app, self._lane, self._on_commit = app, lane, on_commit

    async def step(self) -> float:
        resting = self.backoff.resting
        result = await self.call(replay, self._app.share, self._lane, resting)
        if isinstance(result, Stalled):
            self.backoff.record_failure(result.source, result.error)
            return _RETRY_POLL_SECONDS
        if isinstance(result, Outcome):
            self.backoff.forget(result.source)
            await self._on_commit(result)
            return 0
        self.backoff.keep_only(resting)  # The others have nothing to replay.
        longest = RETRY_SECONDS if resting else POLL_SECONDS
        return longest if result is None else min(result, longest)
