-- name: maintained
SELECT m.source_id, m.name, m.source_table, m.maintenance_error, m.unreadable_rows, m.has_versions,
       m.record_from
FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
JOIN pg_namespace n ON n.nspname = s.name::name
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = m.name::name
WHERE m.partitioning IS NOT NULL OR m.has_versions OR m.maintenance_error IS NOT NULL
   OR jsonb_typeof(s.policy -> 'tables' -> m.source_table -> 'retention') = 'object';

-- name: record_pass
-- An approval may hold the row. The next pass then tries again.
UPDATE tidegate.mirror_tables SET maintenance_error = %s, unreadable_rows = %s
WHERE (source_id, name) = (
    SELECT source_id, name FROM tidegate.mirror_tables WHERE source_id = %s AND name = %s
    FOR UPDATE SKIP LOCKED);

-- name: unreadable
SELECT source_table, sum(unreadable_rows)::bigint FROM tidegate.mirror_tables
WHERE source_id = %s AND unreadable_rows > 0 GROUP BY source_table;

-- name: errors
SELECT source_table, maintenance_error FROM tidegate.mirror_tables
WHERE source_id = %s AND maintenance_error IS NOT NULL;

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
