"""The list of dead letters, and one with its payload."""

from fastapi import APIRouter, Response

from tidegate.api.auth import Manager, Reader, Watcher
from tidegate.api.context import Db
from tidegate.api.paging import Paging
from tidegate.dead_letters.service import delete_letter, retry_letter
from tidegate.dead_letters.store import count_dead_letters
from tidegate.dead_letters.views import (
    ReadableDeadLetter,
    WantedLetters,
    letter_page,
    shown_payload,
)
from tidegate.schemas.rejections import Code
from tidegate.sources.store import view_sources
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/dead-letters")

_BYTES_SHOWN = 20_000


@router.get("")
def list_dead_letters(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    wanted: WantedLetters,
    paging: Paging,
) -> Response:
    page = letter_page(connection, wanted, paging, newest_first=True)
    total = count_dead_letters(connection, **wanted)
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("dead_letters", page=page, total=total, sources=sources, codes=Code)


@router.get("/{id}")
def show_dead_letter(
    visit: SignedIn, caller: Reader, letter: ReadableDeadLetter, connection: Db
) -> Response:
    payload = shown_payload(connection, caller, letter)
    text = None if payload is None else payload[:_BYTES_SHOWN].decode(errors="backslashreplace")
    is_cut = len(payload or b"") > _BYTES_SHOWN
    return visit.render("dead_letter", letter=letter, payload=text, is_cut=is_cut)


@router.post("/{id}/retry")
def retry(visit: SignedIn, caller: Manager, letter: ReadableDeadLetter, connection: Db) -> Response:
    accepted = retry_letter(connection, letter, caller.name)
    said = "was taken in" if accepted else "had arrived meanwhile"
    text = f"The message of dead letter {letter.id} {said}."
    return visit.done(text, to=visit.back("/dead-letters"))


@router.post("/{id}/delete")
def delete(
    visit: SignedIn, caller: Manager, letter: ReadableDeadLetter, connection: Db
) -> Response:
    delete_letter(connection, letter, caller.name)
    return visit.done(f"Deleted dead letter {letter.id}.", to=visit.back("/dead-letters"))
