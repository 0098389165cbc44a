-- The record: every row that a device ever had, once. No table is rewritten.

-- Each unbroken history of a device's database. Its number is the high part of `_life`'s clock.
CREATE TABLE tidegate.timelines (
    device_id  bigint NOT NULL REFERENCES tidegate.devices ON DELETE CASCADE,
    number     integer NOT NULL,
    name       text NOT NULL,
    -- The database's random id. NULL until a batch says, and for an agent that has none.
    database   text,
    generation integer NOT NULL,
    began_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (device_id, number)
);
CREATE INDEX ON tidegate.timelines (database);

ALTER TABLE tidegate.edge_table_lineages
    ADD origins            jsonb NOT NULL DEFAULT '[]',
    ADD unsent_rows        bigint NOT NULL DEFAULT 0,
    ADD has_staged_deletes boolean NOT NULL DEFAULT false,
    ADD record_counts      jsonb NOT NULL DEFAULT '{}';

ALTER TABLE tidegate.mirror_tables
    -- The name of `<table>__all`, and a digest of the columns and indexes that it was made for.
    ADD record_view   text,
    ADD record_digest text,
    -- History entries up to this id were written before there was a record.
    ADD record_from   bigint NOT NULL DEFAULT 0,
    -- Whether the history table may have versions, which expire.
    ADD has_versions  boolean NOT NULL DEFAULT false;

-- Each stored policy names its `history`, and this one was the default.
UPDATE tidegate.sources SET policy = jsonb_set(policy, '{history}', '"deleted"')
WHERE policy ->> 'history' = 'displaced';

UPDATE tidegate.mirror_tables SET has_versions = true WHERE history_table IS NOT NULL;

DO $$
DECLARE
    each record;
    newest bigint;
    additions text := 'ADD _tg_row bigint, ADD _tg_born bigint, ADD _tg_birth bigint,
        ADD _tg_created_at timestamptz, ADD _tg_life int8multirange, ADD _tg_deleted_at timestamptz,
        ADD _tg_ended_by text, ADD _tg_copied_from text';
BEGIN
    FOR each IN
        SELECT r.* FROM tidegate.mirror_relations r
        JOIN tidegate.mirror_tables m USING (source_id, name)
        JOIN pg_class c ON c.oid = r.mirror
        WHERE m.kind = 'rows' AND c.relkind IN ('r', 'p')
          AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '_key')
        ORDER BY c.oid
    LOOP
        BEGIN
            -- A history table has five more columns, and one that is made later must fit too.
            IF (SELECT relnatts FROM pg_class WHERE oid = each.mirror) > 1600 - 8 - 5 THEN
                RAISE too_many_columns USING MESSAGE = 'it has too many columns';
            END IF;
            EXECUTE format('ALTER TABLE %s %s', each.mirror::regclass, additions);
            IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = each.history AND attname = '_history_id')
            THEN
                EXECUTE format('ALTER TABLE %s %s', each.history::regclass, additions);
                EXECUTE format('SELECT max(_history_id) FROM %s', each.history::regclass) INTO newest;
                UPDATE tidegate.mirror_tables SET record_from = coalesce(newest, 0)
                WHERE source_id = each.source_id AND name = each.name;
            END IF;
        EXCEPTION WHEN insufficient_privilege OR too_many_columns OR duplicate_column THEN
            RAISE WARNING '% keeps no record of deleted rows: %', each.mirror::regclass, SQLERRM;
        END;
    END LOOP;
END
$$;
