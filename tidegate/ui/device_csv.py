"""A list of devices as a CSV file, as spreadsheets read and save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tidegate.errors import Invalid
from tidegate.fleet.rules import MAX_LABELS, LabelChanges, label_key, label_value
from tidegate.topics.mqtt import is_name

MAX_BYTES = 20_000_000
MAX_DEVICES = 100_000
CREDENTIALS = ("name", "root_topic", "username", "password")
"""The columns of the file of passwords that an import gives."""

_MAX_FAULTS = 20
_MAX_TITLE_LINES = 100
_MAX_LINES = 2**20  # As many as a spreadsheet has, which may save its empty rows too.
_MAX_ROW_CHARACTERS = 100_000
_DELIMITERS = ",;\t"
_DITTO = re.compile(r"""[-\s]*(["\u201c-\u201e\u2033\u3003]|'')[-\s]*|[,;][,;\s]*""")
_IF_MEANT = "If that is meant, put the device's name in quotes too"
# A spreadsheet that splits at another delimiter than ours begins a cell after each of those too.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"(?=['\"\s]*[-=+@\uff0d\uff1d\uff0b\uff20])"
_ESCAPE = re.compile(f"{_CELL_START}'{_FORMULA}")


class DeviceRow(NamedTuple):
    line: int
    name: str
    labels: LabelChanges


class BadFile(Exception):
    """Each of its arguments is one fault, with its line."""


class _Row(NamedTuple):
    line: int
    cells: list[str]
    typed: list[list[str]]
    """Each of its lines, split at every delimiter as if quotes were ordinary characters."""


def read_devices(text: str) -> list[DeviceRow]:
    """Parse a file that has a `name` column. An empty cell stands for no such label.

    A title above the header is left out. So are the columns whose heading starts with `_`, as an
    export writes them.
    """
    rows = _rows_from_header(text)
    header = next(rows)
    keys = _column_keys(header.line, header.cells)
    headings = [cell.lower() for cell in header.cells]
    devices: dict[str, DeviceRow] = {}
    faults: list[str] = []
    for row in rows:
        if [cell.lower() for cell in row.cells] == headings:
            continue  # Files that were joined each bring their header.
        try:
            _refuse_slips(row, keys)
            device = _device(row.line, keys, row.cells)
            if (first := devices.setdefault(device.name, device)) is not device:
                raise Invalid(f"{device.name} is on line {first.line} already")
        except Invalid as error:
            faults.append(f"line {row.line}: {error}")
            if len(faults) == _MAX_FAULTS:
                raise BadFile(*faults, "there may be more") from None
        if len(devices) > MAX_DEVICES:
            raise BadFile(f"one import takes at most {MAX_DEVICES:,} devices")
    for last in list(devices.values())[-1:]:
        if last.name.lower() in ("total", "totals", "sum"):
            faults.append(
                f"line {last.line}: delete this row of sums, or move it up if it is a device"
            )
    if faults:
        raise BadFile(*faults)
    return list(devices.values())


def write_rows(rows: Iterable[Sequence[object]]) -> str:
    """Return the rows as CSV, with a `'` before whatever a spreadsheet would take for a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
        [re.sub(_CELL_START + _FORMULA, "'", "" if cell is None else str(cell)) for cell in row]
        for row in rows
    )
    return text.getvalue()


def _rows_from_header(text: str) -> Iterator[_Row]:
    """Begin at the first line in which some delimiter gives a `name` column."""
    if max(text.count("\n"), text.count("\r")) > _MAX_LINES:
        raise BadFile(f"it has more than {_MAX_LINES:,} lines")
    lines = io.StringIO(text, newline="")
    above: list[str] = []
    for line in islice(lines, _MAX_TITLE_LINES):
        _refuse_long_row(len(above) + 1, len(line))
        if "name" not in line.lower():
            above.append(line)
            continue
        for delimiter in _DELIMITERS:
            headings = [cell.strip('"').lower() for cell in _split(line, delimiter)]
            if "name" in headings:
                _refuse_device_above(above, headings, delimiter)
                return _rows(chain([line], lines), delimiter, first=len(above) + 1)
        above.append(line)
    raise BadFile("it needs a header with a `name` column")


def _refuse_device_above(above: list[str], headings: list[str], delimiter: str) -> None:
    """Refuse a header that was sorted in among the devices, since those would pass for a title."""
    for line in range(len(above), 0, -1):
        if not any(cells := _split(above[line - 1], delimiter)):
            return
        name = _cell(cells, headings.index("name")).strip('"')
        has_labels = sum(map(bool, cells)) > 1
        if is_name(name) and (has_labels or (len(cells) == len(headings) and not name.isalpha())):
            raise BadFile(
                f"line {line}: {name} is above the header. Move it down if it is a device,"
                " or else leave an empty row above the header"
            )


def _rows(lines: Iterator[str], delimiter: str, *, first: int) -> Iterator[_Row]:
    """Yield each row that is not empty, with the line on which it begins."""
    of_row: list[str] = []
    done = characters = 0

    def feed() -> Iterator[str]:
        nonlocal characters
        for line in lines:
            characters += len(line)
            _refuse_long_row(first + done, characters)
            of_row.append(line)
            yield line

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if "".join(row).strip():
                cells = [cell and _ESCAPE.sub("", cell).strip() for cell in row]
                if any(cells):
                    yield _Row(first + done, cells, [_split(line, delimiter) for line in of_row])
            done, characters = reader.line_num, 0
            of_row.clear()
    except csv.Error as error:
        message = f"line {first + done}: a quote is out of place, or not closed ({error})"
        raise BadFile(message) from None


def _refuse_long_row(line: int, characters: int) -> None:
    if characters > _MAX_ROW_CHARACTERS:
        raise BadFile(
            f"line {line}: the row has more than {_MAX_ROW_CHARACTERS:,} characters,"
            " or a quote is not closed"
        )


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in line.split(delimiter)]


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _refuse_slips(row: _Row, keys: list[str]) -> None:
    """Refuse a row that is valid CSV, but probably not what its writer meant.

    A quote that was typed for inches or for "the same again" pairs with the next one, and makes
    one cell of all between them. A row whose name is in quotes, as in an export, is taken as it is.
    """
    name = _cell(row.cells, column := keys.index("name"))
    if {f'"{name}"', f'"\'{name}"'} & set(chain(*row.typed)):
        return
    if name.lower() == "name":
        raise Invalid(f"this is a second header, with other columns. {_IF_MEANT}")
    if sum(len(cells) > 1 and is_name(_cell(cells, column)) for cells in row.typed) > 1:
        lines = f"lines {row.line} to {row.line + len(row.typed) - 1}"
        raise Invalid(f"a quote joins {lines}, which look like devices of their own. {_IF_MEANT}")
    if ditto := next(filter(_DITTO.fullmatch, row.cells), None):
        raise Invalid(f"{ditto!r} looks like ditto marks: write the value out. {_IF_MEANT}")
    if len(row.typed) == 1 and len(row.cells) < len(row.typed[0]) == len(keys):
        raise Invalid(f"a quote joins cells, and leaves the row too short. {_IF_MEANT}")


def _column_keys(line: int, header: list[str]) -> list[str]:
    """Return each column's label key, or else `name`, `_` if it is left out, or "" if untitled."""
    try:
        keys = [
            "_" if title.startswith("_") else title if title in ("", "name") else label_key(title)
            for title in map(str.lower, header)
        ]
    except Invalid as error:
        raise BadFile(f"line {line}: {error}") from None
    titled = [key for key in keys if key not in ("", "_")]
    if len(titled) > 2 * MAX_LABELS:
        raise BadFile(f"line {line}: there are more than {2 * MAX_LABELS} columns")
    if twice := [key for key in titled if titled.count(key) > 1]:
        raise BadFile(f"line {line}: two columns are called {twice[0]!r}")
    return keys


def _device(line: int, keys: list[str], cells: list[str]) -> DeviceRow:
    for number, cell in enumerate(cells):
        if cell and not (number < len(keys) and keys[number]):
            raise Invalid(f"{cell[:80]!r} is in column {number + 1}, which has no heading")
    values = dict.fromkeys(keys, "") | dict(zip(keys, cells, strict=False))
    if not is_name(name := values.pop("name")):
        raise Invalid(f"{name[:80]!r} is not a name: use 1 to 63 of A-Z, a-z, 0-9, - and _")
    labels = {
        key: label_value(text) or None for key, text in values.items() if key not in ("", "_")
    }
    return DeviceRow(line, name, labels)
