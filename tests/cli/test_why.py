"""Each cause on the running stack, and that the command given for it works."""

import psycopg

from tests.pipeline.helpers import drained, ids, rows, start_syncing
from tidegate.local.waiting import wait_until
from tidegate.topics.mqtt import Up


def report(device, table, **fields):
    status = {"format_version": 1, "request_kind": "status"}
    device.publish(status | {"tables": [{"source_table": table, **fields}]}, Up.REQUEST)


def test_a_device_from_its_first_day_to_its_last(cli, source, name):
    source.account("boxed")
    boxed = cli.why(f"{source.name}/boxed", "never_seen", table="any")
    assert boxed.keys() == {"never_seen"}

    device = source.device()
    cli.why(name, "nothing_sent")
    start_syncing(source, device)
    cli.why(name, "up_to_date")
    assert "t Up to date at watermark 1, since 20" in cli.out("why", name)
    assert cli.error("why", name, "typo", status=3) == f"{name} has told of no table 'typo'"

    device.disconnect()
    found = cli.why(name, "offline")
    assert found.keys() == {"offline", "nothing_staged"}
    assert found["offline"]["since"] == cli.json("devices show", name)["last_seen_at"]
    assert "The device is offline, since" in cli.out("why", name, status=1)

    cli.run("devices revoke --yes", name)
    cli.follow(cli.why(name, "revoked")["revoked"])
    assert "revoked" not in cli.why(name, "locked_out")


def test_broken_capture_is_told_with_or_without_a_lineage(cli, source, chained, name):
    start_syncing(source, chained)
    for table in ("t", "never sent"):
        report(chained, table, capture_error="database disk image is malformed")
        broken = cli.why(name, "capture_broken")["capture_broken"]
        assert broken["details"][0].endswith(": database disk image is malformed")
    wait_until(lambda: len(cli.json("why", name, status=1)["tables"]) == 2, "one table only")
    tables = cli.json("why", name, status=1)["tables"]
    assert [(t["source_table"], t["healthy"]) for t in tables] == [("never sent", 0), ("t", 1)]
    cli.run("why", name, "t", status=0)
    cli.run("why", f"{name}/t", status=0)
    assert cli.out("why", f"{name}/never sent", status=1).startswith(f"{name}/never sent\n")

    report(chained, "t", buffered_rows=40, buffered_bytes=4000)
    assert cli.why(name, "catching_up")["catching_up"]["figures"]["buffered_rows"] == 40


def test_a_table_that_is_reported_and_has_no_rows_is_no_problem(cli, chained, name):
    report(chained, "t")
    assert cli.why(name, "no_rows").keys() == {"no_rows"}
    assert "t No rows have come yet." in cli.out("why", name, status=0)


def test_a_failing_mirror_is_told_before_its_breaker_trips(cli, source, device, db, name):
    source.set_policy(materialization_failure_limit=1000)
    start_syncing(source, device)
    db.execute("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 1)")
    device.send("t", rows(1, 2))
    found = cli.why(name, "mirror_failing")
    assert found.keys() == {"mirror_failing"}
    failing = found["mirror_failing"]
    assert 'violates check constraint "small"' in failing["details"][0]
    assert failing["figures"]["staged_rows"] == 2 and failing["since"]
    assert "The breaker trips at 1,000 failures." in cli.out("why", name, status=1)

    db.execute("ALTER TABLE t DROP CONSTRAINT small")
    cli.why(name, "up_to_date")
    assert ids(source) == [0, 1, 2]


def test_a_review_grows_to_the_cap_and_each_command_lifts_its_hold(cli, source, device, name):
    table = "--it's a table"
    source.set_policy(max_pending_rows_per_lineage=100)
    device.send(table, rows(1, 10))
    source.lineage(table, staged_rows=10)  # Growth counts from after the first transaction.
    device.send(table, rows(11, 50))
    source.lineage(table, staged_rows=50)

    def estimate():
        figures = cli.why(name, "in_review")["in_review"]["figures"]
        return "seconds_to_cap" in figures and figures

    figures = wait_until(estimate, "there is no estimate")
    assert (figures["staged_rows"], figures["max_pending_rows"]) == (50, 100)
    assert "It grew by 40 rows in the last" in cli.out("why", name, status=1)

    device.send(table, rows(51, 101))
    found = cli.why(name, "in_review", "at_cap")
    assert "101 staged rows exceed the cap of 100" in found["at_cap"]["details"][0]
    assert "seconds_to_cap" not in found["in_review"]["figures"]
    cli.follow(found["at_cap"])
    source.lineage(table, holds=["schema_review"])

    cli.run("reviews reject --reason=unannounced", figures["review_id"])
    rejected = cli.why(name, "review_rejected")["review_rejected"]
    assert rejected["details"][0].endswith(": unannounced")
    cli.follow(rejected)
    cli.why(name, "up_to_date")
    assert ids(source, table) == list(range(1, 102))


def test_a_pause_for_the_whole_source_s_cap_is_lifted_by_raising_that(cli, source, device, name):
    source.set_policy(max_pending_bytes_per_source=100)
    device.send("t", rows(1, 3))
    at_cap = cli.why(name, "at_cap")["at_cap"]
    assert at_cap["command"][-1].startswith("max_pending_bytes_per_source=")
    cli.follow(at_cap)
    source.lineage("t", holds=["schema_review"])


def test_one_command_resets_all_that_one_cause_tripped(cli, source, device, db, name):
    source.set_policy(materialization_failure_limit=1)
    second = source.device("second")
    for table in ("t", "other"):
        start_syncing(source, device, table)
        db.execute(f"ALTER TABLE {table} ADD CONSTRAINT small CHECK (id < 5)")
    for sender, table in ((device, "t"), (second, "t"), (device, "other")):
        sender.send(table, rows(5, 6))
        source.lineage(table, sender.name, holds=["materialization"])

    tripped = cli.why(name, "breaker_tripped", table="t")["breaker_tripped"]
    assert 'violates check constraint "small"' in tripped["details"][0]
    assert tripped["figures"]["lineages_with_same_error"] == 2
    for table in ("t", "other"):
        db.execute(f"ALTER TABLE {table} DROP CONSTRAINT small")
    assert cli.follow(tripped).stdout == "Reset 2 lineages.\n"
    drained(source, device)
    drained(source, second)

    assert source.lineage("other")["holds"] == ["materialization"]
    cli.run("lineages reset-materialization --no-resume", f"{name}/other")
    cli.follow(cli.why(name, "operator_paused")["operator_paused"])
    drained(source, device, "other")


def test_a_dropped_column_can_be_given_up_instead_of_put_back(cli, source, device, db, name):
    source.set_policy(materialization_failure_limit=1)
    start_syncing(source, device)
    db.execute("ALTER TABLE t DROP COLUMN v")
    device.send("t", rows(1, 2))
    tripped = cli.why(name, "breaker_tripped")["breaker_tripped"]
    cli.run("reviews approve --ignore=v", source.items("/schema-reviews")[0]["id"])
    cli.follow(tripped)
    drained(source, device)
    assert ids(source) == [0, 1, 2]


def test_a_locked_mirror_names_who_holds_it(cli, source, device, name):
    start_syncing(source, device)
    with psycopg.connect(source.endpoints.postgres_dsn) as locker:
        locker.execute(f"LOCK TABLE {source.name}.t")
        device.send("t", rows(1, 2))
        blocked = cli.why(name, "mirror_blocked")["mirror_blocked"]
        assert blocked["figures"]["locked_by_pid"] == locker.info.backend_pid
    cli.why(name, "up_to_date")


def test_a_control_that_nobody_acknowledges(cli, source, device, name):
    start_syncing(source, device)
    device.auto_ack = False
    cli.run("lineages pause --reason='index rebuild'", f"{name}/t")
    found = cli.why(name, "operator_paused", "control_unacknowledged")
    assert found["operator_paused"]["details"][0].endswith(": index rebuild")
    assert found["control_unacknowledged"]["summary"].endswith("acknowledged a pause")

    device.auto_ack = True
    cli.follow(found["control_unacknowledged"])
    wait_until(lambda: not source.items("/controls", open=True), "the control stays open")
    assert cli.why(name).keys() == {"operator_paused"}


def test_dead_letters_count_until_they_are_made_good(cli, source, device, name):
    start_syncing(source, device)
    device.publish(b"{")
    refused = cli.why(name, "dead_letters")["dead_letters"]
    assert "invalid_json" in cli.follow(refused).stdout
    cli.run("dead-letters delete --yes", refused["figures"]["dead_letter_id"])
    cli.why(name, "up_to_date")

    resender = source.device("resender", chained=True)
    lost, early = (resender.table("t").batch(rows(n, n)) for n in (1, 2))
    resender.publish(early)
    found = cli.why(f"{source.name}/resender", "dead_letters")
    assert "sequence_gap" in found["dead_letters"]["details"][0]
    resender.publish(lost)
    resender.publish(early)
    assert cli.why(f"{source.name}/resender", "up_to_date").keys() == {"up_to_date"}


def test_a_disabled_source_fills_its_queue(cli, source, device, name):
    start_syncing(source, device)
    cli.run("sources disable", source.name)
    wait_until(lambda: "source_disabled" in cli.why(name), "it is not disabled")

    def queued():  # Until the connector has let go, it may take what is sent.
        device.send("t", rows(1, 1))
        return cli.json("sources show", source.name)["state"]["queue_bytes"]

    source.set_policy(incoming_queue_bytes=wait_until(queued, "nothing is queued", step=0.5))
    found = cli.why(name, "source_disabled", "source_queue_full")
    assert found["source_queue_full"]["since"]
    cli.follow(found["source_queue_full"])
    cli.follow(found["source_disabled"])
    cli.why(name, "up_to_date")
    drained(source, device)


def test_workers_and_connector_down(cli, stack, source, device, name):
    start_syncing(source, device)
    with stack.frozen("worker-1"), stack.frozen("connector"):
        device.send("t", rows(1, 2))
        found = cli.why(name, "workers_down", "connector_down", "nothing_staged")
        assert found["workers_down"]["command"] == ["tidegate", "run", "worker"]
        assert found["workers_down"]["since"] and found["connector_down"]["since"]
        assert "up_to_date" not in found
    drained(source, device)
    cli.why(name, "up_to_date")
