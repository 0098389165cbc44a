-- name: post
WITH posted AS (
    INSERT INTO tidegate.outbox (topic, message_count, parcel)
    SELECT * FROM unnest(%b::text[], %b::integer[], %b::bytea[]))
SELECT pg_notify(signal, '') FROM unnest(%b::text[]) AS signal;

-- name: lanes
-- It steps through the index from each topic's oldest entry to the next topic's.
WITH RECURSIVE oldest AS (
    (SELECT topic, created_at FROM tidegate.outbox ORDER BY topic, id LIMIT 1)
    UNION ALL
    SELECT next.* FROM oldest, LATERAL (
        SELECT topic, created_at FROM tidegate.outbox WHERE topic > oldest.topic
        ORDER BY topic, id LIMIT 1) AS next
), known AS (
    SELECT *, last_dropped_at > now() - %s * interval '1 s' AS has_dropped FROM tidegate.outbox_lanes
)
SELECT topic, created_at AS oldest_at,
       coalesce(extract(epoch FROM clock_timestamp() - created_at), 0)::float8 AS waiting_seconds,
       CASE WHEN created_at IS NOT NULL THEN error END AS error,
       coalesce(retry_at <= clock_timestamp(), true) AS is_due,
       CASE WHEN has_dropped THEN dropped_events ELSE 0 END AS dropped_events,
       CASE WHEN has_dropped THEN last_dropped_at END AS last_dropped_at
FROM oldest FULL JOIN known USING (topic)
WHERE created_at IS NOT NULL OR has_dropped ORDER BY topic;

-- name: take
WITH first AS (
    SELECT id, sum(length(parcel)) OVER (ORDER BY id) - length(parcel) AS bytes_before
    FROM tidegate.outbox WHERE topic = %(topic)s ORDER BY id LIMIT %(entries)s
), taken AS (
    DELETE FROM tidegate.outbox
    WHERE topic = %(topic)s AND id = ANY (ARRAY(SELECT id FROM first WHERE bytes_before < %(size)s))
    RETURNING id, parcel
)
SELECT parcel FROM taken ORDER BY id;

-- name: failed
INSERT INTO tidegate.outbox_lanes (topic, error, retry_at)
VALUES (%s, %s, clock_timestamp() + %s * interval '1 s')
ON CONFLICT (topic) DO UPDATE SET error = excluded.error, retry_at = excluded.retry_at;

-- name: failure
SELECT error FROM tidegate.outbox_lanes WHERE topic = %s;

-- name: recovered
UPDATE tidegate.outbox_lanes SET error = NULL, retry_at = NULL WHERE topic = %s;

-- name: size
SELECT coalesce(sum(greatest(length(parcel), %s)), 0) FROM tidegate.outbox WHERE topic = %s;

-- name: next_entry
SELECT id, parcel FROM tidegate.outbox WHERE topic = %s AND id > %s ORDER BY id LIMIT 1;

-- name: replace
UPDATE tidegate.outbox SET parcel = %b WHERE topic = %s AND id = %s;

-- name: drop_oldest
-- An entry counts with 100 bytes for its row and its place in the index.
WITH sized AS (
    SELECT id, created_at, sum(length(parcel) + 100) OVER (ORDER BY id DESC) AS bytes_from_here
    FROM tidegate.outbox WHERE topic = %(topic)s
), dropped AS (
    DELETE FROM tidegate.outbox WHERE topic = %(topic)s AND id = ANY (ARRAY(
        SELECT id FROM sized
        WHERE bytes_from_here > %(size)s OR created_at < now() - %(seconds)s * interval '1 s'))
    RETURNING message_count
)
SELECT coalesce(sum(message_count), 0) FROM dropped;

-- name: count_dropped
INSERT INTO tidegate.outbox_lanes AS l (topic, dropped_events, last_dropped_at) VALUES (%s, %s, now())
ON CONFLICT (topic) DO UPDATE
SET dropped_events = l.dropped_events + excluded.dropped_events, last_dropped_at = now();
