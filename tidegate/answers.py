"""What the answer types in each feature's `models.py` share.

An answer is a dataclass. The API serves it, a page shows it, and a client reads it with `parse`.
Every command imports this module, so it loads pydantic only when there is an answer to read.
"""

from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass, field
from functools import cache
from typing import Any, Generic, Self, TypeAlias, TypeVar, dataclass_transform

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


def about(description: str | None = None, *, default: Any = MISSING) -> Any:
    """Declare a field with what the OpenAPI document says of it. Its default may be empty."""
    said: Json = {"description": description}
    if default in ([], {}):
        said["json_schema_extra"] = {"default": default}
        return field(default_factory=type(default), metadata=said)
    return field(default=default, metadata=said)


@dataclass_transform(field_specifiers=(field, about))
class Model:
    """An answer of the API, or a part of one. Each subclass becomes a dataclass."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(cls)

    @classmethod
    def of(cls, values: Json) -> Self:
        """Make one from the values that it has fields for. A dict or an object becomes a part."""
        return msgspec.convert(values, cls, from_attributes=True)

    @property
    def raw(self) -> Json:
        """The JSON exactly as the API sent it. Only what `parse` returned has it, not its parts."""
        answer: Json = self.__dict__["raw"]
        return answer


M = TypeVar("M", bound=Model)
T = TypeVar("T")


class Page(Model, Generic[T]):
    items: list[T]
    next: str | None


def parse(model: type[M], answer: Json) -> M:
    """Give an answer its type, as in `parse(Token, client.get("/tokens/current"))`.

    A newer server may add fields, which are ignored, and holds or causes, so a value of an
    enumeration stays a `str`. Raises `ApiError` if a field is missing or has another type.
    """
    try:
        parsed: M = _reader(model).validate_python(answer)  # type: ignore[arg-type]
    except ValueError as error:
        fault = error.errors()[0]  # type: ignore[attr-defined]
        place = ".".join(map(str, fault["loc"]))
        raise ApiError(
            f"this version cannot read the API's answer: {fault['msg']}, at `{place}`"
        ) from None
    parsed.__dict__["raw"] = answer
    return parsed


def parse_each(model: type[M], answers: Iterable[Json]) -> Iterator[M]:
    """Give each item of a list its type, as it is read."""
    return (parse(model, answer) for answer in answers)


@cache
def _reader(model: type[Model]) -> Any:
    from pydantic import TypeAdapter
    from pydantic_core import SchemaValidator

    return SchemaValidator(_without_enumerations(TypeAdapter(model).core_schema))


def _without_enumerations(schema: Any) -> Any:
    match schema:
        case {"type": "enum" | "literal"}:
            return {"type": "str"} | ({"ref": schema["ref"]} if "ref" in schema else {})
        case dict():
            return {key: _without_enumerations(value) for key, value in schema.items()}
        case list():
            return [_without_enumerations(each) for each in schema]
    return schema
