"""Text from devices, figures for people, and values as people type them."""

import shutil
import subprocess

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from tidegate.terminal import cell, command_line, duration, inert, inert_lines, size
from tidegate.ui.cli.commands.policy import parse_policy


@given(st.text(st.characters(codec=None)))
def test_whatever_the_text_it_comes_out_printable(text):
    assert inert(text).isprintable()
    assert all(line.isprintable() for line in inert_lines(text).split("\n"))
    assert cell(text, 10).isprintable() and len(cell([text], 10)) <= 10


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b]0;title\x07", r"\x1b]0;title\x07"),
        ("\x9b2J", r"\x9b2J"),
        ("a\rb\n", r"a\rb\n"),
        ("\u202etxt.exe", r"\u202etxt.exe"),
        ("[bold]größe 温度[/]", "[bold]größe 温度[/]"),
    ],
)
def test_what_a_terminal_would_obey_is_spelt_out(text, shown):
    assert inert(text) == shown


def test_a_shell_reads_a_command_back_word_for_word():
    words = ["plain", "it's", "$HOME `x` *", "", "a\\n\nb'", "\x1b[2Jff", "é\u202e!"]
    line = command_line(["printf", "%s\\0", *words])
    printed = subprocess.run([shutil.which("bash"), "-c", line], capture_output=True, check=True)
    assert line.isprintable()
    assert printed.stdout.decode().split("\0")[:-1] == words


def test_figures():
    sizes = [size(n) for n in (0, 999, 1000, 999_999, 1_550_000, 20 * 2**30)]
    assert sizes == ["0 B", "999 B", "1 kB", "1 MB", "1.6 MB", "20 GiB"]
    times = [duration(n) for n in (-3, 59.6, 61, 3601, 7500, 90_000)]
    assert times == ["0 s", "1 min", "1 min 1 s", "1 h", "2 h 5 min", "1 d 1 h"]
    assert [cell(v) for v in (None, 2**63 - 1, {"$blob": "AA=="})] == [
        "NULL",
        "9223372036854775807",
        '{"$blob": "AA=="}',
    ]


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("in_flight_bytes=50MB", 50_000_000),
        ("in-flight-bytes=1.5 GiB", 3 * 2**29),
        ("max_pending_rows_per_lineage=100,000", 100_000),
        ("max_pending_rows_per_lineage=100_000", 100_000),
        ("max_pending_rows_per_lineage=9007199254740993", 2**53 + 1),
        ("messages_per_second=0.5", 0.5),
        ("allow_additive_continue=True", True),
        ("messages_per_second=default", None),
    ],
)
def test_a_policy_value_is_read_as_it_is_meant(typed, value):
    (read,) = parse_policy([typed]).values()
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    "typed",
    [
        "messages_per_second=1,5",
        "messages_per_second=0,500",
        "max_pending_rows_per_lineage=100.000",
        "max_pending_rows_per_lineage=5MB",
        "in_flight_bytes=5M",
        "in_flight_bytes=",
        "in_flight_bytes",
    ],
)
def test_a_policy_value_that_could_mean_two_things_is_refused(typed, capsys):
    with pytest.raises(typer.Exit):
        parse_policy([typed])
    assert typed.partition("=")[0] in capsys.readouterr().err
