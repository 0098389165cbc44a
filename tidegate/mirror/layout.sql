-- name: of_tables
-- Somebody may have dropped the column or replaced the table, and that stops no write.
SELECT m.name, CASE WHEN c.relkind IS DISTINCT FROM 'r' THEN m.partitioning END, (
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = c.oid AND attname = m.mirrored_at_column::name
      AND atttypid = 'timestamptz'::regtype AND atthasdef),
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '_tg_row'),
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '_tg_residue')
FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id
LEFT JOIN pg_class c ON c.relname = m.name::name
     AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = s.name::name)
WHERE m.source_id = %s AND m.source_table = ANY (%s::text[]);
