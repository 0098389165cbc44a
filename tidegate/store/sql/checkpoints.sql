-- name: incarnation
-- A failover or a restored disk gives another start time, and a restored dump another table.
SELECT concat_ws(' ', pg_postmaster_start_time(), 'tidegate.ingress_checkpoints'::regclass::oid);

-- name: read
SELECT partition, CASE WHEN topic_id = %s THEN next_offset ELSE 0 END
FROM tidegate.ingress_checkpoints;

-- name: save
INSERT INTO tidegate.ingress_checkpoints (partition, topic_id, next_offset)
SELECT key::integer, %s, value::bigint FROM json_each_text(%s::json) ORDER BY 1
ON CONFLICT (partition) DO UPDATE
SET topic_id = excluded.topic_id, next_offset = excluded.next_offset;
