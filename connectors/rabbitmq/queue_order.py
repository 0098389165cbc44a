"""Whether a source's queue keeps the order of the messages that a connector gives back."""

from concurrent.futures import Future, ThreadPoolExecutor

from tidegate.connectors.rabbitmq.definitions import Definition, session_queue
from tidegate.connectors.rabbitmq.management import RabbitMQ

# A thread of its own, so that a broker that does not answer cannot hold up the leases.
_lookup_thread = ThreadPoolExecutor(1, "queue-type")


class QueueOrder:
    """Looks up a queue's type in the background, when it first matters.

    A quorum queue puts what is given back behind what was given back earlier.
    """

    def __init__(self, broker: RabbitMQ | None, client_id: str) -> None:
        self._broker, self._queue = broker, session_queue(client_id)
        self._lookup: Future[Definition | None] | None = None

    def may_reorder(self) -> bool:
        """Return True unless the queue is known to keep the order. It never blocks."""
        if self._broker is None:
            return False
        lookup = self._lookup
        if lookup and not lookup.done():
            return True
        if lookup and not lookup.exception() and (queue := lookup.result()):
            return bool(queue["type"] == "quorum")
        self._lookup = _lookup_thread.submit(self._broker.queue, self._queue)
        return True
