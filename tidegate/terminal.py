"""Formats text for a terminal, so that what a device wrote cannot act as a control sequence."""

import json
import re
import shlex
from collections.abc import Iterable

_SIZE_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")
_TIME_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
_NEEDS_BACKSLASH = re.compile(r"(['\\])")


def inert(text: str) -> str:
    """Escape line breaks, control codes, direction overrides and the like, as in `\\x1b`.

    Markup is left as it is, so hand the result to Rich or Textual as `Text`, never as a string.
    """
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def inert_lines(text: str) -> str:
    """Escape text as `inert` does, but keep its line breaks."""
    return "\n".join(map(inert, text.replace("\r\n", "\n").split("\n")))


def cell(value: object, width: int | None = None) -> str:
    """A row's value on one line, cut to `width` characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = "NULL" if value is None else inert(text if width is None else text[: width + 1])
    return text if width is None or len(text) <= width else f"{text[: width - 1]}…"


def command_line(words: Iterable[str]) -> str:
    """A command that is safe to paste into bash or zsh, whatever is in its words."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    spelt = (
        letter if letter.isprintable() else "".join(f"\\x{byte:02x}" for byte in _bytes(letter))
        for letter in _NEEDS_BACKSLASH.sub(r"\\\1", word)
    )
    return f"$'{''.join(spelt)}'"


def _bytes(letter: str) -> bytes:
    return letter.encode(errors="surrogatepass")


def size(count: float) -> str:
    """Bytes in decimal units: `512 B`, `1.5 MB`. A cap of whole gibibytes keeps its unit."""
    if count and count % 2**30 == 0:
        return f"{count // 2**30:.0f} GiB"
    for unit in _SIZE_UNITS:
        if count < 999.95 or unit == _SIZE_UNITS[-1]:
            break
        count /= 1000
    return f"{count:.1f}".removesuffix(".0") + f" {unit}"


def duration(seconds: float) -> str:
    """A length of time in its two largest units: `45 s`, `2 h 5 min`."""
    left = max(0, round(seconds))
    parts: list[tuple[int, str]] = []
    for unit, length in _TIME_UNITS:
        count, left = divmod(left, length)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: list[str], most: int = 5) -> str:
    """List the first few names, and say how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
