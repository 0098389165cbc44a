"""What the client's models share, and how an answer's JSON becomes one.

Each feature's `models.py` has only the fields that a client reads, and ignores the rest. An
enumeration is a plain `str`, so a newer server may add a hold or a cause.
`tests/cli/test_models.py` checks every model against the OpenAPI document.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec

Json: TypeAlias = dict[str, Any]

WARNING_HEADER = "Tidegate-Warning"
"""Has a sentence for the operator, about a request that succeeded."""


class ApiError(Exception):
    """A request failed. `status` is the HTTP status, or None if no usable answer came.

    The text may quote a device, so pass it through `terminal.inert` before showing it.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in (502, 503, 504)


class Model(msgspec.Struct, dict=True):
    """An answer of the API, or a part of one."""

    @property
    def raw(self) -> Json:
        """The JSON exactly as the API sent it. Only what `parse` returned has it, not its parts."""
        answer: Json = self.__dict__["raw"]
        return answer


M = TypeVar("M", bound=Model)


class Page(Model, Generic[M]):
    items: list[M]
    next: str | None


def parse(model: type[M], answer: Json) -> M:
    """Give an answer its type, as in `parse(Token, client.get("/tokens/current"))`.

    Raises `ApiError` if a field is missing or has another type.
    """
    try:
        parsed = msgspec.convert(answer, model)
    except msgspec.ValidationError as error:
        raise ApiError(f"this version cannot read the API's answer: {error}") from None
    parsed.__dict__["raw"] = answer
    return parsed


def parse_each(model: type[M], answers: Iterable[Json]) -> Iterator[M]:
    """Give each item of a list its type, as it is read."""
    return (parse(model, answer) for answer in answers)
