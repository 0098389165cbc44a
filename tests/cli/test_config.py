"""Configuration as one file, and approval by a table's name."""

import re
import secrets
import tomllib
from pathlib import Path

import pytest

from tests.pipeline.helpers import drained, rows
from tidegate.testing.source import ScratchSource

MANUAL = Path(__file__).parents[2] / "docs/how-to/configuration-in-git.md"
ODD = 'odd "name"\x1b[31m é'


@pytest.fixture
def plant(cli):
    """The name of a source that does not exist yet."""
    name = f"test_{secrets.token_hex(5)}"
    yield name
    cli.run("sources delete --purge --yes", name, status=None)


def example(plant):
    return re.search("```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1].replace("plant", plant)


def actions(answer):
    return [each["action"] for each in answer["changes"]]


def test_an_exported_file_lets_the_fleet_sync_elsewhere_with_no_review(
    cli, stack, source, device, tmp_path
):
    sent = rows(1, 3, pin="0000", at="2030-01-02T03:04:05.678Z")
    source.set_policy(
        max_pending_rows_per_lineage=500, tables={ODD: {"resume_threshold_percent": 9}}
    )
    device.send(ODD, sent)
    choices = {"pin": {"ignore": True}, "v": {"name": "label"}, "at": {"type": "timestamptz"}}
    source.approve(ODD, table="things", columns=choices)
    drained(source, device, ODD)
    exported = cli.run("config export --source", source.name).stdout
    assert "\x1b" not in exported and "0000" not in exported

    with ScratchSource(stack.endpoints) as other:
        text = exported.replace(source.name, other.name)
        (file := tmp_path / "fleet.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        assert actions(cli.json("config plan --check", file, status=1)) == ["approve", "change"]
        assert other.items("/schema-reviews") == []
        assert actions(cli.json("config apply", file)) == ["approve", "change"]
        assert cli.run("config export --source", other.name).stdout == text
        audited = other.items("/audit")
        assert actions(cli.json("config apply", file)) == []
        assert other.items("/audit") == audited

        (twin := other.device()).send(ODD, sent)
        drained(other, twin, ODD)
        mirrored = [(r["label"], r["at"].microsecond, r["_exact"]) for r in other.mirror("things")]
        assert mirrored == [(f"v{n}", 678_000, None) for n in (1, 2, 3)]
        assert "pin" not in other.mirror("things")[0]
        assert [each["status"] for each in other.items("/schema-reviews")] == ["approved"]


def test_the_manuals_file_is_applied_and_amended_and_deletes_nothing_unasked(
    cli, source, plant, db, tmp_path
):
    def columns():
        found = db.execute(f"SELECT * FROM {plant}.sales").description
        return [each.name for each in found if not each.name.startswith("_")]

    (file := tmp_path / "fleet.toml").write_text(text := example(plant))
    made = cli.json("config apply", file)
    assert actions(made) == ["create", "approve"]
    assert f"the source {source.name}" in made["kept"]
    assert columns() == ["id", "amount"]

    text = text.replace('"amount"', '"price"').replace("allow_additive_continue = true", "")
    file.write_text(text)
    planned = cli.out("config plan", file)
    assert "total: amount numeric -> price numeric" in planned
    assert "allow_additive_continue: true -> false" in planned
    assert actions(cli.json("config apply", file)) == ["amend", "change"]
    assert columns() == ["id", "price"]

    file.write_text(text.replace('mirror_name = "price"', "ignore = true"))
    assert "total: price numeric -> ignored" in cli.error("config apply", file, status=2)

    own = type(cli)(cli.environment["TIDEGATE_API_URL"], own_token(cli, plant))
    assert list(tomllib.loads(own.out("config export"))["sources"]) == [plant]
    file.write_text(example(source.name))
    assert "this token is for the source" in own.error("config plan", file, status=5)
    file.write_text("format_version = 1")
    assert own.json("config apply", file) == {"changes": [], "kept": [f"the source {plant}"]}
    assert "--yes" in own.error("config apply --prune", file, status=2)
    assert actions(own.json("config apply --prune --yes", file)) == ["delete"]
    assert cli.json("sources show", source.name)["deleted_at"] is None
    assert columns() == ["id", "price"]


def own_token(cli, source):
    return cli.json("tokens create ci --scope manage --source", source)["token"]


SECOND = '\n[[sources.{0}.mappings]]\nsource_table = "{1}"\nmirror_table = "sales"\n' + (
    'schema_hash = "2"\ncolumns = [{{ name = "id", type = "text" }}]'
)


def test_a_mistake_is_named_with_its_place_before_anything_changes(cli, plant, tmp_path):
    good, file = example(plant), tmp_path / "fleet.toml"
    at = f"sources.{plant}"
    mistakes = {
        good.replace("enabled = true", "enabled = yes"): "(at line 4, column 11)",
        good.replace("enabled", "enabeld"): f"toml: {at}.enabeld: there is no such field",
        good.replace("500_000", "nan"): f"{at}.policy.tables.orders.max_pending_rows_per_lineage",
        good.replace("500_000", "2030-01-01"): f"{at}.policy.tables.orders.max_pending_rows",
        good.replace('"bigint"', '"int"'): f"{at}.mappings.0.columns.0.type: Input should be",
        good.replace(', type = "bigint"', ""): "the column 'id' needs a type",
        good.replace('"amount"', '"xmin"'): f"{at}.mappings.0 (table 'orders'): the column name",
        good.replace('"amount"', '"id"'): "two columns would be named 'id'",
        good.replace('"phone"', '"id"'): "lists a column twice",
        good.replace("version = 1", "version = 2"): "format_version: Input should be 1",
        good + SECOND.format(plant, "orders"): "'id' is text here, and bigint in mappings.0",
        good + SECOND.format(plant, "other"): "'sales' is already the mirror of the rows of",
        good + "[sources.public]": "sources.public: public cannot name a source",
        "": "format_version: Field required",
    }
    for text, said in mistakes.items():
        file.write_text(text)
        assert said in cli.error("config apply", file, status=2)
    file.write_text(good, encoding="utf-16")
    assert "is not UTF-8" in cli.error("config apply", file, status=2)
    cli.run("sources show", plant, status=3)


def test_a_daily_table_needs_no_review_and_follows_yesterdays(cli, source, device):
    device.send("day_1", rows(1, 1, pin="0000"))
    source.approve("day_1", columns={"pin": {"ignore": True}, "v": {"name": "label"}})
    for table in ("day_2", "day_9", "other"):
        device.send(table, rows(1, 1, pin="0000"))
    cli.run("reviews reject", source.review("day_9")["id"])
    device.send("day_9", rows(2, 2, pin="0000"), schema_hash="another")
    waiting = {source.review("other")["id"], source.review("day_9")["id"]}

    cli.run("policy set", source.name, "auto_approve_tables=log_?, DAY_*")
    assert "auto_approve_tables log_?, DAY_*" in cli.out("policy show", source.name)
    source.lineage("day_2", status="active", staged_rows=0)
    device.send("day_3", rows(1, 2, pin="0000"))
    device.status()
    for table, count in (("day_2", 1), ("day_3", 2)):
        mirrored = source.mirror(table)
        assert [(row["label"], "pin" in row) for row in mirrored] == [
            (f"v{n + 1}", False) for n in range(count)
        ]
    found = source.items("/schema-reviews")
    assert {each["id"] for each in found if each["status"] == "queued"} == waiting
    assert found[-1]["decided_by"] == "auto_approve_tables"


def test_one_file_serves_two_environments_and_the_check_sees_what_it_lacks(
    cli, source, device, plant, tmp_path
):
    environments = re.findall("```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    own = environments.replace("plant_trial", source.name).replace("plant", plant)
    (file := tmp_path / "fleet.toml").write_text(example(plant) + own)
    staging, production = ("--environment=staging", file), ("--environment=production", file)
    assert "so name one with --environment" in cli.run("config apply", file, status=2).stderr
    assert actions(cli.json("config apply", *staging)) == ["approve", "change"]
    assert actions(cli.json("config apply", *production)) == ["create", "approve"]
    additive = [cli.json("policy show", n)["allow_additive_continue"] for n in (source.name, plant)]
    assert additive == [False, True]
    assert "together a+b, c+d" in cli.out("policy set", plant, "together=a+b,c+d")
    cli.run("config plan --check --source", source.name, *staging)
    assert f"the source {plant}" in cli.json("config plan --check", *staging, status=1)["kept"]

    device.send("t", rows(1, 1))
    source.approve("t")
    lacking = cli.json("config plan --check --source", source.name, *staging, status=1)
    assert (lacking["changes"], len(lacking["kept"])) == ([], 1)
    cli.run("config export --source", source.name, *staging)
    cli.run("config plan --check --source", source.name, *staging)
    assert actions(cli.json("config apply", *production)) == ["approve", "change"]
