"""A list of devices as a CSV file, as spreadsheets read and save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tidegate.errors import Invalid
from tidegate.fleet.labels import MAX_LABELS, LabelChanges, label_key, label_value
from tidegate.topics.mqtt import is_name

MAX_BYTES = 20_000_000
MAX_DEVICES = 100_000

_MAX_FAULTS = 20
_DELIMITERS = ",;\t"
# A spreadsheet that splits at another delimiter than ours begins a cell after each of those too.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"(?=['\"\s]*[-=+@\uff0d\uff1d\uff0b\uff20])"


class DeviceRow(NamedTuple):
    line: int
    name: str
    labels: LabelChanges


class BadFile(Exception):
    """Each of its arguments is one fault, with its line."""


def read_devices(text: str) -> list[DeviceRow]:
    """Parse a file that has a `name` column. An empty cell stands for no such label.

    Columns whose heading starts with `_`, as an export writes them, are left out.
    """
    rows = _rows_from_header(text)
    keys = _column_keys(*next(rows))
    devices: dict[str, DeviceRow] = {}
    faults: list[str] = []
    for line, cells in rows:
        try:
            device = _device(line, keys, cells)
            if (first := devices.setdefault(device.name, device)) is not device:
                raise Invalid(f"{device.name} is on line {first.line} already")
        except Invalid as error:
            faults.append(f"line {line}: {error}")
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


def _rows_from_header(text: str) -> Iterator[tuple[int, list[str]]]:
    """Split at the delimiter that gives the first row a `name` column."""
    for delimiter in _DELIMITERS:
        _, header = next(_rows(text, delimiter, strict=False), (0, []))
        if "name" in map(str.lower, header):
            return _rows(text, delimiter, strict=True)
    raise BadFile("the first row must be a header with a `name` column")


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the line on which it begins."""
    lines = io.StringIO(text, newline="")
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for row in reader:
            cells = [re.sub(f"{_CELL_START}'{_FORMULA}", "", cell).strip() for cell in row]
            # Excel takes a first line such as `sep=;` for the delimiter, and not for a row.
            if any(cells) and not (line == 1 and re.fullmatch("sep=.?", "".join(cells))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadFile(f"line {line}: a quote is out of place, or not closed ({error})") from None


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
