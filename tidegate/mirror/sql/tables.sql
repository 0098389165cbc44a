-- name: existing
SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = %s AND c.relname = ANY (%s::name[]);

-- name: column_types
SELECT a.attname,
       CASE WHEN t.typname IN ('timestamp', 'timestamptz') THEN t.typname::text
            ELSE format_type(t.oid, NULL) END
FROM pg_namespace n
JOIN pg_class c ON c.relnamespace = n.oid
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
WHERE n.nspname = %s AND c.relname = %s
ORDER BY a.attnum;
