"""Routes for refused messages."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from tidegate.access.audit import record_action
from tidegate.api.auth import Manager, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Id, Name
from tidegate.api.paging import Page, Paging
from tidegate.dead_letters import store as dead_letters
from tidegate.dead_letters.service import retry_letter
from tidegate.dead_letters.store import DeadLetter
from tidegate.schemas.rejections import Code

router = APIRouter(prefix="/dead-letters", tags=["dead letters"])


@dataclass(frozen=True)
class DeadLetterDetail(DeadLetter):
    """A dead letter with its payload.

    `payload` is for reading, and `payload_base64` is exact. Both are null if none is kept.
    """

    payload: str | None
    payload_base64: str | None


class Retried(BaseModel):
    outcome: Literal["accepted", "duplicate"]


def _readable(id: Id, caller: Reader, connection: Db) -> DeadLetter:
    letter = dead_letters.get_dead_letter(connection, id)
    caller.require(letter.source)
    return letter


ReadableDeadLetter = Annotated[DeadLetter, Depends(_readable)]


@router.get("")
def list_dead_letters(
    caller: Reader,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    device: Name | None = None,
    code: Code | None = None,
) -> Page[DeadLetter]:
    found = dead_letters.list_dead_letters(
        connection,
        source=caller.narrow(source),
        device=device,
        code=code and code.value,
        after=paging.after,
        limit=paging.fetch,
    )
    return paging.page(found, lambda letter: letter.id)


@router.get("/{id}")
def get_dead_letter(letter: ReadableDeadLetter, connection: Db) -> DeadLetterDetail:
    _, payload = dead_letters.read_payload(connection, letter)
    return DeadLetterDetail(
        **vars(letter),
        payload=None if payload is None else payload.decode(errors="replace"),
        payload_base64=None if payload is None else b64encode(payload).decode(),
    )


@router.post("/{id}/retry")
def retry_dead_letter(caller: Manager, letter: ReadableDeadLetter, connection: Db) -> Retried:
    """Take the message in again. If it is refused again, the answer is 409 and the letter stays."""
    accepted = retry_letter(connection, letter, caller.name)
    return Retried(outcome="accepted" if accepted else "duplicate")


@router.delete("/{id}", status_code=204)
def delete_dead_letter(caller: Manager, letter: ReadableDeadLetter, connection: Db) -> None:
    with connection.transaction():
        dead_letters.remove(connection, letter)
        record_action(connection, caller.name, "dead_letter.delete", letter.source, str(letter.id))
