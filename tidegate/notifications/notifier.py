"""Watches sources and sends their notifications, in a thread of every API process.

It is not the workers' job, because it must tell that they are down. No request to a webhook holds
a connection to Postgres, or waits for another source's.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar
from uuid import uuid4

import httpx
import msgspec

from tidegate import __version__
from tidegate.background import BackgroundLoop, describe_problem
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db import clock
from tidegate.db.connections import Connection, Pool
from tidegate.diagnosis.service import probe_broker
from tidegate.errors import NotFound, Unavailable
from tidegate.notifications import store
from tidegate.notifications.messages import Message, as_alerts, repeated_alerts, signed_headers
from tidegate.notifications.store import Address, Attempt, Turn
from tidegate.notifications.watch import watch_source
from tidegate.revocations.store import require_checked
from tidegate.settings import Settings
from tidegate.sources.store import get_source
from tidegate.wire.hosts import is_loopback

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

CONNECTIONS = 2
"""How many of the pool's it may use at once."""
_WATCH_SECONDS = 10
# A stack that sweeps faster than the default, as in tests, also looks sooner.
_WATCH_SWEEPS = 5
_POLL_SECONDS = 1
_ANSWER_SECONDS = 10
_TURN_SECONDS = 3 * _ANSWER_SECONDS
_REFUSES_THE_BODY = (400, 413, 422)


@contextmanager
def run_notifier(settings: Settings, pool: Pool, broker: RabbitMQ | None) -> Iterator[None]:
    """Run the notifier for the length of the block."""
    notifier = _Notifier(settings, pool, broker)
    threading.Thread(
        target=asyncio.run, args=[notifier.run()], name="notifier", daemon=True
    ).start()
    try:
        yield
    finally:
        notifier.stop()


class _Notifier:
    def __init__(self, settings: Settings, pool: Pool, broker: RabbitMQ | None) -> None:
        self._pool, self._broker = pool, broker
        self._period = min(_WATCH_SECONDS, _WATCH_SWEEPS * settings.sweep_seconds)
        self._watching = BackgroundLoop("looking for causes to notify has to wait", retry_seconds=2)
        self._sending = BackgroundLoop("sending notifications has to wait", retry_seconds=2)
        self._threads = ThreadPoolExecutor(CONNECTIONS, "notifier")
        self._turns: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        await asyncio.gather(self._watching.run(self._watch), self._sending.run(self._send))

    def stop(self) -> None:
        self._watching.stopping.set()
        self._sending.stopping.set()

    async def _watch(self) -> float:
        if names := await self._call(store.claim_watches, self._period):
            presence = await asyncio.to_thread(probe_broker, self._broker)
            failure = None
            for name in names:
                try:
                    await self._call(lambda c: watch_source(c, get_source(c, name), presence))  # noqa: B023
                except NotFound:
                    continue
                except Exception as error:  # The other sources are still looked at.
                    failure = error
            if failure:
                raise failure
            self._sending.wake.set()
        return _POLL_SECONDS

    async def _send(self) -> float:
        for turn in await self._call(store.claim_turns, _TURN_SECONDS):
            self._turns.add(task := asyncio.create_task(self._take(turn)))
            task.add_done_callback(self._turns.discard)
        return _POLL_SECONDS

    async def _take(self, turn: Turn) -> None:
        try:
            attempt = await self._attempt(turn)
            await self._call(store.end_turn, turn, attempt)
        except Exception as error:  # The turn comes again when its claim has run out.
            log.warning("a notification has to wait: %s", describe_problem(error))
            return
        if attempt and attempt.error and not turn.attempts:
            log.warning("the webhook fails: %s", attempt.error, extra={"source": turn.source})
        if attempt:
            self._sending.wake.set()

    async def _attempt(self, turn: Turn) -> Attempt | None:
        body: object = None
        if turn.message:
            body = message = msgspec.json.decode(turn.message, type=Message)
            if turn.format == "alertmanager":
                body = as_alerts(message, clock.now())
        elif turn.format == "alertmanager":
            alerts = await self._call(store.alerts, turn.source_id)
            body = repeated_alerts(turn.source, (a for a in alerts if a.is_told), clock.now())
        if not body:
            return None
        try:
            address = await self._call(store.unseal, turn.sealed)
        except Unavailable as error:
            return Attempt(str(error))
        return await _post(address, f"msg_{(turn.delivery_id or uuid4()).hex}", body)

    async def _call(
        self, function: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def on_thread() -> T:
            with self._pool.connection() as connection:
                require_checked(connection)  # Or a restore could bring a deleted address back.
                return function(connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._threads, on_thread)


async def _post(address: Address, message_id: str, document: object) -> Attempt:
    """Send one request. It follows no redirect, and reads nothing of the answer but its status."""
    body = msgspec.json.encode(document)
    headers = signed_headers(address.secret, message_id, body, clock.now())
    headers |= {"Content-Type": "application/json", "User-Agent": f"tidegate/{__version__}"}
    is_local = is_loopback(httpx.URL(address.url).host)
    try:
        async with (
            asyncio.timeout(_ANSWER_SECONDS),
            httpx.AsyncClient(trust_env=not is_local, timeout=None) as client,
            client.stream("POST", address.url, content=body, headers=headers) as answer,
        ):
            status = answer.status_code
    except TimeoutError:
        return Attempt(f"it did not answer within {_ANSWER_SECONDS} s")
    except httpx.ConnectError as error:
        return Attempt(f"cannot connect: {describe_problem(error)}")
    except (httpx.HTTPError, OSError) as error:  # Its text could quote the answer.
        return Attempt(f"the request failed with {type(error).__name__}")
    if httpx.codes.is_success(status):
        return Attempt()
    phrase = httpx.codes.get_reason_phrase(status)
    return Attempt(f"it answered {status} {phrase}".rstrip(), status in _REFUSES_THE_BODY)
