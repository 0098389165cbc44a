-- name: headings
-- One lookup each, here and below: under stale statistics a join would read the whole source.
SELECT d.name AS device, h.handle, h.heading
FROM json_to_recordset(%(wanted)s::json) AS wanted (device text, handle bigint),
LATERAL (SELECT * FROM tidegate.devices
         WHERE source_id = %(source_id)s AND name = wanted.device LIMIT 1) AS d,
LATERAL (SELECT * FROM tidegate.compact_headings
         WHERE device_id = d.id AND handle = wanted.handle LIMIT 1) AS h;

-- name: last_statuses
SELECT d.name AS device,
       (s.other_fields || jsonb_build_object('tables', s.tables, 'conditions', s.conditions))::text
           AS status
FROM json_array_elements_text(%(wanted)s::json) AS wanted,
LATERAL (SELECT * FROM tidegate.devices WHERE source_id = %(source_id)s AND name = wanted LIMIT 1) AS d,
LATERAL (SELECT * FROM tidegate.device_statuses
         WHERE device_id = d.id AND other_fields IS NOT NULL LIMIT 1) AS s;

-- name: save_headings
INSERT INTO tidegate.compact_headings AS h (device_id, source_table, handle, heading)
SELECT device_id, source_table, handle, decode(heading, 'base64')
FROM json_to_recordset(%s::json)
    AS sent (device_id bigint, source_table text, handle bigint, heading text)
ON CONFLICT (device_id, source_table) DO UPDATE
SET (handle, heading) = (excluded.handle, excluded.heading) WHERE h.handle <> excluded.handle;
