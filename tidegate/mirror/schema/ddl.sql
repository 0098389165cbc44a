-- name: names
-- Every name in use in a source's schema, with the table and kind that it mirrors, if it does.
-- A table with neither `_device` nor `_key` is a user's, even if a mirror once had its name.
SELECT coalesce(m.name, found.name), CASE WHEN is_foreign IS NOT TRUE THEN m.source_table END, m.kind
FROM (SELECT * FROM tidegate.mirror_tables WHERE source_id = %(id)s) AS m
FULL JOIN (
    SELECT relname::text AS name, NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attname IN ('_device', '_key')
    ) AS is_foreign
    FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = %(name)s)
) AS found USING (name);

-- name: schema_exists
SELECT FROM pg_namespace WHERE nspname = %s;

-- name: register
INSERT INTO tidegate.mirror_tables AS m
    (source_id, name, source_table, kind, mirrored_at_column, partitioning)
VALUES (%s, %s, %s, %s, %s, %s::jsonb)
ON CONFLICT (source_id, name) DO UPDATE
SET mirrored_at_column = excluded.mirrored_at_column, partitioning = excluded.partitioning;

-- name: columns_used
-- Dropped columns count towards Postgres's limit too.
SELECT relnatts FROM pg_class WHERE oid = %s::regclass;
