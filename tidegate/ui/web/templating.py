"""The templates, and the filters that they use. Whatever one prints is escaped, and made inert."""

import json
import re
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tidegate.terminal import command_line, counted, inert, size
from tidegate.ui import progress, rights, wording

_VALUE_LENGTH = 300
# All but tabs, and the spaces and joiners that ordinary text has in many languages.
_SUSPECT = re.compile(r"[^\t\xa0\u2000-\u200a\u200c\u200d\u202f\u205f\u3000]+")
_json = partial(json.dumps, ensure_ascii=False)


def _inert(text: str) -> str:
    """Spell out control codes and direction overrides, which escaping for HTML leaves active."""
    return text if text.isprintable() else _SUSPECT.sub(lambda run: inert(run[0]), text)


def _printed(value: object) -> object:
    if value is None:
        return ""
    return _inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "NULL" if value is None else _json(value)
    return text if len(text) <= _VALUE_LENGTH else f"{text[: _VALUE_LENGTH - 1]}…"


def _ago(moment: datetime | None) -> Markup:
    if moment is None:
        return Markup("never")
    time = '<time datetime="{0}" title="{0}">{1}</time>'
    return Markup(time).format(_clock(moment), wording.ago(moment))


def _with_commands(text: str) -> Markup:
    """Set the commands that advice quotes as code."""
    escaped = str(escape(_inert(text)))  # As `Markup`, it would escape the tags too.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%SZ}"


def address(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}".rstrip("?")


TEMPLATES = Environment(
    loader=PackageLoader("tidegate.ui.web"),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"address": address, "counted": counted, "wording": wording}
TEMPLATES.globals |= {"progress": progress, "rights": rights}
TEMPLATES.globals["pairs"] = lambda firsts, seconds: list(zip(firsts, seconds, strict=True))
TEMPLATES.filters |= {
    "ago": _ago,
    "cell": _cell,
    "clock": _clock,
    "command": command_line,
    "json": _json,
    "lines": lambda text: escape("\n".join(map(_inert, re.split("\r?\n", text)))),
    "number": "{:,}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "segment": partial(quote, safe=""),
    "size": size,
    "with_commands": _with_commands,
    "options": lambda choices: [c if isinstance(c, tuple) else (c, c) for c in choices],
    "words": lambda name: name.replace("_", " "),
}
