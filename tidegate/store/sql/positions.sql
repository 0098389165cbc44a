-- name: devices
-- One lookup a name, here and below: under stale statistics a join would read the whole source.
SELECT d.name, d.id, d.deleted_at IS NOT NULL
FROM json_array_elements_text(%(names)s::json) AS wanted,
LATERAL (SELECT * FROM tidegate.devices WHERE source_id = %(source_id)s AND name = wanted LIMIT 1) AS d;

-- name: register
INSERT INTO tidegate.devices (source_id, name)
SELECT %(source_id)s, wanted FROM json_array_elements_text(%(names)s::json) AS wanted
WHERE (SELECT id FROM tidegate.devices WHERE source_id = %(source_id)s AND name = wanted) IS NULL
ON CONFLICT DO NOTHING;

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

-- name: statuses
INSERT INTO tidegate.device_statuses (device_id, reported_at, tables)
SELECT device_id, now(), tables FROM json_to_recordset(%s::json) AS s (device_id bigint, tables jsonb)
ON CONFLICT (device_id) DO UPDATE SET reported_at = excluded.reported_at, tables = excluded.tables;

-- name: reply
INSERT INTO tidegate.device_replies (device_id, request_id, payload) VALUES (%s, %s, %b);
