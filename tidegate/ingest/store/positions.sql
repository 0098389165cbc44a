-- name: lock_positions
INSERT INTO tidegate.ingress_positions AS p (source_id, partition)
SELECT %(source_id)s, unnest(%(partitions)s::integer[])
ON CONFLICT (source_id, partition) DO UPDATE SET next_offset = p.next_offset
RETURNING partition, next_offset, appended_at;

-- name: move_positions
UPDATE tidegate.ingress_positions
SET next_offset = (moved ->> 1)::bigint, appended_at = (moved ->> 2)::bigint
FROM jsonb_array_elements(%s::jsonb) AS moved
WHERE source_id = %s AND partition = (moved ->> 0)::integer;
