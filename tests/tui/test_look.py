import pytest

from tidegate.ui.tui import look


@pytest.mark.parametrize(
    ("share", "drawn", "colour"),
    [
        (0, "────   0%", look.QUIET),
        (1 / 100_000, "━───  <1%", look.GOOD),
        (29 / 100, "━───  29%", look.GOOD),
        (99_999 / 100_000, "━━━─  99%", look.WARN),
        (2300 / 2000, "━━━━ 115%", look.BAD),
        (50, "━━━━ >999", look.BAD),
        (None, "────    ?", look.QUIET),
    ],
)
def test_a_gauge_is_empty_only_at_zero_and_full_only_at_the_cap(share, drawn, colour):
    gauge = look.gauge(share, 4)
    assert (gauge.plain, gauge.spans[-1].style) == (drawn, colour)
