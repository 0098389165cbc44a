-- name: share_by_name
SELECT id, pg_advisory_xact_lock_shared(%s::integer, id) IS NOT NULL
FROM tidegate.sources WHERE name = %s;

-- name: try_share_by_name
SELECT id, pg_try_advisory_xact_lock_shared(%s::integer, id) FROM tidegate.sources WHERE name = %s;

-- name: try_share
SELECT key FROM unnest(%s::integer[]) AS key
WHERE pg_try_advisory_xact_lock_shared(key, %s::integer);

-- name: take
SELECT pg_advisory_xact_lock(%s::integer, %s::integer);

-- name: try_take
SELECT pg_try_advisory_xact_lock(%s::integer, %s::integer);

-- name: end_stalled
WITH sessions AS MATERIALIZED (
    SELECT * FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND starts_with(application_name, 'tidegate-')
), stalled AS MATERIALIZED (
    SELECT pid, application_name FROM sessions AS holder
    WHERE xact_start IS NOT NULL AND wait_event_type = 'Client'
      -- From the query's start: a frozen process's sessions may be in line for the same lock, and
      -- would otherwise hold it for 6 s each.
      AND query_start < clock_timestamp() - interval '6 s'
      AND state_change < clock_timestamp() - interval '1 s'
      AND EXISTS (
          SELECT FROM sessions AS waiter
          WHERE CASE WHEN waiter.wait_event_type = 'Lock'
                     THEN holder.pid = ANY (pg_blocking_pids(waiter.pid)) END)
)
SELECT application_name, pg_terminate_backend(pid) FROM stalled;
