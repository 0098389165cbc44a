"""A SQLite value as it travels in JSON."""

import math
from typing import Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType, field

__all__ = ["Tagged", "Value", "canonical"]


class Tagged(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A value that no JSON scalar can hold, such as a blob. Exactly one field is set."""

    blob: bytes | UnsetType = field(default=UNSET, name="$blob")
    text: bytes | UnsetType = field(default=UNSET, name="$text")
    real: Literal["Infinity", "-Infinity"] | UnsetType = field(default=UNSET, name="$real")

    def __post_init__(self) -> None:
        if (self.blob, self.text, self.real).count(UNSET) != 2:
            raise ValueError("Expected exactly one of `$blob`, `$text` and `$real`")


Value: TypeAlias = int | float | str | Tagged | None


def canonical(value: Value) -> Value:
    """Return a value's canonical form, in which text is tagged only where it must be."""
    if isinstance(value, str):
        return Tagged(text=value.encode()) if "\0" in value else value
    if isinstance(value, float) and math.isinf(value):
        return Tagged(real="Infinity" if value > 0 else "-Infinity")
    if isinstance(value, Tagged) and value.text is not UNSET and b"\0" not in value.text:
        try:
            return value.text.decode()
        except UnicodeDecodeError:
            pass
    return value
