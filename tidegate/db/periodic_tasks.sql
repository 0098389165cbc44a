-- name: take
-- Of two processes that ask at once, one gets the task.
INSERT INTO tidegate.chores AS c (name, taken_at) VALUES (%(name)s, now())
ON CONFLICT (name) DO UPDATE SET taken_at = now()
WHERE c.taken_at NOT BETWEEN now() - make_interval(secs => %(seconds)s) AND now() + interval '5 s';

-- name: forget_metrics
-- Through the sources, so that the primary key finds the rows.
WITH kept AS (SELECT now() - %s * interval '1 hour' AS since), minutes AS (
    DELETE FROM tidegate.measured_minutes
    WHERE source_id = ANY (ARRAY(SELECT id FROM tidegate.sources)) AND minute < (TABLE kept)
)
DELETE FROM tidegate.source_metrics
WHERE source_id = ANY (ARRAY(SELECT id FROM tidegate.sources)) AND bucket < (TABLE kept);

-- name: forget_actions
DELETE FROM tidegate.audit_log WHERE at < now() - %s * interval '1 hour';

-- name: forget_heartbeats
DELETE FROM tidegate.heartbeats WHERE seen_at < now() - interval '1 hour';
