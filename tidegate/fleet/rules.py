"""Labels: the keys and values by which operators group devices."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tidegate.errors import Invalid

Labels: TypeAlias = dict[str, str]
LabelChanges: TypeAlias = dict[str, str | None]
"""Labels to set, with None for each one to remove."""

MAX_LABELS = 50
MAX_KEY_LENGTH = 63
MAX_VALUE_LENGTH = 256


def label_key(text: str) -> str:
    """Return a key as it is stored, in lower case. Raises `Invalid` if it cannot be one."""
    key = " ".join(_normalized(text.lower()).split())
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise Invalid(f"a label's key has 1 to {MAX_KEY_LENGTH} characters, not {text[:80]!r}")
    if "=" in key or not key.isprintable():
        raise Invalid(f"the label key {key!r} has a = or a control character")
    if key == "name" or key.startswith("_"):
        raise Invalid(f"the label key {key!r} is reserved: `name`, and all that start with _")
    return key


def label_value(text: str) -> str:
    """Return a value as it is stored. Raises `Invalid` if it cannot be one."""
    value = _normalized(text).replace("\r\n", "\n")
    if len(value) > MAX_VALUE_LENGTH:
        raise Invalid(f"a label's value has at most {MAX_VALUE_LENGTH} characters: {value[:40]!r}…")
    if "\0" in value:
        raise Invalid(f"the label value {value!r} has a NUL character")
    return value


def label_changes(wanted: Mapping[str, str | None]) -> LabelChanges:
    """Check labels to set or remove. An empty value removes one too."""
    changes = {label_key(key): label_value(value or "") or None for key, value in wanted.items()}
    if len(changes) < len(wanted):
        raise Invalid("two label keys differ only in case or spaces")
    return changes


def changed_labels(labels: Labels, changes: LabelChanges) -> Labels:
    merged = {key: value for key, value in (labels | changes).items() if value is not None}
    if len(merged) > MAX_LABELS:
        raise Invalid(f"a device has at most {MAX_LABELS} labels, and this makes {len(merged)}")
    return merged


def parse_selector(texts: Iterable[str]) -> Labels:
    """Parse KEY=VALUE texts. A device is selected if it has all of these labels."""
    selector: Labels = {}
    for text in texts:
        written_key, _, written_value = text.partition("=")
        if not (value := label_value(written_value)):
            raise Invalid(f"{text[:80]!r} is not KEY=VALUE")
        if selector.setdefault(key := label_key(written_key), value) != value:
            raise Invalid(f"no device has two values for the label {key!r}")
    return selector


def _normalized(text: str) -> str:
    # macOS writes an accent apart from its letter, and a keyboard does not.
    return unicodedata.normalize("NFC", text).strip()
