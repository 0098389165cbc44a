-- name: select
-- The start of the three queries below. A failed job's error shows once it has undone its work.
SELECT j.id, j.kind, s.name AS source, j.source_table, j.device, j.state, j.rows_done,
       CASE WHEN j.ends_as <> 'failed' OR j.state = 'failed' THEN j.error END AS error,
       j.cancellable AND j.state = 'running' AS cancellable,
       CASE WHEN j.state = 'done' THEN j.rows_done
            WHEN j.rows_total IS NOT NULL THEN greatest(j.rows_total, j.rows_done) END AS rows_total,
       j.seconds, j.created_by, j.created_at, j.finished_at
FROM tidegate.jobs j JOIN tidegate.sources s ON s.id = j.source_id

-- name: by_id
WHERE j.id = %s::bigint;

-- name: running
WHERE j.state = 'running' AND j.source_id = %(source_id)s
  AND (j.device IS NULL OR %(devices)s::text[] IS NULL OR j.device = ANY (%(devices)s::text[]))
ORDER BY j.id;

-- name: page
WHERE (%(before)s = 0 OR j.id < %(before)s) AND s.name = coalesce(%(source)s, s.name)
  AND j.state = coalesce(%(state)s, j.state) AND j.kind = coalesce(%(kind)s, j.kind)
ORDER BY j.id DESC LIMIT %(limit)s;

-- name: create
INSERT INTO tidegate.jobs
    (kind, source_id, source_table, device, lineage_id, task, cancellable, rows_done, created_by)
VALUES (%(kind)s, %(source_id)s, %(source_table)s, %(device)s, %(lineage_id)s, %(task)s::jsonb,
        %(cancellable)s, %(rows)s, %(actor)s)
RETURNING id;

-- name: due
-- Each table has the same chance to be first, since a backfill has a job for every device of a fleet.
SELECT id FROM tidegate.jobs
WHERE state = 'running' AND due_at <= statement_timestamp() AND id = coalesce(%s, id)
ORDER BY row_number() OVER (PARTITION BY source_id, source_table ORDER BY due_at), random() LIMIT 20;

-- name: load
SELECT j.source_id, s.name, j.source_table, j.device, j.lineage_id, j.task::text,
       j.rows_total IS NOT NULL, j.rows_done, j.created_by
FROM tidegate.jobs j JOIN tidegate.sources s ON s.id = j.source_id
WHERE j.id = %s AND j.state = coalesce(%s, j.state);

-- name: set_total
UPDATE tidegate.jobs SET rows_total = %s WHERE id = %s;

-- name: save
-- An outage says nothing about the pace, so no step counts for more than five seconds.
UPDATE tidegate.jobs
SET task = %(task)s::jsonb, cancellable = %(cancellable)s, rows_done = rows_done + %(rows)s,
    seconds = seconds + least(extract(epoch FROM clock_timestamp() - stepped_at), 5),
    stepped_at = clock_timestamp(), due_at = clock_timestamp() + %(rest)s * interval '1 s',
    error = CASE WHEN ends_as = 'failed' THEN error END,
    state = CASE WHEN %(is_last)s THEN ends_as ELSE state END,
    finished_at = CASE WHEN %(is_last)s THEN clock_timestamp() END
WHERE id = %(id)s AND state = 'running';

-- name: postpone
UPDATE tidegate.jobs
SET error = CASE WHEN ends_as = 'failed' THEN error ELSE %s END,
    due_at = clock_timestamp() + %s * interval '1 s'
WHERE id = %s AND state = 'running';

-- name: end_as
UPDATE tidegate.jobs SET ends_as = %s, error = %s WHERE id = %s AND state = 'running';

-- name: supersede
UPDATE tidegate.jobs SET state = 'cancelled', finished_at = clock_timestamp()
WHERE state = 'running' AND kind = %s AND source_id = %s AND source_table = %s;

-- name: cancel_all
UPDATE tidegate.jobs SET state = 'cancelled', finished_at = clock_timestamp()
WHERE state = 'running' AND source_id = %s;
