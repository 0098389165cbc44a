-- name: record
INSERT INTO tidegate.mirror_columns AS c (source_id, mirror_table, name, device_names)
SELECT %s, mirror_table, name, array_agg(DISTINCT device_name)
FROM json_to_recordset(%s::json) AS held (mirror_table text, name text, device_name text)
GROUP BY mirror_table, name
ON CONFLICT (source_id, mirror_table, name) DO UPDATE
SET device_names = ARRAY(SELECT DISTINCT unnest(c.device_names || excluded.device_names))
WHERE NOT c.device_names @> excluded.device_names;

-- name: forget
DELETE FROM tidegate.mirror_columns
WHERE source_id = %(source_id)s AND mirror_table = %(table)s AND name = %(new_name)s;

-- name: rename
UPDATE tidegate.mirror_columns SET name = %(new_name)s
WHERE source_id = %(source_id)s AND mirror_table = %(table)s AND name = %(name)s;

-- name: of_tables
SELECT mirror_table, name, unnest(device_names) AS device_name FROM tidegate.mirror_columns
WHERE source_id = %s AND mirror_table = ANY (%s::text[]);

-- name: tables
SELECT name FROM tidegate.mirror_tables WHERE source_id = %s AND source_table = %s ORDER BY name;
