-- The column in which each mirror says when a row's version was written.

-- Its name, which is `_mirrored_at` unless that was taken. NULL if the table has no such column.
ALTER TABLE tidegate.mirror_tables ADD mirrored_at_column text;

DO $$
DECLARE
    mirror record;
    chosen text;
BEGIN
    FOR mirror IN
        SELECT c.oid::regclass AS relation, m.source_id, m.name,
               -- A mapping may still name a column that somebody has dropped.
               ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid
                     UNION SELECT jsonb_array_elements(mapping -> 'columns') ->> 'name'
                     FROM tidegate.schema_reviews
                     WHERE source_id = m.source_id AND mapping ->> 'table' = m.name) AS taken
        FROM tidegate.mirror_tables m
        JOIN tidegate.sources s ON s.id = m.source_id
        JOIN pg_namespace n ON n.nspname = s.name
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = m.name
        WHERE c.relkind IN ('r', 'p') ORDER BY c.oid
    LOOP
        chosen := '_mirrored_at';
        WHILE chosen = ANY (mirror.taken) LOOP
            chosen := '_tidegate' || chosen;
        END LOOP;
        BEGIN
            -- The default comes second, so that the rows that exist are NULL and stay untouched.
            EXECUTE format('ALTER TABLE %s ADD %I timestamptz', mirror.relation, chosen);
            EXECUTE format('ALTER TABLE %s ALTER %I SET DEFAULT statement_timestamp()',
                           mirror.relation, chosen);
            UPDATE tidegate.mirror_tables SET mirrored_at_column = chosen
            WHERE source_id = mirror.source_id AND name = mirror.name;
        EXCEPTION WHEN insufficient_privilege OR too_many_columns THEN
            RAISE WARNING '% has no _mirrored_at: %', mirror.relation, SQLERRM;
        END;
    END LOOP;
END
$$;
