"""Parses TOML from a user's file, in time that is linear in its size."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

_MAX_KEY_PARTS = 32
# Comments, and the four kinds of string. One that is not closed is left for the parser to refuse.
_TEXT = re.compile(
    r"#.*"
    r'|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
)
_LONG_KEY = re.compile(rf"\.(?:[\w \t-]*+\.){{{_MAX_KEY_PARTS - 1}}}")


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Parse a document, or raise `ValueError`. `tomllib` is quadratic in the parts of a key."""
    if _LONG_KEY.search(_TEXT.sub("", text)):
        raise ValueError(f"a key has more than {_MAX_KEY_PARTS} dotted parts")
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except RecursionError:
        raise ValueError("its values are nested too deeply") from None
