"""Gives aiokafka the options that Faust does not pass on, and quietens both libraries' logs.

Faust makes its clients itself, so importing this module replaces five of aiokafka's names.
"""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

import aiokafka
import aiokafka.client
from aiokafka.conn import AIOKafkaConnection, create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import JoinGroupRequest, SyncGroupRequest
from aiokafka.protocol.metadata import MetadataRequest

# Other requests queue behind a waiting fetch. Faust's 1,500 ms makes a rebalance crawl.
_FETCH_WAIT_MS = 250
_BOOTSTRAP_RETRY_SECONDS = 0.5
# A frozen node accepts connections and answers nothing. aiokafka has one timeout for all requests,
# which must outlast a rebalance, and it would wait that long on the node several times in a row.
_REQUEST_SECONDS = 3
_FETCH_SECONDS = 10
# These wait for a rebalance. They share a connection with the heartbeat, whose timeout ends them.
_OF_THE_GROUP = (JoinGroupRequest, SyncGroupRequest, OffsetCommitRequest, OffsetFetchRequest)
_SHUN_SECONDS = 5
_QUIET_SECONDS = 30

_bootstrap, _send = aiokafka.AIOKafkaClient.bootstrap, AIOKafkaConnection.send
_shunned_until: dict[tuple[str, int], float] = {}


async def _bootstrap_until_connected(client: aiokafka.AIOKafkaClient) -> None:
    """Retry the first connection, as a client does all others. Faust cannot start twice."""
    while True:
        with suppress(KafkaConnectionError):
            await _bootstrap(client)
            return
        await asyncio.sleep(_BOOTSTRAP_RETRY_SECONDS)


async def _connect_unless_silent(host: str, port: int, **options: Any) -> Any:
    """Fail at once for a node that has just not answered.

    A client opens one connection at a time. If each of its tasks waited for such a node in turn,
    the heartbeat could not reach a new coordinator before the session ran out.
    """
    if time.monotonic() < _shunned_until.get((host, port), 0):
        raise ConnectionError("it has just not answered")
    try:
        return await create_conn(host, port, **options)
    except TimeoutError:
        _shunned_until[host, port] = time.monotonic() + _SHUN_SECONDS
        raise


def _send_with_timeout(
    connection: AIOKafkaConnection, request: Any, expect_response: bool = True
) -> Any:
    answer = _send(connection, request, expect_response)
    if isinstance(request, _OF_THE_GROUP):
        return answer
    is_fetch = isinstance(request, FetchRequest)
    return asyncio.wait_for(answer, _FETCH_SECONDS if is_fetch else _REQUEST_SECONDS)


class _Consumer(aiokafka.AIOKafkaConsumer):  # type: ignore[misc]
    def __init__(self, *topics: str, **options: Any) -> None:
        super().__init__(*topics, **options | {"fetch_max_wait_ms": _FETCH_WAIT_MS})

    async def stop(self) -> None:
        """Leave the group. aiokafka then cancels any retry of a fetch, and lets that error out."""
        with suppress(asyncio.CancelledError):
            await super().stop()

    def highwater(self, partition: Any) -> Any:
        """Return 0 for a partition that has just been taken away. Only Faust's monitor asks."""
        try:
            return super().highwater(partition)
        except (AssertionError, AttributeError):  # aiokafka's thread is changing the assignment.
            return 0


aiokafka.AIOKafkaConsumer = _Consumer
aiokafka.AIOKafkaClient.bootstrap = _bootstrap_until_connected
aiokafka.client.create_conn = _connect_unless_silent
AIOKafkaConnection.send = _send_with_timeout
# A lost topic would come back with the broker's defaults.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


class _Throttle(logging.Filter):
    """Passes at most one warning every 30 s from each line of the libraries' source."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if (
            not record.name.startswith(("aiokafka", "mode.timers"))
            or record.levelno < logging.WARNING
        ):
            return True
        place = (record.pathname, record.lineno)
        if abs(record.created - self._logged_at.get(place, 0)) < _QUIET_SECONDS:
            return False
        self._logged_at[place] = record.created
        return True


def throttle_library_logs() -> None:
    """Keep aiokafka from filling the log. It reports every retry: 50 a second in an outage."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_Throttle())
