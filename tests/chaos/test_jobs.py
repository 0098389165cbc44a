"""Jobs that are killed half done."""

from contextlib import ExitStack

from tests.chaos.jobs import KINDS, Jobs
from tests.chaos.rig import WORKERS
from tidegate.local.waiting import wait_until

# A job that is half done is not due again, so that all are at the same moment.
PARK = """
    CREATE FUNCTION tidegate.park() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.due_at = now() + interval '1 hour'; RETURN NEW; END $$;
    CREATE TRIGGER park BEFORE UPDATE ON tidegate.jobs FOR EACH ROW
        WHEN (NEW.rows_done BETWEEN 1 AND NEW.rows_total - 1) EXECUTE FUNCTION tidegate.park()"""
UNPARK = "DROP FUNCTION tidegate.park CASCADE; UPDATE tidegate.jobs SET due_at = now()"


def test_each_kind_outlasts_its_workers_and_the_check_finds_one_half_done(rig):
    rig.wait_ready()
    with Jobs(rig, seed=0, pause=None) as jobs:
        subjects = [jobs.prepare(kind) for kind in KINDS]
        with ExitStack() as parked:
            rig.query(PARK)
            parked.callback(rig.query, UNPARK)
            for subject in subjects:
                jobs.begin(subject)
            wait_until(lambda: len(jobs.half_done()) == len(KINDS), "not all are half done")
            with rig.without(*WORKERS):
                parked.close()
                assert len(jobs.half_done()) == len(KINDS)
                assert len(jobs.findings()) == len(KINDS)
        rig.wait_ready()
        assert jobs.check() == []

        retype, move, erasure, sweep, removal = (f"{jobs.source.name}.{e.table}" for e in subjects)
        rig.query(f"""
            UPDATE {retype} SET {subjects[0].column} = NULL WHERE id = 1;
            DELETE FROM {move}_moved WHERE id = 1;
            UPDATE {erasure} SET {subjects[2].column} = '1' WHERE id = 1;
            DELETE FROM {sweep}__history WHERE id = 1;
            INSERT INTO {removal} (_device, id, _key, _epoch, _seq, _schema)
            VALUES ('device-1', 1, '1', 1, 1, 1)""")
        assert {finding.split()[1] for finding in jobs.findings()} == set(KINDS)
