"""A form that was sent: its fields, the checks against what its page showed, and its outcome.

The `form` macro in `templates/forms.html` is the other half. Its own fields begin with `_`.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile

from tidegate.api.fields import TOKEN_NAME_PATTERN, WITHOUT_NUL
from tidegate.errors import Conflict, Invalid, NotFound
from tidegate.topics.mqtt import NAME_PATTERN
from tidegate.ui.wording import Said

B = TypeVar("B", bound=BaseModel)

_MAX_FIELDS = 10_000
_PATTERNS = {
    TOKEN_NAME_PATTERN: "a name has 1 to 100 letters, digits, spaces and _ . @ -",
    NAME_PATTERN: "a name has 1 to 63 letters, digits, - and _",
    WITHOUT_NUL: "it must not have a NUL character",
}
CHANGED = "this has changed since you saw it. Look at it again, and repeat it if you still want it"


class WrongFields(Invalid):
    """Refuses a form, with a sentence for each field that is wrong."""

    def __init__(self, faults: Mapping[str, str]) -> None:
        super().__init__("; ".join(faults.values()))
        self.faults = dict(faults)


class Unconfirmed(Invalid):
    """Sends a form back with a question, and a box to tick."""

    def __init__(self, lines: Sequence[str], label: str, answer: str) -> None:
        super().__init__("confirm it first")
        self.question = Question(list(lines), label, answer)


class Question(msgspec.Struct):
    lines: list[str]
    label: str
    answer: str
    """The value of the ticked box. It is a digest of what was asked about."""


class Outcome(msgspec.Struct, kw_only=True):
    """What came of a form."""

    format_version: int = 1
    address: str = ""
    """The page that shows the notices. Empty if it has a `page` of its own."""
    notices: list[Said] = []
    state: str | None = None
    """A digest of the state that the action left."""
    page: str | None = None
    file: tuple[str, str] | None = None
    """The name and the text of a file that goes with it."""
    sent: dict[str, str] = {}
    """The input of a form that was refused."""
    faults: dict[str, str] = {}
    question: Question | None = None


def digest(value: object) -> str:
    """Stand for anything that msgspec can encode, such as what a page showed."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:32]


class Fields(dict[str, str]):
    """The fields that are not empty, by name."""

    def expect(self, now: object, otherwise: str = CHANGED) -> None:
        """Refuse the form unless its page had this as `seen`. Call it under the change's lock."""
        if self.get("_seen") != digest(now):
            raise Conflict(otherwise)

    def edited(self, now: Mapping[str, str]) -> dict[str, str]:
        """Return the fields that the operator changed, given the text of each as it is stored now.

        Refuses the form if somebody else has changed one of those too.
        """
        was = {name: self.get(f"_was.{name}", "") for name in now}
        edits = {name: self.get(name, "") for name in now if self.get(name, "") != was[name]}
        overtaken = [name for name in edits if now[name] not in (was[name], edits[name])]
        self.update({f"_was.{name}": now[name] for name in overtaken})  # The fault shows it.
        if overtaken:
            said = "somebody has meanwhile made this {}. Send it again to replace that"
            raise WrongFields({name: said.format(now[name] or "empty") for name in overtaken})
        return edits

    def confirm(self, lines: Sequence[str], label: str, about: object) -> None:
        """Send the form back with a question, unless it was answered for this same `about`."""
        if self.get("_confirmed") != digest(about):
            raise Unconfirmed(lines, label, digest(about))

    def take_file(self, name: str) -> bytes:
        """Return an uploaded file, and leave it out of the input that a refusal keeps."""
        return self.pop(name, "").encode("latin-1", errors="replace")

    def body(self, model: type[B], **more: object) -> B:
        """Make one of the API's bodies from the fields that have its names."""
        given = {name: self.get(name, "").strip() for name in model.model_fields}
        return model.model_validate({n: v for n, v in given.items() if v} | more, strict=False)


@contextmanager
def blame(field: str) -> Iterator[None]:
    """Mark this field with any refusal."""
    try:
        yield
    except ValidationError as error:
        raise WrongFields({field: describe_fault(error.errors()[0])}) from None
    except (Conflict, Invalid, NotFound) as error:
        raise WrongFields({field: str(error)}) from None


def faults_of(error: Exception) -> dict[str, str]:
    """Return what an error says of single fields, by their names."""
    if isinstance(error, ValidationError | RequestValidationError):
        return {_field_at(each["loc"]): describe_fault(each) for each in error.errors()}
    if isinstance(error, WrongFields):
        return error.faults
    return {error.field: str(error)} if isinstance(error, Invalid) and error.field else {}


def describe_fault(fault: Mapping[str, Any]) -> str:
    said = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "missing":
        return "fill this in"
    return _PATTERNS.get(fault.get("ctx", {}).get("pattern"), said)


def _field_at(place: Sequence[int | str]) -> str:
    return ".".join(part for part in place if isinstance(part, str) and part != "query")


async def _text(value: str | UploadFile) -> str:
    return value if isinstance(value, str) else (await value.read()).decode("latin-1")


async def _read_form(request: Request) -> Fields:
    if request.method != "POST":
        return Fields(request.query_params)
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        async with request.form(max_files=1) as sent:
            return Fields({name: await _text(value) for name, value in sent.items() if value})
    try:
        return Fields(parse_qsl((await request.body()).decode(), max_num_fields=_MAX_FIELDS))
    except ValueError as error:
        raise Invalid(f"the form cannot be read: {error}") from None


Form = Annotated[Fields, Depends(_read_form)]
"""From the body of a POST, or else from the address."""
