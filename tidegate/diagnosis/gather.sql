-- name: pipeline
WITH ingested AS (
    SELECT max(bucket) AS bucket FROM tidegate.source_metrics
    WHERE source_id = %(source_id)s AND name = 'messages_received' AND value > 0
)
SELECT json_build_object(
    'connector_seen_at',
        (SELECT least(expires_at, now()) FROM tidegate.source_leases WHERE source_id = %(source_id)s),
    'worker_seen_at', (SELECT max(seen_at) FROM tidegate.heartbeats WHERE role = 'worker'),
    'failures', ARRAY(
        SELECT failure FROM tidegate.heartbeats, jsonb_array_elements(failures) AS failure
        WHERE role = 'worker' AND seen_at > now() - interval '10 s'
          AND coalesce(failure ->> 'source' = %(source)s, true)
        ORDER BY failure ->> 'since'),
    'ingested_at', ingested.bucket,
    -- Where the latest run of full periods began. Two minutes with none end a run.
    'queue_full_since', (
        SELECT max(bucket) FROM (
            SELECT bucket, bucket - lag(bucket) OVER (ORDER BY bucket) AS gap
            FROM tidegate.source_metrics
            WHERE source_id = %(source_id)s AND bucket > now() - interval '1 day'
              AND (name = 'overflows' AND value > 0
                   OR name = 'queue_bytes_max' AND value >= %(full_bytes)s)) AS full_periods
        WHERE gap IS NULL OR gap > interval '2 min'),
    'staged_bytes', (
        SELECT coalesce(sum(staged_bytes), 0) FROM tidegate.edge_table_lineages
        WHERE source_id = %(source_id)s AND staged_batches > 0))
FROM ingested;

-- name: status
SELECT to_json(s) FROM tidegate.device_statuses s WHERE device_id = %(device_id)s;

-- name: tables
-- What a lineage's own row does not say. Growth is over the last five minutes, or since the oldest
-- staged batch, which itself is left out: nobody knows how long its rows took to gather.
SELECT json_build_object(
    'name', l.source_table,
    'oldest_staged_at', oldest.staged_at,
    'growth', (
        SELECT json_build_object(
            'rows', sum(row_count), 'bytes', sum(byte_count),
            'seconds', least(300, extract(epoch FROM now() - oldest.staged_at)))
        FROM tidegate.staged_batches
        WHERE lineage_id = l.id AND staged_at > greatest(oldest.staged_at, now() - interval '300 s')
        HAVING count(*) > 0),
    'control', (
        SELECT to_json(c) FROM tidegate.edge_pending_controls c
        WHERE c.device_id = l.device_id AND c.source_table = l.source_table AND c.closed_at IS NULL),
    'reviews', ARRAY(
        SELECT to_json(r) FROM (
            SELECT id, status, classification, decided_at, decided_by, reason
            FROM tidegate.schema_reviews WHERE id = ANY (l.awaited_reviews) ORDER BY id) AS r),
    'lineages_with_same_error', CASE WHEN l.materialization_last_error IS NULL THEN 0 ELSE (
        SELECT count(*) FROM tidegate.edge_table_lineages o
        WHERE o.source_id = l.source_id AND o.source_table = l.source_table
          AND o.materialization_last_error = l.materialization_last_error) END,
    'locked_by', CASE WHEN l.mirror_wait_reason IS NULL THEN '{}' ELSE ARRAY(
        SELECT DISTINCT k.pid FROM tidegate.mirror_tables m
        JOIN pg_namespace n ON n.nspname = %(source)s
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = m.name
        JOIN pg_locks k ON k.relation = c.oid AND k.granted AND k.pid IS NOT NULL
         AND k.database = (SELECT oid FROM pg_database WHERE datname = current_database())
         AND k.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
        WHERE m.source_id = l.source_id AND m.source_table = l.source_table
          -- An approval or a job lets go by itself.
          AND k.pid NOT IN (SELECT pid FROM pg_stat_activity
                            WHERE application_name IN ('tidegate-api', 'tidegate-jobs'))) END)
FROM tidegate.edge_table_lineages l
LEFT JOIN LATERAL (
    SELECT staged_at FROM tidegate.staged_batches WHERE lineage_id = l.id ORDER BY id LIMIT 1
) AS oldest ON true
WHERE l.device_id = %(device_id)s AND (%(table)s::text IS NULL OR l.source_table = %(table)s);

-- name: refusals
-- For each table, and for NULL, the newest dead letter with the count of them all.
SELECT DISTINCT ON (source_table) source_table, json_build_object(
    'letters', count(*) OVER alike, 'first_seen_at', min(first_seen_at) OVER alike,
    'id', id, 'code', code, 'detail', detail, 'last_seen_at', last_seen_at)
FROM tidegate.dead_letters WHERE source_id = %(source_id)s AND device = %(device)s
  AND code <> 'unknown_reference'  -- The device is told, and says it again in full.
WINDOW alike AS (PARTITION BY source_table)
ORDER BY source_table, last_seen_at DESC, id DESC;
