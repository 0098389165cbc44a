"""An exclusion that matches nothing keeps on the device whatever it may have meant."""

import pytest

from tests.device.test_conditions import reported
from tests.device.test_selection import SECRET, has_left
from tidegate.device.commands.check import check
from tidegate.device.settings.exclusions import resembles
from tidegate.device.settings.selection import Rules, TableRule

SHOP = (
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, total, phone, note);"
    f"INSERT INTO orders VALUES (1, 5, '{SECRET}', 'x');"
    "CREATE TABLE readings(id INTEGER PRIMARY KEY, celsius); INSERT INTO readings VALUES (1, 20)"
)
COLUMN, TABLE = ("column_withheld", "orders", "phone"), ("table_withheld", "orders", None)


def without(table, *columns):
    return Rules(tables=[TableRule(table, exclude_columns=columns)])


MISTAKES = {
    "table": (without("order", "phone"), COLUMN),
    "another name for the table": (without("sales", "phone"), COLUMN),
    "table and column": (without("order", "phnoe"), COLUMN),
    "table, and another name for the column": (without("order", "mobile"), TABLE),
    "column": (without("orders", "phon"), TABLE),
    "column of any table": (without("*", "phnoe"), COLUMN),
    "column pattern": (without("orders", "phnoe*"), COLUMN),
    "table of an include list": (
        Rules(tables=[TableRule("oders", ["id", "total", "note"])]),
        COLUMN,
    ),
    "excluded table": (Rules(exclude_tables=["order"]), TABLE),
    "excluded pattern": (Rules(exclude_tables=["odrer*"]), TABLE),
    "two tables in one name": (Rules(exclude_tables=["orders,cards"]), TABLE),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_what_a_misspelt_exclusion_may_mean_stays_and_everyone_is_told(rig, caplog, mistake):
    rules, condition = MISTAKES[mistake]
    rig.app.run(SHOP)
    predicted = check(rig.app.path, rules, None)
    rig.start(rules=rules)
    rig.settle()
    assert not has_left(rig)
    assert reported(rig) == {condition}
    assert any(r.levelname == "ERROR" and "misspelt" in r.message for r in caplog.records)
    for findings in (predicted, check(rig.app.path, rules, rig.config.state)):
        assert findings.has_fault
        assert {each.table: each.columns for each in findings.tables if each.syncs} == {
            table: list(rig.cloud.rows(table)[0]) for table in {"readings", *rig.cloud.lineages}
        }
    rig.start(rules=without("orders", "phone"))
    rig.settle()
    assert (rig.cloud.rows("orders"), reported(rig)) == (
        [{"id": 1, "total": 5, "note": "x"}],
        set(),
    )


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_added_later_binds_what_is_queued(rig, mistake):
    rig.app.run(f"{SHOP}; DELETE FROM orders")
    kept = TableRule("orders", keep_history=True)
    rig.start(rules=Rules(tables=[kept]))
    rig.settle()
    rig.set_online(False)
    rig.app.run(f"INSERT INTO orders VALUES (2, 5, '{SECRET}', 'x')")
    rig.wait(2)
    rig.online, rules = True, MISTAKES[mistake][0]
    rig.start(rules=Rules(None, rules.exclude_tables, [kept, *rules.tables]))
    rig.wait(10)
    assert not any(SECRET.encode() in message.payload for message in rig.sent)


@pytest.mark.parametrize("state", ["kept", "lost"])
@pytest.mark.parametrize(
    "rules",
    [
        without("orders", "phone"),
        without("order", "phone"),
        Rules(None, ["orders"]),
        Rules(None, ["order"]),
    ],
)
def test_a_rename_lets_nothing_out(rig, rules, state):
    rig.app.run(SHOP)
    rig.start(rules=rules)
    rig.settle()
    rig.kill()
    rig.app.run("ALTER TABLE orders RENAME TO sales")
    for file in rig.app.path.parent.glob("agent.state*") if state == "lost" else ():
        file.unlink()
    for _ in range(2):
        rig.start()
        rig.settle()
    assert not has_left(rig)


def test_an_exclusion_whose_table_is_dropped_leaves_the_others_alone(rig):
    rig.app.run(f"{SHOP}; CREATE TABLE shops(phone); INSERT INTO shops VALUES ('public')")
    rig.start(rules=without("orders", "phone"))
    rig.settle()
    rig.app.run("DROP TABLE orders")
    rig.sync()
    assert rig.epochs("shops") == 1
    assert not check(rig.app.path, rig.config.rules, rig.config.state).has_fault


def test_an_exclusion_unlike_anything_is_named_and_holds_nothing_back(rig, caplog):
    rig.app.run(SHOP)
    rig.start(rules=Rules(None, ["cache_*"], [TableRule("*", exclude_columns=["password"])]))
    rig.sync()
    assert caplog.text.count("'cache_*' matches no table") == 1
    assert "No column matches the exclusion of '*.password'" in caplog.text
    assert not check(rig.app.path, rig.config.rules, None).has_fault
    assert check(rig.app.path, Rules(None, ["cache"]), None).has_fault


def test_what_only_resembles_an_exclusion_syncs_once_it_is_listed(rig):
    rig.app.run(SHOP)
    listed = [TableRule("sales", exclude_columns=["phone"]), TableRule("orders", ["*"])]
    rig.start(rules=Rules(["*", "readings"], ["readings_tmp"], listed))
    rig.sync()


def test_a_column_dropped_under_an_earlier_agent_stops_nothing(rig):
    rig.app.run(SHOP)
    rig.start(rules=without("orders", "phone"))
    rig.settle()
    rig.app.run("ALTER TABLE orders DROP COLUMN phone")
    rig.settle()
    seen = rig.agent.state.note("seen")
    released = {name: {"columns": seen[name]["columns"], "rules_fit": True} for name in seen}
    rig.agent.state.set_note("seen", released)
    rig.start()
    rig.app.run("UPDATE orders SET total = 6")
    rig.sync()


def test_names_resemble_each_other_by_a_slip_a_plural_or_a_part():
    alike = "orders:main.orders shop_orders:order categories:category pin:pni pin_code:pin"
    alike += " telephone:phone api_keys:ApiKey cache_items:cahce_* users:usres"
    unlike = "shipping:pin min_temp:pin id:user_id readings:settings users:orders t:_*"
    assert [pair for pair in alike.split() if not resembles(*pair.split(":"))] == []
    assert [pair for pair in unlike.split() if resembles(*pair.split(":"))] == []


def test_an_exclusion_that_returns_after_its_column_was_renamed_counts_as_unmatched(rig):
    rig.app.run(f"{SHOP}; DELETE FROM orders")
    for rules in (without("orders", "phone"), Rules()):
        rig.start(rules=rules)
        rig.settle()
    rig.kill()
    rig.app.run(
        f"ALTER TABLE orders RENAME phone TO cell; INSERT INTO orders(cell) VALUES ('{SECRET}')"
    )
    rig.start(rules=without("orders", "phone"))
    rig.settle()
    assert (has_left(rig), reported(rig)) == (False, {TABLE})
