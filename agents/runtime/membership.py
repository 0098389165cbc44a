"""Whether a worker should keep its place in the consumer group. No I/O and no clock.

Kafka moves partitions only away from a worker that has lost its connection to Kafka. A worker that
has lost Postgres or the broker would keep its partitions and do nothing with them, so it must
leave.
"""

from dataclasses import dataclass

JOIN_SECONDS = 45
CUT_OFF_SECONDS = 10


@dataclass
class Membership:
    """Measures how long a worker has been joining, or cut off from a server.

    It counts time in ticks, so that a worker's own stall is not held against a server.
    """

    _joining: float = 0
    _without_postgres: float = 0
    _without_broker: float = 0

    def reason_to_leave(
        self, tick: float, *, joining: bool, alone: bool, postgres: bool, broker: bool
    ) -> str | None:
        """Count one tick, and return why the worker should leave, if it should.

        `postgres` and `broker` say whether each has answered during this tick.
        """
        self._joining = self._joining + tick if joining else 0
        self._without_postgres = 0 if postgres else self._without_postgres + tick
        self._without_broker = 0 if broker else self._without_broker + tick
        if self._joining > JOIN_SECONDS:
            return f"no place in the consumer group for {JOIN_SECONDS} s"
        if joining or alone:
            return None
        if self._without_postgres > CUT_OFF_SECONDS:
            return f"no answer from Postgres for {CUT_OFF_SECONDS} s"
        if self._without_broker > CUT_OFF_SECONDS:
            return f"no MQTT broker for {CUT_OFF_SECONDS} s"
        return None
