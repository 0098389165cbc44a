"""Random histories in which devices are cloned, renamed, replaced and restored.

Each unit numbers its own rows, so they meet under the same keys. The model is a list of every row
ever inserted, and of those that the application deleted. Invariant 9 holds if a row that reached a
mirror is still there or in its history, unless it was deleted from the ordinary table. Invariant
10 holds if each kept row is in the cloud, or the cloud has recorded a gap since.
`TIDEGATE_TEST_SEEDS=2000` runs that many histories.
"""

import dataclasses
import os
from itertools import count

import pytest

from tests.device import replacing
from tests.device.application import bag, contents, fill, query
from tests.device.fleet import Fleet
from tidegate.device.settings.selection import Rules, TableRule

KEPT = "(id INTEGER PRIMARY KEY AUTOINCREMENT, v)"


@pytest.fixture
def seed():
    return 0


@pytest.fixture
def fleet(tmp_path, seed):
    fleet = Fleet(tmp_path, seed)
    (first,) = fleet.units
    first.app.run(f"CREATE TABLE t{KEPT}; CREATE TABLE kept{KEPT}; {fill('t', 3)}")
    first.config = dataclasses.replace(
        first.config,
        rules=Rules(tables=[TableRule("kept", keep_history=True)]),
        flush_interval=1,
        journal_rows=100,
        local_retention_bytes=6000,
    )
    first.start()
    fleet.run(5)
    yield fleet
    fleet.close()


def values(rows):
    return {row["v"] for row in rows}


def held_by(cloud, table):
    return values(cloud.rows(table) + cloud.history[table])


def is_equal(fleet, unit):
    """Kept history may have more rows than the device."""
    cloud = fleet.clouds[unit.name]
    has_all = not contents(unit.app.path, "kept") - bag(cloud.rows("kept"))
    return has_all and bag(cloud.rows("t")) == contents(unit.app.path, "t")


def settle(fleet):
    def is_settled():
        return all(
            unit.agent.is_settled
            and not fleet.is_held(unit.name)
            and not any(e.snapshot_requested for e in fleet.clouds[unit.name].lineages.values())
            for unit in fleet.units
        )

    fleet.run(15)
    assert fleet.run(400, is_settled)
    assert all(is_equal(fleet, unit) for unit in fleet.units)


class History:
    def __init__(self, fleet):
        self.fleet, self.rng, self.ids = fleet, fleet.rng, count(1000)
        self.inserted, self.deleted, self.were_twins, self.backups = [], set(), set(), {}

    def insert(self, unit):
        for table in ("t", "kept"):
            ids = [next(self.ids) for _ in range(self.rng.choice([1, 1, 5, 60]))]
            unit.app.run(f"INSERT INTO {table}(v) VALUES {', '.join(f'({n})' for n in ids)}")
        self.inserted += [(unit, number, self.fleet.clock) for number in ids]

    def prune(self, unit):
        newest = self.rng.choice([0, 3, 50])
        oldest = "FROM {0} WHERE id <= (SELECT max(id) FROM {0}) - {1}".format
        self.deleted |= values(query(unit.app.path, f"SELECT v {oldest('t', newest)}"))
        unit.app.run(f"DELETE {oldest('t', newest)}; DELETE {oldest('kept', newest)}")

    def wait(self, _):
        self.fleet.run(self.rng.choice([0.5, 2, 2, 12]))

    def kill_or_start(self, unit):
        (unit.kill if unit.agent and self.rng.random() < 0.4 else unit.start)()

    def lose_the_link(self, unit):
        if unit.agent and unit.online:
            unit.disconnect(self.fleet.now, self.rng)

    def lose_the_state_file(self, unit):
        unit.kill()
        unit.config.state.unlink(missing_ok=True)
        unit.start()

    def rebuild(self, unit):
        unit.app.run(
            f"BEGIN; CREATE TABLE new{KEPT}; INSERT INTO sqlite_sequence"
            " SELECT 'new', seq FROM sqlite_sequence WHERE name = 'kept';"
            " INSERT INTO new SELECT * FROM kept; DROP TABLE kept;"
            " ALTER TABLE new RENAME TO kept; COMMIT"
        )

    def replace(self, unit):
        self.backups.pop(unit, None)
        replacing.start_afresh(unit.app)
        unit.app.run(f"CREATE TABLE t{KEPT}; CREATE TABLE kept{KEPT}")
        if self.rng.random() < 0.5:
            self.lose_the_state_file(unit)

    def back_up_or_restore(self, unit):
        """A restore leaves no trace unless the cloud has a row that the backup lacks."""
        if unit not in self.backups:
            file = replacing.back_up(unit.app.path, unit.app.path.with_suffix(".backup"))
            self.backups[unit] = file, len(self.inserted)
            return
        file, older = self.backups[unit]
        later = {number for each, number, _ in self.inserted[older:] if each is unit}
        if later & values(self.fleet.clouds[unit.name].rows("kept")):
            del self.backups[unit]
            self.rng.choice(replacing.RESTORES)(unit.app, file)
            if self.rng.random() < 0.5:
                self.lose_the_state_file(unit)

    def clone(self, unit):
        if len(self.fleet.units) < 3 and unit.config.state.exists():
            name = self.rng.choice([unit.name, unit.name, f"unit-{next(self.ids)}"])
            self.were_twins |= {name} & {unit.name}
            self.fleet.clone(unit, name)

    def rename_twin(self, unit):
        if sum(other.name == unit.name for other in self.fleet.units) > 1:
            self.fleet.rename(unit, f"unit-{next(self.ids)}")

    def destroyed(self):
        """The rows that reached a mirror, and that it and its history table both lack."""
        for cloud in self.fleet.clouds.values():
            for table, excused in (("t", self.deleted), ("kept", set())):
                yield from values(cloud.reached[table]) - held_by(cloud, table) - excused

    def lost_in_silence(self):
        """The rows that no mirror has, and that no gap covers."""
        held = {name: held_by(cloud, "kept") for name, cloud in self.fleet.clouds.items()}
        for unit, number, inserted_at in self.inserted:
            clouds = [self.fleet.clouds[name] for name in unit.names]
            lineages = [cloud.lineages["kept"] for cloud in clouds if "kept" in cloud.lineages]
            gaps = [gap for lineage in lineages for gap in lineage.open_gaps]
            is_mirrored = any(number in held.get(name, ()) for name in unit.names)
            if not (is_mirrored or any(gap.last_recorded_at >= inserted_at for gap in gaps)):
                yield number


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 12))))
def test_nothing_is_destroyed_or_lost_in_silence_and_only_clones_are_held(fleet):
    history, rng = History(fleet), fleet.rng
    weights = {history.insert: 8, history.prune: 4, history.wait: 12}
    # A gap would excuse later losses too, so each history has only some of the faults.
    faults = [history.kill_or_start, history.lose_the_link, history.lose_the_state_file]
    weights |= dict.fromkeys(rng.sample([*faults, history.rebuild], rng.randint(0, 2)), 2)
    if rng.random() < 0.5:
        weights |= {history.back_up_or_restore: 6, history.replace: rng.choice([0, 1])}
    if rng.random() < 0.7:
        weights |= {history.clone: 2, history.rename_twin: 1}
    fleet.loss = rng.choice([0, 0.1])
    for action in rng.choices(list(weights), list(weights.values()), k=rng.choice([15, 50])):
        action(rng.choice(fleet.units))
        assert {name for name in fleet.clouds if fleet.is_held(name)} <= history.were_twins
    fleet.loss = 0
    for unit in fleet.units:
        history.rename_twin(unit)
        if not unit.agent:
            unit.start()
    fleet.run(60)
    settle(fleet)
    assert list(history.destroyed()) == []
    assert list(history.lost_in_silence()) == []


@pytest.mark.parametrize("seed", range(3))
def test_clones_are_held_within_a_minute_and_buffer_until_one_is_renamed(fleet, caplog):
    first = fleet.units[0]
    twin = fleet.clone(first, "first")
    first.app.run(fill("t", 40, start=100))
    twin.app.run(fill("t", 40, start=200))
    assert fleet.run(60, lambda: fleet.is_held("first"))
    fleet.run(70)
    for unit, start in ((first, 300), (twin, 400)):
        unit.sent.clear()
        unit.app.run(f"{fill('t', 5, start=start)}; CREATE TABLE late(x)")
    assert not fleet.run(130, lambda: not fleet.is_held("first"))
    assert first.batches() == twin.batches() == []
    assert "another agent runs under this device's name" in caplog.text

    fleet.rename(twin, "second")
    assert not fleet.run(105, lambda: not fleet.is_held("first"))
    assert fleet.run(30, lambda: not fleet.is_held("first"))
    settle(fleet)


def test_a_long_status_interval_delays_neither_the_hold_nor_its_release(fleet):
    first = fleet.units[0]
    first.config = dataclasses.replace(first.config, status_interval=3600)
    first.start()
    fleet.run(10)
    twin = fleet.clone(first, "first")
    assert fleet.run(60, lambda: fleet.is_held("first"))
    fleet.run(70)
    fleet.rename(twin, "second")
    assert fleet.run(135, lambda: not fleet.is_held("first"))


def test_rows_that_passed_as_the_twin_s_duplicates_arrive_after_all(fleet):
    """Both send the same numbers, so that no watermark shows either that something is wrong."""
    first = fleet.units[0]
    twin = fleet.clone(first, "first")
    first.uplink = lambda _: []
    first.app.run(fill("t", 4, start=100))
    twin.app.run(fill("t", 4, start=200))
    for _ in range(4):
        first.step(1)
    assert first.status("t").published_commit_seq == 7
    first.connect_at, first.online = float("inf"), False
    first.agent.set_online(False)
    fleet.run(5)
    assert fleet.clouds["first"].lineages["t"].server_watermark == 7
    fleet.rename(twin, "second")
    first.connect_at, fleet.now = 0, fleet.now + 5
    settle(fleet)


def test_an_image_whose_state_file_has_no_name_logs_that_it_may_be_a_copy(fleet, caplog):
    first = fleet.units[0]
    first.app.run(fill("kept", 5))
    fleet.run(5)
    first.agent.state.set_note("root", None)  # As an agent of the first release leaves it.
    twin = fleet.clone(first, "second")
    fleet.run(10)
    assert is_equal(fleet, twin)
    assert "copied from another device" in caplog.text and "has lost rows" not in caplog.text


def test_an_image_with_a_name_of_its_own_just_works(fleet, caplog):
    first = fleet.units[0]
    first.app.run(fill("kept", 5))
    fleet.run(5)
    first.pause("t")
    fleet.run(2)
    assert first.status("t").state == "paused"
    twin = fleet.clone(first, "second")
    fleet.run(10)
    assert is_equal(fleet, twin)
    assert not any(each.gaps for cloud in fleet.clouds.values() for each in cloud.lineages.values())
    assert "last used as s/first: every table is sent afresh as s/second" in caplog.text
    assert "lost" not in caplog.text and "restored" not in caplog.text
