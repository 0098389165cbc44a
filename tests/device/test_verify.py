"""Verify's messages and reasoning. test_pipeline.py has it on a real mirror."""

import hashlib
import json
import random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.device import verifying
from tests.device.application import fill
from tests.device.cloud import Held
from tests.device.histories import HISTORIES
from tidegate.device.link.messages import VERIFY_REQUEST
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.errors import Conflict
from tidegate.schemas.envelope import decode_part
from tidegate.schemas.rows import row_key
from tidegate.schemas.values import Value
from tidegate.verify.device import DeviceSide
from tidegate.verify.models import MAX_DIFFERENCES
from tidegate.wire.digests import DigestTree, row_digests
from tidegate.wire.keys import key_text, mirror_key, parse_key
from tidegate.wire.values import from_wire, to_wire

sqlite_values = st.one_of(
    st.none(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.text(max_size=150),
    st.binary(),
    st.binary().map(lambda raw: raw.decode(errors="surrogateescape")),
)


def verify(rig, table="t", *, repair=False, meanwhile=lambda: None):
    def until(condition):
        meanwhile()
        rig.until(condition)
        meanwhile()

    result, rig.traffic = verifying.verify(rig.cloud, table, rig.tell, until, repair=repair)
    return result


def named(result):
    return {each.key: each.kind for each in result.differences}


@pytest.fixture
def large(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 3000)}")
    rig.sync()
    rig.sent.clear()
    return rig


def spoil(rig):
    mirror = rig.cloud.mirror["t"]
    mirror['{"id":1}'].values["v"] = "edited"
    mirror['{"id":-1}'] = mirror.pop('{"id":2}')._replace(life=None)
    return {'{"id":1}': "changed", '{"id":2}': "missing", '{"id":-1}': "extra"}


@given(st.dictionaries(st.text(min_size=1), sqlite_values, min_size=1, max_size=3))
@example({"a": 1.5e-5, "b": -1e-7, "c": 1e19, "d": 1.25e300, "e": 0.0001, "f": -0.0, "g": 1e16})
def test_the_device_and_the_cloud_spell_every_key_alike(pk):
    key = key_text(pk)
    assert mirror_key(key) == row_key(decode_part(key.encode(), dict[str, Value]))
    assert parse_key(key) == pk


@given(sqlite_values)
def test_a_value_survives_the_wire(value):
    assert repr(from_wire(json.loads(json.dumps(to_wire(value))))) == repr(value)


def test_the_digests_are_those_of_the_manual():
    digest_tree = DigestTree()
    digest_tree.add(['{"id":4}'], row_digests(['{"id":4}'], [[4], ["idle"]]))
    assert list(digest_tree.rows("fe94ccbd074bb18")) == [('{"id":4}', "47ce025746922b83")]
    rows = [[1], [1.0], ["1"], [b"1"], [None], ["a", "b"], ["ab", ""]]
    assert len({row_digests(["k"], zip(row))[0] for row in rows}) == len(rows)


def test_digests_by_column_are_those_of_released_agents():
    values = [-7, -0.0, "é\udcff", b"\0", None, 2, ""]
    parts = [b"i-7;", b"r" + bytes(8), b"t3:\xc3\xa9\xff", b"b1:\0", b"n", b"i2;", b"t0:"]
    expected = [hashlib.sha256(b"t1:k%sn" % part).digest()[:8] for part in parts]
    assert row_digests("k" * 7, [values, [None] * 7]) == expected


@pytest.mark.parametrize(
    "history", ["values_that_json_cannot_hold", "keys_that_look_alike", "null_in_several_keys"]
)
def test_odd_values_and_keys_are_equal_and_can_be_repaired(rig, history):
    rig.app.run(";".join(HISTORIES[history]))
    rig.sync()
    assert verify(rig, "m").equal
    lost = set(rig.cloud.mirror.pop("m"))
    result = verify(rig, "m", repair=True)
    assert (named(result), result.equal) == (dict.fromkeys(lost, "missing"), True)
    rig.sync()


def test_it_names_what_differs_and_repairs_only_when_asked(large):
    expected = spoil(large)
    result = verify(large)
    assert (named(result), result.equal, large.changes()) == (expected, False, [])
    assert (result.device_rows, result.mirror_rows) == (3000, 3000)
    assert large.traffic < 8000

    assert verify(large, repair=True).equal
    assert len(large.changes()) == 3
    large.sync()


@pytest.mark.parametrize("seed", range(5))
def test_a_table_being_written_raises_no_false_alarm_and_hides_no_fault(large, seed):
    rng, expected = random.Random(seed), spoil(large)

    def write():
        hot = rng.sample(range(3001, 3007), 3)
        large.app.run(
            f"UPDATE t SET v = {rng.random()} WHERE id IN (3, {rng.randrange(4, 3000)});"
            f"DELETE FROM t WHERE id IN ({rng.randrange(4, 3000)}, {hot[0]}, {hot[1]});"
            f"REPLACE INTO t VALUES ({hot[2]}, 'comes and goes')"
        )
        if rng.random() < 0.7:
            large.wait(6)

    assert named(verify(large, meanwhile=write)) == expected


def test_a_row_that_comes_and_goes_around_each_look_is_no_difference(synced, monkeypatch):
    def with_the_row(read):
        def wrapped(*arguments):
            synced.app.run("INSERT INTO t VALUES (9, 0)")
            synced.sync()
            found = read(*arguments)
            synced.app.run("DELETE FROM t WHERE id = 9")
            return found

        return wrapped

    monkeypatch.setattr(verifying.HeldMirror, "find", with_the_row(verifying.HeldMirror.find))
    synced.cloud.mirror["t"]['{"id":9}'] = Held(1, 1, {})
    result = verify(synced)
    assert (named(result), result.changing_rows) == ({}, 1)


def test_it_stops_naming_a_mirror_that_is_all_wrong(large):
    large.cloud.max_payload_bytes = 20_000
    large.wait(61)
    large.cloud.mirror["t"].clear()
    result = verify(large, repair=True)
    assert (len(result.differences), result.more, result.equal) == (MAX_DIFFERENCES, True, False)
    assert large.changes() == []


def test_kept_history_is_allowed_and_costs_no_traffic(large):
    large.start(rules=Rules(tables=[TableRule("t", keep_history=True)]))
    large.sync()
    large.app.run("DELETE FROM t WHERE id < 2000 OR id = 2500")
    large.settle()
    del large.cloud.mirror["t"]['{"id":2999}']
    assert named(verify(large)) == {'{"id":2999}': "missing"}
    assert large.traffic < 8000


@pytest.mark.parametrize("key", ['{"id": 1}', "{}", "junk", "#00"])
def test_a_key_typed_by_hand_is_named_and_its_repair_harms_no_row(synced, key):
    synced.cloud.mirror["t"][key] = Held(1, 1, {})
    result = verify(synced, repair=True)
    assert (named(result), result.equal, synced.changes()) == ({key: "extra"}, False, [])


def test_a_row_too_large_to_send_is_missing(synced):
    synced.cloud.max_payload_bytes = 10_000
    synced.wait(61)
    synced.app.run("INSERT INTO t VALUES (4, zeroblob(20000))")
    assert named(verify(synced)) == {'{"id":4}': "missing"}


@pytest.mark.parametrize(
    ("happening", "reason"),
    [
        (lambda rig: rig.start(), "the agent restarted"),
        (lambda rig: rig.app.run("DROP TABLE t"), "dropped or renamed"),
        (lambda rig: rig.app.run("ALTER TABLE t ADD COLUMN c"), "snapshot"),
    ],
)
def test_what_spoils_a_verification_is_named(synced, monkeypatch, happening, reason):
    monkeypatch.setattr(verifying.HeldMirror, "pages", lambda _: happening(synced) or [])
    with pytest.raises(Conflict, match=reason):
        verify(synced)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"verify_kind": "scan", "columns": ["pin"]}, "does not sync the column 'pin'"),
        ({"verify_kind": "ranges", "ranges": ["xyz"]}, "'xyz' is not a range"),
        ({"verify_kind": "keys", "keys": [1]}, "keys is not a list of strings"),
        ({"verify_kind": "other"}, "knows no verify_kind 'other'"),
        ({"source_table": "absent"}, "does not sync this table"),
    ],
)
def test_a_request_that_makes_no_sense_is_answered_with_the_reason(synced, fields, error):
    begin = {"verify_id": "v", "request_id": "r", "source_table": "t", "verify_kind": "begin"}
    for request in (begin, begin | fields):
        synced.tell((VERIFY_REQUEST, json.dumps(request).encode()))
        synced.step()
    assert error in json.loads(synced.cloud.replies["r"])["error"]


@pytest.mark.parametrize("answer", [b"", b"{}", b'{"error": 1}', b'{"journal_epoch": "x"}'])
def test_an_answer_that_makes_no_sense_is_a_conflict(answer):
    with pytest.raises(Conflict, match="cannot be read"):
        DeviceSide("t", lambda *_: answer).begin()
