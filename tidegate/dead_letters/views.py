"""Answers and access checks for dead letters, which routes and pages share."""

from typing import Annotated, TypedDict

from fastapi import Depends

from tidegate.answers import Page
from tidegate.api.auth import Caller, Reader, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Id, Name
from tidegate.api.paging import PageRequest
from tidegate.db.connections import Connection
from tidegate.dead_letters import store as dead_letters
from tidegate.dead_letters.models import DeadLetter
from tidegate.schemas.rejections import Code


def _readable(id: Id, caller: Reader, connection: Db) -> DeadLetter:
    letter = dead_letters.get_dead_letter(connection, id)
    caller.require(letter.source)
    return letter


ReadableDeadLetter = Annotated[DeadLetter, Depends(_readable)]


def shown_payload(connection: Connection, caller: Caller, letter: DeadLetter) -> bytes | None:
    """Return the payload, if one is kept, and audit that the caller has read it."""
    caller.reads(connection, letter.source, f"{letter.device}, dead letter {letter.id}", "payload")
    return dead_letters.read_payload(connection, letter)[1]


class LetterFilter(TypedDict):
    source: str | None
    device: str | None
    code: str | None


async def _filter(
    caller: Watcher,
    source: Name | None = None,
    device: Name | None = None,
    code: Code | None = None,
) -> LetterFilter:
    return {"source": caller.narrow(source), "device": device, "code": code and code.value}


WantedLetters = Annotated[LetterFilter, Depends(_filter)]
"""What the query asks for, of what the caller may read."""


def letter_page(
    connection: Connection, wanted: LetterFilter, paging: PageRequest, *, newest_first: bool
) -> Page[DeadLetter]:
    found = dead_letters.list_dead_letters(
        connection, **wanted, after=paging.after, limit=paging.fetch, newest_first=newest_first
    )
    return paging.page(found, lambda letter: letter.id)
