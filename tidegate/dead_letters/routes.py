"""Routes for refused messages."""

from base64 import b64encode

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import Manager, Reader
from tidegate.api.context import Db
from tidegate.api.paging import Paging
from tidegate.dead_letters.models import DeadLetter, DeadLetterDetail, Retried
from tidegate.dead_letters.service import delete_letter, retry_letter
from tidegate.dead_letters.views import (
    ReadableDeadLetter,
    WantedLetters,
    letter_page,
    shown_payload,
)

router = APIRouter(prefix="/dead-letters", tags=["dead letters"])


@router.get("")
def list_dead_letters(wanted: WantedLetters, connection: Db, paging: Paging) -> Page[DeadLetter]:
    return letter_page(connection, wanted, paging, newest_first=False)


@router.get("/{id}")
def get_dead_letter(letter: ReadableDeadLetter, caller: Reader, connection: Db) -> DeadLetterDetail:
    payload = shown_payload(connection, caller, letter)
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
    delete_letter(connection, letter, caller.name)
