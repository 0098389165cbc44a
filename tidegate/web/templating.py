"""The templates' environment. Whatever a template prints is escaped, and made inert."""

import re
from datetime import UTC, datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tidegate.terminal import cell, command_line, counted, duration, inert, inert_lines, size

_VALUE_LENGTH = 300


def _printed(value: object) -> object:
    """Spell out control codes and direction overrides, which escaping for HTML leaves active."""
    if value is None:
        return ""
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _ago(moment: datetime | None) -> Markup:
    if moment is None:
        return Markup("never")
    age, utc = duration((datetime.now(UTC) - moment).total_seconds()), moment.astimezone(UTC)
    return Markup('<time datetime="{0}" title="{0}">{1} ago</time>').format(_clock(utc), age)


def _with_commands(text: str) -> Markup:
    """Set the commands that advice quotes as code."""
    return Markup(re.sub(r"`(tidegate[^`]*)`", r"<code>\1</code>", escape(inert(text))))


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%SZ}"


def _address(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}".rstrip("?")


TEMPLATES = Environment(
    loader=PackageLoader("tidegate.web"),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"address": _address, "counted": counted}
TEMPLATES.filters |= {
    "ago": _ago,
    "cell": lambda value: cell(value, _VALUE_LENGTH),
    "clock": _clock,
    "command": command_line,
    "lines": lambda text: escape(inert_lines(text)),
    "number": "{:,}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "size": size,
    "with_commands": _with_commands,
    "words": lambda name: name.replace("_", " "),
}
