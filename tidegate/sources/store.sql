-- name: select
-- The start of the two queries below.
SELECT id, name, policy::text, enabled, tidegate.unseal(client_id) AS client_id, created_at,
       deleted_at
FROM tidegate.sources

-- name: by_name
WHERE name = %s;

-- name: all
ORDER BY id;

-- name: schema_exists
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = %s);

-- name: create
INSERT INTO tidegate.sources (name, policy, client_id) VALUES (%s, %s::jsonb, %s)
ON CONFLICT (name) DO NOTHING;

-- name: create_views
SELECT tidegate.create_views(%s);

-- name: own_views
SELECT views FROM tidegate.sources WHERE id = %s;

-- name: lock
-- Not the row's own lock, which would hold up the workers for as long as the broker takes.
SELECT pg_advisory_xact_lock(1953064037, hashtext(%s));

-- name: set_policy
UPDATE tidegate.sources SET policy = %s::jsonb WHERE id = %s;

-- name: set_enabled
UPDATE tidegate.sources SET enabled = %s WHERE id = %s;

-- name: mark_deleted
WITH devices AS (
    UPDATE tidegate.devices SET deleted_at = now() WHERE source_id = %(id)s AND deleted_at IS NULL
), tokens AS (
    UPDATE tidegate.api_tokens SET revoked_at = now() WHERE source_id = %(id)s AND revoked_at IS NULL
)
UPDATE tidegate.sources SET deleted_at = now() WHERE id = %(id)s AND deleted_at IS NULL;

-- name: purge
-- Events go by name, so the next source of this name would have them for its own.
WITH purged AS (DELETE FROM tidegate.sources WHERE id = %s RETURNING name)
DELETE FROM tidegate.events WHERE source = (SELECT name FROM purged);

-- name: views
-- What a connector last said counts only while its lease lasts.
SELECT s.id, s.name, s.enabled, s.created_at, s.deleted_at, s.policy::text,
       (SELECT count(*) FROM tidegate.devices d WHERE d.source_id = s.id AND d.deleted_at IS NULL)
           AS devices,
       l.owner AS connector, t.queue_bytes, t.queue_messages,
       CASE WHEN l.owner IS NOT NULL THEN coalesce(t.in_flight_bytes, 0) END AS in_flight_bytes,
       CASE WHEN l.owner IS NOT NULL THEN t.halted_since END AS halted_since,
       coalesce(t.overflows, 0) AS overflows, t.last_overflow_at, t.queue_hazard,
       CASE WHEN t.too_large_at > now() - interval '15 min' THEN t.too_large_bytes END AS too_large_bytes
FROM tidegate.sources s
LEFT JOIN tidegate.source_states t ON t.source_id = s.id
LEFT JOIN tidegate.source_leases l
    ON l.source_id = s.id AND l.expires_at > now() AND s.enabled AND s.deleted_at IS NULL
WHERE s.id > %(after)s AND (%(name)s::text IS NULL OR s.name = %(name)s)
  AND (%(deleted)s OR s.deleted_at IS NULL)
ORDER BY s.id LIMIT %(limit)s;

-- name: record_depths
INSERT INTO tidegate.source_states AS t (source_id, queue_bytes, queue_messages, queued_since)
SELECT s.id, r.bytes, r.messages, queued.since
FROM json_to_recordset(%s::json)
    AS r (source_id integer, bytes bigint, messages bigint, unacknowledged bigint)
JOIN tidegate.sources s ON s.id = r.source_id
LEFT JOIN tidegate.source_states was ON was.source_id = s.id,
LATERAL (SELECT CASE WHEN r.messages + r.unacknowledged > 0
                     THEN coalesce(was.queued_since, now()) END AS since) AS queued
WHERE (was.queue_bytes, was.queue_messages, was.queued_since)
      IS DISTINCT FROM (r.bytes, r.messages, queued.since)
ORDER BY s.id
ON CONFLICT (source_id) DO UPDATE
SET queue_bytes = excluded.queue_bytes, queue_messages = excluded.queue_messages,
    queued_since = excluded.queued_since;

-- name: record_too_large
INSERT INTO tidegate.source_states (source_id, too_large_bytes, too_large_at) VALUES (%s, %s, now())
ON CONFLICT (source_id) DO UPDATE SET too_large_bytes = excluded.too_large_bytes, too_large_at = now();

-- name: record_queue_hazard
INSERT INTO tidegate.source_states AS t (source_id, queue_hazard)
SELECT s.id, %(hazard)s::text FROM tidegate.sources s
LEFT JOIN tidegate.source_states was ON was.source_id = s.id
WHERE s.id = %(source_id)s AND was.queue_hazard IS DISTINCT FROM %(hazard)s::text
ON CONFLICT (source_id) DO UPDATE SET queue_hazard = excluded.queue_hazard;

-- name: record_overflows
INSERT INTO tidegate.source_states AS t (source_id, overflows, last_overflow_at)
SELECT id, %(count)s, now() FROM tidegate.sources WHERE name = %(name)s
ON CONFLICT (source_id) DO UPDATE
SET overflows = t.overflows + excluded.overflows, last_overflow_at = now()
RETURNING source_id;
