"""Refused messages. Identical ones are stored once, with a count."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from tidegate.db.connections import Connection, fetch_as, load_queries, storable
from tidegate.dead_letters.models import DeadLetter
from tidegate.errors import NotFound
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code

_SQL = load_queries(__name__)
_MATCHING = _SQL["select"] + b"\n" + _SQL["matching"] + b"\n"


class Refusal(NamedTuple):
    uplink: Uplink
    code: Code
    detail: str
    source_table: str | None = None
    keep_payload: bool = True
    json: bytes | None = None
    """Of a compact batch. It is kept in place of the record's payload."""


def record(connection: Connection, source_id: int, refusals: Sequence[Refusal]) -> None:
    """Store refusals as dead letters, counting repeats of the same message as one."""
    rows: dict[bytes, dict[str, Any]] = {}
    for uplink, code, detail, source_table, keep_payload, json in refusals:
        payload, size = (json, len(json)) if json else (uplink.payload, uplink.size)
        named = f"{uplink.device}\0{uplink.channel}\0{code}\0{size}\0".encode()
        digest = hashlib.sha256(named + payload).digest()
        rows[digest] = {
            "source_id": source_id,
            "device": storable(uplink.device, 200),
            "source_table": source_table,
            "channel": storable(uplink.channel, 200),
            "partition": uplink.partition,
            "code": code.value,
            "detail": storable(detail),
            "digest": digest,
            "count": rows.get(digest, {}).get("count", 0) + 1,
            "size": size,
            "payload": payload if keep_payload else None,
        }
    if rows:
        connection.cursor().executemany(_SQL["record"], rows.values())


def list_dead_letters(
    connection: Connection,
    *,
    source: str | None,
    device: str | None,
    code: str | None,
    after: int,
    limit: int,
    newest_first: bool = False,
) -> list[DeadLetter]:
    values = {"source": source, "device": device, "code": code, "after": after, "limit": limit}
    query = _MATCHING + _SQL["backwards" if newest_first else "forwards"]
    return fetch_as(connection, DeadLetter, query, values)


def count_dead_letters(
    connection: Connection, *, source: str | None, device: str | None, code: str | None
) -> int:
    query = b"SELECT count(*) FROM (" + _MATCHING + b") AS matching"
    values = {"source": source, "device": device, "code": code}
    return int(connection.execute(query, values).fetchall()[0][0])


def get_dead_letter(connection: Connection, letter_id: int) -> DeadLetter:
    found = fetch_as(connection, DeadLetter, _SQL["select"] + b"\n" + _SQL["by_id"], [letter_id])
    if not found:
        raise NotFound(f"there is no dead letter {letter_id}")
    return found[0]


def read_payload(connection: Connection, letter: DeadLetter) -> tuple[int, bytes | None]:
    """Return a letter's Kafka partition, and as much of its payload as is kept."""
    row = connection.execute(_SQL["payload"], [letter.id], binary=True).fetchone()
    if row is None:
        raise NotFound(f"there is no dead letter {letter.id}")
    partition, payload = row
    return partition, payload


def remove(connection: Connection, letter: DeadLetter) -> None:
    if not connection.execute(_SQL["remove"], [letter.id]).rowcount:
        raise NotFound(f"there is no dead letter {letter.id}")
