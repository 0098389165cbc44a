"""The ingest agent: from the ingress topic, through the inbox, into Postgres."""

import asyncio
from collections.abc import Callable

from faust import StreamT

from tidegate.agents.duty import Duty
from tidegate.agents.runtime.driver import App, Fetch, WholeFetches
from tidegate.agents.runtime.inbox import Inbox
from tidegate.pipeline.ingest import ingest
from tidegate.pipeline.unit_of_work import Outcome
from tidegate.topics.kafka import INGRESS

# While one waits for Postgres, the other decodes.
LANES = 2


def add_ingest_agent(app: App, lanes: list[Duty]) -> None:
    topic = app.topic(INGRESS.name, schema=WholeFetches(key_serializer="raw"), acks=False)

    @app.agent(topic, name="ingest")
    async def _(fetches: StreamT[Fetch]) -> None:
        async for fetch in fetches:
            for uplink in fetch.claim():
                app.inbox.add(uplink)
            for lane in lanes:
                lane.wake.set()


async def ingest_a_turn(
    inbox: Inbox, lane: Duty, report: Callable[[Outcome], None]
) -> float | None:
    await asyncio.sleep(0)  # The rest of the fetch may be on its way through the stream.
    if (turn := inbox.take()) is None:
        return None
    try:
        outcomes = await lane.call(ingest, turn.uplinks)
    except BaseException:
        inbox.give_back(turn)
        raise
    inbox.done(turn)
    for outcome in outcomes:
        report(outcome)
    return 0
