"""The pure rules of presence, enrolment and rate limits, against models of their own."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import tidegate
from tidegate import device
from tidegate.api.context import RateLimit
from tidegate.enrolment.models import EnrolmentToken
from tidegate.enrolment.rules import NameState, is_repeat, key_hash
from tidegate.errors import Conflict, Denied
from tidegate.fleet.rules import Presence, announce
from tidegate.schemas.events import DeviceCameOnline, DeviceWentOffline

START = datetime(2030, 1, 1, tzinfo=UTC)
LIMIT, STEP = 180, 10


def watch(stretches):
    """Check every 10 s through stretches of (steps, the device sends, the pipeline listens)."""
    presence = Presence(
        device_id=1, source="s", device="d", last_seen_at=START, offline_after_seconds=LIMIT
    )
    now, listening_since, events = START, START, []
    for steps, sends, listens in stretches:
        for _ in range(steps):
            now += timedelta(seconds=STEP)
            listening_since = (listening_since or now) if listens else None
            presence.last_seen_at = now if sends and listens else presence.last_seen_at
            events += filter(None, [announce(presence, now, listening_since)])
    return presence, events


STRETCHES = st.lists(st.tuples(st.integers(1, 60), st.booleans(), st.booleans()), max_size=20)


@given(STRETCHES, st.booleans())
def test_events_alternate_and_end_in_the_truth(stretches, sends):
    presence, events = watch([*stretches, (60, sends, True)])
    kinds = [DeviceWentOffline, DeviceCameOnline]
    assert [type(event) for event in events] == [kinds[n % 2] for n in range(len(events))]
    assert presence.offline == (not sends) == bool(len(events) % 2)
    assert len({event.event_id for event in events}) == len(events)
    for event in events[::2]:
        assert (event.occurred_at - event.last_seen_at).total_seconds() > LIMIT
    for back, gone in pairwise(events):
        assert gone.occurred_at > back.occurred_at


@given(st.lists(st.tuples(st.integers(1, 500), st.booleans()), max_size=10))
def test_an_outage_of_the_pipeline_announces_nothing(outages):
    assert watch([(steps, True, listens) for steps, listens in outages])[1] == []


@given(st.integers(1, 15), st.integers(20, 100))
def test_a_flapping_device_makes_three_events_however_long_it_flaps(up, down):
    _, events = watch([(down, False, True), (up, True, True)] * 30)
    assert [event.flapping for event in events] == [False, False, True]


def test_a_device_that_was_steady_is_back_at_once():
    _, events = watch([(20, False, True), (200, True, True), (20, False, True), (1, True, True)])
    assert [(event.TYPE.split(".")[2], event.flapping) for event in events] == 2 * [
        ("went_offline", False),
        ("came_online", False),
    ]


def test_a_longer_limit_brings_no_device_back():
    presence, _ = watch([(20, False, True)])
    presence.offline_after_seconds = 10**6
    assert announce(presence, START + timedelta(hours=1), START) is None


NAMES, UNITS = st.sampled_from("ab"), st.sampled_from(["1", "2", "3"])


class Enrolling(RuleBasedStateMachine):
    """Units compete for names. `owners` is the model: which unit may have each account."""

    def __init__(self):
        super().__init__()
        expiry = START + timedelta(days=1)
        self.token = EnrolmentToken(1, "t", "s", False, 3, 0, START, expiry, None)
        self.now, self.known, self.owners, self.shut_out, self.granted = START, {}, {}, {}, 0

    @rule(name=NAMES, unit=UNITS)
    def ask(self, name, unit):
        token, owner, known = self.token, self.owners.get(name), self.known.get(name)
        usable = self.now < token.expires_at and token.uses < token.max_uses
        is_free = owner is None and self.shut_out.get(name) != unit
        is_free &= bool(known) or not token.imported_only
        try:
            repeat = is_repeat(token, name, known, unit, self.now)
        except (Conflict, Denied):
            assert token.revoked_at or not (owner == unit or (usable and is_free))
            return
        assert not token.revoked_at and repeat == (owner == unit)
        if not repeat:
            assert usable and is_free
            self.token, self.granted = replace(token, uses=token.uses + 1), self.granted + 1
            self.known[name] = NameState("enrolled", key_hash(unit), False, False)
            self.owners[name] = unit
            self.shut_out.pop(name, None)

    @rule(name=NAMES, how=st.sampled_from(["imported", None]), has_password=st.booleans())
    def add(self, name, how, has_password):
        if name not in self.known:
            self.known[name] = NameState(how, None, False, False, has_password)
            self.owners[name] = None if how and not has_password else "a unit with a password"

    @rule(name=NAMES)
    def hear(self, name):
        if (known := self.known.get(name)) and known.enrolment != "replaced":
            self.known[name] = known._replace(was_seen=True)
            self.owners[name] = self.owners[name] or "a unit with a password"

    @rule(name=NAMES)
    def replace_unit(self, name):
        if name in self.known:
            self.known[name] = self.known[name]._replace(enrolment="replaced")
            self.shut_out[name] = self.owners[name] or self.shut_out.get(name)
            self.owners[name] = None

    @rule(change=st.sampled_from(["revoke", "limit", "wait"]))
    def change_token(self, change):
        if change == "wait":
            self.now += timedelta(hours=12)
        elif change == "limit":
            self.token = replace(self.token, imported_only=True)
        else:
            self.token = replace(self.token, revoked_at=None if self.token.revoked_at else self.now)

    @invariant()
    def no_more_than_its_uses(self):
        assert self.granted <= 3


TestEnrolling = Enrolling.TestCase


def test_a_rate_limit_allows_a_burst_and_then_its_rate():
    clock = [0.0]
    limit = RateLimit(3, per_second=0.5, clock=lambda: clock[0])
    assert [limit.take("a") for _ in range(5)] == [0, 0, 0, 2, 2]
    assert limit.take("b") == 0
    clock[0] = 2
    assert [limit.take("a") for _ in range(2)] == [0, 2]
    clock[0] = 1000
    assert [limit.take("a") for _ in range(4)] == [0, 0, 0, 2]


def test_the_agent_reports_the_version_of_its_release():
    assert device.__version__ == tidegate.__version__
