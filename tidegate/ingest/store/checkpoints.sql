-- name: incarnation
-- A failover or a restored disk gives another start time, and a restored dump another table.
SELECT concat_ws(' ', pg_postmaster_start_time(), 'tidegate.ingress_checkpoints'::regclass::oid);

-- name: restart
UPDATE tidegate.ingress_checkpoints SET topic_id = %(topic_id)s, next_offset = 0
WHERE topic_id <> %(topic_id)s RETURNING partition;

-- name: skip_expired
UPDATE tidegate.ingress_checkpoints SET next_offset = value::bigint FROM json_each_text(%s::json)
WHERE key::integer = partition AND next_offset < value::bigint RETURNING partition;

-- name: read
SELECT partition, next_offset FROM tidegate.ingress_checkpoints;

-- name: behind
SELECT partition FROM tidegate.ingress_checkpoints
JOIN json_each_text(%s::json) ON key::integer = partition WHERE next_offset < value::bigint;

-- name: save
INSERT INTO tidegate.ingress_checkpoints (partition, topic_id, next_offset)
SELECT key::integer, %s, value::bigint FROM json_each_text(%s::json) ORDER BY 1
ON CONFLICT (partition) DO UPDATE
SET topic_id = excluded.topic_id, next_offset = excluded.next_offset;
