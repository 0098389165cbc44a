-- name: append
-- With the clock in them, positions go on rising when Postgres is restored from a backup.
INSERT INTO tidegate.events (position, type, source, device, source_table, occurred_at, data)
SELECT (SELECT greatest(max(position) + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)
        FROM tidegate.events) + n,
       type, source, device, source_table, occurred_at, data
FROM json_to_recordset(%s::json) AS e (
    n integer, type text, source text, device text, source_table text, occurred_at timestamptz,
    data json);

-- name: last_position
SELECT coalesce(max(position), 0) FROM tidegate.events;

-- name: select
-- The start of the two queries below.
SELECT position, type, data ->> 'event_id' AS event_id, source, device, source_table, occurred_at, data
FROM tidegate.events
WHERE (%(types)s::text[] IS NULL OR type = ANY (%(types)s::text[]))
  AND (%(source)s::text IS NULL OR source = %(source)s)
  -- Not those of a purged source of the same name, which may have been in the outbox.
  AND occurred_at >= coalesce(
      (SELECT created_at FROM tidegate.sources WHERE name = %(source)s), '-infinity')
  AND (%(device)s::text IS NULL OR device = %(device)s)
  AND (%(source_table)s::text IS NULL OR source_table = %(source_table)s)

-- name: forwards
AND position > %(after)s ORDER BY position LIMIT %(limit)s;

-- name: backwards
AND (%(after)s = 0 OR position < %(after)s) ORDER BY position DESC LIMIT %(limit)s;
