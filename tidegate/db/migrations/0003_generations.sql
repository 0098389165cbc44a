-- Generations, and the history tables that keep what they displace.

ALTER TABLE tidegate.edge_table_lineages
    ADD generation          integer NOT NULL DEFAULT 1,
    ADD generation_began_at timestamptz,
    -- The device's own mark of how far its database had come when it sent the last batch.
    ADD bookmark            text,
    -- The epochs that may not continue the database before them, as {epoch_rank, replaced}.
    ADD boundaries          jsonb NOT NULL DEFAULT '[]';

-- Nothing says where the present epoch and the staged ones came from.
UPDATE tidegate.edge_table_lineages AS l SET boundaries = (
    SELECT jsonb_agg(jsonb_build_object('epoch_rank', rank, 'replaced', false) ORDER BY rank)
    FROM (SELECT l.epoch_rank
          UNION SELECT epoch_rank FROM tidegate.staged_batches WHERE lineage_id = l.id) AS r (rank)
    WHERE rank > 1)
WHERE epoch_rank > 1;

ALTER TABLE tidegate.mirror_tables ADD history_table text;

-- A constant default is kept in the catalog, so no table is rewritten.
DO $$
DECLARE
    mirror regclass;
BEGIN
    FOR mirror IN
        SELECT c.oid FROM tidegate.mirror_tables m
        JOIN tidegate.sources s ON s.id = m.source_id
        JOIN pg_namespace n ON n.nspname = s.name
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = m.name
        WHERE m.kind = 'rows' AND c.relkind IN ('r', 'p') ORDER BY c.oid
    LOOP
        BEGIN
            EXECUTE format('ALTER TABLE %s ADD %I integer NOT NULL DEFAULT 1', mirror,
                CASE WHEN EXISTS (SELECT FROM pg_attribute
                                  WHERE attrelid = mirror AND attname = '_generation')
                     THEN '_tidegate_generation' ELSE '_generation' END);
        EXCEPTION WHEN insufficient_privilege OR too_many_columns THEN
            -- Its rows are safe: a second generation then trips the breaker.
            RAISE WARNING '% has no _generation: %', mirror, SQLERRM;
        END;
    END LOOP;
END
$$;
