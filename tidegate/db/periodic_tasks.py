"""Periodic work that one process at a time should do."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from prometheus_client import Counter

from tidegate.db.connections import Connection, DatabaseError, describe, load_queries, transaction
from tidegate.db.faults import retry_without_timeout

log = logging.getLogger(__name__)

_SQL = load_queries(__name__)
_FAILURES = Counter("tidegate_retention_failures", "Steps of retention that failed", ["step"])


def claim_task(connection: Connection, name: str, seconds: float) -> bool:
    """Claim a task for the caller. Returns False if anybody has within the last `seconds`."""
    return bool(connection.execute(_SQL["take"], {"name": name, "seconds": seconds}).rowcount)


def run_retention_steps(connection: Connection, steps: Mapping[str, Callable[[], bool]]) -> bool:
    """Run each step in a transaction of its own, and return whether any has more to delete.

    One that fails is logged and counted, and the others still run.
    """
    results = [run_retention_step(connection, name, step) for name, step in steps.items()]
    return any(more_left for more_left, _ in results)


def run_retention_step(
    connection: Connection, name: str, step: Callable[[], bool]
) -> tuple[bool, Exception | None]:
    """Run one such step. Returns whether it has more to do, and the error if it failed."""

    def commit() -> bool:
        with transaction(connection):
            return step()

    # Start the counter at zero, so that the first failure shows as an increase.
    failures = _FAILURES.labels(name)
    try:
        return retry_without_timeout(connection, commit), None
    except Exception as error:
        if connection.closed:
            raise
        failures.inc()
        if isinstance(error, DatabaseError):
            log.warning("retention of %s failed: Postgres: %s", name, describe(error))
        else:
            log.exception("retention of %s failed", name)
        return False, error


def delete_old_history(connection: Connection, metrics_hours: float, audit_hours: float) -> None:
    def delete(query: str, *values: float) -> bool:
        connection.execute(_SQL[query], values)
        return False

    steps = {
        "metrics": partial(delete, "forget_metrics", metrics_hours),
        "audit": partial(delete, "forget_actions", audit_hours),
        "heartbeats": partial(delete, "forget_heartbeats"),
    }
    run_retention_steps(connection, steps)
