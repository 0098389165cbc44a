"""When the HTTP receiver removes a message from the broker's queue."""

import asyncio
from types import SimpleNamespace

from tidegate.connectors.rabbitmq.http_receiver import HttpReceiver


def receive_all(queue, on_delivery, given_back=0):
    """A quorum queue moves a message that is only looked at behind the `given_back` first."""

    def oldest_message(name, *, remove):
        nonlocal given_back
        if not queue:
            return None
        oldest = queue.pop(0)
        if remove:
            given_back -= 1
        else:
            queue.insert(max(given_back - 1, 0), oldest)
        return "topic", oldest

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


def test_a_quorum_queue_that_rotates_gives_up_no_message_before_it_is_stored():
    queue, delivered = [b"a", b"b", b"c", b"d", b"e"], []

    def on_delivery(receiver, payload, packet_id):
        delivered.append((payload, payload in queue))
        receiver.ack(packet_id)

    receive_all(queue, on_delivery, given_back=3)

    assert (delivered, queue) == ([(bytes([name]), True) for name in b"abcde"], [])
