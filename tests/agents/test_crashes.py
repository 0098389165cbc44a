"""What an outage of Kafka or a rebalance does to Faust's driver must not crash the worker."""

import asyncio
import socket
import subprocess
import sys
from contextlib import suppress

import aiokafka
import pytest
from aiokafka import errors
from aiokafka.consumer.fetcher import Fetcher
from faust.exceptions import ProducerSendError
from faust.types import TP

from tidegate.agents.app import create_app
from tidegate.agents.runtime import driver, libraries
from tidegate.settings import Settings
from tidegate.topics.kafka import INGRESS

LOST = TP(INGRESS.name, 0)


def new_app(port=1):
    return create_app(Settings.model_construct(kafka_bootstrap=f"127.0.0.1:{port}"), 4)


@pytest.mark.parametrize("client", ["producer", "consumer"])
def test_a_client_that_cannot_reach_kafka_as_it_starts_tries_again(client):
    async def attempts():
        app = new_app(listener.getsockname()[1])
        thread, loop = app.consumer._thread, asyncio.get_running_loop()
        starting = asyncio.create_task(
            (app.producer if client == "producer" else thread).on_start()
        )
        for _ in range(2):
            accepting = asyncio.create_task(loop.sock_accept(listener))
            await asyncio.wait([starting, accepting], return_when=asyncio.FIRST_COMPLETED)
            assert not starting.done(), starting.exception()
            accepting.result()[0].close()
        starting.cancel()
        await (app.producer._producer or thread._consumer).stop()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        asyncio.run(attempts())


@pytest.mark.parametrize("rewind", ["shed by the inbox", "dropped by Faust"])
def test_a_partition_that_is_taken_away_just_before_a_seek_is_no_error(rewind):
    async def seek():
        async def refuse(offsets):
            raise errors.IllegalStateError(f"No current assignment for partition {offsets}")

        consumer = new_app().consumer
        consumer.assignment, consumer.seek_wait = lambda: {LOST}, refuse
        consumer._started_from = "checkpoints"
        if rewind == "shed by the inbox":
            await consumer._seek_back({LOST.partition: 5})
        else:
            consumer._in_transit[LOST] = driver.Fetch([type("Uplink", (), {"offset": 5})])
            await consumer._await_handover()
        assert consumer._started_from is None

    asyncio.run(seek())


def test_a_partition_that_is_taken_away_just_after_a_fetch_is_no_error():
    async def highwater():
        consumer = new_app().consumer
        consumer._thread._consumer = client = aiokafka.AIOKafkaConsumer()
        try:
            consumer.highwater(LOST)
        finally:
            await client.stop()

    asyncio.run(highwater())


def test_a_rebalance_while_a_stream_is_full_does_not_cancel_the_fetcher():
    async def deliver():
        app = new_app()
        app.flow_control.resume()
        queue = app.FlowControlQueue(maxsize=1, clear_on_resume=True)
        queue.put_nowait("first")
        app.topics.on_message = queue.put
        consumer = app.consumer
        fetcher = asyncio.create_task(
            consumer.wait_first(consumer.callback("second"), consumer.suspend_flow.wait())
        )
        while not queue._putters:
            await asyncio.sleep(0)
        consumer.stop_flow()
        app.flow_control.clear()
        with suppress(asyncio.CancelledError):
            await fetcher
        assert not fetcher.cancelled()

    asyncio.run(deliver())


def test_a_stop_just_after_a_failed_fetch_does_not_crash_the_consumers_thread():
    async def stop():
        thread = new_app().consumer._thread
        thread._consumer = client = aiokafka.AIOKafkaConsumer()
        client._fetcher = Fetcher(client._client, client._subscription)
        client._fetcher._pending_tasks.add(asyncio.create_task(asyncio.sleep(60)))  # Its backoff.
        await thread.on_thread_stop()

    asyncio.run(stop())


def test_a_node_that_answers_nothing_is_given_up_long_before_a_rebalance_would_be(monkeypatch):
    monkeypatch.setattr(libraries, "_REQUEST_SECONDS", 0.05)

    async def connect():
        connecting = asyncio.create_task(
            aiokafka.client.create_conn(*frozen.getsockname(), request_timeout_ms=3_600_000)
        )
        await asyncio.wait([connecting], timeout=30)
        assert isinstance(connecting.exception(), TimeoutError)
        with pytest.raises(ConnectionError, match="just not answered"):
            await aiokafka.client.create_conn(*frozen.getsockname())

    with socket.create_server(("127.0.0.1", 0)) as frozen:
        asyncio.run(connect())


def test_only_a_kafka_that_does_not_answer_is_an_outage():
    unsent = ProducerSendError()
    unsent.__cause__ = errors.UnknownTopicOrPartitionError()
    outages = [errors.KafkaConnectionError(), errors.KafkaTimeoutError(), unsent]
    others = [KeyError(), errors.IllegalStateError(), errors.TopicAuthorizationFailedError()]
    others += [asyncio.CancelledError(), ProducerSendError()]
    assert list(filter(driver.is_outage, outages + others)) == outages


def test_a_role_that_is_starting_leaves_wherever_sigterm_finds_it():
    """An exception would be ignored in a finalizer, and become a crash in a library's callback."""
    program = """if True:
        import signal, weakref
        from tidegate.ui.cli.commands import roles

        roles.run.registered_callback.callback()
        weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
        raise SystemExit("it still runs")"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
