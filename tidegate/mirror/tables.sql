-- name: existing
-- A table with neither column is a user's, under a name that one of Tidegate's once had.
SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = %s AND c.relname = ANY (%s::name[])
  AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname IN ('_device', '_key'));

-- name: column_types
SELECT a.attname,
       CASE WHEN t.typname IN ('time', 'timestamp', 'timestamptz') THEN t.typname::text
            ELSE format_type(t.oid, NULL) END
FROM pg_namespace n
JOIN pg_class c ON c.relnamespace = n.oid
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
WHERE n.nspname = %s AND c.relname = %s
ORDER BY a.attnum;

-- name: taken
SELECT relname::text FROM pg_class
WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = %(source)s)
UNION
SELECT typname::text FROM pg_type
WHERE typnamespace = (SELECT oid FROM pg_namespace WHERE nspname = %(source)s)
UNION
SELECT name FROM tidegate.mirror_tables
WHERE source_id = (SELECT id FROM tidegate.sources WHERE name = %(source)s);
