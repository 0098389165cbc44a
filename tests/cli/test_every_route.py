"""An operator's whole day, which must reach every route and run every command."""

import json
import re
import secrets
import sqlite3
from contextlib import closing
from functools import partial

import httpx
import psycopg
import pytest
from typer.main import get_command

from tests.pipeline.helpers import drained, ids, rows
from tests.webhooks import receiving
from tidegate.client import Client
from tidegate.local.waiting import wait_until
from tidegate.testing.script import TableScript
from tidegate.topics.mqtt import Up
from tidegate.ui.cli.main import app

# These take no API, or have the whole terminal. Each has tests of its own.
ELSEWHERE = ("up", "demo", "doctor", "migrate", "bootstrap-token", "run ", "tui", "devices bundle")


@pytest.fixture
def requests(monkeypatch):
    sent, send = set(), Client._send

    def recording(client, method, path, *rest, **options):
        sent.add(f"{method} {path}")
        return send(client, method, path, *rest, **options)

    monkeypatch.setattr(Client, "_send", recording)
    return sent


@pytest.fixture
def commands(cli, monkeypatch):
    typed, run = set(), cli.run

    def recording(command, *words, **options):
        typed.add(f"{command} ")
        return run(command, *words, **options)

    monkeypatch.setattr(cli, "run", recording)
    return typed


def names_of(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {inner}" for inner in names_of(command))
        else:
            yield name


def test_every_route_has_a_command_that_works(
    cli, source, chained, name, requests, commands, tmp_path
):
    manage_a_source(cli)
    manage_tokens(cli, source)
    try_a_webhook(cli, source)
    manage_a_fleet(cli, tmp_path / "fleet.csv")
    decide_a_review(cli, source, chained)
    cli.run("wait --timeout 0", name, status=1)
    exported = cli.out("export", source.name, "--to", tmp_path)
    assert f"things__all 3 3 1 {tmp_path}" in exported
    publish_rows(cli, source)
    roll_out_a_table(cli, source, chained)
    act_on_a_lineage(cli, source, chained, f"{name}/t")
    handle_dead_letters(cli, source, chained)
    read_the_history(cli, source, name)
    export_plan_and_apply(cli, source, tmp_path / "fleet.toml")
    open_a_review_and_erase_a_column(cli, source, tmp_path / "sample.db")

    paths = httpx.get(f"{source.endpoints.api_url}/openapi.json", trust_env=False).json()["paths"]
    routes = [
        f"{method.upper()} {path.removeprefix('/api/v1')}"
        for path, methods in paths.items()
        for method in methods
        if path.startswith("/api/v1/")
    ]
    patterns = {route: re.sub(r"\{\w*id\}", "[0-9]+", route) for route in routes}
    patterns = {route: re.sub(r"\{\w+\}", "[^/]+", each) for route, each in patterns.items()}
    assert len(routes) > 40
    assert [r for r in routes if not any(re.fullmatch(patterns[r], s) for s in requests)] == []
    offered = [each for each in names_of(get_command(app)) if not each.startswith(ELSEWHERE)]
    assert [each for each in offered if not any(c.startswith(f"{each} ") for c in commands)] == []


def try_a_webhook(cli, source):
    with receiving() as receiver:
        assert "Secret whsec_" in cli.out("webhook set", source.name, receiver.url)
        cli.run("webhook test", source.name)
    assert f"Address {receiver.url}/" in cli.out("webhook show", source.name)
    assert "delivered" in cli.out("webhook notifications", source.name)
    cli.run("webhook delete --yes", source.name)


def manage_a_source(cli):
    plant = f"test_{secrets.token_hex(5)}"
    made = cli.json("sources create", plant, "incoming_queue_bytes=2MiB")
    assert made["policy"]["incoming_queue_bytes"] == 2 * 2**20
    cli.run("policy set", plant, "--table=big", "max_pending_rows_per_lineage=1,000,000")
    assert "max_pending_rows_per_lineage 1000000 big" in cli.out("policy show", plant)
    assert cli.json("settings set", plant, "flush_interval=9") == {"flush_interval": 9}
    assert cli.json("settings show", plant) == []
    assert cli.json("sources disable", plant)["enabled"] is False
    assert f"\n{plant} disabled 0 " in cli.out("sources list")
    cli.run("sources enable", plant)
    assert cli.json("sources show", plant)["enabled"] is True

    pump = f"{plant}/pump"
    first = re.search(r"Password (\S+)", cli.out("devices add", pump))[1]
    assert cli.json("devices rotate --yes", pump)["password"] != first
    assert "never been heard from" in cli.error("devices logs", pump, status=4)
    assert cli.json("devices rotate --yes", plant, status=1)["devices"][0]["outcome"] == "unable"
    assert "State never_seen\nConnected no" in cli.out("devices show", pump)
    cli.run("devices revoke --yes", pump)
    assert f"\n{pump} revoked no - " in cli.out("devices list", plant)
    cli.run("devices delete --yes", pump)
    assert cli.json("devices list", plant) == []
    assert f"{pump} deleted" in cli.out("devices list --deleted", plant)
    assert cli.json("sources delete --purge --yes", plant) == {"deleted": plant, "purged": True}
    assert plant not in cli.out("sources list --deleted")


def manage_a_fleet(cli, file):
    cli.run("sources create", plant := f"test_{secrets.token_hex(5)}")
    file.write_text("name\npump\n")
    cli.run("devices import --for-enrolment --source", plant, file)
    cli.run("devices label", f"{plant}/pump", "site=Oslo")
    assert '"pump","Oslo"' in cli.out("devices export", plant)
    assert cli.json("devices replace --yes", f"{plant}/pump")["enrolment"] == "replaced"
    assert "not_enrolled: 1 device: pump" in cli.out("why", plant, status=1)
    token = cli.json("enrolment-tokens create image --uses=5 --source", plant)
    cli.run("enrolment-tokens revoke --yes", token["id"])
    assert " 0 of 5 no " in cli.out("enrolment-tokens list --source", plant)
    for action in ("pause", "resume", "snapshot"):
        cli.run(f"lineages {action} --label=site=Oslo --source", plant, status=3)
    cli.run("sources delete --purge --yes", plant)


def manage_tokens(cli, source):
    assert cli.out("tokens create dashboard --source", source.name).startswith("tg_")
    (token,) = cli.json("tokens list --source", source.name)
    cli.run("tokens revoke --yes", token["id"])
    assert re.search(
        r"dashboard read \w+ .* ago .* ago", cli.out("tokens list --source", source.name)
    )
    link, _, secret = cli.out("console").partition("#token=")
    assert (link, secret[:3]) == (f"{source.endpoints.api_url}/sign-in", "tg_")
    assert "Scope manage" in cli.out("tokens current")


def decide_a_review(cli, source, device):
    device.send("t", rows(1, 3, pin="0000", n=7))
    review = source.review("t")["id"]
    assert f"{review} {source.name}/t queued" in cli.out("reviews list --source", source.name)
    fleet = cli.out("status")
    assert f"\n{source.name} 1 1 1 0 3 0% 0\n" in fleet and "queued: tidegate reviews list" in fleet
    assert "+ pin TEXT pin text" in cli.out("reviews show", review)
    choices = ["--ignore=pin", "--rename=v=label", "--type=n=double", "--into=things"]
    preview = cli.out("reviews show", review, *choices)
    assert "+ pin TEXT (ignored)" in preview and '"n" double precision' in preview
    assert "\n1 insert 1 v1 0000 7" in cli.out("lineages staged-rows", source.lineage("t")["id"])

    assert cli.json("reviews reject --if-version=1", review)["status"] == "rejected"
    cli.run("reviews approve --if-version=1", review, *choices, status=4)
    assert cli.out("reviews approve --if-version=2", review, *choices).endswith(".things.")
    drained(source, device)
    row = source.mirror("things")[0]
    assert (row["label"], row["n"], type(row["n"]), "pin" in row) == ("v1", 7, float, False)

    seen = {"format_version": 1, "source_table": "t", "schema_hash": "ab" * 32}
    device.publish(seen | {"observed_at": "2030-01-01T00:00:00Z"}, Up.OBSERVE)
    device.status()
    assert cli.out("reviews observations --source", source.name).endswith("ab" * 32)


def publish_rows(cli, source):
    assert "row_events on" in cli.error("row-events backfill", source.name, "t", status=4)
    cli.run("policy set", source.name, "--table=t", "row_events=true")
    assert "1 lineage" in cli.out("row-events backfill", source.name, "t")
    assert [event["op"] for event in source.row_events("t", 3)] == ["r"] * 3
    assert f"t integration.rows.{source.name}.t 0" in cli.out("row-events topics", source.name)


def act_on_a_lineage(cli, source, device, lineage):
    assert f"{lineage} active 0 0% 3 " in cli.out("lineages list --source", source.name)
    assert [r["row"]["v"] for r in cli.json("lineages mirror-rows --limit=2", lineage)] == [
        "v1",
        "v2",
    ]
    assert "no gap" in cli.error("lineages acknowledge-gaps", lineage, status=4)
    assert cli.out("lineages pause", lineage).endswith("It is paused: operator.")
    assert "\noperator " in cli.out("lineages show", source.lineage("t")["id"])
    assert cli.out("lineages resume", lineage).endswith("It is active.")
    assert len(cli.json("controls resync --source", source.name)["lineages"]) == 1
    kinds = [each["control_kind"] for each in cli.json("controls list --lineage", lineage)]
    assert kinds == ["pause_lineage", "resume_lineage", "resume_lineage"]
    assert "no materialization error" in cli.error(
        "lineages reset-materialization", lineage, status=4
    )
    everything = cli.json("lineages reset-materialization --all --source", source.name)
    assert everything == {"lineages": []}
    cli.run("verify --patience=0.1", lineage.rpartition("/")[0], status=6)  # It does not answer.
    assert cli.json("lineages snapshot", lineage)["snapshot_requested"]
    cli.why(lineage.rpartition("/")[0], "snapshot_requested")

    device.send("scratch", rows(1, 2))
    scratch = source.lineage("scratch", staged_rows=2)["id"]
    assert cli.json("lineages discard-staged --yes", scratch)["staged_rows"] == 0
    cli.run("lineages delete --yes", lineage)
    assert ids(source, "things") == []


def handle_dead_letters(cli, source, device):
    unreadable = b'\xff{"a'
    device.publish(unreadable)
    device.publish(TableScript("late").batch(rows(1, 1), format_version=2))
    device.status()
    assert "invalid_json 1" in cli.out("dead-letters list --source", source.name)
    (letter,) = cli.json("dead-letters list --code=invalid_json --source", source.name)
    assert cli.run("dead-letters show --payload", letter["id"]).stdout_bytes == unreadable
    retried = cli.json("dead-letters retry --all --source", source.name, status=4)
    assert ["error" in each for each in retried] == [True, True]
    assert len(cli.json("dead-letters delete --all --yes --source", source.name)) == 2
    assert cli.json("dead-letters list --source", source.name) == []


def roll_out_a_table(cli, source, device):
    name, table = f"{source.name}/cards", f"{source.name}.cards"
    report = {"request_kind": "receive", "request_id": "1", "tables": ["cards"]}
    with psycopg.connect(source.endpoints.postgres_dsn, autocommit=True) as db:
        db.execute(f"CREATE TABLE {table} AS SELECT 1 AS id")
        assert "key=COLUMN" in cli.error("publications create", name, "--table", table, status=2)
        cli.run("publications create --release manual", name, "--table", f"{table},key=id")
        assert "no device" in cli.error("publications release --percent 10", name, status=4)
        device.publish({"format_version": 1, **report}, Up.REQUEST)
        status = partial(cli.json, "publications status", name)
        wait_until(lambda: status()["deliveries"][0]["can_receive"], "its report never came")
        assert "1 (canary on 1 device)" in cli.out("publications release --percent 10", name)
        assert "release 1, with 1 row" in cli.out("publications promote", name)
        assert "release 2," in cli.out("publications rollback --to 1", name)
        assert "release 2," in cli.out("publications forget --yes --table cards", name)
        assert "1 pending" in cli.out("publications list", source.name)
        cli.run("wait --timeout 0 --publication cards", source.name, status=1)
        cli.run("publications delete --yes", name)
        db.execute(f"DROP TABLE {table}")


def export_plan_and_apply(cli, source, file):
    cli.run("config export --source", source.name, file)
    assert cli.json("config plan", file)["changes"] == []
    assert cli.out("config apply", file).endswith("No changes.")


def read_the_history(cli, source, name):
    watched = cli.run(
        "events watch --after=0 --count=2 --type=edge_schema_review --json --source", source.name
    )
    types = [json.loads(line)["type"].split(".")[-2] for line in watched.stdout.splitlines()]
    assert types == ["queued", "rejected"]
    wait_until(lambda: "scratch" in cli.out("events list --source", source.name), "no event")
    assert f"materialized {name}/t 3 rows, seq 1 to 3" in cli.out(
        "events list --source", source.name
    )
    assert cli.json("events schema ingestion_paused")["type"] == "record"
    assert " lineage.delete " in cli.out("audit --source", source.name)
    assert "Rejected as invalid_json: 1" in cli.out("sources metrics --from=10m", source.name)


def open_a_review_and_erase_a_column(cli, source, sample):
    with closing(sqlite3.connect(sample)) as db:
        db.executescript("CREATE TABLE people (phone TEXT); INSERT INTO people VALUES ('555')")
        db.executescript("INSERT INTO people VALUES ('a=b')")
    (review,) = cli.json("reviews open", source.name, sample)
    chosen = (source.name, "people", "--where", "phone=a=b")
    assert "sample rows: 1" in cli.run("rows erase", *chosen, status=2).output
    assert "COLUMN=VALUE" in cli.error("rows erase", *chosen[:3], "phone", status=2)
    assert cli.json("rows erase --yes", *chosen)["sample_rows"] == 1
    (review,) = cli.json("reviews open", source.name, sample)
    cli.run("rows readmit --yes", *chosen)
    cli.run("rows readmit --yes", *chosen, status=3)
    assert review["sample_rows"] == [{"phone": "555"}]
    cli.run("columns erase", source.name, "people", "phone", status=2)
    assert "Erased phone of people" in cli.out(
        "columns erase --yes", source.name, "people", "phone"
    )
    assert cli.json("reviews show", review["id"])["sample_rows"] == [{}]
    (job,) = (e for e in cli.json("jobs list --source", source.name) if e["kind"] == "erasure")
    assert "erasing a column" in cli.out("jobs show --wait", job["id"])
    assert "has ended" in cli.error("jobs cancel", job["id"], status=4)
    cli.run("columns readmit --yes", source.name, "people", "phone")
    cli.run("columns readmit --yes", source.name, "people", "phone", status=3)
    cli.run("status --acknowledge")
