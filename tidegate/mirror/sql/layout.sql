-- name: of_tables
-- Somebody may have dropped the column, and that stops no write.
SELECT m.name, (
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = (SELECT oid FROM pg_class WHERE relname = m.name::name AND relnamespace =
                         (SELECT oid FROM pg_namespace WHERE nspname = s.name::name))
      AND attname = m.mirrored_at_column::name AND atttypid = 'timestamptz'::regtype AND atthasdef)
FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
WHERE m.source_id = %s AND m.source_table = ANY (%s::text[]);
