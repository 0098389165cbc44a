from tests.chaos.changes import LOGGED, PLAIN, Changes
from tests.chaos.rig import ROLES
from tidegate.local.readiness import SERVERS
from tidegate.local.waiting import wait_until


def test_row_events_are_the_applications_changes_across_kills_of_every_part(rig):
    rig.wait_ready()
    with Changes(rig, seed=0) as changes:
        for parts in (ROLES, SERVERS):
            with rig.without(*parts):
                pass
            rig.wait_ready()
        wait_until(lambda: changes.kills, "the agent is never killed")
        assert changes.check() == []
        assert {op for op, _, _ in changes.twin.changes(LOGGED)} == {"insert", "update", "delete"}

        changes.twin.attempt(f"INSERT INTO {LOGGED} VALUES (1000, 1, 1)")
        rig.query(
            f"INSERT INTO {changes.source.name}.{PLAIN} (_device, _key, _epoch, _seq, _schema)"
            " VALUES ('device', 'stray', 1, 1, 1)"
        )
        unpublished, _, stray = changes.findings()
        assert 'the row {"k":1000} had the changes' in unpublished
        assert "'stray') is None by its events" in stray
