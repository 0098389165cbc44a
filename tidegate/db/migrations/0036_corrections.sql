-- What an incremental model needs in order to follow the rows that Tidegate removes.

-- Each line says: forget the rows that were mirrored through this time, and read them again. It has
-- no keys, since those may be erased values. It stays until a later line covers it.
CREATE TABLE tidegate.corrections (
    source_id        integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    mirror_table     text NOT NULL,
    id               bigint GENERATED ALWAYS AS IDENTITY,
    -- NULL for all devices.
    device           text,
    mirrored_through timestamptz NOT NULL,
    reason           text NOT NULL,
    corrected_at     timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (source_id, mirror_table, id)
);

-- The worker makes each `__all` view again, so that it shows when an ended row was corrected.
UPDATE tidegate.mirror_tables SET record_digest = NULL;
