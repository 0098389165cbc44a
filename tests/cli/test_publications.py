"""A price list goes down the real path, as an operator and a real agent meet it."""

import tomllib

import psycopg

from tests.cli.test_verify import gateway
from tests.device.application import query
from tidegate.local.waiting import wait_until

__all__ = ["gateway"]


def test_a_price_list_reaches_a_real_agent(cli, source, gateway, name, db, tmp_path):
    publication, wait = f"{source.name}/prices", "wait --timeout 60 --publication prices"
    db.execute("CREATE TABLE price_list (sku int PRIMARY KEY, site text, price numeric)")
    db.execute("INSERT INTO price_list VALUES (1, 'a', 1.10), (2, 'b', 2)")
    source.call("PATCH", f"/sources/{source.name}/devices/device-1", {"labels": {"site": "a"}})
    gateway.app.run(
        "CREATE TABLE prices (sku INTEGER PRIMARY KEY, price TEXT CHECK (price <> '0'))"
    )
    table = f"{source.name}.price_list,to=prices,key=sku,label=site"
    assert "release 1, with 2 rows" in cli.out("publications create", publication, "--table", table)
    assert gateway.start("--receive-table=prices", "--once", "--timeout=60").finish() == 0
    assert query(gateway.app.path, "SELECT * FROM prices") == [
        {"sku": 1, "price": "1.10", "site": "a"}
    ]

    gateway.start("--receive-table=prices", "--status-interval=3600")
    with psycopg.connect(source.endpoints.postgres_dsn) as late:
        late.execute(f"UPDATE {source.name}.price_list SET price = 0 WHERE sku = 1")
        db.execute("INSERT INTO price_list VALUES (3, 'a', 3)")
        assert "has applied release 2 of prices" in cli.out(wait, name)
    assert "CHECK constraint" in cli.why(name, "release_failed")["release_failed"]["details"][0]
    assert "device-1 failed 3 2 CHECK" in cli.out("publications status", publication)
    assert "device-1: failed" in cli.out(f"{wait} --release 3 --timeout 0", name, status=1)
    cli.run("publications rollback", publication)
    cli.run(wait, source.name)
    assert len(query(gateway.app.path, "SELECT * FROM prices WHERE price <> '0'")) == 2
    seen = "SELECT _device, publication, wanted_release, applied_release, state FROM _publications"
    assert db.execute(seen).fetchall() == [("device-1", "prices", 4, 4, "applied")]
    wait_until(
        lambda: "prices: failed: CHECK" in cli.out("events list --source", source.name), "none"
    )

    cli.run("config export --source", source.name, file := tmp_path / "config.toml")
    (exported,) = tomllib.loads(file.read_text())["sources"][source.name]["publications"]["prices"][
        "tables"
    ]
    assert exported["filter"] == {"column": "site", "label": "site"}
    assert file.read_text().endswith("\n#   device-1: applied, wants release 4, has 4\n")
    assert "#" not in cli.out("config export --no-states --source", source.name)
    assert cli.json("config plan", file)["changes"] == []
    file.write_text(file.read_text().replace('label = "site"', "device = true"))
    assert "change the publication prices" in cli.out("config apply", file)
    cli.run(wait, name)
    assert query(gateway.app.path, "SELECT * FROM prices") == []
    db.execute("DROP TABLE price_list")


def test_a_token_for_one_source_publishes_only_that_sources_schema(source):
    token = source.call("POST", "/tokens", {"name": "t", "scope": "manage", "source": source.name})
    body = {"name": "p", "tables": [{"from": "public.t", "key": ["k"]}]}
    headers = {"Authorization": f"Bearer {token['token']}"}
    answer = source.api.post(f"/sources/{source.name}/publications", json=body, headers=headers)
    assert answer.status_code == 422
    assert "Only a token for all sources" in answer.text


def test_a_slow_publication_delays_no_other(source, db):
    path = f"/sources/{source.name}/publications"
    db.execute("CREATE TABLE quick (k int); CREATE TABLE gate (k int)")
    wait = "SELECT k FROM gate WHERE (SELECT true FROM pg_sleep(k))"
    db.execute(f"CREATE FUNCTION nap() RETURNS SETOF int BEGIN ATOMIC {wait}; END")
    db.execute("CREATE VIEW slow AS SELECT k FROM gate UNION SELECT nap()")
    for name in ("slow", "quick"):
        table = {"from": f"{source.name}.{name}", "key": ["k"]}
        source.call("POST", path, {"name": name, "tables": [table]})
    sleeping = (
        "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        f" AND pid IN (SELECT pid FROM pg_locks WHERE relation = '{source.name}.gate'::regclass)"
    )
    db.execute("INSERT INTO gate VALUES (1000)")
    try:
        reader = wait_until(lambda: db.execute(f"SELECT pid {sleeping}").fetchall(), "not read")
        db.execute("INSERT INTO quick VALUES (1)")
        wait_until(lambda: len(source.call("GET", f"{path}/quick")["releases"]) == 2, "it waits")
        assert reader[0] in db.execute(f"SELECT pid {sleeping}").fetchall()
    finally:
        db.execute("DELETE FROM gate")
        db.execute(f"SELECT pg_cancel_backend(pid) {sleeping}")
    for name in ("slow", "quick"):
        source.call("DELETE", f"{path}/{name}")
    db.execute("DROP TABLE quick, gate CASCADE")


def test_a_purge_names_the_table_that_is_in_its_way(cli, source, db):
    db.execute("CREATE TABLE cards (k int)")
    cli.run("publications create", f"{source.name}/p", "--table", f"{source.name}.cards,key=k")
    said = cli.error("sources delete --purge --yes", source.name, status=4)
    assert f"never drops what others have made: table {source.name}.cards depends" in said
    assert not db.execute("SELECT FROM pg_trigger WHERE tgrelid = 'cards'::regclass").fetchall()
    db.execute("DROP TABLE cards")
