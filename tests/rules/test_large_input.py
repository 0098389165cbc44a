"""Input that would take a parser minutes or gigabytes is refused at a stated limit."""

import tomllib

import pytest

from tidegate.toml_text import parse_toml
from tidegate.ui.device_csv import BadFile, read_devices

DOTS = "a." * 20_000 + "a"


@pytest.mark.parametrize(
    "text",
    [
        f"{DOTS} = 1",
        f"[{DOTS}]",
        f"x = {{ {DOTS} = 1 }}",
        "'#' . " * 20_000 + "a = 1",
        'x = """\n""""\n' + '"\\"".' * 20_000 + "a = 1",
    ],
    ids=["key", "table", "inline", "quoted", "after a long string"],
)
def test_a_key_with_very_many_parts_is_refused(text):
    with pytest.raises(ValueError, match="more than 32 dotted parts"):
        parse_toml(text)


def test_deep_nesting_is_refused():
    with pytest.raises(ValueError, match="nested too deeply"):
        parse_toml("x = " + "[" * 20_000)


def test_dots_in_text_and_in_numbers_are_no_key():
    text = f"# {DOTS}\n'{DOTS}'.b = \"{DOTS}\"\nc = '''\n{DOTS}'''\nd = {[1.5] * 99}"
    assert parse_toml(text) == tomllib.loads(text)


@pytest.mark.parametrize(
    ("start", "repeated", "said"),
    [
        ("", ",", "line 1: the row has more than 100,000 characters"),
        ("name\n", ",", "line 2: the row has more than 100,000 characters"),
        ("name\n", '"\n"' + "," * 99, "line 2: the row has more than 100,000 characters"),
        ("name\n", ",\n", "more than 1,048,576 lines"),
        ("", "," * 999 + "\n", "it needs a header"),
    ],
    ids=["a line", "below a header", "a row of many lines", "many lines", "no header"],
)
def test_a_file_of_commas_is_refused(start, repeated, said):
    with pytest.raises(BadFile, match=said):
        read_devices(start + repeated * (3_000_000 // len(repeated)))
