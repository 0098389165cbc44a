-- name: post
WITH posted AS (
    INSERT INTO tidegate.row_outbox (topic, event_count, byte_count, batch) VALUES (%s, %s, %s, %b))
SELECT pg_notify(%s, '');

-- name: next_batch
SELECT id, batch FROM tidegate.row_outbox WHERE topic = %s AND id > %s ORDER BY id LIMIT 1;

-- name: replace
UPDATE tidegate.row_outbox SET batch = %b, byte_count = %s WHERE topic = %s AND id = %s;

-- name: size
SELECT coalesce(sum(greatest(byte_count, %s)), 0) FROM tidegate.row_outbox WHERE topic = %s;

-- name: next_topic
-- A topic that has failed goes to the back, or two of those could take every turn.
SELECT t.topic, t.error FROM tidegate.row_topics t,
LATERAL (SELECT id, created_at FROM tidegate.row_outbox WHERE topic = t.topic ORDER BY id LIMIT 1) AS oldest
WHERE t.retry_at IS NULL OR t.retry_at <= clock_timestamp()
ORDER BY greatest(oldest.created_at, t.retry_at), oldest.id LIMIT 1;

-- name: take
WITH first AS (
    SELECT id, sum(byte_count) OVER (ORDER BY id) - byte_count AS bytes_before
    FROM tidegate.row_outbox WHERE topic = %(topic)s ORDER BY id LIMIT %(batches)s
), taken AS (
    DELETE FROM tidegate.row_outbox
    WHERE topic = %(topic)s AND id = ANY (ARRAY(SELECT id FROM first WHERE bytes_before < %(size)s))
    RETURNING id, batch
)
SELECT batch FROM taken ORDER BY id;
