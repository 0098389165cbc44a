"""Settings from the cloud, on real agents and Postgres, with a clock that the tests move."""

import json
import random
from contextlib import closing
from pathlib import Path

import pytest

from tests.pipeline.publishing import Shop, downloaded, rows
from tidegate.db.connections import connect
from tidegate.device.commands.check import check
from tidegate.device.commands.status import status
from tidegate.device.link.messages import STATUS
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.diagnosis.service import diagnose_device
from tidegate.erasure import erased_columns
from tidegate.erasure.rows.service import Where, erase_rows
from tidegate.errors import Conflict, Invalid
from tidegate.fleet.health import DeviceFilter, causes_by_device
from tidegate.fleet.service import WantedDevice, import_devices, label_device
from tidegate.jobs import runner
from tidegate.jobs import store as jobs
from tidegate.mirror.rules.mapping import Choices, ColumnChoice
from tidegate.publications.publisher import EVERYTHING
from tidegate.publications.service import device_settings
from tidegate.reviews.service import approve
from tidegate.reviews.store import of_table
from tidegate.revocations import store as record
from tidegate.revocations.reapply import apply_again
from tidegate.sources.service import Provisioning
from tidegate.sources.store import get_source
from tidegate.sources.views import PolicyPatch
from tidegate.verify.service import verify
from tidegate.wire.settings import DEFAULTS

PEOPLE = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, phone TEXT, name TEXT);
    INSERT INTO people VALUES (1, 'tel-1', 'Ann'), (2, 'tel-2', 'Bob')"""
NO_PHONE = {"people": {"exclude_columns": ["phone"]}}


class Fleet(Shop):
    def till(self, name="till", schema=PEOPLE, **settings):
        return super().till(name, schema, receive=(), **settings)

    def set(self, **agent):
        patch = PolicyPatch(agent=agent or None)
        provisioning = Provisioning(None, None, self.db, "test")
        provisioning.change_policy("shop", lambda policy: patch.applied_to(policy, 10**7))
        self.deliver()

    def shown(self, device="till"):
        source = get_source(self.db, "shop")
        (found,) = device_settings(self.db, source, {}, device=device).values()
        return found

    def reviews(self, status="approved"):
        return of_table(self.db, self.source.id, "people", status)

    def amend(self, *, ignore):
        choices = Choices(
            columns={"phone": ColumnChoice(name=None if ignore else "phone", ignore=ignore)}
        )
        approve(self.db, self.reviews()[0], choices, None, "test")
        self.turn(EVERYTHING)

    def mirror(self, columns="id, phone, name", table="people"):
        return self.db.execute(f"SELECT {columns} FROM shop.{table} ORDER BY id").fetchall()

    def problems(self, device="till"):
        told = diagnose_device(self.db, get_source(self.db, "shop"), device, None)
        findings = [*told.findings, *(each for table in told.tables for each in table.findings)]
        return {each.cause for each in findings if each.problem} - {
            "connector_down",
            "workers_down",
        }


@pytest.fixture
def fleet(dsn, tmp_path):
    with connect(dsn, "test") as db, closing(Fleet(db, tmp_path)) as fleet:
        yield fleet
        erased_columns.forget_source(db, "shop")


def has_sent(till, text):
    return any(text.encode() in message.payload for message in till.sent)


def test_a_device_has_its_sources_settings_under_its_labels_and_its_own(fleet):
    a, b = fleet.till("a", site="north", rescan_interval=77), fleet.till("b")
    fleet.settle()
    assert (fleet.shown("a").in_force, fleet.shown("a").state) == (
        DEFAULTS | {"rescan_interval": 77},
        None,
    )
    fleet.set(
        flush_interval=30,
        status_interval=20,
        labels={"Site=north": {"flush_interval": 40, "tables": {"p*": {"priority": "urgent"}}}},
        devices={"a": {"status_interval": 10}},
    )
    fleet.settle()
    own = {"flush_interval": 40, "status_interval": 10, "tables": {"p*": {"priority": "urgent"}}}
    assert fleet.shown("a").wanted == own
    assert fleet.shown("a").in_force == DEFAULTS | own | {"rescan_interval": 77}
    assert fleet.states("_settings") == dict.fromkeys("ab", ("applied", 1, 1))
    assert "p*" not in str(status(b.config.state).cloud_settings)

    for till in (a, b):
        till.sent.clear()
        till.app.run("INSERT INTO people (id) VALUES (3)")
        till.wait(10)
    assert (len(a.batches()), len(b.batches())) == (1, 0)
    b.wait(200)
    assert 10 <= sum(channel == STATUS for channel, _ in b.sent) <= 13

    fleet.label("a", None)
    fleet.settle()
    assert fleet.shown("a").in_force["flush_interval"] == 30
    fleet.set()
    fleet.settle()
    assert fleet.shown("a").in_force == DEFAULTS | {"rescan_interval": 77}


def test_with_no_settings_nothing_is_received_and_with_them_an_idle_device_sends_no_more(fleet):
    till, traffic = fleet.till(), []
    for _ in range(2):
        fleet.settle(70)
        sizes, till.wire = downloaded(till), []
        till.wait(300)
        traffic.append(len(sizes) + len(till.wire))
        assert max(*sizes, *(len(each.payload) for each in till.wire)) < 40
        assert Path(f"{till.config.state}.received").exists() == (len(traffic) > 1)
        fleet.amend(ignore=True)
    assert traffic[0] == traffic[1]


def test_a_device_that_was_away_sends_no_value_of_a_new_exclusion_and_loses_no_row(fleet):
    till = fleet.till()
    fleet.settle()
    till.set_online(False)
    till.app.run("INSERT INTO people VALUES (3, 'tel-new', 'Cy')")
    till.wait(2)
    till.app.run("DELETE FROM people WHERE id = 3")
    till.wait(2)
    fleet.set(tables=NO_PHONE)
    assert fleet.shown().state == "pending"
    till.set_online(True)
    fleet.settle(10)
    assert not has_sent(till, "tel-new")
    assert fleet.mirror("name", "people__all") == [("Ann",), ("Bob",), ("Cy",)]
    assert not till.cloud.lineages["people"].gaps
    assert fleet.reviews("queued")[0].schema.names == {"id", "name"}


def test_queued_rows_whose_key_is_excluded_wait_and_are_not_lost(fleet):
    till = fleet.till(schema="CREATE TABLE people (id TEXT PRIMARY KEY, name TEXT)")
    till.app.run("INSERT INTO people VALUES ('tel-1', 'Ann')")
    fleet.settle()
    till.set_online(False)
    for change in ("INSERT INTO people VALUES ('tel-new', 'Cy')", "DELETE FROM people"):
        till.app.run(change)
        till.wait(2)
    fleet.set(tables={"people": {"exclude_columns": ["id"]}})
    till.set_online(True)
    fleet.settle(5)
    assert (has_sent(till, "tel-new"), fleet.problems()) == (False, {"table_withheld"})
    fleet.set()
    fleet.settle(10)
    assert fleet.mirror("name", "people__all") == [("Ann",), ("Cy",)]


def queue_offline(fleet, till, *then):
    """Have a row queued that only the queue has, and then run more statements."""
    fleet.settle()
    till.set_online(False)
    insert = "INSERT INTO people (id, phone, name) VALUES (3, 'tel-new', 'Cy')"
    for statement in (insert, "DELETE FROM people WHERE id = 3", *then):
        till.app.run(statement)
        till.wait(2)


@pytest.mark.parametrize(
    ("misspelt", "then"),
    [
        ({"tables": {"people": {"exclude_columns": ["phon"]}}}, ()),
        ({"tables": {"peple": {"exclude_columns": ["phone"]}}}, ()),
        ({"tables": {"peple": {"exclude_columns": ["phone"]}}}, ("DROP TABLE people",)),
        ({"exclude_tables": ["peple"]}, ("DROP TABLE people",)),
    ],
)
def test_a_misspelt_exclusion_keeps_back_queued_rows_too_and_loses_none(fleet, misspelt, then):
    till = fleet.till()
    queue_offline(fleet, till, *then)
    fleet.set(**misspelt)
    till.set_online(True)
    fleet.settle(3)
    till.start()
    fleet.settle(3)
    assert not has_sent(till, "tel-new")
    fleet.set()
    fleet.settle(5)
    assert ("Cy",) in fleet.mirror("name", "people__all")


@pytest.mark.parametrize(
    ("column", "then", "excluded"),
    [
        (", shown AS ('+' || phone)", (), "phone"),
        ("", ("ALTER TABLE people RENAME phone TO tel",), "tel"),
    ],
)
def test_queued_rows_lack_what_may_be_the_excluded_column(fleet, column, then, excluded):
    till = fleet.till(schema=f"CREATE TABLE people (id INTEGER PRIMARY KEY, phone, name{column})")
    queue_offline(fleet, till, *then)
    fleet.set(tables={"people": {"exclude_columns": [excluded]}})
    till.set_online(True)
    fleet.settle(5)
    assert (has_sent(till, "Cy"), has_sent(till, "tel-new")) == (True, False)


def test_queued_rows_keep_a_dropped_column_beside_one_that_was_long_excluded(fleet):
    fleet.set(tables=NO_PHONE)
    till = fleet.till()
    queue_offline(fleet, till, "ALTER TABLE people DROP name")
    till.set_online(True)
    fleet.settle(5)
    assert (has_sent(till, "Cy"), has_sent(till, "tel-")) == (True, False)


def test_check_applies_the_clouds_exclusions(fleet):
    till = fleet.till()
    for column, columns in (("phone", ["id", "name"]), ("phon", [])):
        fleet.set(tables={"people": {"exclude_columns": [column]}})
        fleet.settle()
        found = check(till.app.path, Rules(), till.config.state)
        assert (found.tables[0].columns, found.has_fault) == (columns, not columns)


def test_a_cancelled_verify_stops_waiting_for_a_silent_device(fleet, monkeypatch):
    till = fleet.till()
    fleet.settle()

    def cancel(*_):
        for job in jobs.running(fleet.db, fleet.source.id):
            runner.cancel(fleet.db, job.id, "test")

    monkeypatch.setattr("tidegate.jobs.watched._REPORT_SECONDS", 0)
    monkeypatch.setattr("tidegate.fleet.requests.take_reply", cancel)
    with pytest.raises(Conflict, match="was cancelled"):
        verify(fleet.db, till.cloud.lineages["people"], "test", repair=False, timeout=30)


def test_rows_wait_for_a_new_exclusion_however_long_it_takes_to_arrive(fleet):
    till = fleet.till()
    fleet.set(flush_interval=1)
    fleet.settle()
    till.set_online(False)
    till.app.run("INSERT INTO people VALUES (3, 'tel-new', 'Cy')")
    fleet.set(tables=NO_PHONE)
    till.downlink = lambda message: [message] * (message.payload[0] != 0xF7)
    till.set_online(True)
    till.wait(45)
    till.downlink = lambda message: [message]
    fleet.settle(35)
    assert (has_sent(till, "tel-new"), fleet.mirror("name")[-1]) == (False, ("Cy",))


@pytest.mark.parametrize(
    ("agent", "is_problem"),
    [
        ({"tables": NO_PHONE}, True),
        ({"labels": {"site=a": {"exclude_tables": ["people"]}}}, True),
        ({"devices": {"till": {"tables": NO_PHONE}}}, True),
        ({"flush_interval": 9, "labels": {"site=b": {"tables": NO_PHONE}}}, False),
    ],
)
def test_an_agent_that_is_too_old_for_an_exclusion_is_a_problem(fleet, agent, is_problem):
    fleet.till(site="a")
    fleet.settle()
    fleet.db.execute("UPDATE tidegate.device_statuses SET settings = NULL")
    fleet.tills["till"].set_online(False)
    fleet.set(**agent)
    listed = causes_by_device(fleet.db, DeviceFilter("shop")).get("till", ())
    assert fleet.problems() == set(listed) == ({"release_failed"} if is_problem else set())


def test_a_new_device_sends_nothing_that_the_cloud_excludes(fleet):
    fleet.set(tables=NO_PHONE, exclude_tables=["diary"])
    till = fleet.till(schema=f"{PEOPLE}; CREATE TABLE diary AS SELECT 'tel-3' AS line")
    fleet.settle()
    assert not has_sent(till, "tel-")
    assert [review.schema.names for review in fleet.reviews()] == [{"id", "name"}]
    assert (fleet.mirror("name"), till.cloud.lineages.keys()) == ([("Ann",), ("Bob",)], {"people"})
    fleet.set()
    fleet.settle(10)
    assert fleet.mirror() == rows(till, "SELECT * FROM people")
    assert till.cloud.lineages.keys() == {"people", "diary"}


@pytest.mark.parametrize("lost", [(), ("", ".received")])
def test_settings_outlast_a_restart_with_no_link(fleet, lost):
    till = fleet.till()
    fleet.set(flush_interval=9, tables=NO_PHONE)
    fleet.settle()
    till.set_online(False)
    till.kill()
    for ending in lost:
        Path(f"{till.config.state}{ending}").write_bytes(b"damaged")
    till.start()
    till.agent.state.open()
    till.wait(600)
    assert till.agent.config.flush_interval == 9
    assert till.agent.config.rules.excludes_column("people", "phone")


def test_the_cloud_cannot_lift_the_devices_own_exclusion_by_naming_it_too(fleet):
    till = fleet.till(schema=f"{PEOPLE}; CREATE TABLE schema_migrations AS SELECT 'tel-0' AS v")
    till.start(rules=Rules(tables=[TableRule("people", exclude_columns=["phone"])]))
    fleet.settle()
    till.app.run("ALTER TABLE people RENAME phone TO tel")
    fleet.settle()
    fleet.set(tables={"people": {"exclude_columns": ["tel"]}})
    fleet.set(tables={"schema_migrations": {"priority": "low"}})
    fleet.settle(5)
    assert fleet.shown().state == "applied"
    fleet.set()
    fleet.settle(5)
    assert (fleet.shown().in_force, has_sent(till, "tel-")) == (DEFAULTS, False)


@pytest.mark.parametrize("name", ["db", "mqtt_url", "ca_file", "include_tables", "receive_tables"])
def test_neither_the_policy_nor_the_agent_takes_a_path_an_address_or_trust(fleet, name):
    with pytest.raises(ValueError, match="Extra inputs"):
        fleet.set(**{name: "x"})
    fleet.set(flush_interval=9)
    sent = json.dumps([0, json.dumps({name: ["x"] if "tables" in name else "x"})])
    fleet.db.execute("UPDATE tidegate.published_rows SET body = %s", [sent])
    till = fleet.till()
    till.wait(3)
    assert fleet.shown().error == f"its agent does not take the setting {name} from the cloud"
    assert till.agent.config == till.config


def test_settings_under_which_the_cloud_is_silent_are_undone_but_not_their_exclusions(fleet):
    till = fleet.till()
    fleet.set(flush_interval=9)
    fleet.settle()
    till.uplink = lambda message: [message] * (till.agent.config.flush_interval != 1)
    fleet.set(flush_interval=1, tables=NO_PHONE)
    fleet.settle(70)
    shown = fleet.shown()
    assert (shown.state, shown.wanted_release, shown.applied_release) == ("failed", 2, 1)
    assert "it has undone the settings" in shown.error
    assert shown.in_force == DEFAULTS | {"flush_interval": 9, "tables": NO_PHONE}
    assert "release_failed" in fleet.problems()
    till.uplink = lambda message: [message]
    fleet.settle(40)
    assert (fleet.shown().state, fleet.shown().in_force["flush_interval"]) == ("applied", 1)


@pytest.mark.parametrize("name", ["monthly_bytes", "max_bytes_per_second"])
def test_a_budget_that_no_row_fits_in_is_undone_and_halts_its_rollout(fleet, name):
    tills = [fleet.till(each) for each in "abc"]
    fleet.settle()
    tills[2].set_online(False)
    fleet.set(**{name: 1})
    fleet.settle()
    tills[2].set_online(True)
    tills[0].app.run("INSERT INTO people (id) VALUES (3)")
    fleet.settle(5)
    assert f"{name} (1)" in fleet.shown("a").error
    assert [fleet.shown(each).state for each in "abc"] == ["failed", "failed", "pending"]
    assert {"release_halted", "release_failed"} <= fleet.problems("a")
    assert (3,) in fleet.mirror("id")


def test_a_spent_budget_does_not_keep_a_larger_one_away(fleet):
    till = fleet.till(monthly_bytes=32_000)
    till.until(lambda: till.agent.is_budget_spent)
    till.app.run("INSERT INTO people (id) VALUES (3)")
    fleet.set(monthly_bytes=10**9)
    fleet.settle(5)
    assert (fleet.shown().state, fleet.mirror("id")[-1]) == ("applied", (3,))


def test_every_change_is_turned_on_and_off(fleet):
    till = fleet.till()
    for is_on, sent in ((True, 3), (False, 1)):
        fleet.set(tables={"people": {"every_change": is_on}})
        fleet.settle(10)
        till.sent.clear()
        till.app.run("UPDATE people SET name = name || '.' WHERE id = 1;" * 3)
        fleet.settle(10)
        assert (len(till.changes()), fleet.mirror()) == (sent, rows(till, "SELECT * FROM people"))
    assert not till.cloud.lineages["people"].gaps


def test_settings_go_to_canaries_first_and_are_rolled_back(fleet):
    a, b = fleet.till("a", site="a"), fleet.till("b")
    fleet.settle()
    fleet.set(flush_interval=7)
    fleet.set(release="manual", flush_interval=8)
    fleet.publishing.release("_settings", {"site": "a"}, None)
    for intervals in ((8, 7), (7, 7)):
        fleet.settle()
        assert (a.agent.config.flush_interval, b.agent.config.flush_interval) == intervals
        fleet.publishing.roll_back("_settings", 1)
    with pytest.raises(Conflict, match="follows the source's policy"):
        fleet.publishing.delete("_settings")
    with pytest.raises(Invalid, match="are Tidegate's"):
        fleet.publish(name="_mine")


@pytest.mark.parametrize("event", ["rollback", "manual", "canary", "halt"])
def test_no_rollout_keeps_an_exclusion_from_a_device_or_takes_it_back(fleet, event):
    *others, till = (fleet.till(name, site=name) for name in "abc")
    fleet.set(flush_interval=7)
    fleet.settle()
    till.set_online(event != "halt")
    if event in ("manual", "canary"):
        fleet.set(release="manual", flush_interval=8)
    if event == "canary":
        fleet.publishing.release("_settings", {"site": "a"}, None)
    fleet.set(tables=NO_PHONE, monthly_bytes=1 if event == "halt" else None)
    fleet.settle()
    if event == "rollback":
        fleet.publishing.roll_back("_settings", None)
    till.set_online(True)
    fleet.settle()
    for each in (*others, till):
        each.app.run("INSERT INTO people VALUES (3, 'tel-new', 'Cy')")
    fleet.settle(10)
    sent = {(has_sent(each, "Cy"), has_sent(each, "tel-new")) for each in (*others, till)}
    assert (sent, till.agent.config.flush_interval) == ({(True, False)}, 7)


@pytest.mark.parametrize("how", ["policy", "label", "import"])
def test_a_restore_of_postgres_takes_back_no_exclusion(fleet, how):
    till, provisioning = fleet.till(), Provisioning(None, None, fleet.db, "test")
    fleet.set(flush_interval=7, labels={"site=a": {"tables": NO_PHONE}})
    fleet.set(release="manual")
    fleet.settle()
    had = record.unpublished(fleet.db)
    with fleet.db.transaction(force_rollback=True):
        if how == "policy":
            fleet.set(tables=NO_PHONE)
            fleet.publishing.release("_settings", {}, None)
        elif how == "label":
            label_device(provisioning, "shop", "till", {"site": "a"})
        else:
            wanted = [WantedDevice("till", {"site": "a"})]
            import_devices(provisioning, "shop", wanted, with_accounts=False, dry_run=False)
        fleet.settle()
        lost = [each for each in record.unpublished(fleet.db) if each.facts and each not in had]
    with fleet.db.transaction():
        for entry in lost:
            apply_again(fleet.db, entry)
    fleet.settle(70)
    till.app.run("INSERT INTO people VALUES (3, 'tel-new', 'Cy')")
    fleet.settle(10)
    assert (has_sent(till, "Cy"), has_sent(till, "tel-new")) == (True, False)


def test_settings_that_could_not_outlast_a_restore_are_refused(fleet):
    own = {"exclude_tables": ["t" * 500]}
    fleet.set(devices={f"a{number}": own for number in range(900)})
    assert [each for each in record.unpublished(fleet.db) if each.facts][-1].facts["agent"]
    with pytest.raises(Invalid, match="more than 500,000 bytes"):
        fleet.set(devices={f"b{number}": own for number in range(100)})


@pytest.mark.parametrize("every_change", [False, True])
def test_a_left_out_column_is_not_sent_and_comes_back_whole(fleet, every_change):
    till = fleet.till()
    till.start(rules=Rules(tables=[TableRule("people", every_change=every_change)]))
    fleet.settle()
    fleet.amend(ignore=True)
    fleet.settle()
    epoch, till.sent = till.cloud.lineages["people"].journal_epoch, []
    till.app.run("INSERT INTO people VALUES (3, 'tel-3', 'Cy'); DELETE FROM people WHERE id = 1")
    fleet.settle(5)
    assert (has_sent(till, "tel-"), fleet.mirror("name")) == (False, [("Bob",), ("Cy",)])
    assert till.cloud.lineages["people"].journal_epoch == epoch

    till.set_online(False)
    fleet.amend(ignore=False)
    till.sent.clear()
    till.set_online(True)
    fleet.settle(5)
    assert fleet.mirror() == rows(till, "SELECT * FROM people")
    assert all(row["row"]["phone"] for batch in till.batches() for row in batch["rows"])
    assert (len(fleet.reviews()), fleet.reviews("queued")) == (1, [])
    assert not till.cloud.lineages["people"].gaps


def test_a_column_comes_back_also_if_the_snapshot_was_sent_before_the_news(fleet):
    till = fleet.till()
    fleet.settle()
    fleet.amend(ignore=True)
    fleet.settle()
    till.app.run("INSERT INTO people VALUES (3, 'tel-3', 'Cy')")
    till.downlink = lambda message: [message] * (message.payload[0] != 0xF7)
    fleet.amend(ignore=False)
    fleet.settle(5)
    assert (fleet.mirror()[-1], fleet.states("_left_out")["till"][0]) == (
        (3, None, "Cy"),
        "pending",
    )
    till.downlink = lambda message: [message]
    fleet.settle(70)
    assert fleet.mirror() == rows(till, "SELECT * FROM people")


def test_a_left_out_column_by_which_rows_were_erased_still_keeps_them_out(fleet):
    till = fleet.till()
    fleet.settle()
    erase_rows(fleet.db, "shop", Where("people", "phone", "tel-1"), "test", dry_run=False)
    fleet.amend(ignore=True)
    fleet.settle()
    till.app.run("INSERT INTO people VALUES (3, 'tel-1', 'Ann'), (4, 'tel-4', 'Di')")
    fleet.settle(5)
    assert fleet.mirror("name") == [("Bob",), ("Di",)]


def test_a_restored_postgres_takes_back_the_settings_that_it_has_lost(fleet):
    till = fleet.till()
    fleet.settle()
    with fleet.db.transaction(force_rollback=True):
        fleet.set(flush_interval=1)
        fleet.amend(ignore=True)
        fleet.settle()
        till.app.run("INSERT INTO people VALUES (3, 'tel-3', 'Cy')")
        fleet.settle()
        assert fleet.mirror()[-1] == (3, None, "Cy")
    fleet.settle(70)
    assert (till.agent.config, fleet.mirror()) == (till.config, rows(till, "SELECT * FROM people"))


@pytest.mark.parametrize("seed", range(3))
def test_under_random_settings_and_faults_no_row_is_lost(fleet, seed):
    chance, till = random.Random(seed), fleet.till()
    fleet.set(tables={"people": {"every_change": seed == 1}})
    fleet.settle()
    till.uplink = till.downlink = lambda message: [message] * (chance.random() > 0.1)
    for number in range(3, 33):
        till.app.run(f"INSERT INTO people VALUES ({number}, 'tel-{number}', 'x')")
        match chance.randrange(6):
            case 0 | 1:
                own = {"priority": chance.choice(["urgent", "low", None])}
                fleet.set(flush_interval=chance.choice([1, 9]), tables={"people": own})
            case 2 | 3:
                fleet.amend(ignore=chance.random() < 0.6)
            case 4:
                till.start()
            case 5:
                till.set_online(not till.online or chance.random() < 0.5)
        till.wait(chance.randrange(4))
    till.uplink = till.downlink = lambda message: [message]
    till.set_online(True)
    fleet.amend(ignore=False)
    wanted = rows(till, "SELECT * FROM people")
    till.until(lambda: fleet.turn() or (fleet.shown().state, fleet.mirror()) == ("applied", wanted))
    assert (fleet.mirror(table="people__all"), len(fleet.reviews())) == (wanted, 1)
    assert not till.cloud.lineages["people"].gaps
