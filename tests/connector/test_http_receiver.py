"""When the HTTP receiver removes a message from the broker's queue."""

import asyncio
from types import SimpleNamespace

from tidegate.connectors.rabbitmq.http_receiver import HttpReceiver


def receive_all(queue, on_delivery):
    def oldest_message(name, *, remove):
        return ("topic", queue.pop(0) if remove else queue[0]) if queue else None

    async def run():
        broker = SimpleNamespace(oldest_message=oldest_message)
        source = SimpleNamespace(name="plant", client_id="tidegate-plant")
        ended = asyncio.get_running_loop().create_future()
        receiver = HttpReceiver(
            broker, source, 1, lambda _, *m: on_delivery(receiver, *m), ended.set_result
        )
        assert await ended is None

    asyncio.run(run())


def test_a_message_stays_in_the_queue_until_it_is_acknowledged():
    queue = [b"stored", b"no room", b"later"]

    def on_delivery(receiver, payload, packet_id):
        if payload == b"stored":
            receiver.ack(packet_id)
        else:
            receiver.leave()

    receive_all(queue, on_delivery)

    assert queue == [b"no room", b"later"]


def test_a_message_removed_in_place_of_one_that_expired_is_delivered():
    queue, delivered = [b"expires", b"next", b"last"], []

    def on_delivery(receiver, payload, packet_id):
        delivered.append(payload)
        if payload == b"expires":
            queue.remove(payload)
        if packet_id:
            receiver.ack(packet_id)

    receive_all(queue, on_delivery)

    assert (delivered, queue) == ([b"expires", b"next", b"last"], [])
