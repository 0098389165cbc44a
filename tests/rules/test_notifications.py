"""Which causes are told, when, and in what words."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from tidegate.notifications.messages import message_of
from tidegate.notifications.rules import Alert, News, advance
from tidegate.sources.rules import Policy

START = datetime(2030, 1, 1, tzinfo=UTC)


def told(looks, policy=None, step=10):
    """Take a look every `step` seconds, and return each notification with its second."""
    alerts, last, found = [], {}, []
    for number, seen in enumerate(looks):
        now = START + timedelta(seconds=number * step)
        alerts, news = advance(alerts, seen, now, (policy or Policy()).notify_delay, last)
        for each in news:
            last[each.cause] = now
            began, ended = ([alert.device for alert in part] for part in (each.began, each.ended))
            found.append((number * step, each.cause, began, ended, each.open))
    return found


def test_a_device_is_told_of_once_after_an_hour_offline_and_once_when_it_is_back():
    offline = {("offline", "a"): START}
    assert told([{}] * 18 + [offline] * 1000 + [{}] * 100) == [
        (3600, "offline", ["a"], [], 1),
        (10_240, "offline", [], ["a"], 0),
    ]
    assert told([offline] * 359 + [{}] * 100) == []


def test_the_defaults_tell_of_faults_soon_and_never_of_an_operators_own_choices():
    causes = ("breaker_tripped", "in_review", "incomplete", "operator_paused", "revoked")
    looks = [{(cause, "a"): None for cause in causes}] * 3000
    assert [each[:2] for each in told(looks, step=60)] == [
        (300, "breaker_tripped"),
        (3600, "in_review"),
        (86_400, "incomplete"),
    ]


def test_twenty_shops_that_go_offline_within_minutes_make_two_notifications():
    seen = {("offline", f"shop-{n:02}"): START + timedelta(seconds=10 * n) for n in range(20)}
    found = told([seen] * 1000)
    assert [(at, len(began), total) for at, _, began, _, total in found] == [
        (3600, 1, 1),
        (3900, 19, 20),
    ]


def test_a_cause_that_keeps_coming_back_is_told_once():
    assert told(([{("at_cap", "a"): None}] * 3 + [{}] * 5) * 100) == [(320, "at_cap", ["a"], [], 1)]


def test_a_cause_that_began_long_ago_must_still_be_seen_for_a_minute():
    old = {("incomplete", ""): START - timedelta(days=9)}
    assert (told([old] * 6 + [{}] * 9), told([old] * 7)) == ([], [(60, "incomplete", [""], [], 1)])


stretches = st.tuples(
    st.sets(st.tuples(st.sampled_from(["at_cap", "offline"]), st.sampled_from("abc"))),
    st.integers(1, 12),
)


@given(st.lists(stretches, max_size=12), st.sampled_from(["0s", "20s", "2m", "10m"]))
def test_each_beginning_has_one_end_and_what_lasts_is_told(history, delay):
    policy = Policy(notify_after={"at_cap": delay, "offline": delay})
    looks = [dict.fromkeys(seen) for seen, length in history for _ in range(length)]
    last = looks[-1] if looks else {}
    known = set()
    for at, cause, began, ended, total in told(looks + [last] * 40, policy, step=30):
        present = (looks + [last] * 40)[at // 30]
        assert all((cause, name) in present and (cause, name) not in known for name in began)
        assert all((cause, name) in known and (cause, name) not in present for name in ended)
        known ^= {(cause, name) for name in began + ended}
        assert total == sum(each == cause for each, _ in known)
    assert known == last.keys()


def test_a_tables_name_cannot_page_a_slack_channel():
    news = News("in_review", [Alert("in_review", "till-1", START, START)], [], 1)
    assert message_of("shop", news, START, "<!channel>\n&: It waits").text.splitlines() == [
        "shop: in_review began on till-1.",
        r"till-1: &lt;!channel&gt;\n&amp;: It waits.",
        "See: tidegate why shop/till-1",
    ]
