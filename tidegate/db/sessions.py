"""Other people's Postgres sessions: which are in the way, and how not to queue behind them."""

import time
from collections.abc import Sequence

from psycopg.errors import LockNotAvailable

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.db.rules import Session
from tidegate.errors import Unavailable

_SQL = load_queries(__name__)

# A transaction is old by either measure. Another role's shows only the second.
_OLD_SECONDS, _OLD_TRANSACTIONS = 30, 1000
_POLL_SECONDS = 0.02


class InUse(Unavailable):
    """Somebody's open transaction has a table that is to be altered."""


def old_transactions(connection: Connection, source: str) -> list[Session]:
    """List the oldest transactions that hold back Postgres's clean-up, or hold a source's table."""
    values = {"source": source, "seconds": _OLD_SECONDS, "transactions": _OLD_TRANSACTIONS}
    return fetch_as(connection, Session, _SQL["columns"] + b"\n" + _SQL["old"], values)


def lock_to_alter(connection: Connection, tables: Sequence[str], patience: float) -> None:
    """Lock quoted tables against readers, in a transaction. Raises `InUse`, naming who has them.

    A request that waits for this lock makes every later reader wait behind it. So this first waits
    for the present holders to end, without asking, and then asks for only a moment.
    """
    ((timeout,),) = connection.execute("SHOW lock_timeout")
    try:
        with connection.transaction():
            if patience:
                # No reader conflicts with this mode. Autovacuum gives way to it after a second.
                _lock(connection, tables, "SHARE UPDATE EXCLUSIVE", "1300ms")
            _wait_for_holders(connection, tables, patience)
            _lock(connection, tables, "ACCESS EXCLUSIVE", "100ms")
    except LockNotAvailable:
        raise _in_use(tables, _holders(connection, tables)) from None
    connection.execute("SELECT set_config('lock_timeout', %s, true)", [timeout])


def _lock(connection: Connection, tables: Sequence[str], mode: str, timeout: str) -> None:
    lock = f"LOCK TABLE {', '.join(tables)} IN {mode} MODE"
    connection.execute(f"SET LOCAL lock_timeout = '{timeout}'; {lock}".encode())


def _wait_for_holders(connection: Connection, tables: Sequence[str], patience: float) -> None:
    deadline, left = time.monotonic() + max(patience, 0.1), _holders(connection, tables)
    while left:
        if time.monotonic() > deadline:
            raise _in_use(tables, left)
        time.sleep(_POLL_SECONDS)
        earlier = {each.transaction for each in left}
        left = [each for each in _holders(connection, tables) if each.transaction in earlier]


def _holders(connection: Connection, tables: Sequence[str]) -> list[Session]:
    connection.execute("SELECT pg_stat_clear_snapshot()")
    query = _SQL["columns"] + b"\n" + _SQL["holding"]
    return fetch_as(connection, Session, query, {"tables": list(tables)})


def _in_use(tables: Sequence[str], holders: Sequence[Session]) -> InUse:
    if not holders:
        return InUse(f"{tables[0]} is in constant use: try again")
    return InUse(
        f"{tables[0]} cannot be altered while {' and '.join(map(str, holders[:3]))} is using it. "
        f"End that transaction, or run SELECT pg_terminate_backend({holders[0].pid}), and try again"
    )
